"""Rehearsal: list the kernels that a function would run, backward pass and optimizer included, and undo the rest."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from minigrad.core.op import Call
from minigrad.core.state import Override
from minigrad.core.value import Value
from minigrad.graph.listing import Graph
from minigrad.graph.trace import Entries, Live, Trace, look_up, restore
from minigrad.tape.base import TensorBase, is_tensor
from minigrad.tape.node import Edge, ancestors


class Rehearsal(Trace):
    """A trace that can also put back the older tape, and all of each dict in which it watched an entry."""

    is_rehearsal = True

    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[int, tuple[Entries, Entries]] = {}
        self._copied_edges: set[Edge] = set()

    def touch(self, tensor: TensorBase) -> bool:
        """Note a tensor, and the tape behind it, which a backward pass would free."""
        if tensor._born < self.start and id(tensor) not in self.touched:
            base = tensor if tensor._base is None else tensor._base
            for node in ancestors([tensor._edge, tensor._leaf, base._edge], stop_at=self._copied_edges):
                self._copied_edges.update((node, position) for position in range(len(node.specs)))
                self._copy(vars(node))
                if node.hooks is not None:
                    self._copy(node.hooks)
                    for hooks in node.hooks.values():
                        self._copy(hooks)
        return super().touch(tensor)

    def watch(self, entries: Entries, key: Hashable) -> None:
        """Note a dict, and the dict that is read from it, such as the state of one parameter."""
        for watched in entries, look_up(entries, key):
            if isinstance(watched, dict):
                self._copy(watched)

    def fetch(self, live: Live) -> list[Value]:
        """Note the dicts that a random draw, or the step of an optimizer or a scheduler, is about to change."""
        for entries in live.changes:
            self._copy(entries)
        return super().fetch(live)

    def before_change(self, thing: object) -> None:
        """Note the attributes of a module that is called, since its forward may set some."""
        if not is_tensor(thing):
            self._copy(vars(thing))

    def roll_back(self) -> None:
        """Put back all that was noted."""
        super().roll_back()
        for entries, copy in self._copies.values():
            restore(entries, copy)

    def _copy(self, entries: dict[Any, Any]) -> None:
        if id(entries) not in self._copies:
            self._copies[id(entries)] = entries, dict(dict.items(entries))


def rehearse(function: Callable[[], object], grad_enabled: bool) -> list[Call]:
    """The kernels that `function` asks for. None of them runs, and minigrad's own state stays as it was."""
    graph, trace = Graph(), Rehearsal()
    try:
        with Override(queue=graph, trace=trace, before_change=trace.before_change, grad_enabled=grad_enabled):
            function()
    finally:
        trace.roll_back()
        # The function may have stored a result somewhere, and reading that must say why it has no numbers.
        batch = graph.batch
        batch.close()
        batch.failure = "gl.source only lists kernels"
        for call in graph.kernels:
            for out in call.outputs:
                out.data.batch = batch
    return graph.kernels
