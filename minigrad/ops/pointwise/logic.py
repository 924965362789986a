"""Comparisons, boolean logic, bit operations and selection."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from minigrad.core.dtypes import Array, bool_, float32, int64
from minigrad.declare import elementwise
from minigrad.ops.common import any_dtype, public
from minigrad.tape.base import is_tensor
from minigrad.tape.operands import as_operand

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

# Comparisons test for NaN themselves, because a driver may assume that there is none, and turn !(a < b) into a >= b.
_NO_NAN = "!is_nan(a) && !is_nan(b)"


@elementwise(glsl={float32: f"{_NO_NAN} && a == b", int64: "a == b", bool_: "a == b"}, returns=bool_, handoff=True)
def eq(a: Array, b: Array) -> Array:
    """Whether a equals b."""
    return np.equal(a, b)


@elementwise(glsl={float32: f"!({_NO_NAN} && a == b)", int64: "a != b", bool_: "a != b"}, returns=bool_, handoff=True)
def ne(a: Array, b: Array) -> Array:
    """Whether a differs from b."""
    return np.not_equal(a, b)


@elementwise(glsl={float32: f"{_NO_NAN} && a < b", int64: "less64(a, b)"}, returns=bool_, handoff=True)
def lt(a: Array, b: Array) -> Array:
    """Whether a < b."""
    return a < b


@elementwise(glsl={float32: f"{_NO_NAN} && a <= b", int64: "!less64(b, a)"}, returns=bool_, handoff=True)
def le(a: Array, b: Array) -> Array:
    """Whether a <= b."""
    return a <= b


def gt(input: Any, other: Any) -> Tensor:
    """Whether input > other."""
    return lt(other, input)


def ge(input: Any, other: Any) -> Tensor:
    """Whether input >= other."""
    return le(other, input)


@elementwise(glsl={bool_: "a && b", int64: "a & b"}, handoff=True)
def bitwise_and(a: Array, b: Array) -> Array:
    """a & b."""
    return a & b


@elementwise(glsl={bool_: "a || b", int64: "a | b"}, handoff=True)
def bitwise_or(a: Array, b: Array) -> Array:
    """a | b."""
    return a | b


@elementwise(glsl={bool_: "a != b", int64: "a ^ b"}, handoff=True)
def bitwise_xor(a: Array, b: Array) -> Array:
    """a ^ b."""
    return a ^ b


@elementwise(glsl={bool_: "!x", int64: "~x"}, handoff=True)
def bitwise_not(x: Array) -> Array:
    """~x."""
    return ~x


@elementwise(glsl={int64: "shift_left64(a, b)"}, handoff=True)
def bitwise_left_shift(a: Array, b: Array) -> Array:
    """a << b. A count that is negative, or at least the width of the dtype, gives 0."""
    return a << b


@elementwise(glsl={int64: "shift_right64(a, b)"}, handoff=True)
def bitwise_right_shift(a: Array, b: Array) -> Array:
    """a >> b, which keeps the sign. A count that is negative, or at least the width of the dtype, gives 0 or -1."""
    return a >> b


@public
def logical_and(input: Tensor, other: Tensor) -> Tensor:
    """Whether both are other than zero."""
    return bitwise_and(input.bool(), other.bool())


@public
def logical_or(input: Tensor, other: Tensor) -> Tensor:
    """Whether either is other than zero."""
    return bitwise_or(input.bool(), other.bool())


@public
def logical_xor(input: Tensor, other: Tensor) -> Tensor:
    """Whether just one is other than zero."""
    return bitwise_xor(input.bool(), other.bool())


@public
def logical_not(input: Tensor) -> Tensor:
    """Whether an element is zero."""
    return bitwise_not(input.bool())


@elementwise(glsl="is_nan(x)", returns=bool_, handoff=True)
def isnan(x: Array) -> Array:
    """Whether an element is NaN."""
    return np.isnan(x)


@elementwise(glsl="is_finite(x)", returns=bool_, handoff=True)
def isfinite(x: Array) -> Array:
    """Whether an element is neither infinite nor NaN."""
    return np.isfinite(x)


@public
def isinf(input: Tensor) -> Tensor:
    """Whether an element is infinite."""
    return eq(input.abs(), math.inf)


@public
def isclose(input: Tensor, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether |input - other| <= atol + rtol * |other|."""
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"isclose: rtol is {rtol} and atol is {atol}: give tolerances that are not negative")
    a = input.detach()
    b = as_operand("isclose", other).detach()
    high, low = a.maximum(b), a.minimum(b)
    gap = high - low  # abs(a - b) would wrap around for unsigned integers.
    if gap.dtype.kind == "i":  # Signed ones wrap around when they are far apart, and then floats are exact enough.
        gap = _where(gap < 0, high.float() - low.float(), gap)
    close = eq(a, b) | (isfinite(gap) & le(gap, atol + (float(rtol) * b).abs()))
    if equal_nan:
        return close | (isnan(a) & isnan(b))
    return close


@public
def allclose(input: Tensor, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@public
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether shapes and elements are the same."""
    return input.shape == other.shape and bool(eq(input, other).all())


@elementwise(glsl=any_dtype("condition ? a : b"), masks=1, handoff=True)
def _where(condition: Array, a: Array, b: Array) -> Array:
    """a where the condition holds, otherwise b."""
    return np.where(condition, a, b)


_where.gradient("a")(lambda grad, condition: _where(condition, grad, 0))
_where.gradient("b")(lambda grad, condition: _where(condition, 0, grad))


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, input: Any, other: Any) -> Tensor: ...
def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """`input` where the condition holds, otherwise `other`. With neither: the indices at which it holds."""
    if input is None and other is None:
        return as_operand("where", condition).nonzero(as_tuple=True)
    return _where(condition, input, other)


@public
def masked_fill(input: Tensor, mask: Tensor, value: Any) -> Tensor:
    """`input`, with `value` where the mask is true."""
    fill = value if is_tensor(value) else input.new_full((), value)
    if fill.ndim:
        raise RuntimeError(f"masked_fill: value has shape {fill.shape}: give one number, or use where()")
    return _where(mask, fill.to(input.dtype), input)


@public
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the infinities. By default NaN becomes 0, and an infinity the nearest finite number."""
    if input.dtype.kind != "f":
        return input.clone()
    largest = float(np.finfo(input.dtype).max)
    if posinf is None:
        posinf = largest
    if neginf is None:
        neginf = -largest
    result = _where(isnan(input), nan or 0, input)
    result = _where(eq(input, math.inf), posinf, result)
    return _where(eq(input, -math.inf), neginf, result)
