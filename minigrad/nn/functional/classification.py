"""Losses for choosing among classes. The input is (classes,), (batch, classes) or (batch, classes, ...)."""

from __future__ import annotations

from minigrad.nn.functional.losses import reduced, require_tensors
from minigrad.ops.indexing.checks import checked_index
from minigrad.ops.indexing.rows import pick
from minigrad.ops.reductions import losses as ops
from minigrad.ops.reductions.softmax import SHORT
from minigrad.tensor import Tensor

FEW = 2**20  # Up to this many logits, launches cost more than arithmetic, so one kernel does the whole loss.


def nll_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """Minus the log-probability of each label. The mean is weighted, and leaves out ignored labels."""
    dim, weight = _classes("nll_loss", input, target, weight)
    labels = _labels("nll_loss", input, target, dim, ignore_index)
    losses = -pick(input if weight is None else input * weight, labels, dim=dim)
    return _reduced_by_weight("nll_loss", losses, target, labels, dim, weight, reduction)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross entropy of softmax(input), against integer labels or against probabilities shaped like the input.

    `weight` has a factor for each class. `label_smoothing` is the share of the target that is spread over all classes.
    """
    op = "cross_entropy"
    dim, weight = _classes(op, input, target, weight)
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"{op}: label_smoothing is {label_smoothing}: give a share from 0 to 1")
    if target.is_floating_point() and target.shape == input.shape:
        if ignore_index >= 0:
            raise RuntimeError(f"{op}: ignore_index needs labels, but the target holds probabilities")
        return reduced(op, _against_probabilities(input, target, dim, weight, label_smoothing), reduction)
    labels = _labels(op, input, target, dim, ignore_index)
    losses = _against_labels(input, labels, dim, weight, label_smoothing)
    return _reduced_by_weight(op, losses, target, labels, dim, weight, reduction)


def _against_labels(input: Tensor, labels: Tensor, dim: int, weight: Tensor | None, smoothing: float) -> Tensor:
    if weight is None and not smoothing and input.ndim == 2 and input.shape[1] <= SHORT and input.numel() <= FEW:
        return ops.cross_entropy(input, labels)
    logs = input.log_softmax(dim) if weight is None else input.log_softmax(dim) * weight
    losses = -pick(logs, labels, dim=dim)
    return (1 - smoothing) * losses - smoothing * logs.mean(dim).where(labels >= 0, 0) if smoothing else losses


def _against_probabilities(input: Tensor, target: Tensor, dim: int, weight: Tensor | None, smoothing: float) -> Tensor:
    logs = input.log_softmax(dim)
    if smoothing:
        target = target * (1 - smoothing) + smoothing / input.shape[dim]
    terms = target * logs.masked_fill(logs.isinf() & (target == 0), 0)  # An impossible class may have a logit of -inf.
    return -(terms if weight is None else terms * weight).sum(dim)


def _classes(op: str, input: Tensor, target: Tensor, weight: Tensor | None) -> tuple[int, Tensor | None]:
    """The dimension of the classes, and the weight expanded to the shape of the input."""
    require_tensors(op, input, target)
    if not input.ndim or not input.is_floating_point():
        raise RuntimeError(f"{op}: the input is {input.dtype} {input.shape}: give floats of shape (batch, classes)")
    dim = min(input.ndim - 1, 1)
    if weight is None:
        return dim, None
    if weight.shape != (input.shape[dim],):
        raise RuntimeError(f"{op}: the weight is {weight.shape}: give one for each of the {input.shape[dim]} classes")
    return dim, weight.reshape(-1, *[1] * (input.ndim - dim - 1)).expand(input.shape)


def _labels(op: str, input: Tensor, target: Tensor, dim: int, ignore_index: int) -> Tensor:
    """The target as checked labels, in which the ignored ones are -1."""
    shape = input.shape
    if target.shape != (wanted := shape[:dim] + shape[dim + 1 :]):
        raise ValueError(f"{op}: the input {shape} needs labels of shape {wanted}, but the target is {target.shape}")
    return checked_index(op, target, shape[dim], ignore=ignore_index, what="label")


def _reduced_by_weight(
    op: str, losses: Tensor, target: Tensor, labels: Tensor, dim: int, weight: Tensor | None, reduction: str
) -> Tensor:
    # The labels are the target itself if that is on the host and nothing in it is ignored: then no count is needed.
    if reduction != "mean" or (weight is None and labels is target):
        return reduced(op, losses, reduction)
    counts = ops.is_counted(labels).to(losses.dtype) if weight is None else pick(weight, labels, dim=dim)
    return losses.sum() / counts.sum()
