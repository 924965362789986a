"""Group norm and instance norm, which take their statistics from the channels of each sample alone."""

from __future__ import annotations

import math

from minigrad.autograd.modes import no_grad
from minigrad.nn.functional.normalization import _check_shapes, batch_norm, layer_norm
from minigrad.tensor import Tensor


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Give each group of channels of (batch, channels, ...) mean 0 and variance 1; then scale and shift."""
    if input.ndim < 2 or num_groups < 1 or input.shape[1] % num_groups:
        raise RuntimeError(f"group_norm: the channels of {input.shape} cannot be split into {num_groups} groups")
    return _by_groups("group_norm", input, num_groups, weight, bias, eps)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`group_norm` with a group for each channel. Unless `use_input_stats`, it takes the running statistics."""
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, eps=eps)
    if math.prod(input.shape[2:]) == 1:
        raise ValueError(f"instance_norm: shape {input.shape} has one value per channel: give more")
    channels = input.shape[1]
    _check_shapes("instance_norm", input, (channels,), running_mean=running_mean, running_var=running_var)
    with no_grad():
        if running_mean is not None and input.numel():
            running_mean.lerp_(input.flatten(2).mean((0, 2)), momentum)
        if running_var is not None and input.numel():
            running_var.lerp_(input.flatten(2).var(2).mean(0), momentum)
    return _by_groups("instance_norm", input, max(channels, 1), weight, bias, eps)


def _by_groups(op: str, input: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    _check_shapes(op, input, input.shape[1:2], weight=weight, bias=bias)
    size = math.prod(input.shape[1:]) // groups
    result = layer_norm(input.reshape(len(input), groups, size), [size], eps=eps).reshape(input.shape)
    per_channel = input.shape[1:2] + (1,) * (input.ndim - 2)
    if weight is not None:
        result = result * weight.reshape(per_channel)
    return result if bias is None else result + bias.reshape(per_channel)
