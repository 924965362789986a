"""Checking an op's first and second derivatives against finite differences."""

from __future__ import annotations

import functools

import numpy as np

from minigrad.autograd.checks.comparison import Comparison, GradientError
from minigrad.autograd.checks.differences import STEPS, Line, judge
from minigrad.autograd.checks.evidence import Evidence, random_upstream
from minigrad.autograd.checks.rounding import HUGE, TO_FLOAT64, magnitudes, typical
from minigrad.autograd.checks.subject import Subject, numbered
from minigrad.autograd.checks.tolerances import (
    CANCELLATION,
    KERNEL_RTOL,
    RULE_RTOL,
    SCATTERS,
    UNSEEN_IN_FLOAT32,
    differs,
)
from minigrad.core.dtypes import Array, float32
from minigrad.core.op import Op
from minigrad.ops.creation import tensor
from minigrad.tensor import Tensor
from minigrad.testing.cases import Case
from minigrad.testing.domain import TINY
from minigrad.testing.failures import failure, inputs_at
from minigrad.testing.running import results_of

_ORDERS = {1: "first derivative (order 1)", 2: "second derivative (order 2)"}
# Near an edge, each step is cut to another share of the room, so that they still differ.
_SHARES_OF_ROOM = (0.1, 0.3, 0.01, 0.5, 0.001, 0.03, 0.003)


def differentiable_inputs(op: Op, case: Case) -> list[str]:
    """The inputs whose gradients are to be checked. If some have a rule, one that has none is a fault."""
    floats = [name for name, x in zip(op.inputs, case.arrays, strict=False) if x.dtype == float32]
    names = [name for name in floats if name not in op._unchecked]
    for name in names:
        if op.rules and name not in op.rules and name not in op.defaults:
            raise AssertionError(
                f"{op.name}: input {name!r} has no gradient rule: declare one with @{op.__name__}.gradient({name!r}), "
                f"or if it needs none, call {op.__name__}.skip_gradient_check({name!r})"
            )
    return [name for name in names if name in op.rules]


def check_derivatives(op: Op, case: Case, names: list[str]) -> tuple[int, bool]:
    """Raise AssertionError for a wrong derivative. Give the number of orders, and whether all was decided."""
    is_decided = True
    for order in range(1, case.orders + 1):
        try:
            subject = _subject(op, case, names)
            outputs = {name: y for name, y in subject.example_outputs().items() if y.requires_grad}
            if not outputs:
                return 0, True
            if order == 2:
                subject = subject.derivative(random_upstream(outputs))
                outputs = subject.example_outputs()
            evidence = Evidence(subject, list(outputs))
        except NotImplementedError:  # A gradient kernel need not have rules of its own.
            if order == 1:
                raise
            return 1, is_decided
        try:
            comparison = Comparison(evidence)
            if case.is_ordinary is None:
                comparison.run(allow_nan=bool(case.domains))
                is_decided &= not comparison.doubts
            else:
                comparison.compare_passes()
                is_decided &= all([_Sweep(op, case, evidence, order).check(name) for name in subject.checked])
        except GradientError as error:
            raise failure(op, case, error.numbers, f"in the {_ORDERS[order]} {error.place}") from None
    return 2, is_decided


def _subject(op: Op, case: Case, names: list[str]) -> Subject:
    inputs = {name: tensor(x, requires_grad=name in names) for name, x in zip(op.inputs, case.arrays, strict=False)}

    def call() -> dict[str, Tensor]:
        return numbered(results_of(op(*inputs.values(), **case.attrs)), "output")

    return Subject(call, {f"input {name!r}": x for name, x in inputs.items() if x.is_floating_point()})


class _Sweep:
    """An elementwise op at all the points of a sweep. Each has its own result, so all are differenced at once."""

    def __init__(self, op: Op, case: Case, evidence: Evidence, order: int) -> None:
        assert case.is_ordinary is not None
        self._op, self._case, self._evidence, self._order = op, case, evidence, order
        self._is_ordinary = case.is_ordinary
        self._weights = evidence.weights[:-1].reshape(-1, len(evidence.names), len(case.is_ordinary))
        self._domains = {f"input {name!r}": domain for name, domain in zip(op.inputs, case.domains, strict=True)}

        floats = [(x, domain) for x, domain in case.drawn() if x.dtype == float32]
        zeros = sum(x == 0 for x, _ in floats)
        in_reach = (np.abs(evidence.outputs.exact.reshape(len(evidence.names), -1)) < HUGE).all(axis=0)
        for x, domain in floats:
            in_reach &= (domain.room(x) > 0) | domain.is_kink(x)
            in_reach &= (x == 0) | (np.abs(x) >= np.float32(TINY))
        if any(value == 0 and op.defaults.get(name) != 0 for name, value in case.attrs.items()):
            in_reach &= zeros == 0  # The textbook rule for x ** n has no value at 0 ** 0.
        if order == 2:  # At the extremes, 0 * inf in a branch that is not taken is common, and does little harm.
            in_reach &= case.is_ordinary
        # On a kink any slope will do, but not NaN. An origin, such as that of hypot, has no slopes to choose from.
        self._is_judged = in_reach & ~np.any([domain.is_kink(x) for x, domain in floats], axis=0)
        self._needs_a_number = in_reach & (zeros < 2)

    def check(self, name: str) -> bool:
        """Raise for a wrong gradient of one input, and tell whether finite differences decided at most points."""
        real, exact, scatter = (rows[:-1] for rows in self._evidence.gradients(name))
        floor = CANCELLATION * np.array([[typical(row[self._is_ordinary])] for row in exact])

        # At the extremes, a rule need be no more exact than float32 can be.
        rounding = SCATTERS * np.where(self._is_ordinary, TO_FLOAT64, 1) * scatter
        tolerance = RULE_RTOL * magnitudes(exact) + floor + rounding
        is_nan = np.isnan(real) & self._needs_a_number
        sharp_enough = np.where((self._is_judged | is_nan) & (tolerance > 0), tolerance, np.inf)
        verdict = judge(self._line(name), exact, tolerance, sharp_enough)
        self._refuse(name, verdict.is_wrong & self._is_judged, exact, verdict.slope)
        self._refuse(name, is_nan & verdict.has_sides, real, verdict.slope)

        unseen = UNSEEN_IN_FLOAT32 * min(typical(self._evidence.outputs.exact), 1)
        tolerance = KERNEL_RTOL * magnitudes(exact) + floor + SCATTERS * scatter + unseen
        self._refuse(name, differs(real, exact, tolerance) & (np.abs(exact) < HUGE) & self._is_judged, real, exact)

        is_decided = verdict.error <= np.maximum(floor, 0.01 * magnitudes(exact))
        is_decided |= (exact == 0) & np.isfinite(verdict.error)
        wanted = self._is_judged & self._is_ordinary
        return bool(wanted.any() and is_decided[:, wanted].mean() > 0.9)

    def _line(self, name: str) -> Line:
        start = self._evidence.subject.start[name]
        domain = self._domains.get(name)  # An upstream gradient has none.
        room = np.inf if domain is None else np.where(domain.is_kink(start), np.inf, domain.room(start))
        steps = [step * np.maximum(np.abs(start), 1) for step in STEPS] + [1e-4 * np.abs(start), 1e-6 * np.abs(start)]
        steps = [np.minimum(step, share * room) for step, share in zip(steps, _SHARES_OF_ROOM, strict=True)]
        noise = TO_FLOAT64 * np.abs(self._weighted(self._evidence.outputs.scatter))
        return Line(functools.partial(self._rise, name, start), noise, steps)

    def _rise(self, name: str, start: Array, step: Array | float) -> Array:
        return self._weighted(self._evidence.change({name: start + step}))

    def _weighted(self, outputs: Array) -> Array:
        """For each probe and each point, the weighted sum of its results."""
        terms = self._weights * outputs.reshape(self._weights.shape[1:])
        return np.asarray(np.where(self._weights == 0, 0, terms).sum(axis=1))

    def _refuse(self, name: str, is_wrong: Array, got: Array, expected: Array) -> None:
        for probe, point in np.argwhere(is_wrong)[:1]:
            weight = self._weights[probe, :, point].sum()
            ours, theirs = got[probe, point] / weight + 0, expected[probe, point] / weight + 0
            numbers = f"the gradient is {ours:.7g} but finite differences give {theirs:.7g}"
            inputs = inputs_at(self._op, self._case, (int(point),))
            of = f", of {self._evidence.probe_names[probe]}" if self._order == 2 else ""
            raise failure(self._op, self._case, numbers, f"{inputs}, in the {_ORDERS[self._order]} by {name}{of}")
