"""How a generated shader reads or writes one strided tensor, one element or four at a time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from minigrad.core.dtypes import int64
from minigrad.core.value import Value
from minigrad.gl.codegen.schedule import Window
from minigrad.gl.codegen.text import TYPES

_VECTORS = {"float": "vec4", "bool": "bvec4"}


def lanes_type(kind: str) -> str:
    """The type of four elements."""
    return _VECTORS.get(kind, f"{kind}[4]")


class Operand:
    """A buffer called `name`. Its statements find the elements numbered `at`, an ivec4, in row-major order.

    The source depends only on the number of dimensions and on alignment. Sizes and strides are uniforms.
    """

    def __init__(self, name: str, value: Value, packed: bool) -> None:
        self.name, self.value, self.packed = name, value, packed
        self.buffer = name
        self.layout = layout = value.layout.merged()
        self.kind = TYPES[value.dtype]
        in_one_row = len(layout.shape) == 1 or layout.shape[-1] % 4 == 0
        aligned = all(n % 4 == 0 for n in (layout.offset, *layout.strides[:-1]))
        self.is_repeated = not packed or (in_one_row and layout.strides[-1] == 0)
        self.is_aligned = in_one_row and aligned and layout.strides[-1] == 1
        self.is_vector = packed and self.is_aligned and value.dtype != int64

    @property
    def can_store_four(self) -> bool:
        """Whether writing in fours spills nowhere but into the padding at the end of the buffer."""
        data = self.value.data
        is_at_end = self.layout.extent.stop == data.size and not isinstance(data, Window)
        return self.is_aligned and (self.layout.size % 4 == 0 or is_at_end)

    def share_block(self, others: Iterable[Operand]) -> None:
        """Read through the block of another view of the same data, since drivers have few."""
        for other in others:
            if other.value.data is self.value.data and other.is_vector == self.is_vector:
                self.buffer = other.buffer

    def declare(self, access: str) -> str:
        """The buffer, its uniforms, and the function that gives positions in it."""
        name, dims = self.name, range(len(self.layout.shape) - 1, 0, -1)
        peels = "".join(f"    peel(at, position, {name}_dim{dim});\n" for dim in dims)
        element = lanes_type(self.kind) if self.is_vector else self.kind
        return (
            f"{access} buffer {name.title()} {{ {element} {name}[]; }};\n" * (self.buffer == name)
            + f"uniform ivec2 {name}_start;  // The offset, and the outermost stride.\n"
            + "".join(f"uniform ivec4 {name}_dim{dim};\n" for dim in dims)
            + f"ivec4 {name}_position(ivec4 at) {{\n    ivec4 position = ivec4({name}_start.x);\n{peels}"
            f"    return position + at * {name}_start.y;\n}}\n"
        )

    def bindings(self) -> dict[str, Any]:
        """The values of what `declare` declares."""
        shape, strides, offset = self.layout
        dims = {f"{self.name}_dim{d}": (*divider(shape[d]), strides[d]) for d in range(1, len(shape))}
        return {self.name: self.value, f"{self.name}_start": (offset, strides[0]), **dims}

    def load(self) -> list[str]:
        """Statements that define `<name>_value`."""
        name, kind = self.name, lanes_type(self.kind) if self.packed else self.kind
        if self.is_vector:
            return [f"{kind} {name}_value = {self.buffer}[{name}_position(at).x >> 2];"]
        if self.is_repeated:
            return [f"{self.kind} {name}_value = {self.buffer}[{name}_position(at).x];"]
        parts = ", ".join(f"{self.buffer}[{name}_at.{lane}]" for lane in "xyzw")
        return [f"ivec4 {name}_at = {name}_position(at);", f"{kind} {name}_value = {kind}({parts});"]

    def lane(self, lane: int) -> str:
        """One element of `<name>_value`."""
        return f"{self.name}_value" + ("" if self.is_repeated else f"[{lane}]")

    def store(self) -> list[str]:
        """Statements that write `<name>_value`."""
        name, position = self.name, f"{self.name}_position(at).x"
        if self.is_vector:
            return [f"{name}[{position} >> 2] = {name}_value;"]
        return [f"{name}[{position} + {lane}] = {self.lane(lane)};" for lane in range(4 if self.packed else 1)]


def divider(size: int) -> tuple[int, int, int]:
    """`size`, and the multiplier and shift with which `peel` divides by it."""
    shift = (size - 1).bit_length()
    multiplier = (2**32 * (2**shift - size)) // size + 1
    return size, (multiplier + 2**31) % 2**32 - 2**31, shift
