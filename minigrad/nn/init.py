"""Ways to fill a weight. Each writes in place, off the tape, and returns the tensor."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from minigrad.autograd.modes import no_grad
from minigrad.ops import creation
from minigrad.ops.random import Generator, fine_draws, randn_like
from minigrad.tensor import Tensor

__all__ = [
    "calculate_gain",
    "constant_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_GAINS = {
    "linear": 1.0,
    "conv1d": 1.0,
    "conv2d": 1.0,
    "conv3d": 1.0,
    "conv_transpose1d": 1.0,
    "conv_transpose2d": 1.0,
    "conv_transpose3d": 1.0,
    "sigmoid": 1.0,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on weights that makes up for the variance an activation removes. `param` is leaky_relu's slope."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: {nonlinearity!r} is unknown: give one of {['leaky_relu', *_GAINS]}")
    return _GAINS[nonlinearity]


@no_grad
def constant_(tensor: Tensor, val: float) -> Tensor:
    """One number everywhere."""
    return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Ones."""
    return constant_(tensor, 1)


@no_grad
def eye_(tensor: Tensor) -> Tensor:
    """The identity matrix."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_: shape {tensor.shape} is not a matrix")
    return tensor.copy_(creation.eye(*tensor.shape, device=tensor.device))


@no_grad
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Uniform numbers from `a` up to `b`."""
    return tensor.uniform_(a, b, generator=generator)


@no_grad
def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal numbers."""
    return tensor.normal_(mean, std, generator=generator)


@no_grad
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Normal numbers, of which only those between `a` and `b` are kept."""
    if std <= 0 or a > b:
        raise ValueError(f"trunc_normal_: got std={std}, a={a} and b={b}: std must be positive, and a at most b")
    # Draw uniformly between cdf(a) and cdf(b), and map back through the inverse CDF, which refuses 0 and 1.
    # Far above the mean the CDF rounds to 1, so such a range is mirrored to below the mean.
    scale = -std if a > mean else std
    low, high = (math.erfc((mean - bound) / scale / math.sqrt(2)) / 2 for bound in (a, b))
    draws = fine_draws(tensor, generator).numpy().astype(float) + 2.0**-25  # Never exactly 0.
    probabilities = np.clip(low + draws * (high - low), 1e-300, 1 - 1e-16)
    inverse_cdf = np.vectorize(NormalDist().inv_cdf, otypes=[float])
    return tensor.copy_(np.asarray(mean + scale * inverse_cdf(probabilities)).clip(a, b))


class _Fans(NamedTuple):
    fan_in: int  # How many inputs feed each output.
    fan_out: int  # How many outputs each input feeds.


def _fans(op: str, tensor: Tensor) -> _Fans:
    if tensor.ndim < 2:
        raise ValueError(f"{op}: shape {tensor.shape} has no fan in and fan out: give two dimensions or more")
    outputs, inputs, *kernel = tensor.shape
    taps = math.prod(kernel)
    return _Fans(fan_in=max(inputs * taps, 1), fan_out=max(outputs * taps, 1))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Uniform numbers with variance gain² · 2 / (fan in + fan out), after Glorot and Bengio."""
    fan_in, fan_out = _fans("xavier_uniform_", tensor)
    bound = gain * math.sqrt(6 / (fan_in + fan_out))
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal numbers with the variance of `xavier_uniform_`."""
    fan_in, fan_out = _fans("xavier_normal_", tensor)
    std = gain * math.sqrt(2 / (fan_in + fan_out))
    return normal_(tensor, 0.0, std, generator)


def _kaiming_std(op: str, tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fan_in, fan_out = _fans(op, tensor)
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f'{op}: mode is {mode!r}: give "fan_in" or "fan_out"')
    fan = fan_in if mode == "fan_in" else fan_out
    return calculate_gain(nonlinearity, a) / math.sqrt(fan)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform numbers with variance gain² / fan, after He and others. `a` is the slope of leaky_relu."""
    bound = math.sqrt(3) * _kaiming_std("kaiming_uniform_", tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal numbers with the variance of `kaiming_uniform_`."""
    std = _kaiming_std("kaiming_normal_", tensor, a, mode, nonlinearity)
    return normal_(tensor, 0.0, std, generator)


@no_grad
def orthogonal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """A random matrix with orthonormal rows or columns, times `gain`. Dimensions after the first count as one."""
    if tensor.ndim < 2:
        raise ValueError(f"orthogonal_: shape {tensor.shape} is not a matrix: give two dimensions or more")
    draws = randn_like(tensor, generator=generator).flatten(1).numpy().astype(float)
    is_wide = draws.shape[0] < draws.shape[1]
    q, r = np.linalg.qr(draws.T if is_wide else draws)
    q *= gain * np.sign(r.diagonal())  # Without the signs, QR favours some directions.
    matrix = q.T if is_wide else q
    return tensor.copy_(matrix.reshape(tensor.shape))


def reset_affine(weight: Tensor, bias: Tensor | None) -> None:
    """The default of linear and convolutional layers: uniform within 1 / sqrt(fan in)."""
    bound = 1 / math.sqrt(_fans("reset_parameters", weight).fan_in)
    uniform_(weight, -bound, bound)
    if bias is not None:
        uniform_(bias, -bound, bound)


# PyTorch still has these older names.
constant, eye, normal, orthogonal, uniform = constant_, eye_, normal_, orthogonal_, uniform_
kaiming_normal, kaiming_uniform = kaiming_normal_, kaiming_uniform_
xavier_normal, xavier_uniform = xavier_normal_, xavier_uniform_


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """Private in PyTorch, but layers that were copied from its Linear call this."""
    return _fans("init", tensor)
