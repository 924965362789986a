"""Run `python -m minigrad check` and some training steps on WebGPU, and save each shader as GLSL and as WGSL."""

import json
import sys
from pathlib import Path

from minigrad.__main__ import check, describe
from minigrad.gl.drivers.current import driver
from minigrad.testing.speed import WORKLOADS

shaders = []
compile_shader = driver().compile


def compile_and_keep(source, use_textures):
    program = compile_shader(source, use_textures)
    shaders.append({"glsl": source, "wgsl": program.module.text})
    return program


driver().compile = compile_and_keep
status = describe() or check([])
for name, build in WORKLOADS.items():
    if "step" in name:  # For fused and merged kernels.
        build()().item()
Path(sys.argv[1]).write_text(json.dumps(shaders))
sys.exit(status)
