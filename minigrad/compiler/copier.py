"""Copying the tensors that a call leaves behind, with their piece of the tape, onto other data and other sources."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from minigrad.compiler.trees import map_tensors
from minigrad.core.state import clock
from minigrad.core.value import Data, Value
from minigrad.tape.base import Cell
from minigrad.tape.node import Edge, Node, ancestors, grad_owner, set_grad_owner
from minigrad.tensor import Tensor


class UnrepeatableError(Exception):
    """A call did something that a replay could not. The message says what."""


class Source(NamedTuple):
    """The three ways in which what a call leaves behind can refer to one of its sources."""

    tensor: Tensor
    cell: Cell
    edge: Edge | None


class Copier:
    """Maps each old source to a new one, and copies everything else once, passing its data through `convert`.

    Only nodes that were recorded after `start` can be copied.
    """

    def __init__(self, convert: Callable[[Data], Data], sources: Iterable[tuple[Source, Source]], start: int) -> None:
        self._convert = convert
        self._start = start
        self._tensors: dict[int, Tensor] = {}  # By id, since tensors compare by their numbers.
        self._cells: dict[Cell, Cell] = {}
        self._source_edges: dict[Edge, Edge | None] = {}
        self._nodes: dict[Node, Node] = {}
        self._originals: list[Tensor] = []  # Kept alive, so that no id is used twice.
        self._used: set[int] = set()
        for old, new in sources:
            self._tensors[id(old.tensor)] = new.tensor
            self._cells[old.cell] = new.cell
            if old.edge is not None:
                self._source_edges[old.edge] = new.edge

    def has_used(self, source: Source) -> bool:
        """Whether any copy refers to this new source."""
        return not self._used.isdisjoint(id(part) for part in source if part is not None)

    def tree(self, tree: Any) -> Any:
        """The counterpart of tensors in containers."""
        return map_tensors(self.tensor, tree)

    def tensor(self, old: Tensor | None) -> Tensor | None:
        """The counterpart of a tensor."""
        if old is None:
            return None
        if id(old) in self._tensors:
            self._used.add(id(self._tensors[id(old)]))
            return self._tensors[id(old)]
        self._originals.append(old)
        new = self._tensors[id(old)] = object.__new__(type(old))
        new._cell, new._layout, new._born = self._cell(old._cell), old._layout, next(clock)
        if old._grad is not None:
            new._grad = self.tensor(old._grad)
        if old._base is not None:
            base = new._base = self.tensor(old._base)
            new._base_edge = None if base is None else base._edge
        edge = old._history()
        if edge is not None:
            new._edge = self._edge(edge)
            if new._edge is not None and grad_owner(edge) is old:
                set_grad_owner(new._edge, new)
        return new

    def _cell(self, old: Cell) -> Cell:
        if old not in self._cells:
            self._cells[old] = Cell(self._convert(old.data))
        self._used.add(id(self._cells[old]))
        return self._cells[old]

    def _edge(self, old: Edge | None) -> Edge | None:
        if old is None:
            return None
        if old in self._source_edges:
            self._used.add(id(self._source_edges[old]))
            return self._source_edges[old]
        node, position = old
        if node not in self._nodes:
            for ancestor in ancestors([old], stop_at=self._source_edges):  # Oldest first, so nothing recurses far.
                if ancestor not in self._nodes:
                    self._nodes[ancestor] = self._node(ancestor)
        return self._nodes[node], position

    def _node(self, old: Node) -> Node:
        if old.order < self._start:
            raise UnrepeatableError("it leaves a tape that leads to a tensor which it has since detached")
        if old.runs_any_code or old.hooks:
            raise UnrepeatableError("a gradient can flow out of it through a hook or an autograd.Function")
        new = object.__new__(type(old))
        vars(new).update(vars(old))
        new.order, new.grad_owners = next(clock), None
        new.parents = [self._edge(parent) for parent in old.parents]
        new.saved = {key: Value(self._convert(value.data), value.layout) for key, value in (old.saved or {}).items()}
        return new
