"""Template: what a captured call left behind (its result, gradients and attributes), to be made again on new data."""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import Any

from minigrad.compiler.copier import Copier, Source
from minigrad.compiler.trees import is_plain, map_tensors, same
from minigrad.core.value import Data
from minigrad.graph.trace import KEYS, MISSING, Mapping, Trace, look_up, put
from minigrad.tape.apply import OpNode
from minigrad.tape.base import Cell, is_tensor, new_tensor
from minigrad.tape.node import Node, reachable
from minigrad.tensor import Tensor

Write = tuple[Mapping, Any, Any]
Captured = tuple[Tensor, dict[str, Any]]  # A source, and its attributes before the call.


class UnrepeatableError(Exception):
    """A call did something that a replay could not. The message says what."""


def tensors_of(trace: Trace) -> list[Any]:
    """The tensors that a capture used, and those that it made which are still alive."""
    return [*trace.made.values(), *(tensor for tensor, _ in trace.sources.values())]


def new_nodes(trace: Trace) -> list[Node]:
    """The part of the tape that a capture recorded, and that is still alive."""
    return [node for node in reachable([tensor._node for tensor in tensors_of(trace)]) if node.order > trace.start]


class Template:
    """Copies of all that on placeholders, each of which is passed through `note`."""

    def __init__(
        self, trace: Trace, sources: dict[int, Captured], writes: list[Write], result: Any, note: Callable[[Data], Data]
    ) -> None:
        own_nodes = {x._node for x, _ in sources.values()}
        tape = [node for node in new_nodes(trace) if node not in own_nodes]
        _refuse_unrepeatable(trace, list(sources.values()), writes, tape)

        # Stand-ins for the sources, so that the template keeps nothing of the first call alive.
        self._stand_ins: dict[int, Source] = {}
        for position, (x, before) in sources.items():
            cell = Cell(before["_cell"].data.placeholder())
            self._stand_ins[position] = new_tensor(cell, before["_layout"]), cell, x._node and Node(None)
        pairs = [((x, before["_cell"], x._node), self._stand_ins[n]) for n, (x, before) in sources.items()]

        self._attributes: list[tuple[int, str, Any]] = []
        try:
            copier = Copier(note, pairs, tape)
            self._tape, self.result = copier.tape, map_tensors(copier.tensor, result)
            self._writes = [(mapping, key, map_tensors(copier.tensor, value)) for mapping, key, value in writes]
            for position, (x, before) in sources.items():
                if x._cell is not before["_cell"] or x._layout != before["_layout"]:
                    self._attributes.append((position, "data", copier.tensor(new_tensor(x._cell, x._layout))))
                if x._node is not before.get("_node"):
                    self._attributes.append((position, "requires_grad", x.requires_grad))
                if x._grad is not before.get("_grad"):
                    self._attributes.append((position, "_grad", copier.tensor(x._grad)))
        except KeyError:
            raise UnrepeatableError("it leaves a tape that leads to a tensor which it has since detached") from None
        # Most templates mention no source, and a replay need map only those that they do.
        self._stand_ins = {n: x for n, x in self._stand_ins.items() if not copier.used.isdisjoint(map(id, x))}
        if not copier.copies.keys() >= set(trace.made):
            gc.collect()  # The others may be mere garbage.
        if not copier.copies.keys() >= set(trace.made):
            raise UnrepeatableError("it keeps tensors where a replay cannot put them, such as in a list")

    def apply(self, sources: list[Any], computed: dict[Data, Data]) -> Any:
        """Do to `sources` and to the watched places what the call did, and return what it returned."""
        for position, name, value in self._attributes:
            if name == "requires_grad":  # First, because the tape may lead to it.
                sources[position].requires_grad = value
        pairs = [(old, (sources[n], sources[n]._cell, sources[n]._node)) for n, old in self._stand_ins.items()]
        copier = Copier(computed.__getitem__, pairs, self._tape)
        for position, name, value in self._attributes:
            setattr(sources[position], name, map_tensors(copier.tensor, value))
        for mapping, key, value in self._writes:
            put(mapping, key, map_tensors(copier.tensor, value))
        return map_tensors(copier.tensor, self.result)


def _refuse_unrepeatable(trace: Trace, sources: list[Captured], writes: list[Write], tape: list[Node]) -> None:
    if any(x._node is not before.get("_node") and not x.is_leaf for x, before in sources):
        raise UnrepeatableError("it writes a result that requires grad into a tensor from outside")
    if any(type(node) not in (Node, OpNode) or node.hooks for node in tape):
        raise UnrepeatableError("a gradient can flow out of it through a hook or an autograd.Function")
    if not all(value is MISSING or is_tensor(value) or is_plain(value) for _, _, value in writes):
        raise UnrepeatableError("it stores new Python objects in a module, an optimizer or a variable")
    if any(key is KEYS and not same(old, look_up(m, key)) for (_, key), (m, old) in trace.watched.items()):
        raise UnrepeatableError("it changes the size of a list or a dict")
    written = {(id(mapping), key) for mapping, key, _ in writes}
    if any(place in written or (is_set and place in trace.watched) for place, is_set in trace.used_live.items()):
        raise UnrepeatableError("it sets a learning rate by hand, or reads one that it schedules: do that outside")
