"""Losses that compare each element with its target. `reduction` is "mean", "sum" or "none"."""

from __future__ import annotations

import warnings

from minigrad.core.layout import broadcast, expands_to
from minigrad.nn.functional.activations import logsigmoid
from minigrad.ops.indexing.checks import forbid
from minigrad.ops.reductions import losses as ops
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor


def mse_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """The squared difference."""
    reduction = as_reduction(size_average, reduce, reduction)
    difference = _difference("mse_loss", input, target)
    return apply_reduction("mse_loss", difference.square(), reduction)


def l1_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """The absolute difference."""
    reduction = as_reduction(size_average, reduce, reduction)
    difference = _difference("l1_loss", input, target)
    return apply_reduction("l1_loss", difference.abs(), reduction)


def huber_loss(input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared difference up to `delta`, and a straight line from there."""
    if not delta > 0:
        raise RuntimeError(f"huber_loss: delta is {delta}: it must be positive")
    difference = _difference("huber_loss", input, target)
    return apply_reduction("huber_loss", ops.huber(difference, delta=delta), reduction)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute difference, rounded off to a parabola within `beta` of 0."""
    reduction = as_reduction(size_average, reduce, reduction)
    if not beta >= 0:
        raise RuntimeError(f"smooth_l1_loss: beta is {beta}: it cannot be negative")
    difference = _difference("smooth_l1_loss", input, target)
    losses = difference.abs() if beta == 0 else ops.huber(difference, delta=beta) / beta
    return apply_reduction("smooth_l1_loss", losses, reduction)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """target * (log(target) - input), for log-probabilities `input`. "batchmean" gives the textbook divergence."""
    reduction = as_reduction(size_average, reduce, reduction)
    require_tensors("kl_div", input, target)
    if log_target:
        losses = target.exp() * (target - input)
    else:
        logarithm = target.where(target != 0, 1).log()  # A target of 0 must give 0, but 0 * log(0) is NaN.
        losses = target * (logarithm - input)
    if reduction == "batchmean":
        batch_size = len(input) if input.ndim else 1
        return losses.sum() / batch_size
    return apply_reduction("kl_div", losses, reduction)


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross entropy of probabilities. Each logarithm is kept above -100."""
    reduction = as_reduction(size_average, reduce, reduction)
    op = "binary_cross_entropy"
    _check_binary(op, input, target, weight)
    is_valid = (input >= 0) & (input <= 1) & (target >= 0) & (target <= 1)
    forbid(~is_valid, f"{op}: input and target must be between 0 and 1: for logits, use {op}_with_logits")
    losses = ops.binary_cross_entropy(input, target)
    if weight is not None:
        losses = losses * weight
    return apply_reduction(op, losses, reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The cross entropy of sigmoid(input), accurate for any input. `pos_weight` scales the part for positives."""
    reduction = as_reduction(size_average, reduce, reduction)
    op = "binary_cross_entropy_with_logits"
    _check_binary(op, input, target, weight, pos_weight)
    if pos_weight is None:
        losses = ops.binary_cross_entropy_with_logits(input, target)
    else:
        losses = (target - 1) * logsigmoid(-input) - pos_weight * target * logsigmoid(input)
    if weight is not None:
        losses = losses * weight
    return apply_reduction(op, losses, reduction)


def _check_binary(op: str, input: Tensor, target: Tensor, *weights: Tensor | None) -> None:
    require_tensors(op, input, target)
    if input.shape != target.shape:
        raise ValueError(f"{op}: the input is {input.shape} but the target is {target.shape}: give them one shape")
    for weight in weights:
        if weight is not None and not expands_to(weight.shape, input.shape):
            raise RuntimeError(f"{op}: a weight of shape {weight.shape} does not broadcast to the input {input.shape}")


def _difference(op: str, input: Tensor, target: Tensor) -> Tensor:
    require_tensors(op, input, target)
    if input.shape != target.shape:
        shape = broadcast(op, input.shape, target.shape)
        warnings.warn(
            f"{op}: the input {input.shape} and the target {target.shape} broadcast to {shape}, "
            "which is rarely meant: give them one shape",
            stacklevel=3,
        )
    return input - target


def require_tensors(op: str, input: object, target: object) -> None:
    """Raise unless both are tensors."""
    if not (is_tensor(input) and is_tensor(target)):
        kinds = f"{type(input).__name__} and {type(target).__name__}"
        raise TypeError(f"{op}: input and target must be tensors, not {kinds}: use minigrad.tensor()")


def as_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """The reduction that PyTorch's two older arguments ask for, if either is given."""
    if size_average is None and reduce is None:
        return reduction
    if isinstance(size_average, str) or isinstance(reduce, str):  # PyTorch would take "sum" for True, and average.
        raise TypeError(
            f"a loss got {size_average or reduce!r} in the place of size_average or reduce: pass reduction="
        )
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def apply_reduction(op: str, losses: Tensor, reduction: str) -> Tensor:
    """The mean of the losses, their sum, or the losses themselves."""
    if reduction == "mean":
        return losses.mean()
    if reduction == "sum":
        return losses.sum()
    if reduction == "none":
        return losses
    raise ValueError(f'{op}: reduction is {reduction!r}: give "mean", "sum" or "none"')
