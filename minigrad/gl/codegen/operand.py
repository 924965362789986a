"""How a generated shader reads or writes one strided tensor, one element or four at a time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from minigrad.core.dtypes import int64
from minigrad.core.layout import Layout
from minigrad.core.value import Value
from minigrad.gl.codegen.moving import from_offset, is_aligned
from minigrad.gl.codegen.schedule import MovingData, Window
from minigrad.gl.codegen.text import TYPES

_VECTORS = {"float": "vec4", "bool": "bvec4"}


def lanes_type(kind: str) -> str:
    """The type of four elements."""
    return _VECTORS.get(kind, f"{kind}[4]")


class Operand:
    """A buffer called `name`. Its statements find the elements numbered `at`, an ivec4, in row-major order.

    The source depends only on the number of dimensions and on alignment. Sizes, strides and the offset are uniforms.
    """

    def __init__(self, name: str, value: Value, packed: bool) -> None:
        self.name = name
        self.value = value
        self.packed = packed
        self.buffer = name  # Another operand's name, if the two share a block.
        self.layout = value.layout.merged()
        self.kind = TYPES[value.dtype]
        is_broadcast = _fours_stay_in_a_row(self.layout) and self.layout.strides[-1] == 0
        self.is_scalar = is_broadcast or not packed  # One load serves every lane.
        self.is_vector = packed and _is_in_aligned_fours(value) and value.dtype != int64  # One load fills all four.

    def share_block(self, others: Iterable[Operand]) -> None:
        """Read through the block of another view of the same data, since drivers have few."""
        for other in others:
            if other.value.data is self.value.data and other.is_vector == self.is_vector:
                self.buffer = other.buffer

    def declare(self, access: str) -> str:
        """The buffer, its uniforms, and the function that gives positions in it."""
        name = self.name
        inner_dims = range(len(self.layout.shape) - 1, 0, -1)
        lines = []
        if self.buffer == name:
            element = lanes_type(self.kind) if self.is_vector else self.kind
            lines.append(f"{access} buffer {name.title()} {{ {element} {name}[]; }};")
        lines += [
            f"uniform ivec2 {name}_start;  // The offset, and the outermost stride.",
            *[f"uniform ivec4 {name}_dim{dim};" for dim in inner_dims],
            f"ivec4 {name}_position(ivec4 at) {{",
            f"    ivec4 position = ivec4({name}_start.x);",
            *[f"    peel(at, position, {name}_dim{dim});" for dim in inner_dims],
            f"    return position + at * {name}_start.y;",
            "}",
        ]
        return "\n".join(lines) + "\n"

    def bindings(self) -> dict[str, Any]:
        """The values of what `declare` declares."""
        shape, strides = self.layout.shape, self.layout.strides
        start = from_offset(self.value, lambda offset: (offset, strides[0]))
        bindings = {self.name: self.value, f"{self.name}_start": start}
        for dim in range(1, len(shape)):
            bindings[f"{self.name}_dim{dim}"] = (*divider(shape[dim]), strides[dim])
        return bindings

    def load(self) -> list[str]:
        """Statements that define `<name>_value`."""
        name, four = self.name, lanes_type(self.kind)
        if self.is_vector:
            return [f"{four} {name}_value = {self.buffer}[{name}_position(at).x >> 2];"]
        if self.is_scalar:
            return [f"{self.kind} {name}_value = {self.buffer}[{name}_position(at).x];"]
        elements = ", ".join(f"{self.buffer}[{name}_at.{lane}]" for lane in "xyzw")
        return [f"ivec4 {name}_at = {name}_position(at);", f"{four} {name}_value = {four}({elements});"]

    def lane(self, lane: int) -> str:
        """One element of `<name>_value`."""
        return f"{self.name}_value" if self.is_scalar else f"{self.name}_value[{lane}]"

    def store(self) -> list[str]:
        """Statements that write `<name>_value`."""
        name = self.name
        position = f"{name}_position(at).x"
        if self.is_vector:
            return [f"{name}[{position} >> 2] = {name}_value;"]
        lanes = 4 if self.packed else 1
        return [f"{name}[{position} + {lane}] = {self.lane(lane)};" for lane in range(lanes)]


def can_store_four(x: Value) -> bool:
    """Whether writing `x` in fours spills nowhere but into the padding at the end of the buffer."""
    if not _is_in_aligned_fours(x):
        return False
    if x.size % 4 == 0:
        return True
    return x.layout.extent.stop == x.data.size and not isinstance(x.data, (Window, MovingData))


def _fours_stay_in_a_row(merged: Layout) -> bool:
    return len(merged.shape) == 1 or merged.shape[-1] % 4 == 0


def _is_in_aligned_fours(x: Value) -> bool:
    """Whether each four elements of `x`, in row-major order, are one vec4 of its buffer."""
    merged = x.layout.merged()
    *outer_strides, inner_stride = merged.strides
    rows_are_aligned = is_aligned(x) and all(stride % 4 == 0 for stride in outer_strides)
    return inner_stride == 1 and rows_are_aligned and _fours_stay_in_a_row(merged)


class Divider(NamedTuple):
    """A divisor, and the multiplier and shift with which `peel` in lib_index.glsl divides by it."""

    size: int
    multiplier: int
    shift: int


def divider(size: int) -> Divider:
    """How to divide by `size` without the slow instruction."""
    shift = (size - 1).bit_length()
    multiplier = (2**32 * (2**shift - size)) // size + 1
    if multiplier >= 2**31:
        multiplier -= 2**32  # The same 32 bits, for a uniform that is signed.
    return Divider(size, multiplier, shift)
