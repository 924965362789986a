"""Binary search in sorted lines."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import Array, int32, int64
from minigrad.core.layout import Shape
from minigrad.core.value import Value
from minigrad.declare import shader
from minigrad.gl.codegen.schedule import Schedule
from minigrad.gl.codegen.split import by_lines
from minigrad.gl.codegen.text import TYPES, shader_file
from minigrad.ops.common import public
from minigrad.tape.operands import as_operands, common_dtype

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


def _shape(lines: Value, values: Value) -> Shape:
    if not lines.shape or not values.shape or lines.shape[:-1] != values.shape[:-1] or lines.dtype != values.dtype:
        raise RuntimeError(
            f"search_sorted: got {lines.dtype} {lines.shape} and {values.dtype} {values.shape}: "
            "only their last dimensions may differ"
        )
    return values.shape


def _launch(gl: Schedule, out: Value, lines: Value, values: Value) -> None:
    source = shader_file(__file__, "search_sorted", T=TYPES[lines.dtype])
    depth, count = lines.shape[-1], values.shape[-1]
    for result, some_lines, some_values in by_lines(gl, out, lines, values, dim=len(lines.shape) - 1):
        bindings = {"lines": some_lines, "values": some_values, "result": result, "depth": depth, "count": count}
        gl.launch(source, result.size, bindings, work=depth.bit_length())


def _examples(rng: np.random.Generator) -> Sequence[tuple[Any, ...]]:
    return [(np.sort(rng.integers(-9, 9, (*batch, 11))), rng.integers(-12, 12, (*batch, 7))) for batch in ((), (3,))]


@shader(glsl=_launch, shape=_shape, returns=int64, examples=_examples)
def search_sorted(lines: Array, values: Array) -> Array:
    """For each value, how many entries of its line are smaller. The lines rise along the last dimension."""
    found = np.empty(values.shape, int64)
    for line in np.ndindex(lines.shape[:-1]):
        found[line] = np.searchsorted(lines[line], values[line])
    return found


@public
def searchsorted(
    sorted_sequence: Tensor,
    input: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in its rising line: before any equal entries, or with `right` after them.

    A vector serves as the line of all values. `sorter` holds the positions that sort the lines.
    """
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(f'searchsorted: got side={side!r} and right={right}: give only one, "left" or "right"')
    if not sorted_sequence.ndim or (sorter is not None and sorter.shape != sorted_sequence.shape):
        raise RuntimeError(f"searchsorted: the lines are {sorted_sequence.shape}: give 1 or more dims, also in sorter")
    dtype = common_dtype("searchsorted", [sorted_sequence, input])
    dtype = dtype if dtype.kind == "f" else int64
    lines, values = (x.detach() for x in as_operands("searchsorted", [sorted_sequence, input], [dtype, dtype]))
    if sorter is not None:
        lines = lines.gather(-1, sorter)
    sought = values.reshape(-1) if lines.ndim == 1 else values
    length = lines.shape[-1]
    if right or side == "right":  # Count the larger entries instead. Unlike -, ~ reverses all integers.
        falling, mirrored = (
            (-lines.masked_fill(lines.isnan(), np.inf), -sought) if dtype.kind == "f" else (~lines, ~sought)
        )
        found = length - search_sorted(falling.flip(-1), mirrored)
    else:
        found = search_sorted(lines, sought)
    if dtype.kind == "f":
        found = found.masked_fill(sought.isnan(), length)
    return found.reshape(values.shape).to(int32 if out_int32 else int64)


@public
def bucketize(input: Any, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """The bucket of each value, between rising `boundaries`."""
    if boundaries.ndim != 1:
        raise RuntimeError(f"bucketize: the boundaries are {boundaries.shape}: give a vector")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)
