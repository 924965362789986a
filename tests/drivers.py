"""Which driver the tests run on. Import this before minigrad, which reads its variables as it is imported.

OpenGL comes first, then WebGPU on any adapter. With neither, the tests run on `cpu`, and those that need shaders skip.
"""

import functools
import os
import subprocess
import sys

NO_SHADERS = (
    "The shader tests were skipped: install an OpenGL 4.3 driver (on Debian: apt install libegl1 libgl1 "
    'libgl1-mesa-dri), or WebGPU with pip install -e ".[webgpu]".'
)


@functools.cache
def opens(name):
    """Whether a driver works. Another process asks, since one process can open only one."""
    variables = os.environ | {"MINIGRAD_DEVICE": "gl", "MINIGRAD_DRIVER": name}
    return subprocess.run([sys.executable, "-m", "minigrad"], env=variables, capture_output=True).returncode == 0


def find_driver():
    """The name of the driver, or "none". Workers and other child processes inherit the answer."""
    if "MINIGRAD_TESTS_DRIVER" not in os.environ:
        asked = os.environ.get("MINIGRAD_DRIVER") or ("opengl" if os.environ.get("CI") else "")
        found = asked or next(filter(opens, ["opengl", "webgpu"]), "none")
        os.environ["MINIGRAD_TESTS_DRIVER"] = found
    return os.environ["MINIGRAD_TESTS_DRIVER"]


DRIVER = find_driver()
os.environ.update(MINIGRAD_DEVICE="cpu" if DRIVER == "none" else "gl", MINIGRAD_CPU_HANDOFF="0")
if DRIVER == "webgpu":
    os.environ["MINIGRAD_DRIVER"] = "webgpu"
