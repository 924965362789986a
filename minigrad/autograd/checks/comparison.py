"""Comparison: the steps of a gradient check, and what each of them tolerates.

Finite differences judge the rules, which run in float64 for that. The float64 gradients then judge the real ones.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from minigrad.autograd.checks.differences import STEPS
from minigrad.autograd.checks.evidence import Evidence, Measured
from minigrad.autograd.checks.rounding import ERROR, HUGE, TO_FLOAT64, magnitudes
from minigrad.autograd.checks.search import Search
from minigrad.core.dtypes import Array
from minigrad.core.layout import Shape

RULE_RTOL = 2e-4  # A rule may have a constant of four or five digits.
KERNEL_RTOL = 5e-4
CANCELLATION = 2e-5  # The error that terms which cancel may leave, as a fraction of the largest gradient.
SCATTERS = 4  # How many times the scatter of a few simulated runs a real run may be off.


class GradientError(RuntimeError):
    """A gradient differs from finite differences."""

    numbers = ""  # The part of the message with the two numbers that differ.
    place = ""  # The part that says where.


def mismatch(numbers: str, place: str) -> GradientError:
    """The error for two numbers that differ."""
    error = GradientError(f"{place}, {numbers}")
    error.numbers, error.place = numbers, place
    return error


class Comparison:
    """Raises GradientError for what is wrong, and lists in `doubts` what it could not decide.

    `skipped` has, for some inputs, a mask of the elements that are not to be checked.
    """

    def __init__(
        self,
        evidence: Evidence,
        eps: float = STEPS[0],
        atol: float = 0,
        rtol: float = 0,
        skipped: Mapping[str, Array] | None = None,
    ) -> None:
        self.doubts: list[str] = []
        self._evidence = evidence
        self._subject = evidence.subject
        self._eps = eps
        self._atol = atol
        self._rule_rtol = rtol or RULE_RTOL
        self._kernel_rtol = max(rtol, KERNEL_RTOL)
        self._skipped = skipped or {}

    def run(self, allow_nan: bool = False) -> None:
        """Take all steps. With `allow_nan`, a NaN is wrong only where the function has a slope."""
        if not allow_nan:
            self._require_numbers()
        self.compare_passes()
        self._compare_outputs()
        for name, x in self._subject.checked.items():
            if x.numel():
                self._compare_rules(name)
                self._compare_kernels(name)

    def _require_numbers(self) -> None:
        outputs = self._evidence.outputs.exact
        if np.isnan(outputs).any():
            place = self._output_place(int(np.isnan(outputs).argmax()))
            raise mismatch("the result is nan, which has no gradient: choose inputs at which it is a number", place)
        if outputs.size and not np.isfinite(outputs).any():
            self.doubts.append("every result is infinite")
        for name in self._subject.checked:
            real, exact, _ = self._evidence.gradients(name)
            for probe, position in np.argwhere(~np.isfinite(real))[:1]:
                raise self._wrong(name, probe, position, real[probe, position], "float64 gives", exact[probe, position])

    def compare_passes(self) -> None:
        """A second backward pass must give the same, as one that reads stale or random memory does not."""
        again = self._evidence.real_gradients(passes=2)
        for name in self._subject.checked:
            first, second = self._evidence.gradients(name).real, again[:, self._evidence.columns(name)]
            # The scatter is no guide here: such a pass makes it as large as the gradient.
            tolerance = self._atol + KERNEL_RTOL * magnitudes(first) + CANCELLATION * _largest(first)
            for probe, position in np.argwhere(differs(second, first, tolerance))[:1]:
                one, other = first[probe, position], second[probe, position]
                raise self._wrong(name, probe, position, one, "the same backward pass, run again, gives", other)

    def _compare_outputs(self) -> None:
        """The differences are taken in float64, so they say nothing of a function that is another one there."""
        real, exact, _ = outputs = self._evidence.outputs
        tolerance = self._rounding(outputs) + self._evidence.coarseness * ERROR
        is_in_range = np.abs(exact) < HUGE
        for position in np.flatnonzero(is_in_range & differs(real, exact, tolerance))[:1]:
            numbers = f"the result is {real[position]:.7g} but a second run, in float64, gives {exact[position]:.7g}"
            raise mismatch(numbers, self._output_place(position))

    def _compare_rules(self, name: str) -> None:
        _, exact, scatter = self._evidence.gradients(name)
        # The scatter shows how large the terms of a sum are, and each of those may be off as a whole gradient may.
        from_terms = np.minimum(self._rule_rtol / ERROR * scatter, CANCELLATION * _largest(exact))
        from_float64 = SCATTERS * TO_FLOAT64 * scatter + 1e-13 * _largest(exact)
        from_float64[-1] += 1e-13 * magnitudes(exact).max()  # The last probe magnifies what is lost in the others.
        tolerance = self._atol + self._rule_rtol * magnitudes(exact) + from_terms + from_float64

        positions = np.flatnonzero(np.isfinite(self._subject.start[name]) & ~self._skipped.get(name, np.False_))
        if not positions.size:
            return
        search = Search(self._evidence, name, tolerance, RULE_RTOL, self._eps)
        if finding := search.run(positions):
            probe, position, slope = finding
            raise self._wrong(name, probe, position, exact[probe, position], "finite differences give", slope)
        if search.undecided:
            self.doubts.append(
                f"finite differences cannot settle {len(search.undecided)} of the {positions.size} gradients, such as "
                f"that {self._input_place(name, min(search.undecided))}: the function has a kink or an edge there, "
                "or its slope is too small for float64"
            )

    def _compare_kernels(self, name: str) -> None:
        real, exact, _ = gradients = self._evidence.gradients(name)
        # A gradient that is zero throughout says nothing of the size of the terms that cancel in it.
        vanishes = gradients.is_zero.all(axis=1, keepdims=True)
        tolerance = self._rounding(gradients) + vanishes * CANCELLATION * max(self._evidence.largest_gradient, 1)
        is_off = np.isfinite(exact) & differs(real, exact, tolerance)
        # The simulation cannot see terms cancel inside a kernel, as they do in 1 - tanh(x)^2 for a large x.
        unseen = 2 * ERROR * self._evidence.coarseness * self._evidence.size_of_terms
        for probe, position in np.argwhere(is_off & differs(real, exact, tolerance + unseen))[:1]:
            expected = exact[probe, position]
            raise self._wrong(name, probe, position, real[probe, position], "finite differences give", expected)
        for probe, position in np.argwhere(is_off[:-1])[:1]:  # The last probe magnifies such terms on purpose.
            error = self._wrong(name, probe, position, real[probe, position], "float64 gives", exact[probe, position])
            self.doubts.append(f"{error}, which is so small that rounding may be the cause")

    def _rounding(self, numbers: Measured) -> Array:
        """How far a real run may be from the one in float64."""
        _, exact, scatter = numbers
        # A few runs may by chance agree on one element, but not on most.
        scatter = scatter + np.median(scatter, axis=-1, keepdims=True) if scatter.size else scatter
        rounding = SCATTERS * self._evidence.coarseness * scatter + CANCELLATION * _largest(exact)
        return np.asarray(self._atol + self._kernel_rtol * magnitudes(exact) + rounding)

    def _wrong(self, name: str, probe: int, position: int, got: float, source: str, expected: float) -> GradientError:
        """The error for one element. If only one output depends on it, the numbers are that output's own slope."""
        moved = self._subject.start[name].copy()
        moved[position] += STEPS[0] * max(abs(moved[position]), 1)
        weights = self._evidence.weights[probe]
        outputs = np.flatnonzero(weights)
        if len(outputs) > 1:
            outputs = outputs[self._evidence.change({name: moved})[outputs] != 0]
        place = self._input_place(name, position)
        if len(outputs) == 1:
            weight = weights[outputs[0]]
            got, expected = got / weight, expected / weight
            place += f", and {self._output_place(outputs[0]).removeprefix('for ')}"
        else:
            place += f", and a randomly weighted sum of {self._evidence.probe_names[probe]}"
        return mismatch(f"the gradient is {got + 0:.7g} but {source} {expected + 0:.7g}", place)  # 0, not -0.

    def _input_place(self, name: str, position: int) -> str:
        index = _at_index(position, self._subject.tensors[name].shape)
        return f"for {name}{index}, where it is {self._subject.start[name][position]:.7g}"

    def _output_place(self, position: int) -> str:
        for name, shape in zip(self._evidence.names, self._evidence.shapes, strict=True):
            if position < shape.numel():
                return f"for {name}{_at_index(position, shape)}"
            position -= shape.numel()
        raise IndexError(position)


def differs(got: Array, expected: Array, tolerance: Array | float) -> Array:
    """Where two arrays are further apart than the tolerance. NaN equals NaN."""
    is_same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    return np.asarray(~is_same & ~(np.abs(got - expected) <= tolerance))


def _largest(numbers: Array) -> Array:
    """The largest finite size in each row."""
    return np.asarray(magnitudes(numbers).max(axis=-1, initial=0, keepdims=True))


def _at_index(position: int, shape: Shape) -> str:
    return f" at index {tuple(map(int, np.unravel_index(position, shape)))}"
