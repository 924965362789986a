"""Attention with several heads."""

from __future__ import annotations

import math
from typing import Any

from typing_extensions import override

from minigrad.core.dtypes import bool_
from minigrad.nn import functional as F
from minigrad.nn import init
from minigrad.nn.basic import Linear
from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.ops.creation import zeros
from minigrad.ops.reductions.softmax import attention_weights
from minigrad.ops.shape.join import cat
from minigrad.tensor import Tensor


class MultiheadAttention(Module):
    """Projects queries, keys and values, lets each head attend on its share of the features, and joins the heads.

    Sequences are (steps, batch, features), the same with `batch_first`, or (steps, features).
    `add_bias_kv` appends a learned key and value, and `add_zero_attn` a key and a value of zeros.
    """

    in_proj_weight: Parameter | None
    in_proj_bias: Parameter | None
    bias_k: Parameter | None
    bias_v: Parameter | None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(f"MultiheadAttention: {num_heads} heads cannot share {embed_dim} features equally")
        self.embed_dim = embed_dim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.dropout = dropout
        self.add_zero_attn = add_zero_attn
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.batch_first = batch_first

        def add(name: str, is_wanted: bool, *shape: int) -> None:
            self.register_parameter(name, Parameter(zeros(shape, device=device, dtype=dtype)) if is_wanted else None)

        is_joined = self.kdim == self.vdim == embed_dim
        add("in_proj_weight", is_joined, 3 * embed_dim, embed_dim)
        add("q_proj_weight", not is_joined, embed_dim, embed_dim)
        add("k_proj_weight", not is_joined, embed_dim, self.kdim)
        add("v_proj_weight", not is_joined, embed_dim, self.vdim)
        add("in_proj_bias", bias, 3 * embed_dim)
        add("bias_k", add_bias_kv, 1, 1, embed_dim)
        add("bias_v", add_bias_kv, 1, 1, embed_dim)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("proj_weight"):
                init.xavier_uniform_(parameter)
            elif name.endswith("bias"):
                init.zeros_(parameter)
            elif name in ("bias_k", "bias_v"):
                init.xavier_normal_(parameter)

    @override
    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | Any]:
        """The output, and the attention weights or None. True in a mask hides a key, and a float mask is added.

        `attn_mask` is (queries, keys) or (batch * heads, queries, keys), and `key_padding_mask` is (batch, keys).
        `is_causal` only promises that `attn_mask` is causal.
        """
        self._check(query, key, value)
        if is_causal and attn_mask is None:
            raise RuntimeError(
                "MultiheadAttention: is_causal only describes attn_mask: "
                "pass one too, from Transformer.generate_square_subsequent_mask"
            )
        queries, keys, values = map(self._as_batch, self._project(query, key, value))
        mask = self._mask(attn_mask, key_padding_mask, queries, keys.shape[1])
        keys, values, mask = self._with_extra_keys(keys, values, mask)

        scores = self._by_head(queries) @ self._by_head(keys).mT
        weights = attention_weights(scores, mask, scale=1 / math.sqrt(self.head_dim))
        weights = F.dropout(weights, self.dropout, self.training)
        attended = (weights @ self._by_head(values)).transpose(1, 2)
        if query.ndim == 2:
            attended, weights = attended.squeeze(0), weights.squeeze(0)
        elif not self.batch_first:
            attended = attended.transpose(0, 1)
        output = F.linear(attended.flatten(-2), self.out_proj.weight, self.out_proj.bias)
        if not need_weights:
            return output, None
        return output, weights.mean(-3) if average_attn_weights else weights

    def _check(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        sizes = self.embed_dim, self.kdim, self.vdim
        batch_dim = 0 if self.batch_first else 1
        if not (
            query.ndim == key.ndim == value.ndim in (2, 3)
            and (query.shape[-1], key.shape[-1], value.shape[-1]) == sizes
            and key.shape[:-1] == value.shape[:-1]
            and (query.ndim == 2 or query.shape[batch_dim] == key.shape[batch_dim])
        ):
            layout = "(batch, steps, features)" if self.batch_first else "(steps, batch, features)"
            raise RuntimeError(
                f"MultiheadAttention: got query {query.shape}, key {key.shape} and value {value.shape}: "
                f"give {layout} with {sizes} features, one batch size, and a value for each key"
            )

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, ...]:
        if self.in_proj_weight is None:
            weights: tuple[Tensor, ...] = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        elif query is key is value:  # Self-attention takes one product for all three.
            return F.linear(query, self.in_proj_weight, self.in_proj_bias).chunk(3, -1)
        else:
            weights = self.in_proj_weight.chunk(3)
        biases = (None,) * 3 if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        return tuple(map(F.linear, (query, key, value), weights, biases))

    def _as_batch(self, x: Tensor) -> Tensor:
        """As (batch, steps, features)."""
        if x.ndim == 2:
            return x.unsqueeze(0)
        return x if self.batch_first else x.transpose(0, 1)

    def _by_head(self, x: Tensor) -> Tensor:
        """As (batch, heads, steps, the features of a head)."""
        return x.unflatten(-1, (self.num_heads, self.head_dim)).transpose(1, 2)

    def _mask(self, attn_mask: Tensor | None, padding: Tensor | None, queries: Tensor, keys: int) -> Tensor | None:
        """Both masks as one, to add to scores of shape (batch, heads, queries, keys)."""
        batch, steps, _ = queries.shape
        mask = None
        if attn_mask is not None:
            mask = _additive("attn_mask", attn_mask, [(steps, keys), (batch * self.num_heads, steps, keys)], queries)
            if mask.ndim == 3:
                mask = mask.unflatten(0, (batch, self.num_heads))
        if padding is not None:
            shapes = [(batch, keys), (keys,)] if batch == 1 else [(batch, keys)]
            padding = _additive("key_padding_mask", padding, shapes, queries).reshape(batch, 1, 1, keys)
            mask = padding if mask is None else mask + padding
        return mask

    def _with_extra_keys(
        self, keys: Tensor, values: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        extras: list[tuple[Tensor, Tensor]] = []
        if self.bias_k is not None and self.bias_v is not None:
            extras.append((self.bias_k, self.bias_v))
        if self.add_zero_attn:
            extras.append((keys.new_zeros(()), values.new_zeros(())))
        shape = len(keys), 1, self.embed_dim
        for key, value in extras:
            keys, values = cat([keys, key.expand(shape)], 1), cat([values, value.expand(shape)], 1)
            mask = None if mask is None else F.pad(mask, (0, 1))
        return keys, values, mask


def _additive(name: str, mask: Tensor, shapes: list[Any], like: Tensor) -> Tensor:
    if mask.shape not in shapes or not (mask.dtype == bool_ or mask.is_floating_point()):
        raise RuntimeError(
            f"MultiheadAttention: {name} is {mask.dtype} {mask.shape}: "
            f"give bools or floats of shape {' or '.join(map(str, shapes))}"
        )
    return like.new_zeros(()).where(~mask, -math.inf) if mask.dtype == bool_ else mask.to(like.dtype)
