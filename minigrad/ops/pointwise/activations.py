"""Activations. Each has a gradient kernel, which is an op with rules of its own."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from minigrad.core.dtypes import Array, bool_, float32, int64
from minigrad.declare import elementwise
from minigrad.ops.common import any_dtype, zero_gradient
from minigrad.ops.pointwise import error_function
from minigrad.ops.pointwise.logic import ge, where

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


@elementwise(glsl="x >= 0.0 ? x : alpha * expm1(x)", domain={"alpha": (0, math.inf)}, kinks=[0])
def _elu(x: Array, *, alpha: float = 1.0) -> Array:
    """x if x >= 0, otherwise alpha * (exp(x) - 1)."""
    return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))


@elementwise(glsl="y >= 0.0 ? dy : dy * (y + alpha)", kinks=[0])
def elu_grad(dy: Array, y: Array, *, alpha: float = 1.0) -> Array:
    """Gradient of elu, from its output y."""
    return dy * np.where(y >= 0, 1, y + alpha)


@_elu.gradient("x")
def _(grad: Tensor, out: Tensor, alpha: float) -> Tensor:
    if alpha <= 0:
        raise ValueError(f"elu: the op's rule needs a positive alpha, not {alpha}: call minigrad.elu, which takes any")
    return elu_grad(grad, out, alpha=alpha)


elu_grad.gradient("dy")(lambda grad, y, alpha: elu_grad(grad, y, alpha=alpha))
elu_grad.gradient("y")(lambda grad, dy, y: where(y >= 0, 0, grad * dy))


def elu(input: Tensor, alpha: float = 1.0) -> Tensor:
    """x if x >= 0, otherwise alpha * (exp(x) - 1)."""
    if alpha <= 0:  # elu_grad reads the sign of x from the output, which works only for a positive alpha.
        return where(ge(input, 0), input, alpha * _elu(input))
    return _elu(input, alpha=alpha)


@elementwise(
    glsl={
        float32: "is_nan(x) ? x : x > 0.0 ? 1.0 : alpha",
        int64: "less64(uvec2(0u), x) ? uvec2(1u, 0u) : float_to_int64(alpha)",
        bool_: "x || alpha != 0.0",
    },
    kinks=[0],
)
def step(x: Array, *, alpha: float = 0.0) -> Array:
    """1 if x > 0, otherwise alpha, in the dtype of x."""
    return np.where(np.isnan(x), x, np.where(x > 0, 1, alpha))


zero_gradient(step, "x")


@elementwise(glsl="x < 0.0 ? negative_slope * x : x", kinks=[0])
def leaky_relu(x: Array, *, negative_slope: float = 0.01) -> Array:
    """negative_slope * x if x < 0, otherwise x."""
    return np.where(x < 0, negative_slope * x, x)


@elementwise(glsl="x > 0.0 ? dy : negative_slope * dy", kinks=[0])
def leaky_relu_grad(dy: Array, x: Array, *, negative_slope: float = 0.01) -> Array:
    """Gradient of leaky_relu, which is the slope at 0."""
    return np.where(x > 0, dy, negative_slope * dy)


@leaky_relu.gradient("x")
@leaky_relu_grad.gradient("dy")
def _(grad: Tensor, x: Tensor, negative_slope: float) -> Tensor:
    return leaky_relu_grad(grad, x, negative_slope=negative_slope)


zero_gradient(leaky_relu_grad, "x")


@elementwise(glsl={float32: "larger(x, 0.0)", int64: "max64(x, uvec2(0u))"}, kinks=[0])
def relu(x: Array) -> Array:
    """max(x, 0)."""
    return np.maximum(x, 0)


@elementwise(glsl="y <= 0.0 ? 0.0 : dy", kinks=[0])
def relu_grad(dy: Array, y: Array) -> Array:
    """Gradient of relu, from its output y."""
    bits = dy.view(f"i{dy.itemsize}") * ~(y <= 0)  # `np.where` is ten times as slow on a mask with no pattern.
    return np.asarray(bits).view(dy.dtype)


relu.gradient("x")(lambda grad, out: relu_grad(grad, out))
relu_grad.gradient("dy")(lambda grad, y: relu_grad(grad, y))
zero_gradient(relu_grad, "y")


@elementwise(
    glsl={float32: "is_nan(x) ? x : clamp(x, 0.0, 6.0)", int64: "min64(max64(x, uvec2(0u)), uvec2(6u, 0u))"},
    kinks=[0, 6],
)
def relu6(x: Array) -> Array:
    """x, kept between 0 and 6."""
    return np.clip(x, 0, 6)


@elementwise(glsl="y <= 0.0 || y >= 6.0 ? 0.0 : dy", kinks=[0, 6])
def relu6_grad(dy: Array, y: Array) -> Array:
    """Gradient of relu6, from its output y."""
    return np.where((y <= 0) | (y >= 6), 0, dy)


relu6.gradient("x")(lambda grad, out: relu6_grad(grad, out))
relu6_grad.gradient("dy")(lambda grad, y: relu6_grad(grad, y))
zero_gradient(relu6_grad, "y")


def _logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


@elementwise(glsl="logistic(x)")
def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x))."""
    return _logistic(x)


@elementwise(glsl="dy * y * (1.0 - y)")
def sigmoid_grad(dy: Array, y: Array) -> Array:
    """Gradient of sigmoid, from its output y."""
    return np.asarray(dy * y * (1 - y))


sigmoid.gradient("x")(lambda grad, out: sigmoid_grad(grad, out))
sigmoid_grad.gradient("dy")(lambda grad, y: sigmoid_grad(grad, y))
sigmoid_grad.gradient("y")(lambda grad, dy, y: grad * dy * (1 - 2 * y))


@elementwise(glsl="tanh(x)")
def tanh(x: Array) -> Array:
    """The hyperbolic tangent."""
    return np.tanh(x)


@elementwise(glsl="dy * (1.0 - y * y)")
def tanh_grad(dy: Array, y: Array) -> Array:
    """Gradient of tanh, from its output y."""
    return np.asarray(dy * (1 - y * y))


tanh.gradient("x")(lambda grad, out: tanh_grad(grad, out))
tanh_grad.gradient("dy")(lambda grad, y: tanh_grad(grad, y))
tanh_grad.gradient("y")(lambda grad, dy, y: -2 * grad * dy * y)


@elementwise(glsl=any_dtype("x"), handoff=True)
def identity(x: Array) -> Array:
    """The activation that changes nothing."""
    return x


identity.gradient("x")(lambda grad: grad)


@elementwise(glsl="x * logistic(x)")
def silu(x: Array) -> Array:
    """x * sigmoid(x)."""
    return x * _logistic(x)


@elementwise(glsl="dy * logistic(x) * (1.0 + x * logistic(-x))")
def silu_grad(dy: Array, x: Array) -> Array:
    """Gradient of silu."""
    return np.asarray(dy * _logistic(x) * (1 + x * _logistic(-x)))


silu.gradient("x")(lambda grad, x: silu_grad(grad, x))
silu_grad.gradient("dy")(lambda grad, x: silu_grad(grad, x))
silu_grad.gradient("x")(lambda grad, dy, x: sigmoid_grad(grad * dy, sigmoid(x)) * (2 - x * tanh(x / 2)))

_NORMAL_PDF_AT_0 = 1 / math.sqrt(2 * math.pi)


def _normal_cdf(x: Array) -> Array:
    return error_function.erfc(x * -math.sqrt(0.5)) * 0.5


# In the GLSL, 0.7071067812 is sqrt(1 / 2) and 0.3989422804 is 1 / sqrt(2 pi).
@elementwise(glsl="0.5 * x * erfc(-0.7071067812 * x)")
def gelu(x: Array) -> Array:
    """x times the standard normal distribution function of x."""
    return x * _normal_cdf(x)


@elementwise(glsl="dy * (0.5 * erfc(-0.7071067812 * x) + x * 0.3989422804 * exp(-0.5 * x * x))")
def gelu_grad(dy: Array, x: Array) -> Array:
    """Gradient of gelu."""
    return dy * (_normal_cdf(x) + x * _NORMAL_PDF_AT_0 * np.exp(-0.5 * x * x))


gelu.gradient("x")(lambda grad, x: gelu_grad(grad, x))
gelu_grad.gradient("dy")(lambda grad, x: gelu_grad(grad, x))
gelu_grad.gradient("x")(lambda grad, dy, x: grad * dy * _NORMAL_PDF_AT_0 * (-0.5 * x * x).exp() * (2 - x * x))


# mix only selects. A `?` with a call in it would be a branch, which keeps a compiler from sharing the exp.
@elementwise(glsl="mix((max(beta * x, 0.0) + log1p_of_fraction(exp(-abs(beta * x)))) / beta, x, beta * x > threshold)")
def softplus(x: Array, *, beta: float = 1.0, threshold: float = 20.0) -> Array:
    """log(1 + exp(beta * x)) / beta, or just x where beta * x is above the threshold."""
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


@elementwise(glsl="mix(dy * logistic(beta * x), dy, !is_nan(x) && beta * x > threshold)")
def softplus_grad(dy: Array, x: Array, *, beta: float = 1.0, threshold: float = 20.0) -> Array:
    """Gradient of softplus."""
    return np.where(beta * x > threshold, dy, dy * _logistic(beta * x))


@softplus.gradient("x")
@softplus_grad.gradient("dy")
def _(grad: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor:
    return softplus_grad(grad, x, beta=beta, threshold=threshold)


@softplus_grad.gradient("x")
def _(grad: Tensor, dy: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor:
    return where(beta * x > threshold, 0, sigmoid_grad(beta * grad * dy, sigmoid(beta * x)))
