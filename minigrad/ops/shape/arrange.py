"""Copies that rearrange: repeating, flipping and triangles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import int64
from minigrad.core.layout import as_dim, as_ints, named_dims, replaced
from minigrad.ops.common import public
from minigrad.ops.convert import clone
from minigrad.ops.creation import positions
from minigrad.ops.shape.join import cat
from minigrad.ops.shape.views import along, subscript

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


def repeat(input: Tensor, *times: Any, repeats: Sequence[int] | None = None) -> Tensor:
    """Tile the whole tensor."""
    counts = as_ints("repeat", times if repeats is None else (*times, repeats))
    if len(counts) < input.ndim or min(counts, default=0) < 0:
        raise RuntimeError(f"repeat: got {counts} for shape {input.shape}: give a count for each dimension")
    sizes = (1,) * (len(counts) - input.ndim) + input.shape
    # Each dimension gets a new one before it, which is expanded to its count and then merged with it.
    with_ones, with_counts, merged = [], [], []
    for count, size in zip(counts, sizes, strict=True):
        with_ones += [1, size]
        with_counts += [count, size]
        merged.append(count * size)
    return clone(input.reshape(with_ones).expand(with_counts)).reshape(merged)


@public
def tile(input: Tensor, *times: Any, dims: Sequence[int] | None = None) -> Tensor:
    """Like `repeat`, but counts that are missing at the front are 1."""
    counts = as_ints("tile", times if dims is None else (*times, dims))
    return repeat(input, (1,) * (input.ndim - len(counts)) + counts)


@public
def repeat_interleave(input: Tensor, repeats: int | Tensor, dim: int | None = None) -> Tensor:
    """Repeat each entry along `dim`, or of the flattened tensor. A tensor of counts is read back."""
    x = input.flatten() if dim is None else input
    dim = 0 if dim is None else as_dim("repeat_interleave", dim, input.ndim)
    if not isinstance(repeats, int):
        entries = np.arange(x.size(dim)).repeat(np.asarray(repeats))
        return x.index_select(dim, x.new_tensor(entries, dtype=int64))
    if repeats < 0:
        raise RuntimeError(f"repeat_interleave: repeats is {repeats}: it cannot be negative")
    spread = x.unsqueeze(dim + 1)
    return clone(spread.expand(replaced(spread.shape, dim + 1, repeats))).flatten(dim, dim + 1)


@public
def flip(input: Tensor, *which: Any, dims: Sequence[int] | None = None) -> Tensor:
    """Reverse some dimensions."""
    given = as_ints("flip", which if dims is None else (*which, dims))
    flipped = named_dims("flip", given, input.ndim)
    steps = [-1 if dim in flipped else 1 for dim in range(input.ndim)]
    return clone(subscript(input, key=tuple(slice(None, None, step) for step in steps)))


@public
def roll(input: Tensor, shifts: int | Sequence[int], dims: int | Sequence[int] | None = None) -> Tensor:
    """Shift along some dimensions, or the flattened tensor, wrapping around."""
    if dims is None:
        return roll(input.flatten(), shifts, 0).reshape(input.shape)
    for shift, dim in zip(as_ints("roll", [shifts]), as_ints("roll", [dims]), strict=True):
        moved = shift % max(input.size(dim), 1)
        head, tail = input.split([input.size(dim) - moved, moved], dim)
        input = cat([tail, head], dim)
    return input


def _distance_above_diagonal(op: str, input: Tensor) -> Tensor:
    if input.ndim < 2:
        raise RuntimeError(f"{op}: shape {input.shape} is not a matrix or a batch of them")
    return positions(input, input.shape[-1]) - positions(input, input.shape[-2], trailing=1)


@public
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero everything above a diagonal."""
    return input.masked_fill(_distance_above_diagonal("tril", input) > diagonal, 0)


@public
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero everything below a diagonal."""
    return input.masked_fill(_distance_above_diagonal("triu", input) < diagonal, 0)


@public
def diag_embed(input: Tensor, offset: int = 0) -> Tensor:
    """Matrices with the last dimension on a diagonal."""
    side = input.shape[-1] + abs(offset)
    result = input.new_zeros(*input.shape[:-1], side, side)
    result.diagonal(offset, -2, -1).copy_(input)
    return result


@public
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """The diagonal of a matrix, or the matrix with a vector on its diagonal."""
    if input.ndim not in (1, 2):
        raise RuntimeError(f"diag: shape {input.shape} is neither a vector nor a matrix")
    return diag_embed(input, diagonal) if input.ndim == 1 else clone(input.diagonal(diagonal))


@public
def trace(input: Tensor) -> Tensor:
    """The sum of the diagonal of a matrix."""
    if input.ndim != 2:
        raise RuntimeError(f"trace: shape {input.shape} is not a matrix: sum a diagonal() instead")
    return input.diagonal().sum()


@public
def diff(input: Tensor, n: int = 1, dim: int = -1) -> Tensor:
    """The differences between neighbours along `dim`, taken `n` times."""
    if n < 0 or not input.ndim:
        raise RuntimeError(f"diff: cannot take {n} differences of shape {input.shape}")
    dim = as_dim("diff", dim, input.ndim)
    for _ in range(n):
        later, earlier = along(input, dim, slice(1, None)), along(input, dim, slice(-1))
        input = later != earlier if input.dtype.kind == "b" else later - earlier
    return input if n else clone(input)
