"""Gathering and scattering along one dimension."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import int64, same_dtype
from minigrad.core.layout import as_dim, contiguous, replaced
from minigrad.core.value import from_array
from minigrad.ops.common import public
from minigrad.ops.indexing.checks import checked_index
from minigrad.ops.indexing.rows import add_rows, advance, pick, put_rows, take_rows
from minigrad.tape.base import is_tensor, wrap

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


def _checked(op: str, input: Tensor, dim: int, index: Tensor) -> tuple[int, Tensor]:
    dim = as_dim(op, dim, input.ndim)
    if index.ndim != input.ndim or any(n > input.shape[d] for d, n in enumerate(index.shape) if d != dim):
        raise RuntimeError(
            f"{op}: an index of shape {index.shape} does not suit {input.shape}: "
            f"it needs as many dimensions, none larger except dim {dim}"
        )
    return dim, checked_index(op, index, input.shape[dim] if input.ndim else 1)


def _flat_positions(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Where each entry of `index` points, in the flattened input."""
    if input.ndim <= 1:
        return index
    strides = contiguous(input._layout.shape).strides
    coordinates = np.indices(replaced(index.shape, dim, 1), int64, sparse=True)
    starts = np.asarray(sum(along * stride for along, stride in zip(coordinates, strides, strict=True)))
    return advance(wrap(from_array(starts, "cpu")), index, stride=strides[dim])


@public
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """result[i][j] = input[i][index[i][j]] for dim 1, and likewise for the others."""
    dim, index = _checked("gather", input, dim, index)
    if input.ndim and index.shape == replaced(input.shape, dim, 1):
        return pick(input, index.squeeze(dim), dim=dim).unsqueeze(dim)  # Its gradient needs no sort.
    return take_rows(input.reshape(-1), _flat_positions(input, dim, index))


def _scattered(op: str, kernel: Any, input: Tensor, dim: int, index: Tensor, src: Any) -> Tensor:
    dim, index = _checked(op, input, dim, index)
    src = src if is_tensor(src) else input.new_full(index.shape, src)
    covers_index = src.ndim == index.ndim and all(n >= m for n, m in zip(src.shape, index.shape, strict=True))
    if not (same_dtype(src.dtype, input.dtype) and covers_index):
        raise RuntimeError(f"{op}: src is {src.dtype} {src.shape}: it must be {input.dtype}, and cover {index.shape}")
    used = src[tuple(map(slice, index.shape))]
    result: Tensor = kernel(input.reshape(-1), _flat_positions(input, dim, index), used)
    return result.reshape(input.shape)


@public
def scatter(input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None) -> Tensor:
    """The reverse of `gather`: result[i][index[i][j]] = src[i][j] for dim 1. `src` may be a number."""
    if (src is None) == (value is None):
        raise TypeError("scatter: give either src or value")
    return _scattered("scatter", put_rows, input, dim, index, value if src is None else src)


@public
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Like `scatter`, but it adds."""
    return _scattered("scatter_add", add_rows, input, dim, index, src)


def _rows_for(op: str, input: Tensor, dim: int, index: Tensor) -> tuple[Tensor, Tensor]:
    if index.ndim > 1 or not input.ndim:
        raise RuntimeError(f"{op}: cannot index {input.shape} by {index.shape}: give a vector, and no 0-d input")
    rows = input.movedim(as_dim(op, dim, input.ndim), 0)
    return rows, checked_index(op, index.reshape(-1), len(rows))


@public
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The entries along `dim` that a vector names."""
    return take_rows(*_rows_for("index_select", input, dim, index)).movedim(0, dim).contiguous()


@public
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """`input`, with each entry of `source` along `dim` added to the entry that a vector names."""
    rows, index = _rows_for("index_add", input, dim, index)
    added = source.movedim(dim, 0)
    if not same_dtype(added.dtype, rows.dtype) or added.shape != (len(index), *rows.shape[1:]):
        raise RuntimeError(f"index_add: {source.dtype} {source.shape} does not suit {input.dtype} {input.shape}")
    return add_rows(rows, index, added if alpha == 1 else (added * alpha).to(rows.dtype)).movedim(0, dim).contiguous()
