"""Finite differences that know their own error, and so can say whether a claimed slope is wrong.

No one step suits every function: a long one crosses kinks, and a short one drowns in rounding. So several are tried.
Everything here works on an array of slopes at once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from minigrad.core.dtypes import Array, float64

STEPS = (1e-6, 1e-4, 1e-8, 1e-2, 1e-10)  # In the order in which they are tried.
# Each step is taken at three lengths, and how far their slopes spread shows the error. No period divides them all.
_FRACTIONS = (0.9**0.5, 0.4**0.5, 0.13**0.5)
_SAFETY = 8
_EPSILON = float(np.finfo(float64).eps)

Step = float | Array


class Line(NamedTuple):
    """A function along a line through its inputs."""

    rise: Callable[[Step], Array]  # How much it changes over a step, which may be negative.
    noise: Array  # The rounding error of its values.
    steps: Sequence[Step]


class Estimate(NamedTuple):
    """Slopes, and how far off each may be. That is infinite where nothing is known."""

    slope: Array
    error: Array

    def excludes(self, slope: Array, tolerance: Array) -> Array:
        """Where this estimate rules out a slope, which a NaN always is."""
        return np.asarray(np.isfinite(self.error) & ~(np.abs(slope - self.slope) <= self.error + tolerance))


class Verdict(NamedTuple):
    """What finite differences say of some claimed slopes."""

    is_wrong: Array
    slope: Array  # From the sharpest estimate.
    error: Array  # Of that slope. It is infinite where nothing was decided.
    has_sides: Array  # Where there is a slope to the left and one to the right, though they may differ.


class _Trial:
    """The estimates from one step: to the left, to the right, and across both."""

    def __init__(self, line: Line, step: Step) -> None:
        self.step = step
        self._noise = line.noise
        lengths = [fraction * step for fraction in _FRACTIONS]
        left = np.array([line.rise(-length) / -length for length in lengths])
        right = np.array([line.rise(length) / length for length in lengths])
        central = (left + right) / 2
        self.central = self._estimate(central, np.abs(central).min(axis=0))
        # Next to a kink, one side is flat but for the part of the step that crosses it. So each is held to the steeper.
        steeper = np.maximum(np.abs(left).min(axis=0), np.abs(right).min(axis=0))
        self.left, self.right = self._estimate(left, steeper), self._estimate(right, steeper)

    def _estimate(self, slopes: Array, scale: Array) -> Estimate:
        spread = np.ptp(slopes, axis=0)
        # Values that do not move at all may be stuck inside a kernel, as log(1 + x) is for a tiny x.
        hidden_noise = np.where(slopes.any(axis=0), 0, _EPSILON)
        error = _SAFETY * (spread + hidden_noise / self.step) + self._noise / self.step
        # Slopes that spread more than this, and not by rounding, come from a step too long to follow the function.
        is_usable = spread <= 0.1 * scale + 1000 * (self._noise + _EPSILON) / self.step
        return Estimate(slopes.mean(axis=0), np.where(is_usable & np.isfinite(error), error, np.inf))

    def has_kink_that_allows(self, claim: Array, tolerance: Array) -> Array:
        """Where the slopes to the two sides differ, and the claim does not lie outside them."""
        left, right = self.left, self.right
        margin = left.error + right.error + tolerance
        is_below = claim < np.minimum(left.slope, right.slope) - margin
        is_above = claim > np.maximum(left.slope, right.slope) + margin
        return np.asarray(left.excludes(right.slope, right.error + tolerance) & ~is_below & ~is_above)


def judge(line: Line, claim: Array, tolerance: Array, sharp_enough: Array) -> Verdict:
    """Compare claimed slopes with finite differences. No more steps are tried once all errors are `sharp_enough`."""
    trials: list[_Trial] = []
    is_settled = np.zeros(claim.shape, bool)
    is_at_kink = np.zeros(claim.shape, bool)
    has_sides = np.zeros(claim.shape, bool)
    for step in line.steps:
        trials.append(_Trial(line, step))
        first, latest = trials[0], trials[-1]
        is_short = step <= first.step  # A longer step tells of kinks that are elsewhere.
        is_at_kink |= is_short & latest.has_kink_that_allows(claim, tolerance)
        has_sides |= is_short & np.isfinite(latest.left.error + latest.right.error)
        objects = latest.central.excludes(claim, tolerance)
        is_settled |= ~objects & (latest.central.error <= sharp_enough)
        if len(trials) == 2:  # A plain error needs no more, unless a shorter or a longer step might explain it.
            is_plain = ~is_at_kink & has_sides & (first.central.slope != 0)
            is_settled |= is_plain & objects & first.central.excludes(claim, tolerance)
        if is_settled.all():
            break

    objections, best = _weigh([trial.central for trial in trials], claim, tolerance)
    is_wrong = (objections >= 2) & ~is_at_kink  # One objection may be an accident of rounding.
    is_undecided = (objections >= 1) & ~is_wrong
    return Verdict(is_wrong, best.slope, np.where(is_undecided, np.inf, best.error), has_sides)


def _weigh(estimates: list[Estimate], claim: Array, tolerance: Array) -> tuple[Array, Estimate]:
    """How many estimates rule out the claim, and the sharpest estimate.

    Two estimates contradict each other if one step has crossed a kink. Then the one that allows the claim is believed.
    """
    believed = []
    for estimate in estimates:
        is_overruled = np.zeros(claim.shape, bool)
        for other in estimates:
            is_overruled |= ~other.excludes(claim, tolerance) & other.excludes(estimate.slope, estimate.error)
        is_overruled &= estimate.excludes(claim, tolerance)
        believed.append(Estimate(estimate.slope, np.where(is_overruled, np.inf, estimate.error)))

    objections = np.sum([estimate.excludes(claim, tolerance) for estimate in believed], axis=0)
    slopes, errors = zip(*believed, strict=True)
    return objections, Estimate(np.choose(np.argmin(errors, axis=0), slopes), np.min(errors, axis=0))
