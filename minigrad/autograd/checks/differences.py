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
    """Where a claim is wrong, and the sharpest estimate behind that. Its error is infinite where there is none."""

    is_wrong: Array
    slope: Array
    error: Array


class _Trial(NamedTuple):
    """The slopes over one step at its three lengths, to each side."""

    left: Array
    right: Array
    step: Step

    def estimate(self, slopes: Array, noise: Array) -> Estimate:
        slope, spread = slopes.mean(axis=0), np.ptp(slopes, axis=0)
        # Values that do not move at all may be stuck inside a kernel, as log(1 + x) is for a tiny x.
        hidden_noise = np.where(slopes.any(axis=0), 0, _EPSILON)
        error = _SAFETY * (spread + hidden_noise / self.step) + noise / self.step
        # Slopes that differ this much, and not by rounding, come from a step too long to follow the function.
        is_usable = spread <= 0.1 * np.abs(slope) + 1000 * (noise + _EPSILON) / self.step
        return Estimate(slope, np.where(is_usable & np.isfinite(error), error, np.inf))

    def central(self, noise: Array) -> Estimate:
        return self.estimate((self.left + self.right) / 2, noise)


def judge(line: Line, claim: Array, tolerance: Array, sharp_enough: Array) -> Verdict:
    """Compare claimed slopes with finite differences. No more steps are tried once all errors are `sharp_enough`."""
    trials: list[_Trial] = []
    estimates: list[Estimate] = []
    is_settled = np.zeros(claim.shape, bool)
    for step in line.steps:
        trials.append(_try(line, step))
        estimates.append(trials[-1].central(line.noise))
        is_settled |= ~estimates[-1].excludes(claim, tolerance) & (estimates[-1].error <= sharp_enough)
        if len(estimates) == 2:
            first, second = estimates
            is_settled |= first.excludes(claim, tolerance) & second.excludes(claim, tolerance) & (first.slope != 0)
        if is_settled.all():
            break
    verdict = _weigh(estimates, claim, tolerance)
    is_excused = verdict.is_wrong & _is_allowed_by_a_kink(trials[0], line.noise, claim, tolerance)
    return Verdict(verdict.is_wrong & ~is_excused, verdict.slope, np.where(is_excused, np.inf, verdict.error))


def _try(line: Line, step: Step) -> _Trial:
    lengths = [fraction * step for fraction in _FRACTIONS]
    left = np.array([line.rise(-length) / -length for length in lengths])
    right = np.array([line.rise(length) / length for length in lengths])
    return _Trial(left, right, step)


def _weigh(estimates: list[Estimate], claim: Array, tolerance: Array) -> Verdict:
    """A claim is wrong if two estimates rule it out, and none that allows it contradicts them."""
    stacked = Estimate(*map(np.array, zip(*estimates, strict=True)))
    objects = stacked.excludes(claim, tolerance)
    is_overruled = np.zeros_like(objects)
    for estimate, has_objection in zip(estimates, objects, strict=True):
        is_overruled |= objects & ~has_objection & estimate.excludes(stacked.slope, stacked.error)
    objections = (objects & ~is_overruled).sum(axis=0)

    errors = np.where(is_overruled, np.inf, stacked.error)
    sharpest = errors.argmin(axis=0)
    error = np.where(objections == 1, np.inf, errors.min(axis=0))
    return Verdict(objections >= 2, np.choose(sharpest, stacked.slope), error)


def _is_allowed_by_a_kink(trial: _Trial, noise: Array, claim: Array, tolerance: Array) -> Array:
    """Where the slopes to the left and to the right differ, and the claim does not lie outside them."""
    left, right = trial.estimate(trial.left, noise), trial.estimate(trial.right, noise)
    is_kink = left.excludes(right.slope, right.error + tolerance)
    margin = left.error + right.error + tolerance
    is_below = claim < np.minimum(left.slope, right.slope) - margin
    is_above = claim > np.maximum(left.slope, right.slope) + margin
    return np.asarray(is_kink & ~is_below & ~is_above)
