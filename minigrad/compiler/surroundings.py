"""Finding the Python state that a function can see, so that a replay notices when it has changed."""

from __future__ import annotations

import collections
import functools
import random
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from minigrad.compiler.bytecode import mentions
from minigrad.compiler.trees import is_plain, same
from minigrad.core.dtypes import Array
from minigrad.core.op import Op
from minigrad.graph.trace import KEYS, MISSING, Trace, Watched, look_up, watch
from minigrad.nn import Module
from minigrad.tape.base import is_tensor

MAX_ITEMS = 256  # A longer list or dict is taken for data, and is not looked into.
MAX_ARRAY_BYTES = 2**18

_LIBRARIES = [Path(__file__).parents[1], *(Path(sysconfig.get_path(key)) for key in ("stdlib", "purelib"))]
_STREAMS = (Iterator, np.random.Generator, np.random.RandomState, random.Random)


class _Attribute(collections.UserDict[str, Any]):
    """One attribute of a class, a slotted object or a closure's cell, as a mapping with one key."""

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


class _Items(collections.UserDict[int, Any]):
    """A list or a deque, as a mapping from positions."""

    data: Any

    def __init__(self, items: Any) -> None:
        self.data, self.before = items, tuple(items)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data)))

    def get(self, key: int, default: Any = None) -> Any:
        return self.data[key] if key < len(self.data) else default


class _Bytes(collections.UserDict[str, bytes]):
    """The contents of a NumPy array, as a mapping with one key."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def get(self, key: str, default: Any = None) -> bytes:
        return self.array.tobytes()

    def __setitem__(self, key: str, value: bytes) -> None:
        self.array[...] = np.frombuffer(value, self.array.dtype).reshape(self.array.shape)


@functools.lru_cache(maxsize=256)
def _is_users(file: str | None) -> bool:
    return file is not None and not any(map(Path(file).is_relative_to, _LIBRARIES))


class Surroundings:
    """Watches the variables that the user's code names, and in all that those lead to, the attributes that it names."""

    def __init__(self, trace: Trace, *roots: Any) -> None:
        self._trace = trace
        self._seen: dict[int, Any] = {}
        self._objects: list[Any] = []
        self._lists: list[_Items] = []
        self._reads, self._counted, self._stored = {"forward", "backward"}, set[str](), set[str]()
        self.has_stream = False  # An iterator or a random generator, which gives something else each time.
        for root in roots:
            self._visit(root)
        done: set[tuple[int, str]] = set()
        # More code brings more names, and those lead to more objects and code.
        while todo := [(x, n) for x in self._objects for n in self._reads | self._stored if (id(x), n) not in done]:
            for thing, name in todo:
                done.add((id(thing), name))
                self._visit_attribute(thing, name)

    def _visit(self, thing: Any) -> None:
        if is_plain(thing) or is_tensor(thing) or isinstance(thing, (Op, Watched)) or id(thing) in self._seen:
            return
        self._seen[id(thing)] = thing
        self.has_stream |= isinstance(thing, _STREAMS) or thing is random or thing is np.random
        inside: list[Any] = []
        if isinstance(thing, types.MethodType):
            inside = [thing.__func__, thing.__self__]
        elif isinstance(thing, functools.partial):
            inside = [thing.func, *thing.args, *thing.keywords.values()]
        elif isinstance(thing, property):
            inside = [thing.fget]
        elif isinstance(thing, (tuple, list, dict, collections.deque)):
            inside = self._watch_items(thing) if len(thing) <= MAX_ITEMS else []
        elif isinstance(thing, np.ndarray):
            if thing.nbytes <= MAX_ARRAY_BYTES and not thing.dtype.hasobject:
                self._trace.watch(_Bytes(thing), "contents")
        elif isinstance(thing, types.ModuleType):
            self._objects += [thing] * (thing is np or _is_users(getattr(thing, "__file__", None)))
        else:
            self._objects.append(thing)
            inside = [getattr(thing, "__dict__", {}).get("__wrapped__"), getattr(thing, "__func__", None)]
            if isinstance(thing, Module):
                watch(vars(thing))
                inside += [*thing.children(), thing._before_forward, thing._after_forward]
            if isinstance(thing, types.FunctionType):
                inside += self._read_code(thing) if _is_users(thing.__code__.co_filename) else []
            else:  # Operators and calls reach special methods without naming them.
                members = [item for cls in _classes(thing) for item in vars(cls).items()]
                special = [x for name, x in members if name.startswith("__") and name != "__init__"]
                inside += [x for x in special if isinstance(x, types.FunctionType)]
        for item in inside:
            self._visit(item)

    def _watch_items(self, container: Any) -> list[Any]:
        if isinstance(container, dict):
            watch(container)
            return list(container.values())
        if not isinstance(container, tuple):
            self._lists.append(_Items(container))
            watch(self._lists[-1])
        return list(container)

    def _read_code(self, function: types.FunctionType) -> list[Any]:
        found = mentions(function.__code__)
        self._reads |= found.reads
        self._counted |= found.counted
        self._stored |= found.stored
        places: list[tuple[Any, str]] = [(function.__globals__, name) for name in found.globals]
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            places.append((_Attribute(cell, "cell_contents"), name))
        values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        for mapping, name in places:
            self._trace.watch(mapping, name)
            values += [mapping.get(name)] * (name in found.reads)
        return values

    def _visit_attribute(self, thing: Any, name: str) -> None:
        if thing is np:
            self.has_stream |= name == "random"
            return
        own = getattr(thing, "__dict__", None)
        members = [vars(cls)[name] for cls in _classes(thing) if name in vars(cls)]
        if members and isinstance(members[0], types.MemberDescriptorType) and not name.startswith("__"):
            own = _Attribute(thing, name)
        elif members and (is_plain(members[0]) or is_tensor(members[0])):
            self._trace.watch(_Attribute(_classes(thing)[0], name), name)
        if isinstance(own, (dict, _Attribute)) and (
            members or own.get(name, MISSING) is not MISSING or name in self._stored
        ):
            self._trace.watch(own, name)
            members.append(own.get(name))
        for member in members:
            if not isinstance(member, types.MemberDescriptorType):
                self._visit(member)

    def forget_logs(self) -> None:
        """After the call: stop watching what it only appended to or counted up. Like print, that has no say in it."""
        logs = {
            id(x) for x in self._lists if len(x.data) > len(x.before) and same(x.before, (*x.data,)[: len(x.before)])
        }
        for (owner, key), (mapping, before) in list(self._trace.watched.items()):
            is_tally = type(before) is int and key is not KEYS and key in self._counted - self._reads
            if owner in logs or (is_tally and look_up(mapping, key) != before):
                del self._trace.watched[owner, key]

    def restore_lists(self) -> None:
        """Put the lists back as they were."""
        for items in self._lists:
            items.data.clear()
            items.data.extend(items.before)


def _classes(thing: Any) -> tuple[type, ...]:
    return (thing if isinstance(thing, type) else type(thing)).__mro__[:-1]
