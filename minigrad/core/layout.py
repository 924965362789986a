"""Shapes, and where the elements of a tensor lie in a flat block of data."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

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
        dense = contiguous(self.shape).strides
        if self.strides == dense or 0 in self.shape:
            return True
        return all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, dense, strict=True))

    @property
    def extent(self) -> range:
        """The positions from the lowest element to the highest."""
        if 0 in self.shape:
            return range(0)
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        return range(self.offset + low, self.offset + high + 1)

    @property
    def widest_dim(self) -> int:
        """The dimension that spans the most memory."""
        return max(range(len(self.shape)), key=lambda d: (self.shape[d] - 1) * abs(self.strides[d]))

    def permute(self, dims: Sequence[int]) -> Layout:
        """The same elements with the dimensions reordered."""
        return Layout(tuple([self.shape[d] for d in dims]), tuple([self.strides[d] for d in dims]), self.offset)

    def slice(self, dim: int, start: int, length: int, step: int = 1) -> Layout:
        """`length` entries along `dim`."""
        stride = self.strides[dim]
        offset = self.offset + start * stride if length else self.offset
        return Layout(replaced(self.shape, dim, length), replaced(self.strides, dim, stride * step), offset)

    def expand(self, shape: Shape) -> Layout:
        """Broadcast to `shape`, repeating elements through strides of zero."""
        if shape == self.shape:
            return self
        added = len(shape) - len(self.shape)
        kept = [s if n == m else 0 for n, m, s in zip(self.shape, shape[added:], self.strides, strict=True)]
        return Layout(shape, (0,) * added + tuple(kept), self.offset)

    def merged(self) -> Layout:
        """The same elements in the same order, in few dimensions and at least one.

        A leading 1 stays, so that a batch of one needs no program that larger batches do not.
        """
        runs: list[tuple[int, int]] = []
        for n, stride in zip(self.shape, self.strides, strict=True):
            if runs and n == 1:
                continue
            if runs and runs[-1][1] == n * stride:
                n *= runs.pop()[0]
            runs.append((n, stride))
        shape, strides = zip(*runs or [(1, 0)], strict=True)
        return Layout(shape, strides, self.offset)

    def reshape(self, shape: Shape) -> Layout | None:
        """The same elements in the same order under another shape, or None if that takes a copy."""
        if self.is_contiguous:
            return Layout(shape, contiguous(shape).strides, self.offset)
        runs = list(zip(*self.merged()[:2], strict=True))
        strides: list[int] = []
        left, stride = 1, 1
        for n in reversed(shape):
            if left == 1 and n > 1:
                left, stride = runs.pop()
            if left % n:
                return None
            strides.append(stride)
            left, stride = left // n, stride * n
        return Layout(shape, tuple(reversed(strides)), self.offset)


@functools.lru_cache(maxsize=1024)
def contiguous(shape: Shape) -> Layout:
    """The row-major layout of `shape`."""
    if len(shape) > MAX_RANK:
        raise RuntimeError(f"a tensor of {len(shape)} dimensions is past the limit of {MAX_RANK}: merge some")
    return Layout(tuple(shape), tuple(math.prod(shape[d + 1 :]) for d in range(len(shape))))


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
    result = []
    for sizes in zip(*[(1,) * (rank - len(shape)) + shape for shape in shapes], strict=True):
        others = set(sizes) - {1}
        if len(others) > 1:
            listed = " with ".join(map(str, shapes))
            raise RuntimeError(f"{op}: cannot broadcast {listed}: sizes must be equal or 1, counting from the right")
        result.append(others.pop() if others else 1)
    return tuple(result)


def expands_to(shape: Shape, larger: Shape) -> bool:
    """Whether `shape` can be broadcast to `larger`."""
    pairs = zip(reversed(shape), reversed(larger), strict=False)
    return len(shape) <= len(larger) and all(n in (1, m) for n, m in pairs)


def as_ints(op: str, items: Sequence[Any]) -> tuple[int, ...]:
    """Sizes or dimensions, given either one by one or as one sequence."""
    if len(items) == 1 and isinstance(items[0], (tuple, list, range)):
        items = items[0]
    try:
        return tuple(map(operator.index, items))
    except TypeError:
        raise TypeError(f"{op}: expected whole numbers, got {tuple(items)}") from None


def as_dim(op: str, dim: int, rank: int) -> int:
    """`dim` counted from the front. A 0-d tensor passes for 1-d."""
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
    return tuple(found if found and rank else range(rank))
