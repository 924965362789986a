"""Devices, which are named after backends, and the choice of the default one."""

from __future__ import annotations

import functools
import warnings

from minigrad.core.backend import BACKENDS
from minigrad.core.state import State, state

ALIASES: dict[str, str] = {}  # Other names for devices. While minigrad stands in for PyTorch, "cuda" is one for "gl".


class device(str):  # noqa: N801
    """Where a tensor lives: "gl", "cpu" or the name of a registered backend. It equals that string.

    There is one device of each type, so its `index`, as in "gl:0", is 0 or None.
    """

    index: int | None = None  # type: ignore[assignment]

    def __new__(cls, type: str | int, index: int | None = None) -> device:
        """Check the name."""
        name, _, number = (f"cuda:{type}" if isinstance(type, int) else str(type)).partition(":")
        found = ALIASES.get(name, name)
        if found not in BACKENDS:
            hint = ". A script for PyTorch runs with python -m minigrad run" if name in ("cuda", "mps") else ""
            raise RuntimeError(f"device: there is no device {type!r}: choose from {sorted(BACKENDS)}{hint}")
        if number not in ("", "0") or index not in (None, 0):
            raise RuntimeError(f"device: there is no device {name}:{index or number}: give 0, or set MINIGRAD_GPU")
        self = super().__new__(cls, found)
        self.index = 0 if number or 0 in (index, getattr(type, "index", None)) else None
        return self

    @property
    def type(self) -> str:
        """The name, as in PyTorch."""
        return str(self)

    def __repr__(self) -> str:
        return f"device(type={str(self)!r})"


@functools.cache
def device_of(backend: str) -> device:
    """The device of a tensor. As in PyTorch, only "cpu" has no index."""
    return device(backend, None if backend == "cpu" else 0)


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
