"""Tensors inside nested tuples, lists, dicts, dataclasses and namespaces."""

from __future__ import annotations

import copy
import dataclasses
import enum
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from minigrad.nn import Module
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor

PLAIN = (type(None), bool, int, float, complex, str, bytes, range, enum.Enum, np.generic, np.dtype)


def _is_record(thing: Any) -> bool:
    """Whether `thing` is only a bundle of named values, as a batch is."""
    is_dataclass = hasattr(type(thing), "__dataclass_fields__")
    return isinstance(thing, types.SimpleNamespace) or (is_dataclass and not isinstance(thing, Module))


def _fields(record: Any) -> dict[str, Any]:
    """The declared fields, and any attribute that was set besides."""
    declared = dataclasses.fields(record) if dataclasses.is_dataclass(record) else ()
    return {field.name: getattr(record, field.name, None) for field in declared} | getattr(record, "__dict__", {})


def leaves(tree: Any) -> Iterator[Any]:
    """Everything in `tree` that is not itself a container, in no particular order."""
    seen = set()
    stack = [tree]
    while stack:
        thing = stack.pop()
        if not (isinstance(thing, (tuple, list, dict)) or _is_record(thing)):
            yield thing
        elif id(thing) not in seen:
            seen.add(id(thing))
            items = _fields(thing) if _is_record(thing) else thing
            stack.extend(items.values() if isinstance(items, dict) else items)


def tensors_in(tree: Any) -> list[Tensor]:
    """The tensors in `tree`, in no particular order."""
    return [tree] if is_tensor(tree) else [leaf for leaf in leaves(tree) if is_tensor(leaf)]


def map_tensors(function: Callable[[Tensor], Any], tree: Any) -> Any:
    """A copy of `tree` with `function` applied to each tensor."""
    if is_tensor(tree):
        return function(tree)
    if isinstance(tree, dict):
        mapped = copy.copy(tree)
        for key, item in tree.items():
            mapped[key] = map_tensors(function, item)
        return mapped
    if isinstance(tree, (tuple, list)):
        make = getattr(tree, "_make", type(tree))  # A named tuple has `_make`.
        return make([map_tensors(function, item) for item in tree])
    if _is_record(tree):
        record = copy.copy(tree)
        for name, item in _fields(tree).items():
            object.__setattr__(record, name, map_tensors(function, item))
        return record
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
    """A hashable description of all in `tree` but its tensors, which are appended to `tensors` in order."""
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
    if isinstance(tree, (set, frozenset, slice, float, np.floating)):  # As text, NaN equals NaN, and -0.0 is not 0.0.
        return type(tree), repr(tree)
    return (type(tree), tree) if isinstance(tree, PLAIN) else _Identity(tree)


def is_plain(thing: Any) -> bool:
    """Whether `thing` is a value that nobody can change."""
    return isinstance(thing, PLAIN) or (isinstance(thing, tuple) and all(map(is_plain, thing)))


def same(a: Any, b: Any) -> bool:
    """Whether two things are equal plain values, or one object."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(same, a, b)))
    return isinstance(a, PLAIN) and bool(a == b)
