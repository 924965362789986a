"""Reductions, and the statistics and norms that are built from them."""

from __future__ import annotations

import builtins
import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import Array, DType, bool_, float32, float64, int64
from minigrad.core.layout import Dims, Shape, as_dims, as_ints, expands_to, named_dims
from minigrad.declare import reduction
from minigrad.ops.common import as_floats, at_least_float32, public
from minigrad.ops.pointwise.logic import where
from minigrad.tape.apply import apply

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

SHORT_SUM = 1024  # Up to this many float32s are added as they are: they drift little, and widening is slow.


def wide(x: Array) -> DType:
    """The dtype in which NumPy must accumulate so as not to drift."""
    return float64 if x.dtype.kind == "f" else int64


def widened(input: Tensor, dtype: Any) -> Tensor:
    """The input of a sum or a product: in `dtype` if that is given, and small integers as int64."""
    if dtype is not None:
        return input.to(dtype)
    return input if input.dtype.kind == "f" else input.long()


@reduction(
    identity={float32: "0.0", int64: "uvec2(0u)", bool_: "false"},
    combine=dict.fromkeys((float32, int64, bool_), "sum_of(a, b)"),
)
def _sum(x: Array, *, dim: Shape) -> Array:
    """The sum."""
    is_short = x.dtype is float32 and x.size <= SHORT_SUM
    return np.asarray(np.add.reduce(x, dim, None if is_short else wide(x)))


_sum.gradient("x")(lambda grad, x_shape: grad.expand(x_shape))


@public
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The sum over `dim`, or of everything."""
    return _sum(widened(input, dtype), dim, keepdim)


def sum_to_size(input: Tensor, *size: Any) -> Tensor:
    """Undo broadcasting: sum down to a shape that expands to this one."""
    shape = as_ints("sum_to_size", size)
    dims = _broadcast_dims(shape, input._layout.shape)
    is_summed = dims or not shape  # As in PyTorch, a sum to () widens even a 0-d integer.
    total = apply(_sum, [widened(input, None)], {"dim": dims}) if is_summed else input
    return total if total._layout.shape == shape else total.reshape(shape)


@functools.lru_cache(maxsize=256)
def _broadcast_dims(shape: Shape, larger: Shape) -> tuple[int, ...]:
    if not expands_to(shape, larger):
        raise RuntimeError(f"sum_to_size: {shape} does not broadcast to {larger}")
    padded = (None,) * (len(larger) - len(shape)) + shape
    return tuple(dim for dim, (have, want) in enumerate(zip(larger, padded, strict=True)) if have != want)


@reduction(identity="0.0", combine="a + b", finish="count == 0.0 ? NAN : total / count")
def _mean(x: Array, *, dim: Shape) -> Array:
    """The mean."""
    return np.asarray(np.add.reduce(x, dim, float64) / math.prod(x.shape[d] for d in dim))


@_mean.gradient("x")
def _(grad: Tensor, x_shape: Shape, dim: Shape) -> Tensor:
    count = math.prod(x_shape[d] for d in dim)
    return (at_least_float32(grad) / count).expand(x_shape)


@public
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The mean over `dim`, or of everything."""
    return _mean(as_floats("mean", input, dtype), dim, keepdim)


@reduction(
    identity={float32: "1.0", int64: "uvec2(1u, 0u)"},
    combine={float32: "a * b", int64: "mul64(a, b)"},
    domain=(0.9, 1.1),
)
def _prod(x: Array, *, dim: Shape) -> Array:
    """The product."""
    return np.asarray(np.multiply.reduce(x, dim, wide(x)))


@_prod.gradient("x")
def _(grad: Tensor, x: Tensor, dim: Shape) -> Tensor:
    # The product of everything before an element and of everything after it: no division, so zeros are fine.
    ends = tuple(range(-len(dim), 0))
    moved = x.movedim(dim, ends)
    lines = moved.reshape(*moved.shape[: x.ndim - len(dim)], math.prod(x.shape[d] for d in dim))
    others = lines.new_ones(lines.shape)
    others[..., 1:] = lines[..., :-1].cumprod(-1)
    others[..., :-1] *= lines[..., 1:].flip(-1).cumprod(-1).flip(-1)
    return grad * others.reshape(moved.shape).movedim(ends, dim)


@public
def prod(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The product over `dim`, or of everything."""
    x = widened(input, dtype)
    return _prod(x, dim, keepdim).to(x.dtype)  # The op takes bools as int64.


@reduction(
    identity={float32: "-INF", int64: "uvec2(0u, 0x80000000u)", bool_: "false"},
    combine={float32: "larger(a, b)", int64: "max64(a, b)", bool_: "a || b"},
)
def _amax(x: Array, *, dim: Shape) -> Array:
    """The largest element, or NaN. Ties share the gradient."""
    return np.asarray(np.max(x, dim, initial=_lowest(x.dtype)))


@reduction(
    identity={float32: "INF", int64: "uvec2(~0u, 0x7fffffffu)", bool_: "true"},
    combine={float32: "smaller(a, b)", int64: "min64(a, b)", bool_: "a && b"},
)
def _amin(x: Array, *, dim: Shape) -> Array:
    """The smallest element, or NaN. Ties share the gradient."""
    return np.asarray(np.min(x, dim, initial=_highest(x.dtype)))


def _lowest(dtype: DType) -> Any:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min
    return -np.inf if dtype.kind == "f" else False


def _highest(dtype: DType) -> Any:
    if dtype.kind in "iu":
        return np.iinfo(dtype).max
    return np.inf if dtype.kind == "f" else True


@_amax.gradient("x")
@_amin.gradient("x")
def _(grad: Tensor, x: Tensor, out: Tensor, dim: Shape) -> Tensor:
    chosen = (x == out) | x.isnan()
    return where(chosen, grad / chosen.to(grad.dtype).sum(dim, keepdim=True), 0)


def refuse_empty(op: str, input: Tensor, dim: Dims) -> None:
    """Raise if there is nothing along `dim` to choose from."""
    if 0 in input.shape and builtins.any(input.shape[d] == 0 for d in as_dims(op, dim, input.ndim)):
        raise RuntimeError(
            f"{op}: there is nothing to choose from in shape {input.shape}: reduce a non-empty dimension"
        )


@public
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The largest element over `dim`. Ties share the gradient."""
    refuse_empty("amax", input, dim)
    return _amax(input, dim, keepdim)


@public
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The smallest element over `dim`. Ties share the gradient."""
    refuse_empty("amin", input, dim)
    return _amin(input, dim, keepdim)


@public
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether any element is other than zero. A `dim` of () reduces nothing."""
    return _amax(input.bool(), dim, keepdim) if named_dims("any", dim, input.ndim) else input != 0


@public
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether every element is other than zero. A `dim` of () reduces nothing."""
    return _amin(input.bool(), dim, keepdim) if named_dims("all", dim, input.ndim) else input != 0


@public
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements are other than zero."""
    return sum(input.bool(), dim)


@public
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log(sum(exp(input))), without overflow."""
    input = as_floats("logsumexp", input)
    x = at_least_float32(input)
    top = _amax(x.detach(), dim, True)
    top = where(top.isfinite(), top, 0)
    total = _sum((x - top).exp(), dim, keepdim)
    return (total.log() + top.reshape(total.shape)).to(input.dtype)


@public
def var(
    input: Tensor, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
) -> Tensor:
    """The variance, divided by the count less `correction`: 1, or 0 if not `unbiased`."""
    if isinstance(dim, bool):  # PyTorch also takes var(input, unbiased).
        unbiased = dim
        dim = None
    input = as_floats("var", input)
    x = at_least_float32(input)
    count = math.prod(x.shape[d] for d in as_dims("var", dim, x.ndim))
    squares = (x - _mean(x, dim, True)).square()
    if correction is None:
        correction = 1 if unbiased else 0
    return (_sum(squares, dim, keepdim) / max(count - correction, 0)).to(input.dtype)


@public
def std(
    input: Tensor, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
) -> Tensor:
    """The square root of `var`."""
    input = as_floats("std", input)
    variance = var(at_least_float32(input), dim, unbiased, keepdim, correction=correction)
    return _root(variance, 2).to(input.dtype)


def _root(total: Tensor, degree: float) -> Tensor:
    """A root whose gradient at 0 is 0, not infinite. One of a negative degree is itself infinite there."""
    if not total.requires_grad or degree < 0:
        return total ** (1 / degree)
    is_zero = total == 0
    return where(is_zero, 0, where(is_zero, 1, total) ** (1 / degree))


@public
def norm(
    input: Tensor, p: float | str | None = 2, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """The p-norm of the elements over `dim`, taken as one vector."""
    x = as_floats("norm", input, dtype)
    return _norm(at_least_float32(x), p, dim, keepdim).to(x.dtype)


def _norm(x: Tensor, p: float | str | None, dim: Dims, keepdim: bool) -> Tensor:
    if p in (2, "fro", None):
        return _root(sum(x.square(), dim, keepdim), 2)
    if isinstance(p, str) or p is None:
        raise ValueError(f'norm: p is {p!r}: give a number, or "fro"')
    if p == 0:
        return sum(where(x == 0, x.sign(), 1), dim, keepdim)  # `sign` keeps the count on the tape, with no slope.
    if p == math.inf:
        return amax(x.abs(), dim, keepdim)
    if p == -math.inf:
        return amin(x.abs(), dim, keepdim)
    if p == 1:
        return sum(x.abs(), dim, keepdim)
    return _root(sum(x.abs() ** p, dim, keepdim), p)
