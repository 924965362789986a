"""The Kullback-Leibler divergence, for the pairs of distributions that have a formula."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

from minigrad.distributions.continuous import LOG_ROOT_TWO_PI, Normal, Uniform
from minigrad.distributions.discrete import Bernoulli, Categorical
from minigrad.distributions.distribution import Distribution
from minigrad.distributions.independent import Independent
from minigrad.distributions.multivariate_normal import MultivariateNormal
from minigrad.nn import functional as F
from minigrad.ops.shape.views import broadcast_tensors
from minigrad.tensor import Tensor

Formula = TypeVar("Formula", bound=Callable[[Any, Any], Tensor])

_formulas: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Formula], Formula]:
    """Declare the formula for two classes of distribution, and their subclasses."""

    def declare(formula: Formula) -> Formula:
        _formulas[type_p, type_q] = formula
        return formula

    return declare


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of p.log_prob - q.log_prob over the samples of p."""
    for type_p in type(p).__mro__:
        for type_q in type(q).__mro__:
            if (type_p, type_q) in _formulas:
                return _formulas[type_p, type_q](p, q)
    pair = f"{type(p).__name__} and {type(q).__name__}"
    raise NotImplementedError(f"kl_divergence: there is no formula for {pair}: declare one with register_kl")


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio.square() + ((p.loc - q.loc) / q.scale).square() - 1) / 2 - ratio.log()


@register_kl(Uniform, Uniform)
def _uniforms(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).masked_fill((p.low < q.low) | (p.high > q.high), math.inf)


@register_kl(Uniform, Normal)
def _uniform_and_normal(p: Uniform, q: Normal) -> Tensor:
    mean_square = p.variance + (p.mean - q.loc).square()
    return mean_square / (2 * q.variance) + q.scale.log() + LOG_ROOT_TWO_PI - p.entropy()


@register_kl(Normal, Uniform)
def _normal_and_uniform(p: Normal, q: Uniform) -> Tensor:
    loc, _ = broadcast_tensors(p.loc, q.low)
    return loc.new_full(loc.shape, math.inf)


def _term(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """The share of one outcome: nothing if p never gives it, and infinite if only q never does."""
    terms = p * log_ratio.masked_fill((p == 0) | (q == 0), 0)
    return terms.masked_fill((q == 0) & (p != 0), math.inf)


@register_kl(Categorical, Categorical)
def _categoricals(p: Categorical, q: Categorical) -> Tensor:
    return _term(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Bernoulli, Bernoulli)
def _bernoullis(p: Bernoulli, q: Bernoulli) -> Tensor:
    of_one = _term(p.probs, q.probs, F.logsigmoid(p.logits) - F.logsigmoid(q.logits))
    of_zero = _term(1 - p.probs, 1 - q.probs, F.logsigmoid(-p.logits) - F.logsigmoid(-q.logits))
    return of_one + of_zero


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"kl_divergence: the events are {p.event_shape} and {q.event_shape}: give them one shape")
    spread = (q._inverse_factor().to(p._factor.dtype) @ p._factor).square().sum((-2, -1))
    return (spread + q._squared_distance(p.loc) - p.event_shape[0]) / 2 + q._log_volume() - p._log_volume()


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: give both Independents the same reinterpreted_batch_ndims")
    return p._summed(kl_divergence(p.base_dist, q.base_dist))
