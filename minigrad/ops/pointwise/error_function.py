"""erf and erfc for arrays, which NumPy lacks. Each is a few polynomials, as long as the dtype's digits need."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from minigrad.core.dtypes import Array, float32, float64

NEAR_ZERO = 0.75  # Below this, 1 - erfc(x) would lose digits, and the Taylor series of erf is short.


class Precision(NamedTuple):
    """How long the polynomials are for a dtype, and where its erfc is about to underflow."""

    degree: int
    terms: int
    reach: float


PRECISIONS = {float32: Precision(degree=9, terms=8, reach=10.0), float64: Precision(degree=24, terms=15, reach=26.5)}


def erf(x: Array) -> Array:
    """The error function."""
    x = _widened(x)
    orders = range(PRECISIONS[x.dtype].terms)
    series = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in orders]
    return np.where(np.abs(x) < NEAR_ZERO, x * _polynomial(series, x * x), np.copysign(1 - tail(x), x))


def erfc(x: Array) -> Array:
    """1 - erf(x), without the loss of digits."""
    y = tail(x)
    y -= 2 * (x < 0).astype(y.dtype)  # With `abs`, this is 2 - y for a negative x, and much faster than `where`.
    return np.asarray(np.abs(y))


def tail(x: Array) -> Array:
    """erfc(|x|), as a smooth function of t = 2 / (2 + |x|), times t * exp(-x²)."""
    x = _widened(x)
    middle, coefficients = _fit(PRECISIONS[x.dtype])
    t = 2 / (2 + np.abs(x))
    y = _polynomial(coefficients, t - middle)
    y *= t
    y *= np.exp(-np.square(x))
    return y


@functools.cache
def _fit(precision: Precision) -> tuple[float, list[float]]:
    """That smooth function, interpolated from `math.erfc`: the middle of its range, and a power series about that."""

    def smooth(t: float) -> float:
        x = 2 / t - 2
        rounding = float(Fraction(x) ** 2 - Fraction(x * x))  # exp would magnify it.
        return math.erfc(x) * math.exp(x * x) * (1 + rounding) / t

    middle = float(np.float32(0.5 + 1 / (2 + precision.reach)))
    about_the_middle = np.vectorize(lambda offset: smooth(middle + offset))
    series = np.polynomial.Chebyshev.interpolate(about_the_middle, precision.degree, [middle - 1, 1 - middle])
    return middle, [float(number) for number in series.convert(kind=np.polynomial.Polynomial).coef.real]


def _polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """Horner's rule in place, which takes half the time of `np.polyval`."""
    y = np.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        y *= x
        y += coefficient
    return y


def _widened(x: Array) -> Array:
    return np.asarray(x, np.promote_types(x.dtype, float32))


def erfinv(x: Array) -> Array:
    """The inverse of erf. The standard library's quantile function takes one number at a time, so this is slow."""
    from statistics import NormalDist  # It takes a while to import.

    x = np.asarray(x, float64)
    size = np.abs(x)
    below = np.where(size < 1, (1 - size) / 2, 0.5)
    middle = -np.vectorize(NormalDist().inv_cdf, otypes=[float64])(below) / math.sqrt(2)
    series = math.sqrt(math.pi) / 2 * size * (1 + math.pi / 12 * size**2)  # Near 0, 1 - x has lost the digits of x.
    return np.asarray(np.copysign(np.select([size < 1e-4, size < 1, size == 1], [series, middle, np.inf], np.nan), x))
