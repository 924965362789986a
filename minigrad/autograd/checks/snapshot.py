"""Snapshot: the state of tensors and modules, which a check puts back after each of its many runs."""

from __future__ import annotations

from typing import Any

from minigrad.core.value import Data
from minigrad.tape.base import Cell, is_tensor


def is_module(thing: Any) -> bool:
    """Whether `thing` is an `nn.Module`, a class that is defined above this package."""
    return hasattr(type(thing), "named_parameters")


class Snapshot:
    """The attributes of tensors and modules, and the numbers in the tensors, as they were when first added."""

    def __init__(self) -> None:
        self._attributes: dict[int, tuple[Any, dict[str, Any]]] = {}
        self._numbers: dict[Cell, Data] = {}

    def add(self, thing: Any) -> None:
        """Note a tensor, or a module with all the tensors and modules in it."""
        if id(thing) in self._attributes:
            return
        self._attributes[id(thing)] = thing, vars(thing).copy()
        if is_tensor(thing):
            self._numbers.setdefault(thing._cell, thing._cell.data.share())  # Shared, so that a write makes a copy.
        for attribute in vars(thing).values():
            if is_tensor(attribute) or is_module(attribute):
                self.add(attribute)

    def restore(self) -> None:
        """Undo every assignment and write since."""
        for cell, data in self._numbers.items():
            cell.data = data
        for thing, attributes in self._attributes.values():
            has_other_numbers = is_tensor(thing) and thing._cell is not attributes["_cell"]
            vars(thing).clear()
            vars(thing).update(attributes)
            if has_other_numbers:
                thing.data = thing.data  # This tells the tape the dtype and the device of a leaf.
