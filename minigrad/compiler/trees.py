"""Tensors inside nested tuples, lists, dicts and dataclasses."""

from __future__ import annotations

import copy
import dataclasses
import enum
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor

PLAIN = (type(None), bool, int, float, str, bytes, range, enum.Enum, np.generic, np.dtype)


def _is_record(thing: Any) -> bool:
    """Whether `thing` is a dataclass that carries tensors, as a batch does."""
    return hasattr(type(thing), "__dataclass_fields__") and any(map(is_tensor, _fields(thing).values()))


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name, None) for field in dataclasses.fields(record)}


def leaves(tree: Any) -> list[Any]:
    """Everything in `tree` that is not itself a container."""
    tree = _fields(tree) if _is_record(tree) else tree
    if isinstance(tree, (tuple, list, dict)):
        return [leaf for item in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(item)]
    return [tree]


def map_tensors(function: Callable[[Tensor], Any], tree: Any) -> Any:
    """A copy of `tree` with `function` applied to each tensor."""
    if is_tensor(tree):
        return function(tree)
    if isinstance(tree, dict):
        mapped = copy.copy(tree)
        mapped.update({key: map_tensors(function, item) for key, item in tree.items()})
        return mapped
    if isinstance(tree, (tuple, list)):
        return getattr(tree, "_make", type(tree))([map_tensors(function, item) for item in tree])
    if _is_record(tree):
        tree = copy.copy(tree)
        for name, item in _fields(tree).items():
            object.__setattr__(tree, name, map_tensors(function, item))
    return tree


class _Identity:
    """Equal only to a wrapper of the very same object, which it keeps alive."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __hash__(self) -> int:
        return id(self.thing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.thing is self.thing


def outline(tree: Any, tensors: list[Tensor]) -> Any:
    """A hashable description of all in `tree` but its tensors, which are appended to `tensors`."""
    if is_tensor(tree):
        tensors.append(tree)
        return Tensor
    if isinstance(tree, dict):
        return type(tree), *[(key, outline(item, tensors)) for key, item in tree.items()]
    if isinstance(tree, (tuple, list)):
        return type(tree), *[outline(item, tensors) for item in tree]
    if _is_record(tree):
        return type(tree), outline(_fields(tree), tensors)
    if isinstance(tree, types.MethodType):  # A new object at each mention.
        return tree.__func__, _Identity(tree.__self__)
    if isinstance(tree, np.ndarray):
        return tree.shape, tree.dtype, tree.tobytes()
    if isinstance(tree, (set, slice, float)):
        return type(tree), repr(tree)
    return (type(tree), tree) if isinstance(tree, PLAIN) else _Identity(tree)


def is_plain(thing: Any) -> bool:
    """Whether `thing` is a value that nobody can change."""
    return isinstance(thing, PLAIN) or (isinstance(thing, tuple) and all(map(is_plain, thing)))


def same(a: Any, b: Any) -> bool:
    """Whether two things are equal plain values, or one object."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(same, a, b)))
    return isinstance(a, PLAIN) and bool(a == b)
