"""The statements of the exported function.

Nearly all are written out, one for each element. Loops need arrays, and llvmpipe turns a subscript that it does not
know into a branch for every element, which is slower both to compile and to run.
"""

from __future__ import annotations

import itertools
import re
import textwrap
from typing import NamedTuple


class _Loop(NamedTuple):
    """A loop whose pass `i` computes element `i` of some arrays."""

    length: int
    arrays: dict[str, tuple[str, str]]  # The type of each, and the expression for its element.

    def lines(self, read: set[str]) -> list[str]:
        """The loop as GLSL. Only the arrays that are `read` are stored, because drivers are slow to compile arrays."""
        declarations, statements = [], []
        for array, (kind, expression) in self.arrays.items():
            statements.append(f"    {kind} {this_pass(array)} = {expression};")
            if array in read:
                declarations.append(f"{kind} {array}[{self.length}];")
                statements.append(f"    {array}[i] = {this_pass(array)};")
        return [*declarations, f"for (int i = 0; i < {self.length}; i++) {{", *statements, "}"]


def this_pass(array: str) -> str:
    """Inside the loop that fills an array, the name of its element `i`."""
    return f"{array}_i"


class Body:
    """Statements, variables and loops."""

    def __init__(self) -> None:
        self._parts: list[str | _Loop] = []
        self._numbers = itertools.count()

    @property
    def passes(self) -> int:
        """The passes of all loops, as llvmpipe counts them."""
        return sum(part.length + 1 for part in self._parts if isinstance(part, _Loop))

    def text(self) -> str:
        """All of it, indented."""
        statements = [part for part in self._parts if isinstance(part, str)]
        read = set(re.findall(r"\bh\d+\b", "\n".join(statements)))
        lines = []
        for part in self._parts:
            lines += part.lines(read) if isinstance(part, _Loop) else [part]
        return textwrap.indent("\n".join(lines), "    ")

    def add(self, statement: str) -> None:
        """Add a statement."""
        self._parts.append(statement)

    def variable(self, kind: str, expression: str) -> str:
        """The name of a new variable with this value."""
        name = f"t{next(self._numbers)}"
        self.add(f"{kind} {name} = {expression};")
        return name

    def array_of(self, kind: str, elements: list[str]) -> str:
        """The name of a new array with these elements."""
        name = f"h{next(self._numbers)}"
        self.add(f"{kind} {name}[{len(elements)}] = {kind}[{len(elements)}]({', '.join(elements)});")
        return name

    def start_loop(self, length: int) -> None:
        """Add a loop, for `array_in_loop` to add to."""
        self._parts.append(_Loop(length, {}))

    def array_in_loop(self, kind: str, expression: str) -> str:
        """The name of a new array, which the loop at the end fills with an expression in `i`."""
        loop = self._parts[-1]
        assert isinstance(loop, _Loop)
        name = f"h{next(self._numbers)}"
        loop.arrays[name] = kind, expression
        return name

    def has_just_filled(self, array: str) -> bool:
        """Whether the last statement is a loop that fills this array."""
        return bool(self._parts) and isinstance(self._parts[-1], _Loop) and array in self._parts[-1].arrays
