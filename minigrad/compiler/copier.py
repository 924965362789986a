"""Copying the tensors that a call leaves behind, with their piece of tape, onto other data and other sources."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from minigrad.core.value import Data, Value
from minigrad.tape.base import Cell
from minigrad.tape.node import Node
from minigrad.tensor import Tensor

Source = tuple[Any, Any, Any]  # A tensor, its cell and its node.


class Copier:
    """Maps each old source to a new one, and copies everything else once, passing its data through `convert`."""

    def __init__(self, convert: Callable[[Data], Data], sources: Iterable[tuple[Source, Source]], tape: Sequence[Node]):
        self._convert = convert
        self._originals: list[Tensor] = []  # Kept alive, so that no id is used twice.
        self.used: set[int] = set()  # The ids of the counterparts that were asked for.
        self.copies: dict[int, Any] = {}
        for old, new in sources:
            self.copies.update(zip(map(id, old), new, strict=True))
        self.copies[id(None)] = None
        self.tape = [self._node(node) for node in tape]  # Oldest first, so that nothing recurses.

    def _known(self, old: Any) -> Any:
        new = self.copies[id(old)]
        if new is not None:
            self.used.add(id(new))
        return new

    def _node(self, node: Node) -> Node:
        new = self.copies[id(node)] = copy.copy(node)
        Node.__init__(new, None)  # A place in time of its own.
        new.described, new.keeper = node.described, None
        new.parents = [self._known(parent) for parent in node.parents]
        new.saved = {key: Value(self._convert(x.data), x.layout) for key, x in (node.saved or {}).items()}
        return new

    def tensor(self, old: Tensor | None) -> Any:
        """The counterpart of a tensor."""
        if old is None or id(old) in self.copies:
            return self._known(old)
        self._originals.append(old)
        new = self.copies[id(old)] = object.__new__(type(old))
        if id(old._cell) not in self.copies:
            self.copies[id(old._cell)] = Cell(self._convert(old._cell.data))
        new._cell, new._layout = self._known(old._cell), old._layout
        new._node, new._grad, new._base = self._known(old._node), self.tensor(old._grad), self.tensor(old._base)
        new._base_node = new._base._node if new._base is not None else None
        if old._node is not None and old._node.keeper is not None and old._node.keeper() is old:
            new._node.keeper = weakref.ref(new)
        return new
