"""Several distributions as one, over vectors."""

from __future__ import annotations

from collections.abc import Sequence

from typing_extensions import Self, override

from minigrad.distributions import constraints
from minigrad.distributions.constraints import Constraint
from minigrad.distributions.distribution import Distribution
from minigrad.tensor import Tensor


class Independent(Distribution):
    """Counts the last dimensions of another distribution's batch as part of one event, so `log_prob` sums them."""

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        shape = base_distribution.batch_shape
        kept = len(shape) - reinterpreted_batch_ndims
        if not 0 <= kept <= len(shape):
            raise ValueError(f"Independent: the batch {shape} has no {reinterpreted_batch_ndims} dimensions to take")
        self.base_dist = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.has_rsample = base_distribution.has_rsample
        super().__init__(shape[:kept], shape[kept:] + base_distribution.event_shape, validate_args)

    @property
    @override
    def support(self) -> Constraint:
        return constraints.independent(self.base_dist.support, self.reinterpreted_batch_ndims)

    @property
    @override
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    @override
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    @override
    def variance(self) -> Tensor:
        return self.base_dist.variance

    @override
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    @override
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    @override
    def log_prob(self, value: Tensor) -> Tensor:
        return self._summed(self.base_dist.log_prob(value))

    @override
    def entropy(self) -> Tensor:
        return self._summed(self.base_dist.entropy())

    @override
    def expand(self, batch_shape: Sequence[int]) -> Self:
        larger = super().expand(batch_shape)
        larger.base_dist = self.base_dist.expand((*batch_shape, *self.event_shape[: self.reinterpreted_batch_ndims]))
        return larger

    def _summed(self, x: Tensor) -> Tensor:
        count = self.reinterpreted_batch_ndims
        return x.sum(tuple(range(-count, 0))) if count else x

    def __repr__(self) -> str:
        return f"Independent({self.base_dist}, {self.reinterpreted_batch_ndims})"
