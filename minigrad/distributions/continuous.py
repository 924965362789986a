"""Distributions of one real number."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

from typing_extensions import override

from minigrad.distributions import constraints
from minigrad.distributions.constraints import Constraint
from minigrad.distributions.distribution import Distribution
from minigrad.distributions.utils import broadcast_all
from minigrad.kernels.op import KernelOp
from minigrad.ops.random import rand_like, randn_like
from minigrad.tensor import Tensor

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@KernelOp
def _normal_log_density(value: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    return -0.5 * ((value - loc) / scale).square() - scale.log() - LOG_ROOT_TWO_PI


class Normal(Distribution):
    """The bell curve with mean `loc` and standard deviation `scale`."""

    arg_constraints: ClassVar = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    @override
    def mean(self) -> Tensor:
        return self.loc

    @property
    @override
    def mode(self) -> Tensor:
        return self.loc

    @property
    @override
    def stddev(self) -> Tensor:
        return self.scale

    @property
    @override
    def variance(self) -> Tensor:
        return self.scale.square()

    @override
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + self.scale * randn_like(self.scale.expand(self._extended_shape(sample_shape)))

    @override
    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return _normal_log_density(value, self.loc, self.scale)

    @override
    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return (1 + ((value - self.loc) / (self.scale * math.sqrt(2))).erf()) / 2

    @override
    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    @override
    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_ROOT_TWO_PI)


class Uniform(Distribution):
    """Every number from `low` up to `high` is equally likely."""

    arg_constraints: ClassVar = {"low": constraints.real, "high": constraints.real}
    has_rsample = True

    def __init__(self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, validate_args=validate_args)
        self._require("high - low", self.high - self.low, constraints.positive)

    @property
    @override
    def support(self) -> Constraint:
        return constraints.interval(self.low, self.high)

    @property
    @override
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    @override
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    @override
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    @override
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(rand_like(self.low.expand(self._extended_shape(sample_shape))))

    @override
    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        is_inside = (self.low <= value) & (value < self.high)
        return is_inside.to(self.low.dtype).log() - self.entropy()

    @override
    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    @override
    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    @override
    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
