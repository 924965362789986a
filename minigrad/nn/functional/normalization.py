"""Normalization: scaling to unit norm, layer norm, RMS norm and batch norm."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minigrad.autograd.modes import no_grad
from minigrad.core.dtypes import float32, float64
from minigrad.core.layout import Dims, Shape, as_ints, broadcast
from minigrad.core.state import state
from minigrad.ops.reductions import normalize as kernels
from minigrad.tensor import Tensor


def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Divide by the p-norm along `dim`, or by `eps` where that is larger."""
    return input / input.norm(p, dim, keepdim=True).clamp_min(eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along `dim`."""
    shape = broadcast("cosine_similarity", x1.shape, x2.shape)
    unit1 = normalize(x1.expand(shape), 2, dim, eps)
    unit2 = normalize(x2.expand(shape), 2, dim, eps)
    return (unit1 * unit2).sum(dim)


def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """The p-norm of x1 - x2 + eps, along the last dimension."""
    return (x1 - x2 + eps).norm(p, -1, keepdim)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give the last dimensions, whose sizes are `normalized_shape`, mean 0 and variance 1; then scale and shift."""
    shape = _row_shape("layer_norm", input, normalized_shape)
    _check_shapes("layer_norm", input, shape, weight=weight, bias=bias)
    return kernels.layer_norm(input, weight, bias, dims=len(shape), eps=float(eps))


def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """Divide the last dimensions, whose sizes are `normalized_shape`, by their root mean square; then scale."""
    shape = _row_shape("rms_norm", input, normalized_shape)
    _check_shapes("rms_norm", input, shape, weight=weight)
    if eps is None:
        is_double = input.dtype is float64 and not state.in_float64  # A gradient check must not change the function.
        eps = np.finfo(float64 if is_double else float32).eps
    return kernels.rms_norm(input, weight, dims=len(shape), eps=float(eps))


def _row_shape(op: str, input: Tensor, normalized_shape: Sequence[int]) -> Shape:
    shape = as_ints(op, [normalized_shape])
    if not shape or input.shape[-len(shape) :] != shape:
        raise RuntimeError(f"{op}: the input {input.shape} must end in normalized_shape {shape}")
    return shape


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Give each channel of (batch, channels, ...) mean 0 and variance 1; then scale and shift.

    While `training`, the statistics are those of the batch, and the running ones move towards them by `momentum`.
    """
    if input.ndim < 2:
        raise ValueError(f"batch_norm: shape {input.shape} has no channels: give (batch, channels, ...)")
    channels = input.shape[1]
    _check_shapes("batch_norm", input, (channels,), running_mean=running_mean, running_var=running_var)
    _check_shapes("batch_norm", input, (channels,), weight=weight, bias=bias)
    per_channel = (channels,) + (1,) * (input.ndim - 2)  # The shape in which a vector broadcasts along the channels.

    if training:
        count = input.numel() // max(channels, 1)
        if count == 1:
            raise ValueError(f"batch_norm: shape {input.shape} has one value per channel: give more, or call eval()")
        other_dims = (0, *range(2, input.ndim))
        mean, centered, variance = _moments(input, other_dims)
        with no_grad():
            if running_mean is not None and count > 0:
                running_mean.lerp_(mean.reshape(channels), momentum)
            if running_var is not None and count > 0:
                unbiased_variance = variance.reshape(channels) * (count / (count - 1))
                running_var.lerp_(unbiased_variance, momentum)
    elif running_mean is None or running_var is None:
        raise RuntimeError("batch_norm: there are no running statistics to use: give both, or pass training=True")
    else:
        centered = input - running_mean.reshape(per_channel)
        variance = running_var.reshape(per_channel)

    scale = (variance + eps).rsqrt()
    if weight is not None:
        scale = scale * weight.reshape(per_channel)
    result = centered * scale
    if bias is not None:
        result = result + bias.reshape(per_channel)
    return result


def _moments(input: Tensor, dims: Shape) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the input minus the mean, and the biased variance.

    The shorter formula mean(x²) - mean(x)² would lose the variance to rounding when the mean is large.
    """
    mean = input.mean(dims, keepdim=True)
    centered = input - mean
    return mean, centered, centered.square().mean(dims, keepdim=True)


def _check_shapes(op: str, input: Tensor, shape: Shape, **tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor is not None and tensor.shape != shape:
            raise RuntimeError(f"{op}: {name} is {tensor.shape}, but the input {input.shape} needs {shape}")
