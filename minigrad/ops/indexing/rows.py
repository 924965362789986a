"""The four kernels behind all indexing by tensors: take, put and add rows, and pick along a dimension.

Their indices have passed `checked_index`. A negative one touches nothing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import Array, float32, int64
from minigrad.core.layout import Shape, around
from minigrad.core.value import Value
from minigrad.declare import elementwise, shader
from minigrad.gl.codegen.moving import from_offset, is_aligned
from minigrad.gl.codegen.schedule import Schedule, TakesMovingViews, copy, window
from minigrad.gl.codegen.split import Cut, by_lines, narrow, split
from minigrad.gl.codegen.text import TYPES, shader_file
from minigrad.ops.common import sample
from minigrad.ops.creation import positions
from minigrad.ops.indexing.scatter_kernel import launch_add_rows, sorted_with_order
from minigrad.ops.reductions.reduce import wide

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


@TakesMovingViews
def _launch_take(gl: Schedule, out: Value, x: Value, index: Value) -> None:
    width = math.prod(x.shape[1:])
    if not x.layout.is_contiguous:
        x = copy(gl, x)
    x = gl.reshape(x, (x.shape[0], width))
    out = gl.reshape(out, (index.size, width))
    for spans, (some_index,) in split(gl, Cut(gl.reshape(index, (index.size,)), ("indices",), is_copied=True)):
        _take_in_parts(gl, narrow(out, 0, spans["indices"]), x, gl.contiguous(some_index))


def _take_in_parts(gl: Schedule, out: Value, x: Value, index: Value) -> None:
    width = x.shape[1]
    lanes = 4 if x.dtype == float32 and width % 4 == 0 and is_aligned(x) else 1
    element = TYPES[x.dtype]
    source = shader_file(__file__, "take", T="vec4" if lanes == 4 else element, ELEMENT=element)
    # Any index may name any row, so each part of the result meets each part of x.
    for spans, (out_part, x_part) in split(gl, Cut(out, ("indices", None)), Cut(x, ("rows", None))):
        result = window(gl, out_part)
        rows = window(gl, x_part)
        bindings = {
            "x": rows,
            "x_offset": from_offset(rows, lambda offset: offset // lanes),
            "low": spans["rows"].start,
            "high": spans["rows"].stop,
            "index": index,
            "index_offset": spans["indices"].start,
            "result": result,
            "result_offset": result.layout.offset // lanes,
            "width": width // lanes,
        }
        gl.launch(source, result.size // lanes, bindings, work=4)


@shader(
    glsl=_launch_take,
    shape=lambda x, index: index.shape + x.shape[1:],
    examples=lambda rng: [
        (x, rng.integers(0, 5, (2, 4))) for x in (sample(rng, 5, 3), sample(rng, 5, 8), np.arange(5))
    ],
)
def take_rows(x: Array, index: Array) -> Array:
    """x[index]."""
    return np.asarray(np.take(x, index, axis=0))


@take_rows.gradient("x")
def _(grad: Tensor, index: Tensor, x_shape: Shape) -> Tensor:
    return add_rows(grad.new_zeros(x_shape), index, grad)


@TakesMovingViews
def _launch_put(gl: Schedule, out: Value, x: Value, index: Value, source: Value) -> None:
    if not source.size:
        return
    keys, order = sorted_with_order(gl, index)
    bindings = {
        "source": gl.contiguous(source),
        "keys": keys,
        "order": order,
        "result": out,
        "width": source.size // index.size,
        "count": index.size,
    }
    gl.launch(shader_file(__file__, "put", T=TYPES[x.dtype]), source.size, bindings, work=4)


@shader(
    glsl=_launch_put,
    shape=lambda x, index, source: x.shape,
    in_place=True,
    examples=lambda rng: [(sample(rng, 6, 3), rng.permutation(6)[:4], sample(rng, 4, 3))],
)
def put_rows(x: Array, index: Array, source: Array) -> Array:
    """x after x[index] = source. Among equal indices the last wins."""
    x[index.ravel()] = source.reshape(index.size, *x.shape[1:])
    return x


put_rows.gradient("x")(lambda grad, index, source_shape: put_rows(grad, index, grad.new_zeros(source_shape)))
put_rows.gradient("source")(lambda grad, index: take_rows(grad, index))


def _add_examples(rng: np.random.Generator) -> Sequence[tuple[Any, ...]]:
    floats = [(sample(rng, 4, 3), rng.integers(0, 3, count), sample(rng, count, 3)) for count in (7, 0, 700)]
    return [*floats, (rng.integers(-9, 9, (4, 3)), rng.integers(0, 3, 700), rng.integers(-9, 9, (700, 3)))]


@shader(glsl=launch_add_rows, shape=lambda x, index, source: x.shape, examples=_add_examples)
def add_rows(x: Array, index: Array, source: Array) -> Array:
    """x with each row of source added to the row that index names."""
    total = x.astype(wide(x), order="C")
    width = math.prod(x.shape[1:])
    places = index.reshape(-1, 1) * width + np.arange(width)  # NumPy is ten times as fast with elements as with rows.
    np.add.at(total.reshape(-1), places.reshape(-1), source.astype(total.dtype).reshape(-1))
    return total


add_rows.gradient("x")(lambda grad: grad)
add_rows.gradient("source")(lambda grad, index: take_rows(grad, index))


def _launch_pick(gl: Schedule, out: Value, x: Value, index: Value, *, dim: int) -> None:
    depth = x.shape[dim]
    for result, lines, some_index in by_lines(gl, out, x, index, dim=dim):
        bindings = {"x": lines, "index": some_index, "result": result, "depth": depth, "inner": result.shape[2]}
        gl.launch(shader_file(__file__, "pick", T=TYPES[x.dtype]), result.size, bindings, work=4)


@shader(
    glsl=_launch_pick,
    shape=lambda x, index, dim: index.shape,
    examples=lambda rng: [(sample(rng, 3, 4, 5), rng.integers(-1, 4, (3, 5)), {"dim": 1})],
)
def pick(x: Array, index: Array, *, dim: int) -> Array:
    """One entry along a dimension, for which index has the shape of the others. An index of -1 gives 0."""
    outer, depth, inner = around(x.shape, dim)
    lines = x.reshape(outer, depth, inner)
    picked = lines[np.arange(outer)[:, None], index.reshape(outer, inner), np.arange(inner)]
    return np.where(index < 0, 0, picked.reshape(index.shape))


@pick.gradient("x")
def _(grad: Tensor, index: Tensor, x_shape: Shape, dim: int) -> Tensor:
    entries = positions(grad, x_shape[dim], len(x_shape) - dim - 1)
    return grad.unsqueeze(dim).where(index.unsqueeze(dim) == entries, 0)


@elementwise(
    glsl={int64: "is_negative64(start | index) ? int_to_int64(-2) : add64(start, mul64(index, int_to_int64(stride)))"},
    handoff=True,
)
def advance(start: Array, index: Array, *, stride: int = 1) -> Array:
    """start + index * stride, unless either is negative: one step from coordinates to a row number."""
    return np.where((start < 0) | (index < 0), -2, start + index * stride)
