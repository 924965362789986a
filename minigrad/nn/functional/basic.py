"""Lookups, dropout and attention."""

from __future__ import annotations

from minigrad.core.dtypes import bool_, float32
from minigrad.nn.functional.activations import maybe_in_place
from minigrad.ops.common import at_least_float32
from minigrad.ops.creation import positions
from minigrad.ops.indexing.checks import checked_index
from minigrad.ops.indexing.rows import take_rows
from minigrad.ops.random import rand
from minigrad.ops.reductions.softmax import attention_weights
from minigrad.tensor import Tensor


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that the integers in `input` name. The row `padding_idx` gets no gradient."""
    if weight.ndim != 2:
        raise RuntimeError(f"embedding: the weight has shape {weight.shape}: give a matrix")
    index = checked_index("embedding", input, len(weight))
    padding_idx = as_padding_index(padding_idx, len(weight))
    rows = take_rows(weight, index)
    if padding_idx is None:
        return rows
    is_trained = (index != padding_idx).unsqueeze(-1)
    return rows.where(is_trained, rows.detach())


def as_padding_index(padding_idx: int | None, rows: int) -> int | None:
    """`padding_idx`, counted from the front."""
    if padding_idx is None:
        return None
    if not -rows <= padding_idx < rows:
        raise ValueError(f"embedding: padding_idx {padding_idx} is out of range for a table of {rows} rows")
    return padding_idx % rows


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """For each label, a row of zeros with a 1 at that position. Without `num_classes`, the labels are read back."""
    if num_classes == -1:
        num_classes = int(tensor.max()) + 1
    labels = checked_index("one_hot", tensor, num_classes, what="label")
    return (labels.unsqueeze(-1) == positions(labels, num_classes)).long()


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """While `training`, zero each element with probability `p`, and scale the rest by 1 / (1 - p)."""
    return _dropout("dropout", input, input.shape, p, training, inplace)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (batch, channels, ...)."""
    if input.ndim < 2:
        raise RuntimeError(f"dropout2d: shape {input.shape} has no channels: give (batch, channels, height, width)")
    mask_shape = input.shape[:2] + (1,) * (input.ndim - 2)
    return _dropout("dropout2d", input, mask_shape, p, training, inplace)


def _dropout(op: str, input: Tensor, mask_shape: tuple[int, ...], p: float, training: bool, inplace: bool) -> Tensor:
    check_probability(op, p)
    if not training or p == 0:
        return input
    is_kept = rand(mask_shape, dtype=float32, device=input.device) >= p
    scaled = input / (1 - p) if p < 1 else input
    return maybe_in_place(scaled.where(is_kept, 0), input, inplace)


def check_probability(op: str, p: float) -> None:
    """Raise unless `p` is a probability."""
    if not 0 <= p <= 1:
        raise ValueError(f"{op}: p is {p}: give a probability from 0 to 1")


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | Tensor | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(query @ key.mT * scale) @ value, where `scale` is 1 / sqrt(features) unless given.

    A bool mask says which keys each query may see, and a float mask is added to the scores. A query that sees no key
    gets zeros. With `is_causal`, query i sees the keys up to i. With `enable_gqa`, query heads share key heads.
    """
    op = "scaled_dot_product_attention"
    if is_causal and attn_mask is not None:
        raise RuntimeError(f"{op}: got both attn_mask and is_causal: put the causal part in the mask")
    if attn_mask is not None and attn_mask.dtype != bool_ and not attn_mask.is_floating_point():
        raise TypeError(f"{op}: attn_mask is {attn_mask.dtype}: convert it with bool()")
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    scores = at_least_float32(query) @ at_least_float32(key).mT
    if is_causal:
        query_count, key_count = scores.shape[-2:]
        attn_mask = positions(scores, key_count) <= positions(scores, query_count, trailing=1)
    if scale is None:
        scale = query.shape[-1] ** -0.5
    elif isinstance(scale, Tensor):  # It may be learned, which an attribute cannot be.
        scores, scale = scores * scale, 1.0
    weights = attention_weights(scores, attn_mask, scale=scale)
    attended = dropout(weights, dropout_p) @ at_least_float32(value)
    return attended.to(value.dtype)
