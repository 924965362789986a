"""Snapshot: the state of tensors and modules, which a check puts back after each of its many runs."""

from __future__ import annotations

from typing import Any

from minigrad.core.value import Data
from minigrad.tape.base import Cell, is_tensor


def is_module(thing: Any) -> bool:
    """Whether `thing` is an `nn.Module`, a class that is defined above this package."""
    return hasattr(type(thing), "named_parameters")


class Snapshot:
    """Tensors, modules, and the lists and dicts of those modules, as they were when they were first added."""

    def __init__(self) -> None:
        self._things: dict[int, Any] = {}
        self._contents: list[tuple[Any, Any]] = []  # A list or a dict, such as an object's attributes, and its copy.
        self._numbers: dict[Cell, Data] = {}
        self._cells: list[tuple[Any, Cell]] = []

    @property
    def modules(self) -> list[Any]:
        """The modules that have been added."""
        return [thing for thing in self._things.values() if is_module(thing)]

    def add(self, thing: Any) -> None:
        """Note a tensor, or a module with everything in it."""
        if id(thing) in self._things:
            return
        self._things[id(thing)] = thing
        container = thing if isinstance(thing, (list, dict)) else vars(thing)
        self._contents.append((container, container.copy()))
        if is_tensor(thing):
            self._cells.append((thing, thing._cell))
            self._numbers.setdefault(thing._cell, thing._cell.data.share())  # Shared, so that a write makes a copy.
        elif is_module(thing):
            for attribute in vars(thing).values():
                if is_tensor(attribute) or is_module(attribute) or type(attribute) in (list, dict):
                    self.add(attribute)

    def restore(self) -> None:
        """Undo every assignment and write since."""
        reassigned = [tensor for tensor, cell in self._cells if tensor._cell is not cell]
        for cell, data in self._numbers.items():
            cell.data = data
        for container, contents in self._contents:
            if isinstance(container, list):
                container[:] = contents
            else:
                container.clear()
                container.update(contents)
        for tensor in reassigned:
            tensor.data = tensor.data  # This tells the tape the dtype and the device of a leaf.
