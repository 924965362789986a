"""Checking an op's values: its kernel against its reference in float64."""

from __future__ import annotations

import numpy as np

from minigrad.autograd.checks.rounding import HUGE, SMALLEST_NORMAL, magnitudes, typical
from minigrad.autograd.checks.tolerances import differs
from minigrad.core.dtypes import Array, float32
from minigrad.core.op import Op
from minigrad.declare import Shader
from minigrad.ops.creation import tensor
from minigrad.testing.cases import Case
from minigrad.testing.domain import Domain
from minigrad.testing.failures import failure, inputs_at
from minigrad.testing.running import run_kernel, run_reference

RTOL = 1e-4
ATOL = 1e-5  # As a fraction of a typical result.
_LAST_BITS = 4 * float(np.finfo(float32).eps)


def check_values(op: Op, case: Case) -> None:
    """Raise AssertionError unless the kernel gives what the reference does, and leaves its inputs alone."""
    inputs = [tensor(x) for x in case.arrays]
    results = run_kernel(op, inputs, case.attrs)
    references = run_reference(op, case.arrays, case.attrs)
    for position, (got, expected) in enumerate(zip(results, references, strict=True)):
        is_wrong = _wrong_floats(op, case, got, expected) if got.dtype.kind == "f" else got != expected
        if case.domains and is_wrong.any():
            is_wrong &= ~_is_rounding(op, case, position, got, expected)
        for index in _most_telling(is_wrong, case):
            numbers = f"the kernel gives {got[index]!s} but the reference gives {expected[index].astype(got.dtype)!s}"
            element = f"index {index}" + (f" of result {position}" if op.returns_tuple else "")
            place = inputs_at(op, case, index)
            raise failure(op, case, numbers, place if case.is_elementwise else f"at {element}, {place}")

    if case.is_elementwise and case.is_ordinary is not None and results[0].dtype.kind == "f":
        _refuse_holes(op, case, results[0], references[0])
    if isinstance(op, Shader):
        for name, x, before in zip(op.inputs, inputs, case.arrays, strict=False):
            after = x.clone().numpy()  # A copy made on the device, since the host keeps what it uploaded.
            for index in _most_telling(differs(after * 1, before * 1, 0), case):
                numbers = f"the kernel leaves {after[index]!s} where its input had {before[index]!s}"
                raise failure(op, case, numbers, f"at index {index} of {name}", "Declare that buffer as readonly.")


def _most_telling(is_wrong: Array, case: Case) -> list[tuple[int, ...]]:
    """The index to report, if any is wrong: the first, or in a sweep the one whose inputs are nearest to 1 in size."""
    indices = np.argwhere(is_wrong)
    if len(indices) and case.is_ordinary is not None and all(x.ndim == 1 for x in case.arrays):
        oddness = sum(magnitudes(np.log(np.abs(x[is_wrong] * 1.0))) for x in case.arrays)
        indices = indices[[np.argmin(oddness)]]
    return [tuple(map(int, index)) for index in indices[:1]]


def _tolerance(case: Case, expected: Array) -> Array:
    ordinary = expected if case.is_ordinary is None else expected[case.is_ordinary]
    return np.asarray(RTOL * magnitudes(expected) + ATOL * typical(ordinary) + SMALLEST_NORMAL)


def _wrong_floats(op: Op, case: Case, got: Array, expected: Array) -> Array:
    is_wrong = differs(got, expected, _tolerance(case, expected))
    is_wrong &= ~(np.isinf(got) & (np.sign(got) * expected > HUGE))
    if case.domains and (case.is_ordinary is not None or isinstance(op, Shader)):
        is_wrong &= np.isfinite(expected)  # There the op may have no value, or its reference may overflow.
    return is_wrong


def _is_rounding(op: Op, case: Case, position: int, got: Array, expected: Array) -> Array:
    """Where the reference moves as far when its inputs change in their last bits, as sin(3 * x) does at a million."""
    rng = np.random.default_rng(0)
    runs = []
    for low, high in [(1, 1), (-1, -1), *[(-1, 1)] * 6]:  # All up, all down, and at random.
        arrays = [_nudged(x, domain, rng.uniform(low, high, x.shape)) for x, domain in case.drawn()]
        runs.append(run_reference(op, arrays, case.attrs)[position])
    if got.dtype.kind != "f":
        return np.asarray((np.array(runs) == got).any(axis=0))
    moves = magnitudes(np.array(runs) - expected).max(axis=0)
    if case.is_elementwise:  # Terms as large as an input may cancel, as in x + sqrt(x * x + 4).
        moves = moves + _LAST_BITS / 4 * sum(np.abs(x) for x in case.arrays if x.dtype == float32)
    return ~differs(got, expected, _tolerance(case, expected) + 2 * moves)


def _nudged(x: Array, domain: Domain, amounts: Array | float) -> Array:
    if x.dtype != float32:
        return x
    is_exact = np.isin(x.astype(float), domain.edges)  # At such a kink there is one right value, as for round(0.5).
    return np.asarray(np.clip(x * np.where(is_exact, 1, 1 + _LAST_BITS * amounts), domain.low, domain.high))


def _refuse_holes(op: Op, case: Case, got: Array, expected: Array) -> None:
    """A NaN between numbers that all agree, as sin(x) / x has at 0, is a fault even if the reference has it too."""
    is_nan = np.isnan(expected)
    for x, domain in case.drawn():
        is_nan &= domain.room(x) > 0
    if not is_nan.any():
        return
    rng = np.random.default_rng(0)
    around = []
    for _ in range(3):
        steps = [1e-5 * rng.normal(size=x.shape) for x in case.arrays]
        for sign in (1, -1):
            moved = [x + sign * step if x.dtype == float32 else x for x, step in zip(case.arrays, steps, strict=True)]
            around.append(run_reference(op, moved, case.attrs)[0])
    limit = np.mean(around, axis=0)
    is_hole = is_nan & (np.ptp(around, axis=0) <= 1e-3 * (np.abs(limit) + typical(expected[case.is_ordinary])))
    for index in _most_telling(is_hole, case):
        source = "the kernel" if np.isnan(got[index]) else "the reference"
        numbers = f"{source} gives nan but the results around it tend to {limit[index]:.4g}"
        raise failure(op, case, numbers, inputs_at(op, case, index))
