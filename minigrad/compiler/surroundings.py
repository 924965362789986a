"""Finding the Python state that a function can see, so that a replay notices when it has changed."""

from __future__ import annotations

import collections
import dis
import functools
import sysconfig
import types
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from minigrad.compiler.trees import is_plain
from minigrad.core.base import is_tensor
from minigrad.core.trace import MISSING, Trace, watch
from minigrad.nn import Module

MAX_ITEMS = 256  # A longer list or dict is taken for data, and is not looked into.

_LIBRARIES = [Path(__file__).parents[1], *(Path(sysconfig.get_path(key)) for key in ("stdlib", "purelib"))]


class _Attribute(collections.UserDict[str, Any]):
    """One attribute of a class or of a closure's cell, as a mapping with one key."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner, self.name = owner, name

    def get(self, key: str, default: Any = None) -> Any:
        try:
            return getattr(self.owner, self.name)
        except (AttributeError, ValueError):  # The second is an empty cell.
            return default

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self.owner, self.name, value)

    def __delitem__(self, key: str) -> None:
        delattr(self.owner, self.name)


def contents(container: list[Any] | dict[Any, Any]) -> tuple[Any, ...]:
    """What a list or dict holds now."""
    return (*container, *container.values()) if isinstance(container, dict) else tuple(container)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


@functools.lru_cache(maxsize=256)
def _is_users(file: str | None) -> bool:
    return file is not None and not any(map(Path(file).is_relative_to, _LIBRARIES))


def _has_users_attributes(thing: Any) -> bool:
    if isinstance(thing, types.ModuleType):
        return _is_users(getattr(thing, "__file__", None))
    return hasattr(thing, "__dict__") and not type(thing).__module__.startswith("minigrad.")


class Surroundings:
    """Follows names from a function to the variables, attributes, modules and functions that it mentions."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._seen: set[tuple[int, int]] = set()
        self.containers: list[tuple[Any, tuple[Any, ...]]] = []

    def visit(self, thing: Any, attributes: Collection[str] = frozenset()) -> None:
        """Watch what can be reached from `thing` by the attribute names that the code uses."""
        key = id(thing), hash(attributes)
        if is_tensor(thing) or key in self._seen:
            return
        self._seen.add(key)
        if isinstance(thing, types.FunctionType):
            self.visit_call(thing)
        elif isinstance(thing, types.MethodType):
            self.visit_call(thing.__func__, thing.__self__)
        elif isinstance(thing, functools.partial):
            self.visit_call(thing.func, *thing.args, *thing.keywords.values())
        elif isinstance(thing, (tuple, list, dict)):
            if type(thing) in (list, dict) and len(thing) <= MAX_ITEMS:
                self.containers.append((thing, contents(thing)))  # type: ignore[arg-type]
            for item in contents(thing) if len(thing) <= MAX_ITEMS else ():  # type: ignore[arg-type]
                self.visit(item, attributes)
        elif isinstance(thing, Module):
            watch(vars(thing))
            self.visit_call(type(thing).forward, thing)
            for item in vars(thing).values():
                self.visit(item, attributes)
            self._visit_class(type(thing), thing, attributes)
        elif hasattr(thing, "__wrapped__"):
            self.visit_call(thing.__wrapped__)
        elif isinstance(thing, type):
            self._visit_class(thing, thing, attributes)
        elif _has_users_attributes(thing):
            for name in attributes:
                self._watch(vars(thing), name, attributes)
            self._visit_class(type(thing), thing, attributes)

    def _visit_class(self, cls: type, instance: Any, attributes: Collection[str]) -> None:
        for name in (*attributes, "__call__"):
            member = getattr(cls, name, MISSING)
            if is_plain(member) or is_tensor(member):
                self._trace.watch(_Attribute(cls, name), name)
            elif isinstance(member, (types.FunctionType, types.MethodType, property)) or hasattr(member, "__wrapped__"):
                self.visit_call(getattr(member, "fget", member), instance)

    def visit_call(self, function: Any, *arguments: Any) -> None:
        """Watch what a call of `function` can reach."""
        if isinstance(function, types.MethodType):
            function, arguments = function.__func__, (function.__self__, *arguments)
        while hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        attributes: frozenset[str] = frozenset()
        if not isinstance(function, types.FunctionType):
            self.visit(function)
        elif _is_users(function.__code__.co_filename):
            uses = collections.Counter(
                (i.opname, i.argval) for i in _instructions(function.__code__) if isinstance(i.argval, str)
            )
            attributes = frozenset(name for opname, name in uses if opname.endswith(("_ATTR", "_METHOD")))
            if (id(function), 0) not in self._seen:
                self._seen.add((id(function), 0))
                self._visit_variables(function, uses, attributes)
        for argument in arguments:
            self.visit(argument, attributes)

    def _visit_variables(
        self, function: types.FunctionType, uses: collections.Counter[tuple[str, str]], attributes: frozenset[str]
    ) -> None:
        places: list[tuple[Any, str, str]] = [
            (function.__globals__, name, "GLOBAL") for opname, name in uses if opname.endswith("_GLOBAL")
        ]
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            places.append((_Attribute(cell, "cell_contents"), name, "DEREF"))
        for mapping, name, kind in places:
            # `calls += 1` and nothing more is a side effect, like print: it has no say in the result.
            is_tally = (
                isinstance(mapping.get(name), int) and uses[f"LOAD_{kind}", name] == uses[f"STORE_{kind}", name] > 0
            )
            if not is_tally:
                self._watch(mapping, name, attributes)

    def _watch(self, mapping: Any, name: str, attributes: Collection[str]) -> None:
        self._trace.watch(mapping, name)
        if (value := mapping.get(name, MISSING)) is not MISSING:
            self.visit(value, attributes)
