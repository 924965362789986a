"""The activations that have no op of their own. Each is a few ops, made into one kernel."""

from __future__ import annotations

from typing import Any

from minigrad.kernels.op import KernelOp
from minigrad.nn.functional.activations import _guess_dim, maybe_in_place, softplus
from minigrad.ops.creation import zeros_like
from minigrad.tensor import Tensor

# From Klambauer and others (2017). With these, activations keep mean 0 and variance 1 from layer to layer.
_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


@KernelOp
def _scaled_elu(x: Tensor, *, slope: float, depth: float, width: float) -> Tensor:
    return (slope * x).where(x > 0, depth * (x.clamp_max(0) / width).expm1())


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """elu, scaled so that a deep network normalises itself."""
    result = _scaled_elu(input, slope=_SELU_SCALE, depth=_SELU_SCALE * _SELU_ALPHA, width=1.0)
    return maybe_in_place(result, input, inplace)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x if x > 0, otherwise alpha * (exp(x / alpha) - 1)."""
    if alpha == 0:
        raise RuntimeError("celu: alpha cannot be 0: use relu")
    return maybe_in_place(_scaled_elu(input, slope=1.0, depth=float(alpha), width=float(alpha)), input, inplace)


@KernelOp
def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    return x.where(x > 0, slope * x)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """leaky_relu, with one learned slope, or with one for each channel."""
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise RuntimeError(f"prelu: the weight is {weight.shape}: give 1 slope, or one for each of {channels} channels")
    return _prelu(input, weight.reshape((-1,) + (1,) * (input.ndim - 2) if input.ndim else ()))


@KernelOp
def _mish(x: Tensor) -> Tensor:
    return x * softplus(x).tanh()


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * tanh(softplus(x))."""
    return maybe_in_place(_mish(input), input, inplace)


@KernelOp
def _hardsigmoid(x: Tensor) -> Tensor:
    return (x + 3).relu6() / 6


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """A straight line from 0 at x = -3 to 1 at x = 3."""
    return maybe_in_place(_hardsigmoid(input), input, inplace)


@KernelOp
def _hardswish(x: Tensor) -> Tensor:
    return x * _hardsigmoid(x)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * hardsigmoid(x)."""
    return maybe_in_place(_hardswish(input), input, inplace)


@KernelOp
def _hardtanh(x: Tensor, *, low: float, high: float) -> Tensor:
    # Unlike clamp, it has no gradient at the bounds themselves.
    return x.where((x > low) & (x < high), x.detach().clamp(low, high))


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """x, kept between two bounds."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is above max_val {max_val}")
    bound = float if input.is_floating_point() else int
    return maybe_in_place(_hardtanh(input, low=bound(min_val), high=bound(max_val)), input, inplace)


@KernelOp
def _softsign(x: Tensor) -> Tensor:
    return x / (1 + x.abs())


def softsign(input: Tensor) -> Tensor:
    """x / (1 + |x|)."""
    return _softsign(input)


def tanhshrink(input: Tensor) -> Tensor:
    """x - tanh(x)."""
    return input - input.tanh()


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 within `lambd` of 0, and x elsewhere."""
    return input.masked_fill(input.abs() <= lambd, 0)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """x, moved towards 0 by `lambd`, but not past it."""
    if not lambd >= 0:
        raise RuntimeError(f"softshrink: lambd is {lambd}: give 0 or more")
    return input - input.clamp(-lambd, lambd) if lambd else hardshrink(input, 0)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`value` up to the threshold, and x above it."""
    return maybe_in_place(input.masked_fill(input <= threshold, value), input, inplace)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    if not input.ndim or input.size(dim) % 2:
        raise RuntimeError(f"glu: dim {dim} of {input.shape} cannot be halved: give an even size")
    values, gates = input.chunk(2, dim)
    return values * gates.sigmoid()


def softmin(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """The softmax of -x."""
    return (-input).softmax(_guess_dim("softmin", input) if dim is None else dim, dtype)


def gumbel_softmax(logits: Tensor, tau: float = 1.0, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """A differentiable sample of a class, at the temperature `tau`. `hard` makes it one-hot, with that gradient.

    `eps` has no effect, as in PyTorch.
    """
    noise = -zeros_like(logits).exponential_().log()
    soft = ((logits + noise) / tau).softmax(dim)
    if not hard:
        return soft
    return zeros_like(soft).scatter(dim, soft.argmax(dim, keepdim=True), 1.0) + (soft - soft.detach())
