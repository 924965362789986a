"""What minigrad lacks: the errors that say so, and stand-ins for names that scripts import but may never use."""

from __future__ import annotations

import types
from typing import Any, NoReturn


class MissingModuleError(ModuleNotFoundError):
    """It has no `name`, or else `from package import name` would replace it with a vaguer error."""


def lacks(path: str, remedy: str = "docs/pytorch.md lists what it has") -> str:
    """The message for a dotted name, in the spelling of PyTorch."""
    for ours, theirs in ("minigrad.vision", "torchvision"), ("minigrad", "torch"):
        if f"{path}.".startswith(f"{ours}."):
            path = theirs + path.removeprefix(ours)
    return f"minigrad lacks {path}: {remedy}"


def explain_missing_names(module: types.ModuleType) -> types.ModuleType:
    """Make a module say that minigrad lacks a name, unless it looks its names up in some way of its own."""

    def missing(name: str) -> NoReturn:
        raise AttributeError(lacks(f"{module.__name__}.{name}"))

    vars(module).setdefault("__getattr__", missing)
    return module


class _StandIn(type):
    """A class, so that it works in annotations and in `isinstance`. Calling it raises."""

    _path: str
    _remedy: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(lacks(cls._path, cls._remedy))

    def __getattr__(cls, name: str) -> Any:
        return _member(cls._path, cls._remedy, name)


def stand_in(path: str, remedy: str) -> Any:
    """Something to import in the place of a function or a class. Using it raises NotImplementedError."""
    members = {"_path": path, "_remedy": remedy, "__doc__": lacks(path, remedy)}
    return _StandIn(path.rpartition(".")[2], (), members)


def fill_with_stand_ins(module: types.ModuleType, remedy: str) -> None:
    """Make every name of a module a stand-in."""
    vars(module)["__getattr__"] = lambda name: _member(module.__name__, remedy, name)


def _member(path: str, remedy: str, name: str) -> Any:
    if name.startswith("__"):  # Tools look for these on everything.
        raise AttributeError(name)
    return stand_in(f"{path}.{name}", remedy)


class MissingDType:
    """A dtype that no tensor can have. Scripts name `bfloat16` for `autocast`, which has no use for it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MissingDType) and other._name == self._name

    def __hash__(self) -> int:
        return hash(self._name)

    @property
    def dtype(self) -> NoReturn:
        """NumPy reads this to convert an object to a dtype."""
        raise TypeError(lacks(f"minigrad.{self._name}", "use float32"))
