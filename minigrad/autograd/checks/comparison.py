"""Comparison: the steps of a gradient check.

Finite differences judge the rules, which run in float64 for that. The float64 gradients then judge the real ones.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from minigrad.autograd.checks import tolerances
from minigrad.autograd.checks.differences import STEPS
from minigrad.autograd.checks.evidence import Evidence
from minigrad.autograd.checks.rounding import HUGE
from minigrad.autograd.checks.search import Search
from minigrad.autograd.checks.tolerances import (
    CANCELLATION,
    KERNEL_RTOL,
    RULE_RTOL,
    UNSEEN_IN_FLOAT32,
    differs,
    largest,
)
from minigrad.core.dtypes import Array
from minigrad.core.layout import Shape

_NOTICEABLE = 0.015  # A share of the largest gradient. An error below it that rounding may explain gives no warning.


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
        self._probe_atol = atol * largest(evidence.weights)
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
        """A backward pass must depend on its own forward pass and its upstream gradient, and on nothing else."""
        first, second = self._evidence.outputs.real, self._evidence.outputs_again
        for position in np.flatnonzero(differs(second, first, self._atol + tolerances.for_repeat(first)))[:1]:
            numbers = f"the result is {first[position]:.7g} but the same call, made again, gives {second[position]:.7g}"
            raise mismatch(f"{numbers}: seed its randomness inside the function", self._output_place(position))

        again, later, for_zeros = self._evidence.further_passes()
        repeats = {
            "the same backward pass, run again, gives": again,
            "the same backward pass, run again on its tape after a call on other inputs, gives": later,
        }
        for name in self._subject.checked:
            real, columns = self._evidence.gradients(name).real, self._evidence.columns(name)
            tolerance = self._probe_atol + tolerances.for_repeat(real)
            for source, rows in repeats.items():
                repeat = rows[:, columns]
                for probe, position in np.argwhere(differs(repeat, real, tolerance))[:1]:
                    raise self._wrong(name, probe, position, real[probe, position], source, repeat[probe, position])
            zeros = for_zeros[0, columns]
            is_off = np.isfinite(real).all(axis=0) & ~(np.abs(zeros) <= self._atol)
            for position in np.flatnonzero(is_off)[:1]:
                numbers = f"the gradient is {zeros[position]:.7g} but an upstream gradient of 0 must give 0"
                raise mismatch(numbers, self._input_place(name, position))

    def _compare_outputs(self) -> None:
        """The differences are taken in float64, so they say nothing of a function that is another one there."""
        real, exact, _ = outputs = self._evidence.outputs
        tolerance = self._atol + tolerances.for_kernel(outputs, self._kernel_rtol, self._evidence.coarseness)
        is_off = differs(real, exact, tolerance + UNSEEN_IN_FLOAT32 * self._evidence.coarseness)
        for position in np.flatnonzero(is_off & (np.abs(exact) < HUGE))[:1]:
            numbers = f"the result is {real[position]:.7g} but float64 gives {exact[position]:.7g}"
            raise mismatch(numbers, self._output_place(position))

    def _compare_rules(self, name: str) -> None:
        gradients = self._evidence.gradients(name)
        tolerance = self._probe_atol + tolerances.for_rule(gradients, self._rule_rtol)
        positions = np.flatnonzero(np.isfinite(self._subject.start[name]) & ~self._skipped.get(name, np.False_))
        if not positions.size:
            return
        search = Search(self._evidence, name, tolerance, self._eps)
        if finding := search.run(positions):
            probe, position, slope = finding
            claim = gradients.exact[probe, position]
            raise self._wrong(name, probe, position, claim, "finite differences give", slope)
        if search.undecided:
            self.doubts.append(
                f"finite differences cannot settle {len(search.undecided)} of the {positions.size} gradients, such as "
                f"that {self._input_place(name, min(search.undecided))}: the function has a kink or an edge there, "
                "or its slope is too small for float64"
            )

    def _compare_kernels(self, name: str) -> None:
        evidence = self._evidence
        real, exact, _ = gradients = evidence.gradients(name)
        tolerance = self._probe_atol + tolerances.for_kernel(gradients, self._kernel_rtol, evidence.coarseness)
        # A gradient that is zero throughout says nothing of the size of the terms that cancel in it.
        tolerance[gradients.is_zero.all(axis=1)] += CANCELLATION * max(evidence.largest_gradient, 1)
        unseen = UNSEEN_IN_FLOAT32 * evidence.coarseness * largest(evidence.weights)

        has_value = np.isfinite(exact)
        for probe, position in np.argwhere(has_value & differs(real, exact, tolerance + unseen))[:1]:
            confirmed = exact[probe, position]
            raise self._wrong(name, probe, position, real[probe, position], "finite differences give", confirmed)
        is_noticeable = has_value & differs(real, exact, tolerance + _NOTICEABLE * largest(exact))
        for probe, position in np.argwhere(is_noticeable[:-1])[:1]:  # The last probe magnifies rounding on purpose.
            error = self._wrong(name, probe, position, real[probe, position], "float64 gives", exact[probe, position])
            self.doubts.append(f"{error}, which is so small that rounding may be the cause")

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


def _at_index(position: int, shape: Shape) -> str:
    return f" at index {tuple(map(int, np.unravel_index(position, shape)))}"
