"""Reasoning about which elements two layouts of the same data have in common, without listing them."""

from __future__ import annotations

import itertools
import math

from minigrad.core.layout import Layout, contiguous


def follow(index: Layout, source: Layout, target: Layout) -> Layout | None:
    """Where `target` has the elements that `source` has at the positions in `index`. The two have one shape.

    None if `source` does not have them all, or if they are not evenly spaced in `target`.
    """
    source, target = _merged_alike(source, target)
    first = _coordinates(source, index.offset)
    if first is None:
        return None
    lowest, highest = list(first), list(first)
    strides = []
    for size, stride in zip(index.shape, index.strides, strict=True):
        second = _coordinates(source, index.offset + stride) if size > 1 else first
        if second is None:
            return None
        step = [after - before for before, after in zip(first, second, strict=True)]
        strides.append(_dot(step, target.strides))
        for dim, change in enumerate(step):
            lowest[dim] += min(change, 0) * (size - 1)
            highest[dim] += max(change, 0) * (size - 1)
    # Each step of the index is always the same step in coordinates, unless one of those runs off an end.
    if any(low < 0 or high >= size for low, high, size in zip(lowest, highest, source.shape, strict=True)):
        return None
    return Layout(index.shape, tuple(strides), target.offset + _dot(first, target.strides))


def pick(view: Layout, index: Layout) -> Layout | None:
    """The elements of `view` whose row-major numbers are in `index`, or None if no layout describes them."""
    return follow(index, contiguous(view.shape), view)


def are_apart(a: Layout, b: Layout, most_tries: int = 4096) -> bool:
    """Whether it is easy to see that two layouts share no position."""
    if a.extent.stop <= b.extent.start or b.extent.stop <= a.extent.start:
        return True
    # All positions of `a` leave the same remainder by this period. One that is a single position has no period.
    period = math.gcd(*[stride for size, stride in zip(a.shape, a.strides, strict=True) if size > 1])
    period = period or max(a.extent.stop, b.extent.stop)
    dims = [(size, stride) for size, stride in zip(b.shape, b.strides, strict=True) if stride % period]
    if math.prod(size for size, _ in dims) > most_tries:
        return False
    moves = itertools.product(*[range(0, size * stride, stride) for size, stride in dims])
    return all((b.offset + sum(move) - a.offset) % period for move in moves)


def _dot(coordinates: list[int], strides: tuple[int, ...]) -> int:
    return sum(coordinate * stride for coordinate, stride in zip(coordinates, strides, strict=True))


def _merged_alike(a: Layout, b: Layout) -> tuple[Layout, Layout]:
    """Two layouts of one shape, with neighbouring dimensions merged where both allow it."""
    shape: list[int] = []
    a_strides: list[int] = []
    b_strides: list[int] = []
    for size, a_stride, b_stride in zip(a.shape, a.strides, b.strides, strict=True):
        if size == 1:
            continue
        if shape and a_strides[-1] == size * a_stride and b_strides[-1] == size * b_stride:
            shape[-1] *= size
            a_strides[-1], b_strides[-1] = a_stride, b_stride
        else:
            shape.append(size)
            a_strides.append(a_stride)
            b_strides.append(b_stride)
    return Layout(tuple(shape), tuple(a_strides), a.offset), Layout(tuple(shape), tuple(b_strides), b.offset)


def _coordinates(layout: Layout, position: int) -> list[int] | None:
    """The index of the element at a position, or None if none is found there. No stride may be zero."""
    coordinates = [0] * len(layout.shape)
    rest = position - layout.extent.start
    for dim in sorted(range(len(layout.shape)), key=lambda dim: -abs(layout.strides[dim])):
        size, stride = layout.shape[dim], layout.strides[dim]
        steps, rest = divmod(rest, abs(stride))
        if not 0 <= steps < size:
            return None
        coordinates[dim] = steps if stride > 0 else size - 1 - steps
    return None if rest else coordinates
