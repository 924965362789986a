"""Losses for choosing among classes. The input is (classes,), (batch, classes) or (batch, classes, ...)."""

from __future__ import annotations

from minigrad.graph.queue import wants_plain_ops
from minigrad.nn.functional.losses import apply_reduction, as_reduction, require_tensors
from minigrad.ops.common import at_least_float32
from minigrad.ops.indexing.checks import checked_index
from minigrad.ops.indexing.rows import pick
from minigrad.ops.reductions import losses as ops
from minigrad.ops.reductions.cross_entropy import MAX_CLASSES, SHORT
from minigrad.ops.reductions.cross_entropy import cross_entropy as cross_entropy_of_rows
from minigrad.tape.operands import with_constants_moved
from minigrad.tensor import Tensor


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability of each label. The mean is weighted, and leaves out ignored labels."""
    reduction = as_reduction(size_average, reduce, reduction)
    op = "nll_loss"
    dim, weight = _class_dim_and_weight(op, input, target, weight)
    labels = _checked_labels(op, input, target, dim, ignore_index)
    weighted = input if weight is None else input * weight
    losses = -pick(weighted, labels, dim=dim)
    return _reduce_over_labels(op, losses, target, labels, dim, weight, reduction)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross entropy of softmax(input), against integer labels or against probabilities shaped like the input.

    `weight` has a factor for each class. `label_smoothing` is the share of the target that is spread over all classes.
    """
    reduction = as_reduction(size_average, reduce, reduction)
    op = "cross_entropy"
    dim, weight = _class_dim_and_weight(op, input, target, weight)
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"{op}: label_smoothing is {label_smoothing}: give a share from 0 to 1")
    if target.is_floating_point() and target.shape == input.shape:
        if ignore_index >= 0:
            raise RuntimeError(f"{op}: ignore_index needs labels, but the target holds probabilities")
        losses = _against_probabilities(input, target, dim, weight, label_smoothing)
        return apply_reduction(op, losses, reduction)
    labels = _checked_labels(op, input, target, dim, ignore_index)
    losses = _against_labels(input, labels, dim, weight, label_smoothing)
    return _reduce_over_labels(op, losses, target, labels, dim, weight, reduction)


def _against_labels(input: Tensor, labels: Tensor, dim: int, weight: Tensor | None, smoothing: float) -> Tensor:
    is_plain = weight is None and not smoothing and input.ndim == 2
    if is_plain and input.shape[1] <= (SHORT if wants_plain_ops() else MAX_CLASSES):
        return cross_entropy_of_rows(input, labels)
    log_probs = input.log_softmax(dim)
    if weight is not None:
        log_probs = log_probs * weight
    losses = -pick(log_probs, labels, dim=dim)
    if not smoothing:
        return losses
    mean_log_probs = log_probs.mean(dim).where(labels >= 0, 0)  # An ignored label is -1.
    return (1 - smoothing) * losses - smoothing * mean_log_probs


def _against_probabilities(input: Tensor, target: Tensor, dim: int, weight: Tensor | None, smoothing: float) -> Tensor:
    log_probs = input.log_softmax(dim)
    if smoothing:
        target = target * (1 - smoothing) + smoothing / input.shape[dim]
    # An impossible class may have a logit of -inf, and 0 * -inf would be NaN.
    is_impossible = log_probs.isinf() & (target == 0)
    terms = target * log_probs.masked_fill(is_impossible, 0)
    if weight is not None:
        terms = terms * weight
    return -terms.sum(dim)


def _class_dim_and_weight(op: str, input: Tensor, target: Tensor, weight: Tensor | None) -> tuple[int, Tensor | None]:
    """The dimension of the classes, and the weight expanded to the shape of the input."""
    require_tensors(op, input, target)
    if not input.ndim or not input.is_floating_point():
        raise RuntimeError(f"{op}: the input is {input.dtype} {input.shape}: give floats of shape (batch, classes)")
    dim = 0 if input.ndim == 1 else 1
    if weight is None:
        return dim, None
    if weight.shape != (input.shape[dim],):
        raise RuntimeError(f"{op}: the weight is {weight.shape}: give one for each of the {input.shape[dim]} classes")
    trailing_ones = (1,) * (input.ndim - dim - 1)
    return dim, weight.reshape(-1, *trailing_ones).expand(input.shape)


def _checked_labels(op: str, input: Tensor, target: Tensor, dim: int, ignore_index: int) -> Tensor:
    """The target as checked labels, in which the ignored ones are -1."""
    shape = input.shape
    wanted = shape[:dim] + shape[dim + 1 :]
    if target.shape != wanted:
        raise ValueError(f"{op}: the input {shape} needs labels of shape {wanted}, but the target is {target.shape}")
    _, target = with_constants_moved([input, target])
    return checked_index(op, target, shape[dim], ignore=ignore_index, what="label")


def _reduce_over_labels(
    op: str, losses: Tensor, target: Tensor, labels: Tensor, dim: int, weight: Tensor | None, reduction: str
) -> Tensor:
    """Like `apply_reduction`, but a mean divides by the total weight of the labels that are not ignored."""
    # `checked_index` returns the target itself only if it is on the host, and no label in it is ignored.
    all_count_equally = weight is None and labels is target
    if reduction != "mean" or all_count_equally:
        return apply_reduction(op, losses, reduction)
    if not losses.numel():
        return losses.mean()
    terms = at_least_float32(losses)
    label_weights = ops.is_counted(labels) if weight is None else pick(weight, labels, dim=dim)
    # Dividing first lets the gradient start before the losses are summed.
    return (terms / label_weights.to(terms.dtype).sum()).sum().to(losses.dtype)
