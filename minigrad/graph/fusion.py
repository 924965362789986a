"""The passes over a list of calls: drop the dead ones, and fuse the rest."""

from __future__ import annotations

import collections
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from minigrad.core.backend import Backend
from minigrad.core.dispatch import backend_for
from minigrad.core.op import Call
from minigrad.core.value import Data


def without_dead_calls(calls: Sequence[Call], outputs: Collection[Data]) -> list[Call]:
    """The calls that lead to an output, or that check their inputs."""
    needed = set(outputs)
    alive = []
    for call in reversed(calls):
        if call.op.check is not None or any(out.data in needed for out in call.outputs):
            needed.update(value.data for value in call.inputs)
            alive.append(call)
    return alive[::-1]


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
    them stays where it is, and earlier ones move down to it. Only calls with equal `settings` are joined.
    """

    def __init__(
        self,
        calls: Sequence[Call],
        outputs: Collection[Data],
        scalars: Collection[Data],
        settings: Mapping[Call, Hashable],
    ) -> None:
        self._outputs = set(outputs)
        self._scalars = scalars
        self._settings = settings
        self._readers: dict[Data, list[Call]] = collections.defaultdict(list)
        self._group_of: dict[Data, Group] = {}
        for call in calls:
            for value in call.inputs:
                self._readers[value.data].append(call)
        for position, call in enumerate(calls):
            self._place(call, position)
        self.groups = sorted(set(self._group_of.values()), key=lambda group: group.position)

    def stored(self, calls: Sequence[Call]) -> list[Data]:
        """The results of a group that must be written to memory. The others stay in registers."""
        results = [out.data for call in calls for out in call.outputs]
        if len(calls) == 1:
            return results
        inside = set(calls)
        needed = [data for data in results if data in self._outputs or not inside.issuperset(self._readers[data])]
        return needed or results[-1:]

    def _place(self, call: Call, position: int) -> None:
        group = Group(backend_for(call), [], position)
        producers = {self._group_of[value.data] for value in call.inputs if value.data in self._group_of}
        latest = max(producers, key=lambda producer: producer.position, default=None)
        for producer in sorted(producers, key=lambda producer: producer.position, reverse=True):
            can_meet = producer is latest or not producer.is_fixed
            if not (can_meet and self._absorb(group, producer, call)):
                producer.is_fixed = True
            elif producer is latest:
                group.position, group.is_fixed = producer.position, producer.is_fixed
        group.calls.append(call)
        for member in group.calls:
            for out in member.outputs:
                self._group_of[out.data] = group
        if call.op.in_place:  # What reads the old numbers must not move past the write.
            for reader in self._readers[call.inputs[0].data]:
                self._group_of[reader.out.data].is_fixed = True

    def _absorb(self, group: Group, producer: Group, call: Call) -> bool:
        """Move the producer's calls into `group`, which `call` is about to end, if they can be one kernel."""
        if producer.backend is not group.backend or self._settings[producer.calls[0]] != self._settings[call]:
            return False
        passed_on = [value for value in call.inputs if self._group_of.get(value.data) is producer]
        if not all(value.is_whole and value.size == call.out.size for value in passed_on):
            return False
        # A matmul or a reduction must come first, and may be in either.
        for calls in (producer.calls + group.calls, group.calls + producer.calls):
            fused = [*calls, call]
            if group.backend.can_fuse(fused, self._count_buffers(fused)):
                group.calls = calls
                return True
        return False

    def _count_buffers(self, calls: Sequence[Call]) -> int:
        """The most buffers that one kernel of these calls can need."""
        first, *rest = calls
        in_registers = {call.out.data for call in calls}.union(self._scalars)
        # One value that is broadcast to two shapes is read twice.
        reads = {(value, call.out.shape) for call in rest for value in call.inputs if value.data not in in_registers}
        first_reads = [x for x in first.inputs if x.shape != () or x.data not in self._scalars]
        return len(first_reads) + len(reads) + len(self.stored(calls))
