"""The activations, with the arguments of `torch.nn.functional`. Their kernels are in `minigrad.ops`."""

from __future__ import annotations

import math
import warnings
from typing import Any

from minigrad.ops.pointwise import activations as ops
from minigrad.tensor import Tensor


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
    return maybe_in_place(ops.relu(input), input, inplace)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """x, kept between 0 and 6."""
    return maybe_in_place(ops.relu6(input), input, inplace)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x if x >= 0, otherwise alpha * (exp(x) - 1)."""
    return maybe_in_place(ops.elu(input, alpha), input, inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """negative_slope * x if x < 0, otherwise x."""
    return maybe_in_place(ops.leaky_relu(input, negative_slope=negative_slope), input, inplace)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x)."""
    return maybe_in_place(ops.silu(input), input, inplace)


def sigmoid(input: Tensor) -> Tensor:
    """1 / (1 + exp(-x))."""
    return ops.sigmoid(input)


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return ops.tanh(input)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x times the standard normal distribution function of x, or the "tanh" approximation of that."""
    if approximate == "none":
        return ops.gelu(input)
    if approximate != "tanh":
        raise RuntimeError(f'gelu: approximate is {approximate!r}: give "none" or "tanh"')
    # The usual (1 + tanh(u)) / 2 loses precision where u is negative. sigmoid(2u) equals it, and does not.
    return input * ops.sigmoid(math.sqrt(8 / math.pi) * input * (1 + 0.044715 * input.square()))


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta * x)) / beta, or just x where beta * x is above the threshold."""
    return ops.softplus(input, beta=beta, threshold=threshold)


def logsigmoid(input: Tensor) -> Tensor:
    """log(sigmoid(x)), accurate for any x."""
    return softplus(input, beta=-1.0, threshold=40.0)


def softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """exp(input), scaled to sum to 1 along `dim`."""
    if dim is None:
        dim = _guess_dim("softmax", input)
    return input.softmax(dim, dtype)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """The logarithm of `softmax`, without underflow."""
    if dim is None:
        dim = _guess_dim("log_softmax", input)
    return input.log_softmax(dim, dtype)


def _guess_dim(op: str, input: Tensor) -> int:
    """The dimension that PyTorch takes when none is given."""
    dim = 0 if input.ndim in (0, 1, 3) else 1
    warnings.warn(f"{op}: no dim was given, so it is taken to be {dim}: pass dim", stacklevel=3)
    return dim


def maybe_in_place(result: Tensor, input: Tensor, inplace: bool) -> Tensor:
    """Return `result`. With `inplace`, copy it into `input` and return that."""
    if not inplace:
        return result
    if result.dtype != input.dtype:
        raise RuntimeError(f"inplace: a {result.dtype} result does not fit in {input.dtype}: pass inplace=False")
    return input.copy_(result)
