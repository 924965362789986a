"""Simulated rounding, which shows how much of a float32 result can be trusted.

The function runs in float64, and each kernel's results get an error like that of float32, only larger. Where terms
cancel, the final results then scatter widely. A wrong rule causes no scatter, so it cannot hide behind this.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable, Iterator

import numpy as np

from minigrad.core.dispatch import Work, hooks
from minigrad.core.dtypes import Array, float32, float64
from minigrad.core.value import Data, frozen

ERROR = 1e-6  # The largest relative error of one result: 16 times that of float32.
RUNS = 4
TO_FLOAT64 = 2.0**-29  # Float64 has 29 more bits than float32, so it scatters this much less.
HUGE = 1e30  # On the way to a result beyond this, a float32 formula may well overflow.
SMALLEST_NORMAL = float(np.finfo(float32).smallest_normal)


def blurred(numbers: Array, seed: int) -> Array:
    """The numbers with a simulated error. Equal numbers get equal errors, so ties stay ties."""
    mantissa, exponent = np.frexp(np.abs(numbers))
    noise = mantissa * np.random.default_rng(seed).uniform(1e8, 2e8) % 2 - 1
    mantissa = mantissa * (1 + ERROR * noise)
    mantissa = 1 - np.abs(1 - mantissa)  # Rounding never carries a number past a power of two, such as 1.
    # Each gets the digits of a float32, though not its range: an overflow is a fault, and must not pass for rounding.
    result = np.copysign(np.ldexp(mantissa.astype(float32).astype(float64), exponent), numbers)
    result = np.where(np.abs(numbers) < SMALLEST_NORMAL, 0, result)
    return np.where(np.isfinite(numbers), result, numbers)


def blurred_input(numbers: Array, seed: int) -> Array:
    """An input with a simulated error, which reveals cancellation inside the first kernel. Whole numbers stay."""
    return np.where(numbers % 1 == 0, numbers, blurred(numbers, seed))


@contextlib.contextmanager
def simulated_rounding(seed: int) -> Iterator[None]:
    """Blur each float64 result of this thread's kernels, unless it is exact in float32, as a copy is."""
    thread = threading.get_ident()

    def blur(kernel: str, backend: str, work: Work) -> list[Data]:
        results = work()
        for data in results:
            if data.dtype is float64 and data.host is not None and threading.get_ident() == thread:
                with np.errstate(all="ignore"):
                    is_exact = data.host == data.host.astype(float32)
                    data.host = frozen(np.where(is_exact, data.host, blurred(data.host, seed)))
        return results

    hooks.append(blur)
    try:
        yield
    finally:
        hooks.remove(blur)


def scatter_of(exact: Array, runs: Iterable[Array]) -> Array:
    """How far each number may be from `exact` in float32, judging by some runs with simulated rounding."""
    scatter = ERROR * magnitudes(exact)
    for run in runs:
        scatter = np.maximum(scatter, magnitudes(run - exact))
    return scatter


def magnitudes(numbers: Array) -> Array:
    """The absolute values, with 0 for NaN and the infinities."""
    return np.where(np.isfinite(numbers), np.abs(numbers), 0)


def typical(numbers: Array) -> float:
    """The median size of the numbers that are finite and not 0. It is 0 if there are none."""
    sizes = magnitudes(numbers)
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0
