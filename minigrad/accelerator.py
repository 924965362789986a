"""Finding the GPU without naming it, as with `torch.accelerator`. Here it is always "gl"."""

from __future__ import annotations

from minigrad import gl
from minigrad.core.device import device as _device

__all__ = [
    "current_accelerator",
    "current_device_index",
    "device_count",
    "is_available",
    "set_device_index",
    "synchronize",
]


def is_available() -> bool:
    """Whether there is a GPU driver."""
    return gl.is_available()


def device_count() -> int:
    """1 if there is a GPU driver, otherwise 0. A process uses one GPU, which MINIGRAD_GPU chooses."""
    return int(is_available())


def current_accelerator(check_available: bool = False) -> _device | None:
    """The device "gl", or None if there is no driver."""
    return _device("gl") if is_available() else None


def current_device_index() -> int:
    """0, the number of the one device."""
    gl.info()  # Raises with the reason if there is no driver.
    return 0


def set_device_index(device: int | str, /) -> None:
    """Check that `device` is the one there is."""
    found = _device("gl", max(device, 0)) if isinstance(device, int) else _device(device)
    if found != "gl":
        raise ValueError(f'set_device_index: {device!r} is not the accelerator: give "gl" or 0')


def synchronize(device: int | str | None = None, /) -> None:
    """Wait until the GPU has finished all work so far."""
    if device is not None:
        set_device_index(device)
    gl.synchronize()
