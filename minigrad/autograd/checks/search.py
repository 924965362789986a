"""The search for an element whose gradient, in float64, differs from finite differences.

All elements of an input move at once, each by a random amount, so one wrong gradient among a million shows in the
slope along that direction. Halving the set that moves then finds it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minigrad.autograd.checks.differences import STEPS, Line, Step, Verdict, judge
from minigrad.autograd.checks.evidence import Evidence, random_factors
from minigrad.autograd.checks.rounding import TO_FLOAT64, magnitudes, typical
from minigrad.autograd.checks.tolerances import RULE_RTOL
from minigrad.core.dtypes import Array

MAX_TRIALS = 128  # For one input. Finding one element takes two for each halving.
RESOLUTION = 0.01  # Differences have decided if they can see this much of the largest gradient.


class Finding(NamedTuple):
    """An element whose gradient is wrong for one probe."""

    probe: int
    position: int
    slope: float  # What finite differences give.


class _Part(NamedTuple):
    """Some elements that were moved together, and what came of it for each probe."""

    positions: Array
    verdict: Verdict
    miss: Array  # How far the slope is from the one that the gradients predict.


class Search:
    """Compares the gradients for one input with finite differences. It leaves the doubtful elements in `undecided`."""

    def __init__(self, evidence: Evidence, name: str, tolerance: Array, eps: float) -> None:
        self.undecided: list[int] = []
        self._evidence = evidence
        self._name = name
        self._start = evidence.subject.start[name]
        self._direction = random_factors(np.random.default_rng(1), self._start.size) * np.maximum(abs(self._start), 1)
        self._steps = list(dict.fromkeys([eps, *STEPS]))
        self._noise = TO_FLOAT64 * np.linalg.norm(evidence.weights * evidence.outputs.scatter, axis=1)

        gradients = evidence.gradients(name)
        self._terms = gradients.exact * self._direction  # What each element adds to the slope of each probe.
        self._tolerances = tolerance * np.abs(self._direction)
        sizes = magnitudes(np.where(gradients.is_zero, 0, self._terms))
        self._sharp_enough = RULE_RTOL * np.array([min(typical(row), 1) for row in sizes])
        self._resolution = np.where(sizes.any(axis=1), RESOLUTION * sizes.max(axis=1), np.inf)

    def run(self, positions: Array) -> Finding | None:
        """The first wrong element among these, if there is one."""
        waiting = [self._try(positions)]
        trials = 1
        while waiting:
            part = waiting.pop()
            is_wrong, slope, error, _ = part.verdict
            is_decided = (error < self._resolution).all()
            if is_decided and not is_wrong.any():
                continue
            if len(part.positions) == 1 and is_wrong.any():
                probe, position = int(is_wrong.argmax()), int(part.positions[0])
                return Finding(probe, position, slope[probe] / self._direction[position])
            # Halving helps against one element that is wrong or near an edge, but not against rounding.
            may_be_one_element = is_wrong.any() or (error > self._noise / STEPS[0]).any()
            if may_be_one_element and len(part.positions) > 1 and trials < MAX_TRIALS:
                halves = [self._try(half) for half in np.array_split(part.positions, 2)]
                waiting += sorted(halves, key=self._suspicion)
                trials += 2
            elif not (is_decided and self._is_within_all_tolerances(part)):
                self.undecided += part.positions.tolist()
        return None

    def _suspicion(self, part: _Part) -> tuple[bool, float]:
        relative_miss = np.where(part.verdict.is_wrong, part.miss / self._resolution, 0)
        return bool(part.verdict.is_wrong.any()), float(np.nan_to_num(relative_miss, nan=np.inf).max())

    def _is_within_all_tolerances(self, part: _Part) -> bool:
        """Whether the miss is what small errors in all elements add up to, as when a rule has a rounded constant."""
        allowed = part.verdict.error + 3 * np.linalg.norm(self._tolerances[:, part.positions], axis=1)
        return bool((part.miss <= allowed).all())

    def _try(self, positions: Array) -> _Part:
        steps: list[Step] = list(self._steps)
        size = np.abs(self._start[positions]).max()
        if 0 < size < 1e-3:  # Then the usual steps may cross 0, where log(x) ends.
            steps += [1e-4 * size, 1e-6 * size]
        line = Line(lambda step: self._rise(positions, step), self._noise, steps)
        claim = self._terms[:, positions].sum(axis=1)
        # The least tolerance of any element, since all of the miss may be that element's.
        tolerance = self._tolerances[:, positions].min(axis=1)
        verdict = judge(line, claim, tolerance, self._sharp_enough)
        return _Part(positions, verdict, np.abs(verdict.slope - claim))

    def _rise(self, positions: Array, step: Step) -> Array:
        moved = self._start.copy()
        moved[positions] += step * self._direction[positions]
        weights = self._evidence.weights
        change = self._evidence.change({self._name: moved})
        is_lost = ~np.isfinite(change)
        return np.where((weights[:, is_lost] != 0).any(axis=1), np.nan, weights @ np.where(is_lost, 0, change))
