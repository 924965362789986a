"""Scripting and tracing speed PyTorch up without changing a result, so here they return what they are given."""

from __future__ import annotations

from typing import Any, TypeVar

from minigrad.absent import stand_in

__all__ = ["export", "is_scripting", "is_tracing", "script", "trace"]

Thing = TypeVar("Thing")

load = stand_in("minigrad.jit.load", "load a state_dict() into the model")
save = stand_in("minigrad.jit.save", "save the model's state_dict()")


def script(obj: Thing) -> Thing:
    """The function or module itself. To fuse its kernels, use `minigrad.compile`."""
    return obj


export = script


def trace(func: Thing, example_inputs: Any = None) -> Thing:
    """The function or module itself."""
    return func


def is_scripting() -> bool:
    """Always False."""
    return False


is_tracing = is_scripting
