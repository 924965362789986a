"""How far two numbers may be apart, for each step of a gradient check. Each array has a row for each probe."""

from __future__ import annotations

import numpy as np

from minigrad.autograd.checks.evidence import Measured
from minigrad.autograd.checks.rounding import ERROR, TO_FLOAT64, magnitudes
from minigrad.core.dtypes import Array

RULE_RTOL = 2e-4  # A rule may have a constant of four or five digits.
KERNEL_RTOL = 5e-4
CANCELLATION = 2e-5  # The error that terms which cancel may leave, as a fraction of the largest gradient.
SCATTERS = 4  # How many times the scatter of a few simulated runs a real run may be off.

# The simulation cannot see terms cancel inside one kernel, as in softmax(x) - 1. Terms near 1 leave errors like these.
UNSEEN_IN_FLOAT32 = 2e-6
UNSEEN_IN_FLOAT64 = 1e-13


def for_rule(gradients: Measured, rtol: float) -> Array:
    """Between gradients in float64 and finite differences."""
    _, exact, scatter = gradients
    # The scatter shows how large the terms of a sum are, and each term may be off as much as a whole gradient may.
    for_terms = np.minimum(rtol * scatter / ERROR, CANCELLATION * largest(exact))
    scale = largest(exact)
    scale[-1] += 100 * scale.max()  # The last probe magnifies the outputs in which rounding has left nothing.
    for_float64 = SCATTERS * TO_FLOAT64 * scatter + UNSEEN_IN_FLOAT64 * scale
    return np.asarray(rtol * magnitudes(exact) + for_terms + for_float64)


def for_kernel(numbers: Measured, rtol: float, coarseness: float) -> Array:
    """Between a real run and one in float64. `coarseness` is above 1 for a dtype that is less exact than float32."""
    _, exact, scatter = numbers
    if scatter.size:  # A few runs may by chance agree on one element, but not on most.
        scatter = scatter + np.median(scatter, axis=-1, keepdims=True)
    return np.asarray(rtol * magnitudes(exact) + SCATTERS * coarseness * scatter + CANCELLATION * largest(exact))


def for_repeat(first: Array) -> Array:
    """Between two real runs, whose sums may come in another order. A run that reads stale memory has no scatter."""
    return np.asarray(KERNEL_RTOL * magnitudes(first) + CANCELLATION * largest(first))


def differs(got: Array, expected: Array, tolerance: Array | float) -> Array:
    """Where two arrays are further apart than the tolerance. NaN equals NaN."""
    is_same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    return np.asarray(~is_same & ~(np.abs(got - expected) <= tolerance))


def largest(numbers: Array) -> Array:
    """The largest finite size in each row, as a column."""
    return np.asarray(magnitudes(numbers).max(axis=-1, initial=0, keepdims=True))
