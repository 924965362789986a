"""Gathering and scattering along one dimension."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import int64, same_dtype
from minigrad.core.layout import as_dim, broadcast, contiguous, replaced
from minigrad.core.value import from_array
from minigrad.ops.common import public
from minigrad.ops.indexing.checks import checked_index
from minigrad.ops.indexing.rows import add_rows, advance, pick, put_rows, take_rows
from minigrad.tape.base import is_tensor, wrap

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


def _checked_dim_and_index(op: str, input: Tensor, dim: int, index: Tensor) -> tuple[int, Tensor]:
    dim = as_dim(op, dim, input.ndim)
    other_dims = (other for other in range(input.ndim) if other != dim)
    if index.ndim != input.ndim or any(index.shape[other] > input.shape[other] for other in other_dims):
        raise RuntimeError(
            f"{op}: an index of shape {index.shape} does not suit {input.shape}: "
            f"it needs as many dimensions, none larger except dim {dim}"
        )
    size = input.shape[dim] if input.ndim else 1
    return dim, checked_index(op, index, size)


def _flat_positions(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Where each entry of `index` points, in the flattened input."""
    if input.ndim <= 1:
        return index
    strides = contiguous(input._layout.shape).strides
    # Where each line along `dim` starts depends only on the shapes, so the host works that out.
    coordinates = np.indices(replaced(index.shape, dim, 1), int64, sparse=True)
    starts = np.asarray(sum(coordinate * stride for coordinate, stride in zip(coordinates, strides, strict=True)))
    return advance(wrap(from_array(starts, "cpu")), index, stride=strides[dim])


@public
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """result[i][j] = input[i][index[i][j]] for dim 1, and likewise for the others."""
    dim, index = _checked_dim_and_index("gather", input, dim, index)
    if input.ndim and index.shape == replaced(input.shape, dim, 1):
        # With one index for each line, no element is taken twice. So the gradient needs no sort to add up repeats.
        return pick(input, index.squeeze(dim), dim=dim).unsqueeze(dim)
    return take_rows(input.reshape(-1), _flat_positions(input, dim, index))


def _scatter(op: str, write_rows: Any, input: Tensor, dim: int, index: Tensor, src: Any) -> Tensor:
    """Scatter into the flattened input, with `put_rows` or `add_rows`."""
    dim, index = _checked_dim_and_index(op, input, dim, index)
    if not is_tensor(src):
        src = input.new_full(index.shape, src)
    sizes = zip(src.shape, index.shape, strict=True)
    covers_index = src.ndim == index.ndim and all(size >= needed for size, needed in sizes)
    if not (same_dtype(src.dtype, input.dtype) and covers_index):
        raise RuntimeError(f"{op}: src is {src.dtype} {src.shape}: it must be {input.dtype}, and cover {index.shape}")
    cropped = src[tuple(slice(size) for size in index.shape)]
    result: Tensor = write_rows(input.reshape(-1), _flat_positions(input, dim, index), cropped)
    return result.reshape(input.shape)


@public
def scatter(input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None) -> Tensor:
    """The reverse of `gather`: result[i][index[i][j]] = src[i][j] for dim 1. `src` may be a number."""
    if (src is None) == (value is None):
        raise TypeError("scatter: give either src or value")
    return _scatter("scatter", put_rows, input, dim, index, value if src is None else src)


@public
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Like `scatter`, but it adds."""
    return _scatter("scatter_add", add_rows, input, dim, index, src)


def _rows_and_index(op: str, input: Tensor, dim: int, index: Tensor) -> tuple[Tensor, Tensor]:
    """The input with `dim` moved to the front, and the index as a checked vector of row numbers."""
    if index.ndim > 1 or not input.ndim:
        raise RuntimeError(f"{op}: cannot index {input.shape} by {index.shape}: give a vector, and no 0-d input")
    rows = input.movedim(as_dim(op, dim, input.ndim), 0)
    return rows, checked_index(op, index.reshape(-1), len(rows))


@public
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The entries along `dim` that a vector names."""
    rows, index = _rows_and_index("index_select", input, dim, index)
    return take_rows(rows, index).movedim(0, dim).contiguous()


@public
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """`input`, with each entry of `source` along `dim` added to the entry that a vector names."""
    rows, index = _rows_and_index("index_add", input, dim, index)
    added = source.movedim(dim, 0)
    if not same_dtype(added.dtype, rows.dtype) or added.shape != (len(index), *rows.shape[1:]):
        raise RuntimeError(f"index_add: {source.dtype} {source.shape} does not suit {input.dtype} {input.shape}")
    if alpha != 1:
        if alpha % 1 and not input.is_floating_point():
            raise RuntimeError(f"index_add: alpha is {alpha}, but the input is {input.dtype}: convert it with float()")
        added = (added * alpha).to(rows.dtype)
    return add_rows(rows, index, added).movedim(0, dim).contiguous()


@public
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """`input`, with each entry of `source` along `dim` in the place that a vector names."""
    rows, index = _rows_and_index("index_copy", input, dim, index)
    copied = source.movedim(dim, 0)
    if not same_dtype(copied.dtype, rows.dtype) or copied.shape != (len(index), *rows.shape[1:]):
        raise RuntimeError(f"index_copy: {source.dtype} {source.shape} does not suit {input.dtype} {input.shape}")
    return put_rows(rows, index, copied).movedim(0, dim).contiguous()


@public
def index_fill(input: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    """`input`, with one number in the entries along `dim` that a vector names."""
    if index.ndim > 1 or not input.ndim:
        raise RuntimeError(f"index_fill: cannot index {input.shape} by {index.shape}: give a vector, and no 0-d input")
    dim = as_dim("index_fill", dim, input.ndim)
    is_named = input.new_zeros(input.shape[dim], dtype=bool)
    is_named[checked_index("index_fill", index, input.shape[dim], wrap=True)] = True
    return input.masked_fill(is_named.reshape(-1, *[1] * (input.ndim - dim - 1)), value)


@public
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, with the other dimensions broadcast. Without `dim`, from the flattened tensor."""
    if dim is None:
        return take_along_dim(input.reshape(-1), indices.reshape(-1), 0)
    dim = as_dim("take_along_dim", dim, input.ndim)
    if input.ndim != indices.ndim or not input.ndim:
        raise RuntimeError(f"take_along_dim: got {input.shape} and {indices.shape}: give as many dims, 1 or more")
    shape = broadcast("take_along_dim", replaced(input.shape, dim, 1), replaced(indices.shape, dim, 1))
    index = checked_index("take_along_dim", indices, input.shape[dim], wrap=True)
    return gather(input.expand(replaced(shape, dim, -1)), dim, index.expand(replaced(shape, dim, -1)))


def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Windows of `size` entries, one every `step` along a dimension. Each lies along a new last dimension."""
    dim = as_dim("unfold", dimension, input.ndim)
    length = input.shape[dim] if input.ndim else 1
    if not 0 <= size <= length or step < 1:
        raise RuntimeError(f"unfold: got size {size} and step {step}: give a size up to {length}, and a step from 1")
    if not input.ndim:
        return input.reshape(1)[:size]
    count = (length - size) // step + 1
    if size <= step and count * step <= length:  # Then they are a view.
        windows = input.narrow(dim, 0, count * step).unflatten(dim, (count, step)).narrow(dim + 1, 0, size)
    else:
        places = np.add.outer(np.arange(count) * step, np.arange(size))
        windows = index_select(input, dim, input.new_tensor(places.ravel(), dtype=int64)).unflatten(dim, places.shape)
    return windows.movedim(dim + 1, -1)
