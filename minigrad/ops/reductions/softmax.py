"""Softmax and its logarithm. Their gradients come from the output, which takes fewer passes than from the input."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.core.layout import as_dim
from minigrad.core.op import Op
from minigrad.declare import elementwise
from minigrad.kernels import kernel
from minigrad.kernels.op import KernelOp
from minigrad.ops.common import as_floats, at_least_float32, public, sample
from minigrad.ops.reductions.reduce import _amax

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


def _examples(inputs: int) -> Callable[[np.random.Generator], Sequence[tuple[Any, ...]]]:
    shapes_and_dims = ((3, 5, 2), 1), ((3, 8), 1), ((2, 301), 1), ((40, 4), 0)
    return lambda rng: [(*sample(rng, inputs, *shape), {"dim": dim}) for shape, dim in shapes_and_dims]


@elementwise(glsl="exp(x - top)")
def shifted_exp(x: Array, top: Array) -> Array:
    """exp(x - top): a step of softmax."""
    return np.asarray(np.exp(x - top))


@elementwise(glsl="(x - top) - log_total")
def shifted_twice(x: Array, top: Array, log_total: Array) -> Array:
    """x - top - log_total: the last step of log_softmax."""
    return np.asarray((x - top) - log_total)


@kernel(examples=_examples(1))
def _softmax(x: Tensor, *, dim: int) -> Tensor:
    """exp(x), scaled to sum to 1 along a dimension."""
    powers = at_least_float32(shifted_exp(x, _amax(x, dim, keepdim=True)))
    return (powers / powers.sum(dim, keepdim=True)).to(x.dtype)


@kernel(examples=_examples(2))
def softmax_grad(dy: Tensor, y: Tensor, *, dim: int) -> Tensor:
    """Gradient of softmax, from its output y."""
    return y * (dy - (dy * y).sum(dim, keepdim=True))


_softmax.gradient("x")(lambda grad, out, dim: softmax_grad(grad, out, dim=dim))


@kernel(examples=_examples(1))
def _log_softmax(x: Tensor, *, dim: int) -> Tensor:
    """The logarithm of softmax."""
    top = _amax(x, dim, keepdim=True)
    total = at_least_float32(shifted_exp(x, top)).sum(dim, keepdim=True)
    return shifted_twice(x, top, total.log().to(x.dtype))


@elementwise(glsl="dy - exp(y) * total")
def log_softmax_grad(dy: Array, y: Array, total: Array) -> Array:
    """Gradient of log_softmax, from its output y and the total of dy along the dimension."""
    return np.asarray(dy - np.exp(y) * total)


log_softmax_grad.gradient("dy")(lambda grad: grad)
log_softmax_grad.gradient("y")(lambda grad, y, total: -grad * y.exp() * total)
log_softmax_grad.gradient("total")(lambda grad, y: -grad * y.exp())


@kernel(examples=_examples(2))
def log_softmax_row_grad(dy: Tensor, y: Tensor, *, dim: int) -> Tensor:
    """Gradient of log_softmax, from its output y alone."""
    return log_softmax_grad(dy, y, at_least_float32(dy).sum(dim, keepdim=True)).to(dy.dtype)


_log_softmax.gradient("x")(lambda grad, out, dim: log_softmax_row_grad(grad, out, dim=dim))


@KernelOp
def attention_weights(scores: Tensor, mask: Tensor | None = None, *, scale: float) -> Tensor:
    """The softmax of each row of scaled scores, under a bool or an added mask. A row that is all -inf gives zeros."""
    x = scores * scale
    if mask is not None:
        x = x + mask if mask.is_floating_point() else x.where(mask, -math.inf)
    top = _amax(x, -1, keepdim=True)
    sees_a_key = top != -math.inf
    powers = shifted_exp(x, top.where(sees_a_key, 0))
    return powers / powers.sum(-1, keepdim=True).where(sees_a_key, 1)


attention_weights.gradient("scores")(lambda grad, out, scale: softmax_grad(grad, out, dim=-1) * scale)
attention_weights.gradient("mask")(lambda grad, out: softmax_grad(grad, out, dim=-1))


def _along(op: Op, input: Tensor, dim: int, dtype: Any) -> Tensor:
    x = as_floats(op.name, input, dtype)
    dim = as_dim(op.name, dim, x.ndim)
    return op(x, dim=dim) if x.ndim else op(x.reshape(1), dim=0).reshape(())


@public
def softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """exp(input), scaled to sum to 1 along `dim`."""
    return _along(_softmax, input, dim, dtype)


@public
def log_softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """The logarithm of `softmax`, without underflow."""
    return _along(_log_softmax, input, dim, dtype)
