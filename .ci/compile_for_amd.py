"""Give each shader in a file to AMD's compiler. All must compile, and each tiled matmul must fill the GPU."""

import json
import os
import sys
from pathlib import Path

import compilers

import minigrad as mg
from minigrad.gl.drivers.current import driver, on_driver

mesa, file = sys.argv[1:]
if "AMDGPU_GPU_ID" not in os.environ:
    os.execve(sys.executable, [sys.executable, *sys.argv], compilers.environment(mesa, "amd"))
assert "radeonsi" in mg.gl.info()["renderer"]

sources = [shader["glsl"] for shader in json.loads(Path(file).read_text())]
products = []
for source in sources:
    _, figures = compilers.listening("amd", on_driver(driver().compile), source, False)
    assert not figures["spills"], f"{source}\nspills: {figures}"
    if "find_tile" in source:
        products.append(figures["waves"])
print(f"{len(sources)} shaders compile for AMD with no spills. {len(products)} matmuls reach {min(products)} waves")
assert min(products) >= compilers.LEAST_MATMUL_WAVES
