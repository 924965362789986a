"""Distributions over a few outcomes. Each takes either `probs` or `logits`, and computes the other when asked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from typing_extensions import override

from minigrad.distributions import constraints
from minigrad.distributions.constraints import Constraint
from minigrad.distributions.distribution import Distribution
from minigrad.distributions.utils import broadcast_all, lazy_property
from minigrad.nn import functional as F
from minigrad.ops.creation import positions
from minigrad.ops.shape.views import broadcast_tensors
from minigrad.tape.base import Size, is_tensor
from minigrad.tensor import Tensor


def _the_one_given(op: str, probs: Any, logits: Any) -> Any:
    if (probs is None) == (logits is None):
        raise ValueError(f"{op}: give either probs or logits")
    return logits if probs is None else probs


def _inside(probs: Tensor) -> Tensor:
    """Probabilities kept off 0 and 1, so that their logarithms are finite."""
    eps = float(np.finfo(probs.dtype).eps)
    return probs.clamp(eps, 1 - eps)


def _each_outcome(outcomes: Tensor, batch_shape: Size, expand: bool) -> Tensor:
    column = outcomes.reshape(-1, *[1] * len(batch_shape))
    return column.expand(-1, *batch_shape) if expand else column


class Categorical(Distribution):
    """One of the classes along the last dimension. The probabilities need not add up to 1."""

    arg_constraints: ClassVar = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        given = _the_one_given("Categorical", probs, logits)
        if not is_tensor(given) or not given.ndim:
            raise ValueError("Categorical: give a tensor, with the classes along its last dimension")
        if probs is None:
            self.logits = given.log_softmax(-1)
        else:
            self.probs = given / given.sum(-1, keepdim=True)
        self._num_events = given.shape[-1]
        super().__init__(given.shape[:-1], validate_args=validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of each class."""
        return self.logits.exp()

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithm of the probability of each class."""
        return _inside(self.probs).log()

    @property
    def param_shape(self) -> Size:
        """The shape of `probs`."""
        return Size((*self.batch_shape, self._num_events))

    @property
    @override
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    @override
    def mean(self) -> Tensor:
        return self.probs.new_full(self.batch_shape, math.nan)

    @property
    @override
    def variance(self) -> Tensor:
        return self.mean

    @property
    @override
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @override
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = self.probs.reshape(-1, self._num_events).multinomial(math.prod(sample_shape), replacement=True)
        return draws.T.reshape(self._extended_shape(sample_shape))

    @override
    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        classes, logits = broadcast_tensors(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, classes[..., :1]).squeeze(-1)

    @override
    def entropy(self) -> Tensor:
        # An impossible class may have a logit of -inf, and 0 * -inf would be NaN.
        return -(self.probs * self.logits.masked_fill(self.logits == -math.inf, 0)).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every class, along a new first dimension."""
        return _each_outcome(positions(self.probs, self._num_events), self.batch_shape, expand)


class Bernoulli(Distribution):
    """1 with some probability, otherwise 0."""

    arg_constraints: ClassVar = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.boolean
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (given,) = broadcast_all(_the_one_given("Bernoulli", probs, logits))
        if probs is None:
            self.logits = given
        else:
            self.probs = given
        super().__init__(given.shape, validate_args=validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of a 1."""
        return self.logits.sigmoid()

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithm of the odds of a 1."""
        probs = _inside(self.probs)
        return probs.log() - (-probs).log1p()

    @property
    def param_shape(self) -> Size:
        """The shape of `probs`."""
        return self.batch_shape

    @property
    @override
    def mean(self) -> Tensor:
        return self.probs

    @property
    @override
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    @property
    @override
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @override
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.expand(self._extended_shape(sample_shape)).bernoulli()

    @override
    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        logits, value = broadcast_all(self.logits, value)
        return -F.binary_cross_entropy_with_logits(logits, value, reduction="none")

    @override
    def entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """0 and 1, along a new first dimension."""
        return _each_outcome(self.probs.new_tensor([0, 1]), self.batch_shape, expand)
