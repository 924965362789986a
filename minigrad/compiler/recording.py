"""Recording: one captured call, with what it takes to do the same again without running its Python."""

from __future__ import annotations

from typing import Any

from minigrad.compiler.guards import Guard
from minigrad.compiler.plan import Plan
from minigrad.compiler.template import Template, UnrepeatableError, new_nodes, tensors_of
from minigrad.core.value import Data, Value
from minigrad.graph.trace import Trace, restore
from minigrad.tape.base import Cell
from minigrad.tape.node import Node, reachable


class Recording:
    """A guard, a plan and a template. `finish` completes the captured call, and `replay` makes later ones.

    `obstacle` says why there can be no replay, if so.
    """

    def __init__(self, trace: Trace, guard: Guard, result: Any, fuse: bool) -> None:
        self.guard, self.obstacle = guard, ""
        sources, writes = guard.hand_over()
        self._lives = trace.lives
        self._outputs: dict[Data, None] = {}
        holder_of = {before["_cell"]: position for position, (_, before) in sources.items()}
        self._inputs = [holder_of[cell] for cell in trace.initial]
        written = {cell: data for cell, data in trace.current.items() if data is not trace.initial[cell]}
        self._cell_writes = [(holder_of[cell], self._output(data)) for cell, data in written.items()]
        _cut_spent_tapes(trace)
        try:
            self.template = Template(trace, sources, writes, result, self._output)
        except UnrepeatableError as error:
            self.obstacle = str(error)
        for holder in _holders(trace):
            self._output(holder.data)
        numbers = list(trace.fetched)
        self.plan = Plan(trace.calls, [*trace.initial.values(), *numbers], list(self._outputs), set(numbers), fuse)

    def _output(self, data: Data) -> Data:
        self._outputs[data] = None
        data.shared |= not data.is_placeholder  # A constant goes to every caller.
        return data

    def _run(self, inputs: list[Data]) -> dict[Data, Data]:
        computed = dict(zip(self._outputs, self.plan._run(inputs), strict=True))
        for placeholder, data in computed.items():
            data.shared |= placeholder.shared
        return computed

    def finish(self, trace: Trace) -> dict[Data, Data]:
        """Run the plan for the call that was captured, and put the results where its placeholders are."""
        computed = self._run([*(cell.data for cell in trace.initial), *trace.fetched.values()])
        for holder in _holders(trace):
            holder.data = computed.get(holder.data, holder.data)
        for cell, data in trace.current.items():
            cell.data = computed[data] if data is not trace.initial[cell] else cell.data
        return computed

    def compute(self, sources: list[Any], rehearse: bool = False) -> dict[Data, Data]:
        """Run the plan on new sources. If that fails, or is a rehearsal, step counts and the like are put back."""
        undo = [(mapping, dict(mapping)) for _, changes in self._lives for mapping in changes]
        try:
            numbers = [value.data for function, _ in self._lives for value in function()]
            computed = self._run([sources[position]._cell.data for position in self._inputs] + numbers)
            undo = undo if rehearse else []
            return computed
        finally:
            restore(undo)

    def replay(self, sources: list[Any]) -> Any:
        """Do to these sources what the function would, and return what it would."""
        computed = self.compute(sources)
        for position, data in self._cell_writes:
            sources[position]._cell.data = computed[data]
        return self.template.apply(sources, computed)


def _cut_spent_tapes(trace: Trace) -> None:
    """Take each result whose backward pass has run, such as the loss, off the tape."""
    made = list(trace.made.values())
    spent: set[Node] = set()
    for node in reachable([tensor._history() for tensor in made]):
        if node.is_freed or not spent.isdisjoint(node.parents):
            spent.add(node)
    for tensor in made:
        if tensor._node in spent:
            tensor._node = tensor._base = tensor._base_node = None


def _holders(trace: Trace) -> list[Cell | Value]:
    """Everything that is still alive and holds data from the capture."""
    cells = dict.fromkeys(tensor._cell for tensor in tensors_of(trace) if tensor._cell not in trace.initial)
    return [*cells, *(value for node in new_nodes(trace) for value in (node.saved or {}).values())]
