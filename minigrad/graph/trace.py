"""Capture: while a thread has a Trace, its kernels are listed instead of run.

Capture sits below autograd, so a trace holds forward, backward and optimizer as one flat list. Beside the calls,
it notes what a replay must fetch afresh (`live`), and what must be unchanged for a replay to be valid (`watch`).
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Hashable, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any

from minigrad.core.op import Call
from minigrad.core.state import Override, state
from minigrad.core.value import Data, Value

if TYPE_CHECKING:
    from minigrad.tape.base import Cell, TensorBase

Mapping = MutableMapping[Any, Any]

MISSING: Any = object()  # What a watched key holds while it is absent.
KEYS: Any = object()  # A pseudo-key, which holds the tuple of a mapping's keys.
clock = itertools.count()  # Orders tape nodes, and tells which are older than a trace.


def look_up(mapping: Mapping, key: Hashable) -> Any:
    """What a watched key holds now."""
    if key is KEYS:
        return tuple(mapping.keys())
    return dict.get(mapping, key, MISSING) if isinstance(mapping, dict) else mapping.get(key, MISSING)


def put(mapping: Mapping, key: Hashable, value: Any) -> None:
    """Set a watched key, or remove it."""
    if value is MISSING:
        del mapping[key]
    else:
        mapping[key] = value


def restore(snapshots: list[tuple[Mapping, dict[Any, Any]]]) -> None:
    """Put mappings back as they were. The earliest snapshot of each wins."""
    for mapping, snapshot in reversed(snapshots):
        mapping.clear()
        mapping.update(snapshot)


class Trace:
    """Everything that one call of a function did."""

    def __init__(self) -> None:
        self.start = next(clock)
        self.calls: list[Call] = []
        self.made: weakref.WeakValueDictionary[int, TensorBase] = weakref.WeakValueDictionary()
        # Tensors from before the capture, with their attributes at first use.
        self.sources: dict[int, tuple[TensorBase, dict[str, Any]]] = {}
        self.grad_owners: dict[int, TensorBase] = {}
        # The cells of sources stay as they are: here is the placeholder that each began as, and its data now.
        self.initial: dict[Cell, Data] = {}
        self.current: dict[Cell, Data] = {}
        self.lives: list[tuple[Callable[[], Sequence[Value]], Sequence[Mapping]]] = []
        self.watched: dict[tuple[int, Hashable], tuple[Mapping, Any]] = {}
        self.used_live: dict[tuple[int, Hashable], bool] = {}  # Keys of Watched dicts, and whether they were set.
        self.undo: list[tuple[Mapping, dict[Any, Any]]] = []
        self.fetched: dict[Data, Data] = {}  # What the live functions gave during the capture itself.

    def record(self, call: Call) -> None:
        """List a call."""
        for value in call.inputs:
            if not value.data.is_placeholder:
                value.data.shared = True
        self.calls.append(call)

    def touch(self, tensor: TensorBase) -> bool:
        """Note the use of a tensor, and tell whether it is from before the capture."""
        if id(tensor) in self.made:
            return False
        if id(tensor) not in self.sources:
            self.sources[id(tensor)] = tensor, vars(tensor).copy()
            self.stand_in(tensor._cell)
        return True

    def stand_in(self, cell: Cell) -> None:
        """Let a placeholder stand for the data of a cell from before the capture."""
        if cell not in self.initial:
            self.initial[cell] = self.current[cell] = cell.data.placeholder()
            self.initial[cell].shared = True

    def watch(self, mapping: Mapping, key: Hashable) -> None:
        """Remember what `mapping[key]` holds before the function can change it."""
        if (id(mapping), key) not in self.watched:
            self.watched[id(mapping), key] = mapping, look_up(mapping, key)


def watch(mapping: Mapping) -> None:
    """Under capture, make replays valid only while `mapping` holds what it holds now."""
    trace = state.trace
    if trace is not None and (id(mapping), KEYS) not in trace.watched:
        for key in (KEYS, *mapping):
            trace.watch(mapping, key)


def live(function: Callable[[], Sequence[Value]], *changes: Mapping) -> Sequence[Value]:
    """Call `function` now, and under capture again at each replay. It may change the mappings in `changes`."""
    trace = state.trace
    if trace is None:
        return function()
    trace.undo += [(mapping, dict(mapping)) for mapping in changes]
    fetched = {value.data.placeholder(): value.data for value in Override(trace=None, paused_trace=trace)(function)()}
    trace.fetched |= fetched
    trace.lives.append((function, changes))
    for data in fetched:
        data.shared = True
    return [Value(data) for data in fetched]


class Watched(dict[Any, Any]):
    """A dict whose entries are watched as a capture reads or writes them, except inside a `live` function."""

    def __getitem__(self, key: Hashable) -> Any:
        if state.trace or state.paused_trace:
            self._watch(key)
        return dict.__getitem__(self, key)

    def __setitem__(self, key: Hashable, value: Any) -> None:
        self._watch(key, is_write=True)
        super().__setitem__(key, value)

    def __contains__(self, key: object) -> bool:
        self._watch(KEYS)
        return super().__contains__(key)

    def __len__(self) -> int:
        self._watch(KEYS)
        return super().__len__()

    def get(self, key: Hashable, default: Any = None) -> Any:
        """The entry for `key`, or `default`."""
        if state.trace or state.paused_trace:
            self._watch(key)
        return dict.get(self, key, default)

    def _watch(self, key: Hashable, is_write: bool = False) -> None:
        if state.trace is not None:
            state.trace.watch(self, key)
        elif (trace := state.paused_trace) is not None:
            trace.used_live[id(self), key] = is_write or trace.used_live.get((id(self), key), False)
