"""Extremes with their positions, and sorting. NaN is the largest number, and ties keep their order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from minigrad.core.dtypes import Array, int64
from minigrad.core.layout import as_dim, ceil_div
from minigrad.core.value import Value
from minigrad.declare import Examples, shader
from minigrad.gl.codegen.reduce import CHUNK
from minigrad.gl.codegen.schedule import Schedule
from minigrad.gl.codegen.split import by_lines
from minigrad.gl.codegen.text import TYPES, shader_file
from minigrad.ops.common import ValuesAndIndices, public, sample
from minigrad.ops.indexing.gather import gather
from minigrad.ops.indexing.rows import pick
from minigrad.ops.pointwise.arithmetic import maximum, minimum
from minigrad.ops.reductions.reduce import amax, amin, refuse_empty
from minigrad.tape.base import is_tensor

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

WAYS = 4  # How many runs one pass of the sort merges.


def _examples(flag: str) -> Examples:
    def examples(rng: np.random.Generator) -> Sequence[tuple[Any, ...]]:
        inputs = (
            sample(rng, 3, 7, 2),
            sample(rng, 2, 600).round(1),
            rng.integers(-9, 9, (2, 21)),
            rng.random((2, 9)) < 0.5,
        )
        return [(x, {"dim": 1, flag: value}) for x in inputs for value in (False, True)]

    return examples


def _launch_arg_extreme(gl: Schedule, out: Value, x: Value, *, dim: int, largest: bool) -> None:
    for result, lines in by_lines(gl, out, x, dim=dim):
        _find_extremes(gl, result, lines, largest)


def _find_extremes(gl: Schedule, out: Value, x: Value, largest: bool) -> None:
    outer, depth, inner = x.shape
    candidates = x  # The first pass reads no candidates, but the shader's buffer needs something bound to it.
    count = depth
    # A GPU wants more invocations, whose chunks are interleaved so that neighbours read neighbouring words.
    chunk, are_interleaved = (CHUNK, False) if gl.target.software_tuning else (32, True)
    while candidates is not out:
        chunks = ceil_div(count, chunk)
        result = out if chunks == 1 else gl.new((outer, chunks, inner), int64)
        macros = {"CHUNK": chunk, "INTERLEAVED": int(are_interleaved), "IS_FIRST": int(candidates is x)}
        source = shader_file(__file__, "arg_extreme", T=TYPES[x.dtype], **macros)
        buffers = {"x": x, "candidates": candidates, "result": result}
        uniforms = {"depth": depth, "inner": inner, "count": count, "chunks": chunks, "largest": largest}
        gl.launch(source, result.size, {**buffers, **uniforms}, work=chunk)
        candidates = result
        count = chunks


@shader(
    glsl=_launch_arg_extreme,
    shape=lambda x, dim, largest: x.shape[:dim] + x.shape[dim + 1 :],
    returns=int64,
    examples=_examples("largest"),
)
def arg_extreme(x: Array, *, dim: int, largest: bool) -> Array:
    """The position of the first largest or smallest entry along a dimension, or of the first NaN."""
    return np.asarray(x.argmax(dim) if largest else x.argmin(dim))


def _position(op: str, input: Tensor, dim: int | None, keepdim: bool, largest: bool) -> Tensor:
    refuse_empty(op, input, dim)
    if dim is None or not input.ndim:
        found = arg_extreme(input.reshape(-1), dim=0, largest=largest)
        return found.reshape([1] * input.ndim if keepdim else [])
    found = arg_extreme(input, dim=as_dim(op, dim, input.ndim), largest=largest)
    return found.unsqueeze(dim) if keepdim else found


@public
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first largest entry along `dim`, or in the flattened tensor."""
    return _position("argmax", input, dim, keepdim, largest=True)


@public
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first smallest entry along `dim`, or in the flattened tensor."""
    return _position("argmin", input, dim, keepdim, largest=False)


def _extreme(op: str, input: Tensor, dim: int, keepdim: bool) -> ValuesAndIndices:
    dim = as_dim(op, dim, input.ndim)
    indices = _position(op, input, dim, False, largest=op == "max")
    if not input.ndim:
        return ValuesAndIndices(input.clone(), indices)
    values = pick(input, indices, dim=dim)
    if keepdim:
        return ValuesAndIndices(values.unsqueeze(dim), indices.unsqueeze(dim))
    return ValuesAndIndices(values, indices)


@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@overload
def max(input: Tensor, dim: Tensor | None = None, *, other: Tensor | None = None) -> Tensor: ...
@public
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The largest element; or the values and indices of the largest along `dim`; or `maximum` with a tensor."""
    if is_tensor(dim) or other is not None:
        return maximum(input, dim if other is None else other)
    return amax(input, None, keepdim) if dim is None else _extreme("max", input, dim, keepdim)


@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@overload
def min(input: Tensor, dim: Tensor | None = None, *, other: Tensor | None = None) -> Tensor: ...
@public
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The smallest element; or the values and indices of the smallest along `dim`; or `minimum` with a tensor."""
    if is_tensor(dim) or other is not None:
        return minimum(input, dim if other is None else other)
    return amin(input, None, keepdim) if dim is None else _extreme("min", input, dim, keepdim)


def _launch_argsort(gl: Schedule, out: Value, x: Value, *, dim: int, descending: bool) -> None:
    for result, lines in by_lines(gl, out, x, dim=dim):
        _sort_lines(gl, result, lines, descending)


def _sort_lines(gl: Schedule, out: Value, x: Value, descending: bool) -> None:
    _, depth, inner = x.shape
    source = shader_file(__file__, "argsort", T=TYPES[x.dtype], WAYS=WAYS)
    order = x  # The first pass reads no order, but the shader's buffer needs something bound to it.
    run = 1  # The length of the runs that are sorted so far.
    while order is not out:
        result = out if run * WAYS >= depth else gl.new(x.shape, int64)
        buffers = {"x": x, "order": order, "result": result}
        uniforms = {"depth": depth, "inner": inner, "run": run, "descending": descending}
        gl.launch(source, x.size, {**buffers, **uniforms}, work=2 * WAYS * run.bit_length())
        order = result
        run *= WAYS


@shader(glsl=_launch_argsort, shape=lambda x, **_: x.shape, returns=int64, examples=_examples("descending"))
def _argsort(x: Array, *, dim: int, descending: bool) -> Array:
    """The positions that sort a dimension, stably."""
    if descending:  # Reversing an ascending sort would reverse its ties too, so the input is reversed first.
        from_the_end = np.argsort(np.flip(x, dim), dim, kind="stable")
        return np.asarray(x.shape[dim] - 1 - np.flip(from_the_end, dim))
    return np.argsort(x, dim, kind="stable")


@public
def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = True) -> Tensor:
    """The positions that sort `dim`. The sort is always stable."""
    dim = as_dim("argsort", dim, input.ndim)
    return _argsort(input, dim=dim, descending=bool(descending)) if input.ndim else input.new_zeros((), dtype=int64)


@public
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = True) -> ValuesAndIndices:
    """The sorted values along `dim`, and where they came from. The sort is always stable."""
    indices = argsort(input, dim, descending)
    return ValuesAndIndices(gather(input, dim, indices), indices)


@public
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    """The `k` largest or smallest values along `dim`, always in order, and where they came from."""
    length = input.shape[as_dim("topk", dim, input.ndim)] if input.ndim else 1
    if not 0 <= k <= length:
        raise RuntimeError(f"topk: k is {k}: give a number from 0 to {length}")
    indices = argsort(input, dim, largest)
    if input.ndim:
        indices = indices.narrow(dim, 0, k).contiguous()
    return ValuesAndIndices(gather(input, dim, indices), indices)


@public
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element, or the lower of the two, or NaN; with `dim`, the values and indices of those along it."""
    refuse_empty("median", input, dim)
    if dim is None:
        return median(input.reshape(-1), 0).values
    if not input.ndim:
        return max(input, dim)
    order = argsort(input, dim)
    middle = order.narrow(dim, (order.size(dim) - 1) // 2, 1)
    first_nan = argmax(input, dim, keepdim=True)
    indices = first_nan.where(input.isnan().any(dim, keepdim=True), middle)
    values = gather(input, dim, indices)
    if keepdim:
        return ValuesAndIndices(values, indices)
    return ValuesAndIndices(values.squeeze(dim), indices.squeeze(dim))
