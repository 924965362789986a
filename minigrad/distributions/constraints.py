"""The sets that the parameters and the samples of a distribution must lie in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minigrad.tensor import Tensor

__all__ = [
    "Constraint",
    "boolean",
    "independent",
    "integer_interval",
    "interval",
    "lower_cholesky",
    "nonnegative",
    "positive",
    "real",
    "real_vector",
    "simplex",
    "symmetric",
    "unit_interval",
]


class Constraint:
    """A set of tensors. A subclass defines `check`."""

    def check(self, value: Tensor) -> Tensor:
        """For each number, vector or matrix in `value`, whether it is in the set."""
        raise NotImplementedError(f"{type(self).__name__}: a constraint must define check()")


class _Rule(Constraint):
    def __init__(self, description: str, holds: Callable[[Tensor], Tensor]) -> None:
        self._description = description
        self._holds = holds

    def check(self, value: Tensor) -> Tensor:
        return self._holds(value)

    def __repr__(self) -> str:
        return self._description


def interval(lower_bound: Any, upper_bound: Any) -> Constraint:
    """The numbers from one bound to the other."""
    return _Rule("within its bounds", lambda x: (lower_bound <= x) & (x <= upper_bound))


def integer_interval(lower_bound: int, upper_bound: int) -> Constraint:
    """The whole numbers from one bound to the other."""
    bounds = interval(lower_bound, upper_bound)
    return _Rule(f"a whole number from {lower_bound} to {upper_bound}", lambda x: bounds.check(x) & (x == x.floor()))


def independent(base_constraint: Constraint, reinterpreted_batch_ndims: int) -> Constraint:
    """The tensors whose entries along the last dimensions are all in another set."""
    dims = tuple(range(-reinterpreted_batch_ndims, 0))
    return _Rule(repr(base_constraint), lambda x: base_constraint.check(x).all(dims))


def _is_lower_cholesky(x: Tensor) -> Tensor:
    return (x.tril() == x).all((-2, -1)) & (x.diagonal(0, -2, -1) > 0).all(-1)


real: Constraint = _Rule("a number, not NaN", lambda x: ~x.isnan())
real_vector = independent(real, 1)
positive: Constraint = _Rule("above 0", lambda x: x > 0)
nonnegative: Constraint = _Rule("0 or more", lambda x: x >= 0)
boolean: Constraint = _Rule("0 or 1", lambda x: (x == 0) | (x == 1))
unit_interval: Constraint = _Rule("from 0 to 1", interval(0, 1).check)
simplex: Constraint = _Rule(
    "0 or more, with a finite sum above 0", lambda x: (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < 1e-3)
)
symmetric: Constraint = _Rule("symmetric", lambda x: x.isclose(x.mT, atol=1e-6).all((-2, -1)))
lower_cholesky: Constraint = _Rule("lower triangular, with a diagonal above 0", _is_lower_cholesky)
