"""Losses for choosing among classes. The input is (classes,), (batch, classes) or (batch, classes, ...)."""

from __future__ import annotations

from minigrad.nn.functional.losses import reduced, require_tensors
from minigrad.ops.checks import checked_index
from minigrad.ops.losses import is_counted
from minigrad.ops.rows import pick
from minigrad.tensor import Tensor


def nll_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """Minus the log-probability of each label. The mean is weighted, and leaves out ignored labels."""
    dim, weight = _classes("nll_loss", input, target, weight)
    return _against_labels("nll_loss", input, target, dim, weight, ignore_index, reduction)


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
    logs = input.log_softmax(dim)
    if not (target.is_floating_point() and target.shape == input.shape):
        return _against_labels(op, logs, target, dim, weight, ignore_index, reduction, label_smoothing)

    if ignore_index >= 0:
        raise RuntimeError(f"{op}: ignore_index needs labels, but the target holds probabilities")
    if label_smoothing:
        target = target * (1 - label_smoothing) + label_smoothing / input.shape[dim]
    terms = target * logs.masked_fill(logs.isinf() & (target == 0), 0)  # An impossible class may have a logit of -inf.
    return -reduced(op, (terms if weight is None else terms * weight).sum(dim), reduction)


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


def _against_labels(
    op: str,
    logs: Tensor,
    target: Tensor,
    dim: int,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float = 0.0,
) -> Tensor:
    shape = logs.shape
    if target.shape != (wanted := shape[:dim] + shape[dim + 1 :]):
        raise ValueError(f"{op}: the input {shape} needs labels of shape {wanted}, but the target is {target.shape}")
    labels = checked_index(op, target, shape[dim], ignore=ignore_index, what="label")  # Ignored ones become -1.
    if weight is not None:
        logs = logs * weight
    scores = pick(logs, labels, dim=dim)
    if smoothing:
        scores = (1 - smoothing) * scores + smoothing * logs.mean(dim).where(labels >= 0, 0)

    # The target comes back unchanged if it is on the host and nothing in it is ignored: then no count is needed.
    if reduction != "mean" or (weight is None and labels is target):
        return -reduced(op, scores, reduction)
    counts = is_counted(labels).to(scores.dtype) if weight is None else pick(weight, labels, dim=dim)
    return -scores.sum() / counts.sum()
