"""Powers, logarithms, and trigonometric and error functions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import Array, float32, int64
from minigrad.declare import elementwise
from minigrad.ops.common import public
from minigrad.ops.pointwise import error_function
from minigrad.ops.pointwise.logic import where
from minigrad.tape.base import is_tensor
from minigrad.tape.operands import NUMBERS, common_dtype

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

_POSITIVE = (0, math.inf)


@elementwise(glsl="exp(x)")
def exp(x: Array) -> Array:
    """e to the power of x."""
    return np.exp(x)


exp.gradient("x")(lambda grad, out: grad * out)


@elementwise(glsl="expm1(x)")
def expm1(x: Array) -> Array:
    """exp(x) - 1, accurate near 0."""
    return np.expm1(x)


expm1.gradient("x")(lambda grad, x: grad * exp(x))


@elementwise(glsl="log(x)", domain=_POSITIVE)
def log(x: Array) -> Array:
    """The natural logarithm."""
    return np.log(x)


log.gradient("x")(lambda grad, x: grad / x)


@elementwise(glsl="log1p(x)", domain=(-1, math.inf))
def log1p(x: Array) -> Array:
    """log(1 + x), accurate near 0."""
    return np.log1p(x)


log1p.gradient("x")(lambda grad, x: grad / (1 + x))


@elementwise(glsl="safe_log2(x)", domain=_POSITIVE)
def log2(x: Array) -> Array:
    """The logarithm to base 2, exact for powers of 2."""
    return np.log2(x)


log2.gradient("x")(lambda grad, x: grad / (x * math.log(2)))


@elementwise(
    glsl="whole_if_exact(log(x) * 0.4342944819, x)",
    helpers="""
    // So that floor(log10(1000)) is 3.
    float whole_if_exact(float y, float x) { return pow(10.0, roundEven(y)) == x ? roundEven(y) : y; }
    """,
    domain=_POSITIVE,
)
def log10(x: Array) -> Array:
    """The logarithm to base 10."""
    return np.log10(x)


log10.gradient("x")(lambda grad, x: grad / (x * math.log(10)))


@elementwise(glsl="sqrt(x)", domain=_POSITIVE)
def sqrt(x: Array) -> Array:
    """The square root."""
    return np.sqrt(x)


sqrt.gradient("x")(lambda grad, out: grad / (2 * out))


@elementwise(glsl="1.0 / sqrt(x)", domain=_POSITIVE)
def rsqrt(x: Array) -> Array:
    """1 / sqrt(x)."""
    return 1 / np.sqrt(x)


rsqrt.gradient("x")(lambda grad, out: -0.5 * grad * out * out * out)


@elementwise(glsl={float32: "x * x", int64: "mul64(x, x)"}, handoff=True)
def square(x: Array) -> Array:
    """x * x."""
    return x * x


square.gradient("x")(lambda grad, x: grad * (2 * x))


@elementwise(glsl="1.0 / x", kinks=[0])
def reciprocal(x: Array) -> Array:
    """1 / x."""
    return 1 / x


reciprocal.gradient("x")(lambda grad, out: -grad * out * out)


@elementwise(glsl={float32: "pow(x, y)", int64: "pow64(x, y)"}, domain={"x": _POSITIVE})
def _pow(x: Array, y: Array) -> Array:
    """x to the power of y. A negative x takes whole exponents."""
    if x.dtype.kind == "f":
        return np.power(x, y)
    # NumPy refuses negative powers of integers. They truncate to 0 unless x is 1 or -1, where y's parity decides.
    exponent = np.where(y < 0, y & 1, y)
    return np.where((y >= 0) | (np.abs(x) == 1), np.power(x, exponent), 0)


# At x = 0 the textbook formulas would multiply 0 by infinity, so `where` swaps in an argument that gives 0.
_pow.gradient("x")(lambda grad, x, y: grad * y * _pow(x, where((x == 0) & (y == 0), 0, y - 1)))
_pow.gradient("y")(lambda grad, x, y, out: grad * out * log(where((x == 0) & (y >= 0), 1, x)))


def pow(input: Any, exponent: Any) -> Tensor:
    """input ** exponent."""
    if is_tensor(input) and isinstance(exponent, NUMBERS):
        dtype = common_dtype("pow", [input, exponent])
        if exponent == 2:
            return square(input.to(dtype))
        if exponent == 0.5:
            return sqrt(input)
        if exponent < 0 and dtype.kind != "f":
            raise RuntimeError(f"pow: integers cannot be raised to the power {exponent}: convert with float()")
    return _pow(input, exponent)


@elementwise(glsl="sin(x)")
def sin(x: Array) -> Array:
    """The sine."""
    return np.sin(x)


@elementwise(glsl="cos(x)")
def cos(x: Array) -> Array:
    """The cosine."""
    return np.cos(x)


sin.gradient("x")(lambda grad, x: grad * cos(x))
cos.gradient("x")(lambda grad, x: -grad * sin(x))


def tan(input: Tensor) -> Tensor:
    """The tangent."""
    return sin(input) / cos(input)


@elementwise(glsl="atan(y, x)", kinks=[0])
def atan2(y: Array, x: Array) -> Array:
    """The angle of the point (x, y)."""
    return np.arctan2(y, x)


# The fraction is divided through by x, because the squares would overflow or underflow long before the result does.
@elementwise(glsl="abs(x) + abs(y) == 0.0 ? 0.0 : 1.0 / (x + y * (y / x))", kinks=[0])
def atan2_slope(y: Array, x: Array) -> Array:
    """x / (x * x + y * y), which is the slope of atan2 along y. At the origin it is 0."""
    return np.where((x == 0) & (y == 0), 0, 1 / (x + y * (y / x)))


atan2.gradient("y")(lambda grad, y, x: grad * atan2_slope(y, x))
atan2.gradient("x")(lambda grad, y, x: -grad * atan2_slope(x, y))
atan2_slope.gradient("y")(lambda grad, y, x, out: -2 * grad * out * atan2_slope(x, y))


@atan2_slope.gradient("x")
def _(grad: Tensor, y: Tensor, x: Tensor, out: Tensor) -> Tensor:
    return grad * (square(atan2_slope(x, y)) - square(out))


def atan(input: Tensor) -> Tensor:
    """The inverse tangent."""
    return atan2(input, 1)


@elementwise(glsl="asin(x)", domain=(-1, 1))
def _asin(x: Array) -> Array:
    """The inverse sine."""
    return np.arcsin(x)


@elementwise(glsl="acos(x)", domain=(-1, 1))
def _acos(x: Array) -> Array:
    """The inverse cosine."""
    return np.arccos(x)


_asin.gradient("x")(lambda grad, x: grad * rsqrt((1 - x) * (1 + x)))
_acos.gradient("x")(lambda grad, x: -grad * rsqrt((1 - x) * (1 + x)))


@public
def asin(input: Tensor) -> Tensor:
    """The inverse sine."""
    return _asin(input)


@public
def acos(input: Tensor) -> Tensor:
    """The inverse cosine."""
    return _acos(input)


_HALF_EXP = """
// exp(x) / 2, which is finite for a little longer than exp(x) is.
float half_exp(float x) {
    float root = exp(0.5 * x);
    precise float y = (0.5 * root) * root;
    return y;
}
"""


@elementwise(glsl="abs(x) < 1.0 ? 0.5 * (expm1(x) - expm1(-x)) : half_exp(x) - half_exp(-x)", helpers=_HALF_EXP)
def _sinh(x: Array) -> Array:
    """The hyperbolic sine."""
    return np.sinh(x)


@elementwise(glsl="half_exp(x) + half_exp(-x)", helpers=_HALF_EXP)
def _cosh(x: Array) -> Array:
    """The hyperbolic cosine."""
    return np.cosh(x)


_sinh.gradient("x")(lambda grad, x: grad * _cosh(x))
_cosh.gradient("x")(lambda grad, x: grad * _sinh(x))


@public
def sinh(input: Tensor) -> Tensor:
    """The hyperbolic sine."""
    return _sinh(input)


@public
def cosh(input: Tensor) -> Tensor:
    """The hyperbolic cosine."""
    return _cosh(input)


@public
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of sigmoid. With `eps`, the input is first clamped to between eps and 1 - eps."""
    x = input if eps is None else input.clamp(eps, 1 - eps)
    return log(x) - log(1.0 - x)


@elementwise(glsl="erf(x)")
def erf(x: Array) -> Array:
    """The error function."""
    return error_function.erf(x)


erf.gradient("x")(lambda grad, x: grad * exp(-x * x) * (2 / math.sqrt(math.pi)))

# The coefficients are from Mike Giles, "Approximating the erfinv function" (2010).
_ERFINV = """
float erfinv_over_x(float w) {
    if (w < 5.0) {
        float t = w - 2.5;
        float tail = -4.39150654e-6 + t * (-3.5233877e-6 + t * (3.43273939e-7 + t * 2.81022636e-8));
        tail = 0.00021858087 + t * tail;
        return 1.50140941 + t * (0.246640727 + t * (-0.00417768164 + t * (-0.00125372503 + t * tail)));
    }
    float t = sqrt(w) - 3.0;
    float tail = -0.00367342844 + t * (0.00134934322 + t * (0.000100950558 + t * -0.000200214257));
    return 2.83297682 + t * (1.00167406 + t * (0.00943887047 + t * (-0.0076224613 + t * (0.00573950773 + t * tail))));
}
"""


@elementwise(
    glsl="abs(x) == 1.0 ? x * INF : x * erfinv_over_x(-log((1.0 - x) * (1.0 + x)))", helpers=_ERFINV, domain=(-1, 1)
)
def _erfinv(x: Array) -> Array:
    """The inverse of the error function."""
    return error_function.erfinv(x)


_erfinv.gradient("x")(lambda grad, out: grad * exp(out * out) * (math.sqrt(math.pi) / 2))


@public
def erfinv(input: Tensor) -> Tensor:
    """The inverse of the error function."""
    return _erfinv(input)


@public
def atanh(input: Tensor) -> Tensor:
    """The inverse of tanh."""
    return (log1p(input) - log1p(-1.0 * input)) / 2
