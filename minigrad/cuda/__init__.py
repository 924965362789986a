"""`torch.cuda`. There is no such device, unless minigrad stands in for PyTorch: then "cuda" is a name for "gl"."""

from __future__ import annotations

import contextlib
from types import SimpleNamespace

from minigrad import accelerator, gl
from minigrad.core import dtypes
from minigrad.core.device import ALIASES, as_device
from minigrad.cuda import amp
from minigrad.cuda.event import Event
from minigrad.ops.tensor_types import CudaConstructor, as_cuda_device

__all__ = [
    "BoolTensor",
    "ByteTensor",
    "DoubleTensor",
    "Event",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "amp",
    "current_device",
    "device",
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "is_available",
    "is_bf16_supported",
    "manual_seed",
    "manual_seed_all",
    "memory_allocated",
    "memory_reserved",
    "set_device",
    "synchronize",
]

Device = int | str | None

BoolTensor = CudaConstructor(dtypes.bool_)
ByteTensor = CudaConstructor(dtypes.uint8)
DoubleTensor = CudaConstructor(dtypes.float64)
FloatTensor = CudaConstructor(dtypes.float32)
HalfTensor = CudaConstructor(dtypes.float16)
IntTensor = CudaConstructor(dtypes.int32)
LongTensor = CudaConstructor(dtypes.int64)


def is_available() -> bool:
    """Whether minigrad stands in for PyTorch, and there is a GPU driver. Otherwise see `minigrad.accelerator`."""
    return "cuda" in ALIASES and accelerator.is_available()


def device_count() -> int:
    """1 if `is_available`, otherwise 0."""
    return int(is_available())


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Always False."""
    return False


def current_device() -> int:
    """0, the number of the one device."""
    _require(None)
    return 0


def set_device(device: Device) -> None:
    """Check that `device` is the one there is. A negative number does nothing."""
    if not (isinstance(device, int) and device < 0):
        _require(device)


def device(device: Device) -> contextlib.AbstractContextManager[None]:
    """`set_device`, for a `with` block."""
    set_device(device)
    return contextlib.nullcontext()


def get_device_name(device: Device = None) -> str:
    """What the driver calls the GPU."""
    _require(device)
    return str(gl.info()["renderer"])


def get_device_capability(device: Device = None) -> tuple[int, int]:
    """(0, 0), so that a script leaves out what needs some generation of NVIDIA's GPUs."""
    _require(device)
    return 0, 0


def get_device_properties(device: Device = None) -> SimpleNamespace:
    """The `name` of the GPU, and its capability as `major` and `minor`. OpenGL does not tell its memory."""
    return SimpleNamespace(name=get_device_name(device), major=0, minor=0)


def synchronize(device: Device = None) -> None:
    """Wait until the GPU has finished all work so far."""
    _require(device)
    gl.synchronize()


def empty_cache() -> None:
    """Give unused buffers back to the driver."""
    if is_available():
        gl.empty_cache()


def memory_allocated(device: Device = None) -> int:
    """The bytes that tensors hold on the GPU."""
    return gl.memory_allocated() if is_available() else 0


def memory_reserved(device: Device = None) -> int:
    """`memory_allocated`, and the unused buffers that are kept for later."""
    return gl.memory_allocated() + gl.memory_cached() if is_available() else 0


def manual_seed(seed: int) -> None:
    """Does nothing. There is one stream of random numbers for all devices, and `minigrad.manual_seed` seeds it."""


manual_seed_all = manual_seed


def _require(device: Device) -> None:
    as_device(as_cuda_device(device))
