"""Domain: the numbers that one input of an op may hold, and how to draw some from every part of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from minigrad.core.dtypes import Array, float32
from minigrad.core.op import Op

USUAL = (-3.0, 3.0)
# Beyond these, a power of x overflows or vanishes in rules that nobody calls wrong.
TINY, LARGE = 1e-10, 1e6
_SIZES = np.array([1e-30, 1e-20, *np.geomspace(TINY, LARGE, 49), 0.5, 2, 3])  # Three to a decade, and round numbers.


def declared_range(op: Op, name: str) -> tuple[float, float] | None:
    """The range of an input or an attribute. One range, as opposed to a dict of them, is for all inputs."""
    if isinstance(op.domain, Mapping):
        return op.domain.get(name)
    return op.domain if name in op.inputs else None


class Domain(NamedTuple):
    """A range, cut into pieces. Those leave out an infinite tail, and none has a kink inside."""

    low: float
    high: float
    kinks: list[float]
    pieces: list[tuple[float, float]]

    @staticmethod
    def of(op: Op, name: str, usual: tuple[float, float] = USUAL) -> Domain:
        """The domain of an input. If the op declares none, its pieces lie in `usual`."""
        declared = declared_range(op, name)
        low, high = declared or (-math.inf, math.inf)
        kinks = sorted(kink for kink in op.kinks if low <= kink <= high)
        first, last = usual
        if declared:
            first = low if math.isfinite(low) else min(high - 6, USUAL[0], *(kink - 1 for kink in kinks))
            last = high if math.isfinite(high) else max(low + 6, USUAL[1], *(kink + 1 for kink in kinks))
        cuts = [*kinks, *USUAL] if last - first > 20 else kinks  # Most functions bend near 0, so a wide range is cut.
        edges = sorted({first, last, *(cut for cut in cuts if first < cut < last)})
        return Domain(low, high, kinks, list(itertools.pairwise(edges)) or [(first, last)])

    @property
    def edges(self) -> Array:
        """The kinks and the finite ends, where the op need have no slope."""
        return np.array([edge for edge in (self.low, *self.kinks, self.high) if math.isfinite(edge)])

    def ordinary(self, rng: np.random.Generator, shape: Sequence[int]) -> Array:
        """Numbers from each piece in turn, however narrow, and clear of its ends."""
        count = math.prod(shape)
        chosen = rng.permutation((np.arange(count) + rng.integers(len(self.pieces))) % len(self.pieces))
        starts, stops = np.array(self.pieces)[chosen].T
        numbers = starts + (stops - starts) * rng.uniform(0.01, 0.99, count)
        return np.asarray(numbers.reshape(shape), float32)

    def extreme(self) -> Array:
        """Zero, tiny and large numbers, the edges, and numbers close to those on both sides."""
        near_edges = np.outer(self.edges, [1 - 1e-2, 1 - 1e-4, 1, 1 + 1e-4, 1 + 1e-2]).ravel()
        numbers = np.unique(np.concatenate([[0], _SIZES, -_SIZES, near_edges]).astype(float32))
        return numbers[self.holds(numbers)]

    def holds(self, numbers: Array) -> Array:
        """Where the numbers are in the range."""
        exact = numbers.astype(float)
        return (self.low <= exact) & (exact <= self.high)

    def is_kink(self, numbers: Array) -> Array:
        """Where a number is on a kink that is not also an end."""
        return np.isin(numbers, np.array([kink for kink in self.kinks if self.low < kink < self.high], float32))

    def room(self, numbers: Array) -> Array:
        """How far each number can move before it meets an edge. The float32 nearest to an edge is on it."""
        distances = np.abs(numbers.astype(float)[..., None] - self.edges.astype(float32))
        return np.asarray(distances.min(axis=-1, initial=np.inf))
