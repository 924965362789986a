"""Devices, which are named after backends, and the choice of the default one."""

from __future__ import annotations

import warnings

from minigrad.core.backend import BACKENDS
from minigrad.core.state import State, state


class device(str):  # noqa: N801
    """Where a tensor lives: "gl", "cpu" or the name of a registered backend. It equals that string."""

    __slots__ = ()

    def __new__(cls, type: str) -> device:
        """Check the name."""
        if type not in BACKENDS:
            raise RuntimeError(f"device: there is no device {type!r}: choose from {sorted(BACKENDS)}")
        return super().__new__(cls, type)

    @property
    def type(self) -> str:
        """The name, as in PyTorch."""
        return str(self)

    def __repr__(self) -> str:
        return f"device(type={str(self)!r})"


def as_device(name: str | None) -> str:
    """The started device that `name` or the settings ask for."""
    name = state.device if name is None else name
    if name == "auto":
        try:
            return as_device("gl")
        except RuntimeError as error:
            if State.device == "auto":
                State.device = "cpu"
                warnings.warn(f"minigrad runs on the CPU. {error}", RuntimeWarning, stacklevel=2)
            return "cpu"
    backend = BACKENDS.get(name) or BACKENDS[device(name)]
    backend.start()
    return backend.name


def get_default_device() -> device:
    """The device of new tensors. Asking starts OpenGL, unless the default is "cpu"."""
    return device(as_device(None))


def set_default_device(name: str) -> None:
    """Put new tensors on this device, in every thread."""
    State.device = as_device(name)
