"""Shapes, and where the elements of a tensor lie in a flat block of data."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minigrad.core.dtypes import Array, int64

Shape: TypeAlias = tuple[int, ...]
Dims: TypeAlias = int | Sequence[int] | None

MAX_RANK = 16


class Layout(NamedTuple):
    """Element (i, j, ...) lies at offset + i * strides[0] + j * strides[1] + ..."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        """Whether the elements lie in row-major order with no gaps."""
        row_major = contiguous(self.shape).strides
        if self.strides == row_major or 0 in self.shape:
            return True
        dims = zip(self.shape, self.strides, row_major, strict=True)
        return all(size == 1 or stride == expected for size, stride, expected in dims)

    @property
    def extent(self) -> range:
        """The positions from the lowest element to the highest."""
        if 0 in self.shape:
            return range(0)
        lowest = highest = self.offset
        for size, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                lowest += (size - 1) * stride
            else:
                highest += (size - 1) * stride
        return range(lowest, highest + 1)

    def positions(self) -> Array:
        """Where each element lies."""
        coordinates = np.indices(self.shape, int64, sparse=True)
        moves = [along * stride for along, stride in zip(coordinates, self.strides, strict=True)]
        return np.asarray(sum(moves, self.offset), int64)

    def permute(self, dims: Sequence[int]) -> Layout:
        """The same elements with the dimensions reordered."""
        shape = [self.shape[dim] for dim in dims]
        strides = [self.strides[dim] for dim in dims]
        return Layout(tuple(shape), tuple(strides), self.offset)

    def slice(self, dim: int, start: int, length: int, step: int = 1) -> Layout:
        """`length` entries along `dim`, which begin at `start` and lie `step` apart."""
        stride = self.strides[dim]
        offset = self.offset + start * stride if length else self.offset
        return Layout(replaced(self.shape, dim, length), replaced(self.strides, dim, stride * step), offset)

    def unsqueeze(self, dim: int) -> Layout:
        """The same elements with a new dimension of size 1."""
        shape, strides, offset = self
        stride = shape[dim] * strides[dim] if dim < len(shape) else 1
        return Layout((*shape[:dim], 1, *shape[dim:]), (*strides[:dim], stride, *strides[dim:]), offset)

    def expand(self, shape: Shape) -> Layout:
        """Broadcast to `shape`, repeating elements through strides of zero."""
        if shape == self.shape:
            return self
        added = len(shape) - len(self.shape)
        strides = [0] * added
        for size, new_size, stride in zip(self.shape, shape[added:], self.strides, strict=True):
            strides.append(stride if size == new_size else 0)
        return Layout(shape, tuple(strides), self.offset)

    def merged(self) -> Layout:
        """The same elements in the same order, with neighbouring dimensions merged where one stride serves both.

        There is always at least one dimension. A leading size of 1 is kept, so that a batch of one runs the same
        shader program as a larger batch.
        """
        if not self.shape:
            return Layout((1,), (0,), self.offset)
        shape: list[int] = []
        strides: list[int] = []
        for size, stride in zip(self.shape, self.strides, strict=True):
            if shape and size == 1:
                continue
            if shape and strides[-1] == size * stride:
                shape[-1] *= size
                strides[-1] = stride
            else:
                shape.append(size)
                strides.append(stride)
        return Layout(tuple(shape), tuple(strides), self.offset)

    def reshape(self, shape: Shape) -> Layout | None:
        """The same elements in the same order under another shape, or None if that takes a copy."""
        if self.is_contiguous:
            return Layout(shape, contiguous(shape).strides, self.offset)
        # Each merged dimension is a run of evenly spaced elements. The new dimensions divide the runs among them,
        # from the last to the first. One that would straddle two runs has no single stride.
        merged = self.merged()
        runs = list(zip(merged.shape, merged.strides, strict=True))
        strides: list[int] = []
        left_in_run = 1
        stride = 1
        for size in reversed(shape):
            if left_in_run == 1 and size > 1:
                left_in_run, stride = runs.pop()
            if left_in_run % size != 0:
                return None
            strides.append(stride)
            left_in_run //= size
            stride *= size
        return Layout(shape, tuple(reversed(strides)), self.offset)


@functools.lru_cache(maxsize=1024)
def contiguous(shape: Shape) -> Layout:
    """The row-major layout of `shape`."""
    if len(shape) > MAX_RANK:
        raise RuntimeError(f"a tensor of {len(shape)} dimensions is past the limit of {MAX_RANK}: merge some")
    strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
    return Layout(tuple(shape), tuple(strides))


def ceil_div(count: int, size: int) -> int:
    """How many groups of `size` it takes to hold `count` things."""
    return (count + size - 1) // size


def replaced(items: tuple[int, ...], position: int, item: int) -> tuple[int, ...]:
    """A copy of `items` with one of them changed."""
    return (*items[:position], item, *items[position + 1 :])


def around(shape: Shape, dim: int) -> tuple[int, int, int]:
    """The number of elements before `dim`, along it and after it."""
    return math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])


@functools.lru_cache(maxsize=1024)
def broadcast(op: str, *shapes: Shape) -> Shape:
    """The shape that all of `shapes` expand to."""
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    result = []
    for dim in range(rank):
        sizes = {shape[dim] for shape in padded if shape[dim] != 1}
        if len(sizes) > 1:
            listed = " with ".join(map(str, shapes))
            raise RuntimeError(f"{op}: cannot broadcast {listed}: sizes must be equal or 1, counting from the right")
        result.append(sizes.pop() if sizes else 1)
    return tuple(result)


def expands_to(shape: Shape, larger: Shape) -> bool:
    """Whether `shape` can be broadcast to `larger`."""
    pairs = zip(reversed(shape), reversed(larger), strict=False)
    return len(shape) <= len(larger) and all(size in (1, larger_size) for size, larger_size in pairs)


def as_ints(op: str, items: Sequence[Any]) -> tuple[int, ...]:
    """Sizes or dimensions, given either one by one or as one sequence."""
    if len(items) == 1 and isinstance(items[0], (tuple, list, range)):
        items = items[0]
    try:
        return tuple(map(operator.index, items))
    except TypeError:
        raise TypeError(f"{op}: expected whole numbers, got {tuple(items)}") from None


def as_dim(op: str, dim: int, rank: int) -> int:
    """`dim` counted from the front. A 0-d tensor is treated as having one dimension."""
    rank = max(rank, 1)
    if type(dim) is not int:
        if not hasattr(dim, "__index__") or isinstance(dim, bool):
            raise TypeError(f"{op}: dim is {dim!r}: give one whole number")
        dim = operator.index(dim)
    if not -rank <= dim < rank:
        raise IndexError(f"{op}: dim {dim} is out of range: give one from {-rank} to {rank - 1}")
    return dim % rank


def as_dims(op: str, dims: Dims, rank: int) -> tuple[int, ...]:
    """The dimensions to reduce, in order: all of them for None or ()."""
    given = () if dims is None else as_ints(op, [dims])
    found = sorted(as_dim(op, dim, rank) for dim in given)
    if len(set(found)) < len(found):
        raise RuntimeError(f"{op}: dim {given} names a dimension twice")
    if not found or rank == 0:
        return tuple(range(rank))
    return tuple(found)


def named_dims(op: str, dims: Dims, rank: int) -> tuple[int, ...]:
    """Like `as_dims`, for an op to which () means no dimension."""
    if dims is not None and not as_ints(op, [dims]):
        return ()
    return as_dims(op, dims, rank)
