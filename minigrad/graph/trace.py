"""Tracing: running a function on placeholders, to replay it or to export it.

A queue hears of the kernels. A Trace hears of the rest of minigrad's own state: the tensors from before the call,
the entries that it relied on (`watch`), and the numbers that a replay must fetch afresh (`live`).
"""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from minigrad.core.state import Override, clock, state
from minigrad.core.value import Data, Value
from minigrad.graph.queue import on_failure

if TYPE_CHECKING:
    from minigrad.tape.base import Cell, TensorBase

Entries = dict[Any, Any]  # The attributes of an object, or a dict of an optimizer.

MISSING: Any = object()  # What a watched key holds while it is absent.
KEYS: Any = object()  # A pseudo-key, which holds the tuple of all keys, or of all items of a list.


def look_up(entries: Entries, key: Hashable) -> Any:
    """What a watched key holds now."""
    return tuple(iter(entries)) if key is KEYS else dict.get(entries, key, MISSING)


def put(entries: Entries, key: Hashable, value: Any) -> None:
    """Set a watched key, or remove it."""
    if value is MISSING:
        dict.pop(entries, key, None)
    else:
        dict.__setitem__(entries, key, value)


def restore(entries: Entries, snapshot: Entries) -> None:
    """Make `entries` equal to an earlier copy of them."""
    dict.update(entries, snapshot)
    for key in entries.keys() - snapshot.keys():
        del entries[key]


class Touched(NamedTuple):
    """A tensor from before a trace, and its attributes when the trace first met it."""

    tensor: Any
    before: dict[str, Any]


class Watch(NamedTuple):
    """An entry that a trace relied on, and what it held at first."""

    entries: Entries
    key: Hashable
    before: Any

    @property
    def has_changed(self) -> bool:
        """Whether it holds another object now."""
        now = look_up(self.entries, self.key)
        if self.key is KEYS:
            return len(now) != len(self.before) or any(map(operator.is_not, now, self.before))
        return now is not self.before


class Live(NamedTuple):
    """A function that every replay calls for fresh numbers, and the dicts that it may change."""

    function: Callable[[], Sequence[Value]]
    changes: Sequence[Entries]
    statement: str  # What the user's code did, if no kernel shows it. The safety net compares these.


class Trace:
    """What one call of a function did, apart from its kernels."""

    is_rehearsal = False  # All that the call does will be undone, so its backward pass may enter an older graph.

    def __init__(self) -> None:
        self.start = next(clock)
        self.touched: dict[int, Touched] = {}
        self.grads_read: dict[int, TensorBase] = {}
        self.grads_set: set[int] = set()
        # Cells from before are left alone. Each has a placeholder for what it held, and what it would hold now.
        self.initial: dict[Cell, Data] = {}
        self.current: dict[Cell, Data] = {}
        self.watches: dict[tuple[int, Hashable], Watch] = {}
        self.lives: list[Live] = []
        self.live_numbers: list[Data] = []  # What they gave this time.
        self.live_keys: set[tuple[int, Hashable]] = set()  # The entries that they changed.
        self._ignored: dict[int, Entries] = {}
        self.obstacle = ""  # Why the call cannot be replayed, if so.

    def touch(self, tensor: TensorBase) -> bool:
        """Note the use of a tensor, and tell whether it is from before the trace."""
        if tensor._born > self.start:
            return False
        if id(tensor) not in self.touched:
            self.touched[id(tensor)] = Touched(tensor, vars(tensor).copy())
            cell = tensor._cell
            if cell not in self.initial:
                self.initial[cell] = self.current[cell] = cell.data.placeholder().share()
        return True

    def data_of(self, tensor: TensorBase) -> Data:
        """What the tensor holds, as far as the traced function can tell."""
        self.touch(tensor)
        return self.current.get(tensor._cell, tensor._cell.data)

    def has_written(self, tensor: TensorBase) -> bool:
        """Whether the function has changed the numbers of a tensor from before."""
        return self.current.get(tensor._cell) is not self.initial.get(tensor._cell)

    def before(self, tensor: TensorBase) -> dict[str, Any]:
        """The attributes that a tensor had before the trace."""
        return self.touched[id(tensor)].before if id(tensor) in self.touched else vars(tensor)

    def touch_grad(self, tensor: TensorBase, is_write: bool) -> None:
        """Note the use of a `grad`. A replay depends on the old one only if it was read before it was set."""
        if not self.touch(tensor):
            return
        if is_write:
            self.grads_set.add(id(tensor))
        elif id(tensor) not in self.grads_set:
            self.grads_read[id(tensor)] = tensor

    def watch(self, entries: Entries, key: Hashable) -> None:
        """Note what an entry holds, before the function can change it."""
        place = id(entries), key
        if place in self.live_keys:
            self.obstacle = f"it reads {key!r} after changing it: read it outside"
        elif place not in self.watches and id(entries) not in self._ignored:
            before = look_up(entries, key)
            self.watches[place] = Watch(entries, key, before)
            if type(before) in (list, dict, collections.defaultdict):  # It can change, and stay the same object.
                self.watch(before, KEYS)

    def ignore(self, entries: Entries) -> None:
        """Never watch these: they belong to an object that the function makes anew at each call."""
        self._ignored[id(entries)] = entries

    def fetch(self, live: Live) -> list[Value]:
        """Call a live function, and note it for the replays."""
        snapshots = [dict(entries) for entries in live.changes]
        with Override(trace=None, queue=None):
            values = live.function()
        for entries, snapshot in zip(live.changes, snapshots, strict=True):
            for key, value in entries.items():
                if value is not snapshot.get(key):
                    self._note_live_key(entries, key, snapshot.get(key, MISSING))
        # Data of its own for each, since two numbers that are one object now may differ in a replay.
        numbers = [Data((), value.dtype, value.data.device, value.data.host).share() for value in values]
        self.lives.append(live)
        self.live_numbers += numbers
        return [Value(data) for data in numbers]

    def _note_live_key(self, entries: Entries, key: Hashable, was: Any) -> None:
        place = id(entries), key
        if place not in self.live_keys and place in self.watches and self.watches[place].before is not was:
            self.obstacle = f"it sets {key!r} by hand: set it outside"
        self.live_keys.add(place)

    def changed_entries(self) -> list[Watch]:
        """The watched entries that the function itself has changed."""
        unlive = [watch for place, watch in self.watches.items() if place not in self.live_keys]
        return [watch for watch in unlive if watch.has_changed]

    def roll_back(self) -> None:
        """Put the attributes of tensors, and the watched entries, back as they were."""
        for tensor, before in self.touched.values():
            restore(vars(tensor), before)
        for entries, key, before in self.changed_entries():
            if key is not KEYS:
                put(entries, key, before)


def watch(entries: Entries, *keys: Hashable) -> None:
    """Under a trace, make replays valid only while these entries hold what they hold now."""
    if state.trace is not None:
        for key in keys:
            state.trace.watch(entries, key)


def prevent_replay(reason: str) -> None:
    """Under a trace, make the function run its Python at every call."""
    if state.trace is not None:
        state.trace.obstacle = reason


def live(function: Callable[[], Sequence[Value]], *changes: Entries, statement: str = "") -> Sequence[Value]:
    """Call `function` for some 0-d values, now and at each replay. It may change the dicts in `changes`."""
    if state.queue is None:
        return function()
    for entries in changes:
        on_failure(functools.partial(restore, entries, dict(entries)))
    return function() if state.trace is None else state.trace.fetch(Live(function, changes, statement))
