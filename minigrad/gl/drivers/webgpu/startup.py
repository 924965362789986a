"""Finding an adapter that gives right answers, with advice when there is none."""

from __future__ import annotations

import importlib.util
from typing import Any

from minigrad.gl.drivers.choice import Gpu, Kind, choose, kind_by_name
from minigrad.gl.drivers.interface import Driver
from minigrad.gl.drivers.webgpu.known_answers import wrong_answers

INSTALL = 'install the extra `webgpu`, with pip install ".[webgpu]" in a clone of minigrad (Python 3.11 or later)'

# wgpu can also run on OpenGL, which is no help here, and would disturb the thread's own context.
_BACKENDS = ("Vulkan", "Metal", "D3D12")
_KINDS = {"DiscreteGPU": Kind.DISCRETE, "IntegratedGPU": Kind.INTEGRATED, "CPU": Kind.SOFTWARE}


def is_installed() -> bool:
    """Whether the extra is there."""
    return importlib.util.find_spec("wgpu") is not None


def open_driver(wanted_gpu: str, local_rank: int, allow_software: bool) -> Driver:
    """A driver that has passed the known answers. Raises RuntimeError with the cause and the remedy otherwise."""
    if not is_installed():
        raise RuntimeError(f"For WebGPU, {INSTALL}.")
    try:
        from minigrad.gl.drivers.webgpu.driver import WebGpuDriver

        adapters = sorted(_adapters(), key=lambda adapter: _describe(adapter).kind)
    except Exception as error:  # Its library may not load, and it raises nothing more specific.
        raise RuntimeError(f"WebGPU did not start ({error}): {INSTALL}.") from error
    gpus = [_describe(adapter) for adapter in adapters]
    if not gpus:
        raise RuntimeError(
            "WebGPU found no adapter: install your GPU's Vulkan driver, or Debian's mesa-vulkan-drivers."
        )
    if gpus[0].kind == Kind.SOFTWARE and not allow_software:
        raise RuntimeError(
            f"WebGPU found only {gpus[0].name}, which is slower than NumPy: MINIGRAD_DRIVER=webgpu uses it."
        )

    chosen = choose(gpus, wanted_gpu, local_rank)
    name, kind = gpus[chosen]
    try:
        driver = WebGpuDriver(adapters[chosen], [gpu.name for gpu in gpus], kind == Kind.SOFTWARE)
        wrong = wrong_answers(driver)
    except Exception as error:
        raise RuntimeError(f"WebGPU could not run a shader on {name} ({error}): update its driver.") from error
    if wrong:
        raise RuntimeError(
            f"WebGPU on {name} gives wrong answers for {', '.join(wrong)}, so it is not used: report this."
        )
    return driver


def _adapters() -> list[Any]:
    import wgpu

    adapters = [adapter for adapter in wgpu.gpu.enumerate_adapters_sync() if adapter.info["backend_type"] in _BACKENDS]
    return sorted(adapters, key=lambda adapter: _BACKENDS.index(adapter.info["backend_type"]))


def _describe(adapter: Any) -> Gpu:
    name = adapter.info["device"]
    return Gpu(name, _KINDS.get(adapter.info["adapter_type"], kind_by_name(name)))
