"""Putting fused kernels in an order in which those that can share a launch stand side by side.

Light kernels wait until a result of theirs is needed. So the gradients and updates of many parameters, which nothing
needs until the end, pile up and then run together. Heavy kernels keep their order, which keeps memory low.
"""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterable, Mapping, Sequence

from minigrad.core.op import Call
from minigrad.core.value import Data
from minigrad.graph.fusion import Group

MAX_SHARING_A_LAUNCH = 12
MAX_WAITING_ELEMENTS = 2**24  # Of the tensors that waiting kernels keep alive.


def side_by_side(groups: Sequence[Group], settings: Mapping[Call, Hashable]) -> list[list[Group]]:
    """The groups as a list of steps. Those in one step are of one kind, and do not depend on each other."""
    order = _Order(groups, settings)
    waiting: list[Group] = []
    held = 0
    for group in groups:
        if order.kinds[group] is None:
            order.run([group])
            continue
        waiting.append(group)
        held += max(x.size for call in group.calls for x in (*call.inputs, *call.outputs))
        if held > MAX_WAITING_ELEMENTS:
            order.run(waiting)
            waiting, held = [], 0
    order.run(waiting)
    return order.steps


class _Order:
    """The steps so far, and the groups that could come next."""

    def __init__(self, groups: Sequence[Group], settings: Mapping[Call, Hashable]) -> None:
        self.steps: list[list[Group]] = []
        self.kinds = {group: _kind(group, settings) for group in groups}
        self._awaited = _dependencies(groups)  # Of each group that has not run, those that have yet to run before it.
        self._followers: dict[Group, list[Group]] = collections.defaultdict(list)
        self._heights = dict.fromkeys(groups, 0)  # The length of the longest chain that waits for each.
        for group in reversed(groups):
            for earlier in self._awaited[group]:
                self._followers[earlier].append(group)
                self._heights[earlier] = max(self._heights[earlier], self._heights[group] + 1)
        self._ready = [group for group in groups if not self._awaited[group]]

    def run(self, wanted: Iterable[Group]) -> None:
        """Add steps until these groups have run. The longest chain goes first, and others of its kind go with it."""
        needed = self._with_dependencies(wanted)
        while needed:
            self._ready.sort(key=lambda group: (-self._heights[group], group.position))
            leader = next(group for group in self._ready if group in needed)
            kind = self.kinds[leader]
            others = [g for g in self._ready if g is not leader and kind is not None and self.kinds[g] == kind]
            step = sorted([leader, *others[: MAX_SHARING_A_LAUNCH - 1]], key=lambda group: group.position)
            self._add(step)
            needed.difference_update(step)

    def _with_dependencies(self, groups: Iterable[Group]) -> set[Group]:
        found: set[Group] = set()
        unseen = list(groups)
        while unseen:
            group = unseen.pop()
            if group in self._awaited and group not in found:
                found.add(group)
                unseen += self._awaited[group]
        return found

    def _add(self, step: list[Group]) -> None:
        self.steps.append(step)
        for group in step:
            self._ready.remove(group)
            del self._awaited[group]
            for follower in self._followers[group]:
                self._awaited[follower].remove(group)
                if not self._awaited[follower]:
                    self._ready.append(follower)


def _kind(group: Group, settings: Mapping[Call, Hashable]) -> Hashable:
    kind = group.backend.launch_kind(group.calls)
    return None if kind is None else (group.backend, settings[group.calls[0]], kind)


def _dependencies(groups: Sequence[Group]) -> dict[Group, set[Group]]:
    """For each group, those that make its inputs, and those that read what it overwrites."""
    makers: dict[Data, Group] = {}
    readers: dict[Data, set[Group]] = collections.defaultdict(set)
    found = {}
    for group in groups:
        inputs = [x.data for call in group.calls for x in call.inputs]
        found[group] = {makers[data] for data in inputs if data in makers}
        if group.calls[0].op.in_place:
            found[group] |= readers[inputs[0]]
        for data in inputs:
            readers[data].add(group)
        makers.update({out.data: group for call in group.calls for out in call.outputs})
    return found
