"""Writing the lines of a WGSL function. Every step of an expression gets a line and a name of its own.

So the steps run in GLSL's order, and none is a constant expression, in which WGSL would refuse `1.0 / 0.0`.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from minigrad.gl.codegen.glsl.packing import packing
from minigrad.gl.codegen.glsl.tokens import tokenize
from minigrad.gl.codegen.glsl.types import Structs, Type
from minigrad.gl.codegen.wgsl.syntax import UntranslatableError

SCALARS = {"bool": "bool", "int": "i32", "uint": "u32", "float": "f32"}
MAX_VARIABLE_BYTES = 2**15  # The time to compile grows with the square of a variable's size.
BOOL, INT, UINT, FLOAT, VOID = map(Type, [*SCALARS, "void"])


class Term(NamedTuple):
    """A value that has been computed. Its text is cheap, and may be repeated."""

    text: str
    type: Type
    constant: int | None = None  # For a bool or an integer that is known now.


class Place(NamedTuple):
    """A variable, or a part of one, that has not been read yet."""

    text: str
    type: Type
    form: Literal["plain", "words", "atomic"] = "plain"  # A buffer holds its bools as words.
    is_writable: bool = True
    lanes: str = ""  # A swizzle of several. The type is that of the swizzle.
    length: str = ""  # Of an array whose length is known only when it runs.
    is_inside: str = ""  # For a part of such an array, the test of its subscript.


def spelled(kind: Type, scalar: str = "") -> str:
    """A type in WGSL, perhaps with another scalar."""
    if kind.lengths:
        return f"array<{', '.join(filter(None, [spelled(kind.item(), scalar), kind.lengths[0]]))}>"
    name = scalar or SCALARS.get(kind.base, f"struct_{kind.base}")
    match kind.shape:
        case (size,):
            return f"vec{size}<{name}>"
        case (columns, rows):
            return f"mat{columns}x{rows}<{name}>"
    return name


def is_numeric(kind: Type) -> bool:
    """Whether it is a scalar, a vector or a matrix."""
    return kind.base in SCALARS and not kind.lengths


def length_of(kind: Type) -> int:
    """How many items an array has, or columns a matrix, or numbers a vector."""
    if not kind.lengths and not kind.shape:
        raise UntranslatableError(f"a {kind} has no items")
    return int(kind.lengths[0]) if kind.lengths else kind.shape[0]


class Writer:
    """The lines of one function."""

    def __init__(self, structs: Structs) -> None:
        self.structs = structs
        self.is_precise = False  # Whether the present statement must be computed just as it is written.
        self.lines: list[str] = []
        self._top_lines = self.lines
        self._literals: dict[str, str] = {}
        self._numbers = itertools.count()

    def text(self) -> str:
        """All that has been written."""
        literals = [f"let {name} = {value};" for value, name in self._literals.items()]
        return "".join(f"    {line}\n" for line in literals + self.lines)

    def emit(self, *lines: str) -> None:
        """Add lines."""
        self.lines += lines

    @contextlib.contextmanager
    def aside(self, lines: list[str] | None = None) -> Iterator[list[str]]:
        """Collect lines in another list, or in a new one."""
        outer, self.lines = self.lines, [] if lines is None else lines
        try:
            yield self.lines
        finally:
            self.lines = outer

    def at_top_level(self) -> contextlib.AbstractContextManager[list[str]]:
        """Write outside all the blocks that are open now, and so before them."""
        return self.aside(self._top_lines)

    @contextlib.contextmanager
    def block(self, head: str) -> Iterator[None]:
        """Put lines between braces."""
        with self.aside() as lines:
            yield
        self.emit(f"{head} {{".lstrip(), *[f"    {line}" for line in lines], "}")

    def let(self, kind: Type, text: str) -> Term:
        """Compute one step."""
        name = f"t{next(self._numbers)}"
        self.emit(f"let {name}: {spelled(kind)} = {text};")
        return Term(name, kind)

    def variable(self, kind: Type, value: Term | None = None, name: str = "") -> Place:
        """Declare a variable. Its number keeps it apart from WGSL's keywords, and from others of its name."""
        if kind.lengths or kind.base in self.structs:
            self.refuse_huge(kind)
        name = f"v{next(self._numbers)}_{name}".rstrip("_")
        self.emit(f"var {name}: {spelled(kind)}{f' = {value.text}' if value else ''};")
        return Place(name, kind)

    def bytes_of(self, kind: Type) -> int:
        """The room that a value takes."""
        if "" in kind.lengths:
            raise UntranslatableError("an array needs a length")
        return packing(kind, tokenize(""), self.structs).stride

    def refuse_huge(self, kind: Type) -> None:
        """Raise if it is too large for a variable of one invocation."""
        if self.bytes_of(kind) > MAX_VARIABLE_BYTES:
            raise UntranslatableError(f"a {kind} takes more than {MAX_VARIABLE_BYTES:,} bytes: use a buffer")

    def literal(self, kind: Type, number: float) -> Term:
        """A scalar. An integer wraps around at 32 bits."""
        if kind == FLOAT and math.isinf(number):
            return self.let(FLOAT, f"bitcast<f32>({self.literal(UINT, 0x7F80_0000).text})")
        if kind == FLOAT:
            return Term(self._named(f"{float(number)!r}f"), kind)
        if kind == BOOL:
            return Term("true" if number else "false", kind, int(bool(number)))
        lowest = -(2**31) if kind == INT else 0
        whole = (int(number) - lowest) % 2**32 + lowest
        return Term(self._named(f"{spelled(kind)}({whole})"), kind, whole)

    def _named(self, literal: str) -> str:
        return self._literals.setdefault(literal, f"c{len(self._literals)}")

    def parts(self, x: Term) -> list[Term]:
        """The fields of a struct, or else its items."""
        if x.type.base in self.structs and not x.type.lengths:
            return [Term(f"{x.text}.field_{name}", kind) for name, kind in self.structs[x.type.base].items()]
        return [Term(f"{x.text}[{number}]", x.type.item()) for number in range(length_of(x.type))]

    def assemble(self, kind: Type, parts: list[Term]) -> Term:
        """The reverse of `parts`."""
        return self.let(kind, f"{spelled(kind)}({', '.join(part.text for part in parts)})")

    def load(self, x: Term | Place) -> Term:
        """The value that is in a place now."""
        if isinstance(x, Term):
            return x
        _refuse_whole_buffer(x)
        text = f"atomicLoad(&{x.text})" if x.form == "atomic" else x.text
        text += f".{x.lanes}" if x.lanes else ""
        return self.let(x.type, f"{spelled(x.type)}({text})" if x.form == "words" else text)

    def store(self, place: Term | Place, x: Term) -> None:
        """Write a value of the place's own type."""
        place = writable(place)
        _refuse_whole_buffer(place)
        if place.lanes:
            for lane, part in zip(place.lanes, self.parts(x), strict=True):
                self.store(place._replace(text=f"{place.text}.{lane}", type=part.type, lanes=""), part)
            return
        value = f"{spelled(x.type, 'u32')}({x.text})" if place.form == "words" else x.text
        with self.if_inside(place):
            self.emit(f"atomicStore(&{place.text}, {value});" if place.form == "atomic" else f"{place.text} = {value};")

    def if_inside(self, place: Place) -> contextlib.AbstractContextManager[None]:
        """Drop a write past the end of a buffer, as OpenGL's drivers do. WebGPU may move it to the last element."""
        return self.block(f"if {place.is_inside}") if place.is_inside else contextlib.nullcontext()


def writable(x: Term | Place) -> Place:
    """`x`, if it can be assigned to."""
    if isinstance(x, Term) or not x.is_writable or len(set(x.lanes)) < len(x.lanes):
        raise UntranslatableError("this cannot be assigned to")
    return x


def _refuse_whole_buffer(place: Place) -> None:
    if place.length or (place.type.lengths and place.form != "plain"):
        raise UntranslatableError("this array cannot be copied whole: use one element at a time")
