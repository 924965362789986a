"""The passes over a captured list of calls: drop the dead ones, and group the rest into kernels."""

from __future__ import annotations

import collections
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from minigrad.core.backend import Backend
from minigrad.core.dispatch import backend_for
from minigrad.core.op import Call
from minigrad.core.value import Data


def without_dead_calls(calls: Sequence[Call], outputs: Collection[Data]) -> list[Call]:
    """The calls that lead to an output, or that check their inputs."""
    needed, kept = set(outputs), []
    for call in reversed(calls):
        if call.out.data in needed or call.op.check is not None:
            needed.update(value.data for value in call.inputs)
            kept.append(call)
    return kept[::-1]


@dataclass(eq=False)
class Group:
    """Calls that run as one kernel."""

    backend: Backend
    calls: list[Call]
    position: int
    is_fixed: bool = False  # A later group relies on it, so it cannot be put off.


class Fuser:
    """Groups calls greedily, in order.

    A call joins the groups that made its inputs if it reads their results element for element. The latest of
    them stays where it is, and earlier ones move down to it.
    """

    def __init__(self, calls: Sequence[Call], outputs: Collection[Data], scalars: Collection[Data], fuse: bool) -> None:
        self._outputs, self._scalars = set(outputs), scalars
        self._readers: dict[Data, list[Call]] = collections.defaultdict(list)
        self._group_of: dict[Data, Group] = {}
        for call in calls:
            for value in call.inputs:
                self._readers[value.data].append(call)
        for position, call in enumerate(calls):
            self._place(call, position, fuse)
        self.groups = sorted(set(self._group_of.values()), key=lambda group: group.position)

    def stored(self, calls: Sequence[Call]) -> list[Data]:
        """The results of these calls that are needed elsewhere."""
        inside = set(calls)
        results = [call.out.data for call in calls]
        return [r for r in results if r in self._outputs or not inside.issuperset(self._readers[r])] or results[-1:]

    def _buffers(self, calls: Sequence[Call]) -> int:
        known = {call.out.data for call in calls}.union(self._scalars)
        reads = {(x.data, x.layout, call.out.shape) for call in calls[1:] for x in call.inputs if x.data not in known}
        return len(calls[0].inputs) + len(reads) + len(self.stored(calls))

    def _place(self, call: Call, position: int, fuse: bool) -> None:
        makers = {self._group_of[x.data] for x in call.inputs if x.data in self._group_of}
        new = Group(backend_for(call), [], position)
        for age, maker in enumerate(sorted(makers, key=lambda group: -group.position)):
            if not (fuse and (age == 0 or not maker.is_fixed) and self._absorb(new, maker, call)):
                maker.is_fixed = True
            elif age == 0:
                new.position, new.is_fixed = maker.position, maker.is_fixed
        new.calls.append(call)
        self._group_of |= {member.out.data: new for member in new.calls}
        if call.op.in_place:  # What reads the old numbers must not move past the write.
            for reader in self._readers[call.inputs[0].data]:
                self._group_of[reader.out.data].is_fixed = True

    def _absorb(self, new: Group, maker: Group, call: Call) -> bool:
        edges = [x for x in call.inputs if self._group_of.get(x.data) is maker]
        if maker.backend is not new.backend or not all(x.is_whole and x.size == call.out.size for x in edges):
            return False
        for calls in maker.calls + new.calls, new.calls + maker.calls:  # A matmul or a reduction must come first.
            if new.backend.can_fuse([*calls, call], self._buffers([*calls, call])):
                new.calls = calls
                return True
        return False
