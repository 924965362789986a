"""Recording: one captured call, with what it takes to do the same again without running its Python."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from typing import Any

from minigrad.compiler.copier import Copier, Source
from minigrad.compiler.guards import Guard
from minigrad.compiler.plan import Plan
from minigrad.compiler.trees import is_plain, map_tensors
from minigrad.core.base import Cell, is_tensor, new_tensor
from minigrad.core.node import Node, reachable
from minigrad.core.tape import OpNode
from minigrad.core.trace import MISSING, Mapping, Trace
from minigrad.core.value import Data, Value


class Recording:
    """Made after the function has returned. `finish` completes that first call, and `replay` makes later ones.

    It keeps a template of all that the call left behind (its result, gradients and attributes) on placeholders,
    and a replay copies the template onto real data. `obstacle` says why there can be no replay, if so.
    """

    def __init__(self, trace: Trace, guard: Guard, result: Any, fuse: bool) -> None:
        self.guard = guard
        captured, guard.captured = guard.captured, []
        writes, guard.writes = guard.writes, []
        self._lives = [(function, changes) for function, _, changes in trace.lives]
        self._cut_spent_tapes(trace)
        self._outputs: dict[Data, None] = {}

        first_holder = {state[1]["_cell"]: position for position, state in enumerate(captured) if state}
        self._inputs = [first_holder[cell] for cell in trace.initial]
        self._cell_writes = [
            (first_holder[cell], self._output(data))
            for cell, data in trace.current.items()
            if data is not trace.initial[cell]
        ]
        self.obstacle = self._make_template(trace, captured, writes, result)
        for holder in self._holders(trace):
            self._output(holder.data)
        numbers = list(trace.fetched)
        self.plan = Plan(trace.calls, [*trace.initial.values(), *numbers], list(self._outputs), set(numbers), fuse)

    def _output(self, data: Data) -> Data:
        self._outputs[data] = None
        data.shared |= not data.is_placeholder  # A constant goes to every caller.
        return data

    @staticmethod
    def _cut_spent_tapes(trace: Trace) -> None:
        """A result whose backward pass has run, such as the loss, comes off the tape."""
        spent: set[Node] = set()
        for node in reachable([tensor._history() for tensor in list(trace.made.values())]):
            if node.is_freed or not spent.isdisjoint(node.parents):
                spent.add(node)
        for tensor in list(trace.made.values()):
            if tensor._node in spent:
                tensor._node = tensor._base = tensor._base_node = None

    @staticmethod
    def _new_nodes(trace: Trace) -> list[Node]:
        tensors = [*trace.made.values(), *(tensor for tensor, _ in trace.sources.values())]
        return [node for node in reachable([tensor._node for tensor in tensors]) if node.order > trace.start]

    def _holders(self, trace: Trace) -> list[Cell | Value]:
        """Everything that is still alive and holds data from the capture."""
        tensors = [*trace.made.values(), *(tensor for tensor, _ in trace.sources.values())]
        cells = dict.fromkeys(tensor._cell for tensor in tensors if tensor._cell not in trace.initial)
        return [*cells, *(value for node in self._new_nodes(trace) for value in (node.saved or {}).values())]

    def _make_template(
        self, trace: Trace, captured: list[Any], writes: list[tuple[Mapping, Any, Any]], result: Any
    ) -> str:
        sources = [(position, *state) for position, state in enumerate(captured) if state]
        # Stand-ins for the sources, so that the template keeps nothing of the first call alive.
        self._stand_ins: list[tuple[int, Source]] = []
        pairs = []
        for position, tensor, before in sources:
            cell, node = Cell(before["_cell"].data.placeholder()), tensor._node and Node(None)
            self._stand_ins.append((position, (new_tensor(cell, before["_layout"]), cell, node)))
            pairs.append(((tensor, before["_cell"], tensor._node), self._stand_ins[-1][1]))
        own_nodes = {tensor._node for _, tensor, _ in sources}
        if any(x._node is not before.get("_node") and not x.is_leaf for _, x, before in sources):
            return "it writes a result that requires grad into a tensor from outside"
        tape = [node for node in self._new_nodes(trace) if node not in own_nodes]
        if any(type(node) not in (Node, OpNode) or node.hooks for node in tape):
            return "a gradient can flow out of it through a hook or an autograd.Function"
        if not all(value is MISSING or is_tensor(value) or is_plain(value) for _, _, value in writes):
            return "it stores new Python objects in a module, an optimizer or a variable"

        written = {(id(mapping), key) for mapping, key, _ in writes}
        if any(place in written or (is_set and place in trace.watched) for place, is_set in trace.used_live.items()):
            return "it sets a learning rate by hand, or reads one that it schedules: do that outside"

        try:
            copier = Copier(self._output, pairs, tape)
            self._tape, self._result = copier.tape, map_tensors(copier.tensor, result)
            self._writes = [(mapping, key, map_tensors(copier.tensor, value)) for mapping, key, value in writes]
            self._attributes: list[tuple[int, str, Any]] = []
            for position, x, before in sources:
                if x._cell is not before["_cell"] or x._layout != before["_layout"]:
                    self._attributes.append((position, "data", copier.tensor(new_tensor(x._cell, x._layout))))
                if x._node is not before.get("_node"):
                    self._attributes.append((position, "requires_grad", x.requires_grad))
                if x._grad is not before.get("_grad"):
                    self._attributes.append((position, "_grad", copier.tensor(x._grad)))
        except KeyError:
            return "it leaves a tape that leads to a tensor which it has since detached"
        if not copier.copies.keys() >= set(trace.made):
            gc.collect()  # They may be mere garbage.
        return (
            ""
            if copier.copies.keys() >= set(trace.made)
            else "it keeps tensors where a replay cannot put them, such as in a list"
        )

    def _compute(self, inputs: list[Data]) -> dict[Data, Data]:
        computed = dict(zip(self._outputs, self.plan._run(inputs), strict=True))
        for placeholder, data in computed.items():
            data.shared |= placeholder.shared
        return computed

    def finish(self, trace: Trace) -> dict[Data, Data]:
        """Run the plan for the call that was captured, and put the results where its placeholders are."""
        computed = self._compute([*(cell.data for cell in trace.initial), *trace.fetched.values()])
        for holder in self._holders(trace):
            holder.data = computed.get(holder.data, holder.data)
        for cell, data in trace.current.items():
            cell.data = computed[data] if data is not trace.initial[cell] else cell.data
        return computed

    def compute(self, sources: list[Any], rehearse: bool = False) -> dict[Data, Data]:
        """Run the plan on new sources. If that fails, or is a rehearsal, step counts and the like are put back."""
        undo = [(mapping, dict(mapping)) for _, changes in self._lives for mapping in changes]
        try:
            numbers = [value.data for function, _ in self._lives for value in function()]
            computed = self._compute([sources[position]._cell.data for position in self._inputs] + numbers)
            undo *= rehearse
            return computed
        finally:
            restore(undo)

    def replay(self, sources: list[Any]) -> Any:
        """Do to these sources what the function would, and return what it would."""
        computed = self.compute(sources)
        for position, data in self._cell_writes:
            sources[position]._cell.data = computed[data]
        for position, name, value in self._attributes:
            if name == "requires_grad":
                sources[position].requires_grad = value
        pairs = [(stand_in, (sources[n], sources[n]._cell, sources[n]._node)) for n, stand_in in self._stand_ins]
        copier = Copier(computed.__getitem__, pairs, self._tape)
        attributes = [
            (sources[position], name, map_tensors(copier.tensor, x)) for position, name, x in self._attributes
        ]
        for source, name, value in attributes:
            setattr(source, name, value)
        for mapping, key, value in self._writes:
            put(mapping, key, map_tensors(copier.tensor, value))
        return map_tensors(copier.tensor, self._result)


def put(mapping: Mapping, key: Any, value: Any) -> None:
    """Set a key, or remove it."""
    if value is MISSING:
        del mapping[key]
    else:
        mapping[key] = value


def restore(snapshots: Iterable[tuple[Mapping, dict[Any, Any]]]) -> None:
    """Put mappings back as they were. The earliest snapshot of each wins."""
    for mapping, snapshot in reversed(list(snapshots)):
        mapping.clear()
        mapping.update(snapshot)
