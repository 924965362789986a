"""What all distributions share: their shapes, and the checks on their parameters and samples."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import ClassVar

from typing_extensions import Self

from minigrad.autograd.modes import no_grad
from minigrad.distributions.constraints import Constraint
from minigrad.ops.indexing.checks import forbid
from minigrad.tape.base import Size, is_tensor
from minigrad.tensor import Tensor


class Distribution:
    """A batch of distributions. A sample has the shape `sample_shape + batch_shape + event_shape`.

    With `validate_args`, which is the default, a parameter or a sample outside its set raises ValueError.
    """

    arg_constraints: ClassVar[Mapping[str, Constraint]] = {}
    has_enumerate_support = False
    has_rsample = False
    _validate_args = True

    def __init__(
        self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape = Size(batch_shape)
        self._event_shape = Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, constraint in self.arg_constraints.items():
            if name in vars(self):
                self._require(name, vars(self)[name], constraint)

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Turn the checks on or off for all distributions that do not say."""
        Distribution._validate_args = bool(value)

    @property
    def batch_shape(self) -> Size:
        """The dimensions over which the parameters differ."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one sample of one distribution."""
        return self._event_shape

    @property
    def support(self) -> Constraint:
        """The set that the samples lie in."""
        raise self._lacks("support")

    @property
    def mean(self) -> Tensor:
        """The average sample."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The most likely sample."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw samples, off the tape."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw samples as a function of the parameters, so that gradients reach those."""
        raise self._lacks("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability, or of the density."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample up to `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """exp(entropy)."""
        return self.entropy().exp()

    def expand(self, batch_shape: Sequence[int]) -> Self:
        """The same distribution, repeated to a larger batch."""
        larger = copy.copy(self)
        for name in self.arg_constraints.keys() & vars(self).keys():
            parameter = vars(self)[name]
            vars(larger)[name] = parameter.expand(*batch_shape, *parameter.shape[len(self.batch_shape) :])
        larger._batch_shape = Size(batch_shape)
        return larger

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__}: this distribution has no {name}")

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _require(self, name: str, value: Tensor, constraint: Constraint) -> None:
        if self._validate_args:
            forbid(~constraint.check(value.detach()), f"{type(self).__name__}: {name} must be {constraint}", ValueError)

    def _validate_sample(self, value: Tensor) -> None:
        if not self._validate_args:
            return
        op = type(self).__name__
        if not is_tensor(value):
            raise ValueError(f"{op}: the value is a {type(value).__name__}: use minigrad.tensor()")
        shape = self._extended_shape()
        ends_right = value.shape[value.ndim - len(self.event_shape) :] == self.event_shape
        sizes = zip(reversed(value.shape), reversed(shape), strict=False)
        if not ends_right or any(given != own and 1 not in (given, own) for given, own in sizes):
            raise ValueError(f"{op}: the value has shape {value.shape}, but a sample has {shape}")
        if type(self).support is not Distribution.support:  # A subclass need not have one.
            self._require("the value", value, self.support)

    def __repr__(self) -> str:
        parameters = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        shown = [f"{name}: {x.item() if x.numel() == 1 else x.shape}" for name, x in parameters.items()]
        return f"{type(self).__name__}({', '.join(shown)})"
