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
    """One launch, in which each invocation copies an element of every piece.

    All operands get one rank, and none is read in fours, so that a new mixture of pieces needs no new program.
    """
    rank = max(len(x.layout.merged().shape) for pair in pairs for x in pair)
    declarations, statements = [], []
    bindings: dict[str, Any] = {}
    for number, (piece, place) in enumerate(pairs):
        source, target = _operand(f"in{number}", piece, rank), _operand(f"out{number}", place, rank)
        target.buffer = "out0"
        declarations += [source.declare("readonly"), target.declare("writeonly"), f"uniform int size{number};\n"]
        assignment = f"out0[out{number}_position(at).x] = in{number}[in{number}_position(at).x];"
        statements.append(f"    if (at.x < size{number}) {assignment}\n")
        bindings |= source.bindings() | target.bindings() | {f"size{number}": piece.size}
    text = f"{''.join(declarations)}\nvoid copy(ivec4 at) {{\n{''.join(statements)}}}\n\n"
    threads = max(piece.size for piece, _ in pairs)
    gl.launch(text + shader_file(__file__, "join"), threads, bindings, work=len(pairs))


def _operand(name: str, x: Value, rank: int) -> Operand:
    operand = Operand(name, x, packed=False)
    shape, strides, offset = operand.layout
    added = rank - len(shape)
    operand.layout = Layout((1,) * added + shape, (0,) * added + strides, offset)
    return operand
