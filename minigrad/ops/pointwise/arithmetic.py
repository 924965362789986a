"""Arithmetic, rounding and bounds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import Array, bool_, float32, int64
from minigrad.declare import elementwise
from minigrad.ops.common import as_floats, at_least_float32, public, zero_gradient
from minigrad.ops.indexing.checks import forbid
from minigrad.ops.pointwise.logic import where
from minigrad.tape.base import is_tensor
from minigrad.tape.operands import common_dtype

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

_WHOLE_NUMBERS = range(-4, 5)  # Where rounding jumps, in the range that the checks draw from.


@elementwise(glsl={float32: "a + b", int64: "add64(a, b)", bool_: "a || b"}, handoff=True)
def _add(a: Array, b: Array) -> Array:
    """a + b."""
    return a + b


_add.gradient("a")(lambda grad: grad)
_add.gradient("b")(lambda grad: grad)


def _scale_other(input: Any, other: Any, alpha: float) -> Any:
    """alpha * other, as `add` and `sub` need it."""
    if isinstance(alpha, (int, float)) and alpha == 1:
        return other
    return _promote_other(input, other) * alpha


def _promote_other(input: Any, other: Any) -> Any:
    """Give an integer `other` the dtype of input + other, so that multiplying it does not overflow a narrower one."""
    if is_tensor(other) and not other.is_floating_point():
        return other.to(common_dtype("add", [input, other]))
    return other


def add(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    """input + alpha * other."""
    return _add(input, _scale_other(input, other, alpha))


@elementwise(glsl={float32: "a - b", int64: "sub64(a, b)"}, handoff=True)
def _sub(a: Array, b: Array) -> Array:
    """a - b."""
    return a - b


_sub.gradient("a")(lambda grad: grad)
_sub.gradient("b")(lambda grad: -grad)


def sub(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    """input - alpha * other."""
    return _sub(input, _scale_other(input, other, alpha))


@elementwise(glsl={float32: "a * b", int64: "mul64(a, b)", bool_: "a && b"}, handoff=True)
def mul(a: Array, b: Array) -> Array:
    """a * b."""
    return a * b


mul.gradient("a")(lambda grad, b: grad * b)
mul.gradient("b")(lambda grad, a: grad * a)


@elementwise(glsl="a / b", handoff=True, kinks=[0])
def _div(a: Array, b: Array) -> Array:
    """a / b, always in floats."""
    return a / b


_div.gradient("a")(lambda grad, b: grad / b)
_div.gradient("b")(lambda grad, b, out: -grad * (out / b))


def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """input / other, or that rounded by "floor" or "trunc"."""
    if rounding_mode is None:
        return _div(input, other)
    if rounding_mode == "floor":
        return floor_divide(input, other)
    if rounding_mode != "trunc":
        raise ValueError(f'div: rounding_mode is {rounding_mode!r}: give None, "floor" or "trunc"')
    if common_dtype("div", [input, other]).kind == "f":
        return _trunc_divide(input, other)
    exact_multiple = _sub(input, fmod(input, other))
    return floor_divide(exact_multiple, other)


@elementwise(glsl="trunc(a / b)", domain={"b": (1.0, 3.0)})
def _trunc_divide(a: Array, b: Array) -> Array:
    """a / b, rounded towards zero. Its gradient is zero even where b is."""
    return np.trunc(a / b)


zero_gradient(_trunc_divide, "a", "b")


# divide64 gives the quotient in .xy and the remainder in .zw.
@elementwise(glsl={float32: "floor_quotient(a, b)", int64: "divide64(a, b).xy"}, domain={"b": (1.0, 3.0)})
def _floor_divide(a: Array, b: Array) -> Array:
    """a / b, rounded down."""
    return a // b


zero_gradient(_floor_divide, "a", "b")


@elementwise(glsl={float32: "floor_remainder(a, b)", int64: "divide64(a, b).zw"}, domain={"b": (1.0, 3.0)})
def _remainder(a: Array, b: Array) -> Array:
    """What is left by floor_divide, with the sign of b."""
    return a % b


_remainder.gradient("a")(lambda grad: grad)
_remainder.gradient("b")(lambda grad, a, b: -grad * _floor_divide(a, b))


@elementwise(glsl={float32: "fmod(a, b)", int64: "fmod64(a, b)"}, domain={"b": (1.0, 3.0)})
def _fmod(a: Array, b: Array) -> Array:
    """What is left by a division that rounds towards zero, with the sign of a."""
    return np.fmod(a, b)


_fmod.gradient("a")(lambda grad: grad)
_fmod.gradient("b")(lambda grad, a, b, out: -grad * ((a - out) / b).round())


def _check_divisor(op: str, dividend: Any, divisor: Any) -> None:
    """Raise for an integer division by zero. Floats give an infinity or NaN instead."""
    if common_dtype(op, [dividend, divisor]).kind == "f":
        return
    message = f"{op}: integer division by zero"
    if is_tensor(divisor):
        forbid(divisor == 0, message)
    elif not np.all(divisor):
        raise RuntimeError(message)


def floor_divide(input: Any, other: Any) -> Tensor:
    """input // other."""
    _check_divisor("floor_divide", input, other)
    return _floor_divide(input, other)


def remainder(input: Any, other: Any) -> Tensor:
    """input % other, with the sign of `other`."""
    _check_divisor("remainder", input, other)
    return _remainder(input, other)


def fmod(input: Any, other: Any) -> Tensor:
    """The remainder with the sign of `input`."""
    _check_divisor("fmod", input, other)
    return _fmod(input, other)


@elementwise(glsl={float32: "-x", int64: "neg64(x)"}, handoff=True)
def neg(x: Array) -> Array:
    """-x."""
    return -x


neg.gradient("x")(lambda grad: -grad)


@elementwise(glsl={float32: "abs(x)", int64: "abs64(x)"}, handoff=True, kinks=[0])
def abs(x: Array) -> Array:
    """|x|. Its gradient at 0 is 0."""
    return np.abs(x)


@elementwise(glsl="x > 0.0 ? dy : x < 0.0 ? -dy : 0.0", kinks=[0])
def abs_grad(dy: Array, x: Array) -> Array:
    """Gradient of abs."""
    return np.where(x > 0, dy, np.where(x < 0, -dy, 0))


abs.gradient("x")(lambda grad, x: abs_grad(grad, x))
abs_grad.gradient("dy")(lambda grad, x: abs_grad(grad, x))
zero_gradient(abs_grad, "x")


@elementwise(
    glsl={
        float32: "float(x > 0.0) - float(x < 0.0)",
        int64: "int_to_int64(is_negative64(x) ? -1 : int(x != uvec2(0u)))",
        bool_: "x",
    },
    kinks=[0],
)
def sign(x: Array) -> Array:
    """-1, 0 or 1. NaN gives 0."""
    return (x > 0).astype(np.int8) - (x < 0)


@elementwise(glsl={float32: "floor(x)", int64: "x"}, kinks=_WHOLE_NUMBERS)
def floor(x: Array) -> Array:
    """Round down."""
    return np.floor(x) if x.dtype.kind == "f" else x


@elementwise(glsl={float32: "ceil(x)", int64: "x"}, kinks=_WHOLE_NUMBERS)
def ceil(x: Array) -> Array:
    """Round up."""
    return np.ceil(x) if x.dtype.kind == "f" else x


@elementwise(glsl={float32: "trunc(x)", int64: "x"}, kinks=_WHOLE_NUMBERS)
def trunc(x: Array) -> Array:
    """Round towards zero."""
    return np.trunc(x) if x.dtype.kind == "f" else x


@elementwise(glsl={float32: "roundEven(x)", int64: "x"}, kinks=[n + 0.5 for n in _WHOLE_NUMBERS])
def _round(x: Array) -> Array:
    """Round to the nearest whole number, and ties to the even one."""
    return np.round(x)


zero_gradient(sign, "x")
zero_gradient(floor, "x")
zero_gradient(ceil, "x")
zero_gradient(trunc, "x")
zero_gradient(_round, "x")


@public
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Round to some decimals, and ties to the even one."""
    if decimals == 0:
        return _round(input)
    input = as_floats("round", input)
    x = at_least_float32(input)
    scale = 10.0 ** max(decimals, -decimals)
    rounded = _round(x * scale) / scale if decimals > 0 else _round(x / scale) * scale
    return rounded.to(input.dtype)


@elementwise(glsl={float32: "larger(a, b)", int64: "max64(a, b)", bool_: "a || b"}, handoff=True)
def maximum(a: Array, b: Array) -> Array:
    """The larger of a and b, or NaN. A tie shares the gradient."""
    return np.maximum(a, b)


@elementwise(glsl={float32: "smaller(a, b)", int64: "min64(a, b)", bool_: "a && b"}, handoff=True)
def minimum(a: Array, b: Array) -> Array:
    """The smaller of a and b, or NaN. A tie shares the gradient."""
    return np.minimum(a, b)


@elementwise(glsl="a < b ? 0.0 : a == b ? 0.5 * dy : dy")
def maximum_grad(dy: Array, a: Array, b: Array) -> Array:
    """Gradient of maximum for a."""
    return np.where(a < b, 0, np.where(a == b, dy / 2, dy))


maximum.gradient("a")(lambda grad, a, b: maximum_grad(grad, a, b))
maximum.gradient("b")(lambda grad, a, b: maximum_grad(grad, b, a))
minimum.gradient("a")(lambda grad, a, b: maximum_grad(grad, b, a))
minimum.gradient("b")(lambda grad, a, b: maximum_grad(grad, a, b))
maximum_grad.gradient("dy")(lambda grad, a, b: maximum_grad(grad, a, b))
zero_gradient(maximum_grad, "a", "b")


@elementwise(glsl={float32: "larger(x, min)", int64: "max64(x, min)", bool_: "x || min"}, handoff=True)
def clamp_min(x: Array, min: Array) -> Array:
    """x, but at least `min`. At the bound, x has the whole gradient."""
    return np.maximum(x, min)


clamp_min.gradient("x")(lambda grad, x, min: where(x >= min, grad, 0))
clamp_min.gradient("min")(lambda grad, x, min: where(x < min, grad, 0))


@elementwise(glsl={float32: "smaller(x, max)", int64: "min64(x, max)", bool_: "x && max"}, handoff=True)
def clamp_max(x: Array, max: Array) -> Array:
    """x, but at most `max`. At the bound, x has the whole gradient."""
    return np.minimum(x, max)


clamp_max.gradient("x")(lambda grad, x, max: where(x <= max, grad, 0))
clamp_max.gradient("max")(lambda grad, x, max: where(x > max, grad, 0))


@public
def clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """Keep between two bounds, each a number, a tensor or None."""
    if min is None and max is None:
        raise RuntimeError("clamp: give min, max or both")
    result = input if min is None else clamp_min(input, min)
    return result if max is None else clamp_max(result, max)


@elementwise(glsl="abs(weight) < 0.5 ? x + weight * (end - x) : end - (end - x) * (1.0 - weight)")
def lerp(x: Array, end: Array, weight: Array) -> Array:
    """x + weight * (end - x), exact at both ends."""
    return np.asarray(np.where(np.abs(weight) < 0.5, x + weight * (end - x), end - (end - x) * (1 - weight)))


lerp.gradient("x")(lambda grad, weight: grad * (1 - weight))
lerp.gradient("end")(lambda grad, weight: grad * weight)
lerp.gradient("weight")(lambda grad, x, end: grad * (end - x))


@public
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 * tensor2."""
    return add(input, _promote_other(input, tensor1) * tensor2, alpha=value)


@public
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 / tensor2."""
    return add(input, tensor1 / tensor2, alpha=value)
