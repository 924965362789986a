"""The kernel of `cat`, which copies several small pieces in each launch."""

from __future__ import annotations

from typing import Any

from minigrad.core.layout import Layout
from minigrad.core.value import Value
from minigrad.gl.codegen.operand import Operand
from minigrad.gl.codegen.schedule import Schedule, TakesMovingViews, copy
from minigrad.gl.codegen.split import narrow
from minigrad.gl.codegen.text import shader_file

PIECES_IN_A_LAUNCH = 7  # With the result, that is as many buffers as every driver allows.
LARGEST_SHARED = 2**16  # A larger piece takes longer than a launch of its own does.


@TakesMovingViews
def join(gl: Schedule, out: Value, *pieces: Value, dim: int) -> None:
    """Add the launches that lay the pieces end to end along `dim`."""
    limits = gl.target.limits
    small: list[tuple[Value, Value]] = []
    start = 0
    for piece in pieces:
        place = narrow(out, dim, range(start, start + piece.shape[dim]))
        start += piece.shape[dim]
        can_be_bound = limits.fits(max(piece.data.size, out.data.size), out.dtype)
        if 0 < piece.size <= LARGEST_SHARED and can_be_bound:
            small.append((piece, place))
        else:
            copy(gl, piece, place)
    for first in range(0, len(small), PIECES_IN_A_LAUNCH):
        _copy_together(gl, small[first : first + PIECES_IN_A_LAUNCH])


def _copy_together(gl: Schedule, pairs: list[tuple[Value, Value]]) -> None:
    """One launch, in which each invocation copies an element of every piece, or four.

    All operands get one rank and one width, so that a new mixture of pieces needs no new program.
    """
    values = [x for pair in pairs for x in pair]
    rank = max(len(x.layout.merged().shape) for x in values)
    in_fours = gl.target.pack and all(x.size % 4 == 0 and Operand("", x, packed=True).is_vector for x in values)
    lanes = 4 if in_fours else 1
    declarations, statements = [], []
    bindings: dict[str, Any] = {}
    for number, (piece, place) in enumerate(pairs):
        source, target = _operand(f"in{number}", piece, rank, in_fours), _operand(f"out{number}", place, rank, in_fours)
        target.buffer = "out0"
        declarations += [source.declare("readonly"), target.declare("writeonly"), f"uniform int size{number};\n"]
        statements.append(f"    if (at.x < size{number}) {_element(target)} = {_element(source)};\n")
        bindings |= source.bindings() | target.bindings() | {f"size{number}": piece.size}
    text = f"{''.join(declarations)}\nvoid copy(ivec4 at) {{\n{''.join(statements)}}}\n\n"
    threads = max(piece.size for piece, _ in pairs) // lanes
    gl.launch(text + shader_file(__file__, "join", LANES=lanes), threads, bindings, work=len(pairs))


def _element(operand: Operand) -> str:
    return f"{operand.buffer}[{operand.name}_position(at).x{' >> 2' if operand.is_vector else ''}]"


def _operand(name: str, x: Value, rank: int, packed: bool) -> Operand:
    operand = Operand(name, x, packed)
    shape, strides, offset = operand.layout
    added = rank - len(shape)
    operand.layout = Layout((1,) * added + shape, (0,) * added + strides, offset)
    return operand
