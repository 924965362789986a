"""Softmax and its logarithm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import Array, float32, float64
from minigrad.core.layout import around, as_dim, replaced
from minigrad.core.op import Kernel, Op
from minigrad.core.value import Value
from minigrad.declare import elementwise, shader
from minigrad.gl.codegen.schedule import Schedule, TakesMovingViews
from minigrad.gl.codegen.text import shader_file
from minigrad.ops.common import as_floats, public, sample

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

SHORT = 32  # Lines of up to this many loads take one launch. Longer ones are built from reductions and elementwise ops.


@elementwise(glsl="exp(x - top)")
def shifted_exp(x: Array, top: Array) -> Array:
    """exp(x - top): a step of a long softmax."""
    return np.asarray(np.exp(x - top))


@elementwise(glsl="(x - top) - log_total")
def shifted_twice(x: Array, top: Array, log_total: Array) -> Array:
    """x - top - log_total: the last step of a long log_softmax."""
    return np.asarray((x - top) - log_total)


def _kernel(logarithm: bool) -> Kernel:
    def launch(gl: Schedule, out: Value, x: Value, *, dim: int) -> None:
        outer, depth, inner = around(x.shape, dim)
        lanes = 4 if gl.target.pack and inner == 1 and depth % 4 == 0 else 1
        if depth // lanes <= SHORT and gl.target.limits.fits(x.size, x.dtype):
            bindings = {"x": gl.contiguous(x), "result": out, "depth": depth // lanes, "inner": inner}
            source = shader_file(__file__, "softmax", LANES=lanes, LOGARITHM="true" if logarithm else "false")
            gl.launch(source, outer * inner, bindings, work=16 * depth)
            return
        kept = replaced(x.shape, dim, 1)
        top = gl.reshape(gl.call("amax", x, dim=(dim,)), kept)
        powers = gl.call(shifted_exp, x, top)
        total = gl.reshape(gl.call("sum", powers, dim=(dim,)), kept)
        if logarithm:
            gl.call(shifted_twice, x, top, gl.call("log", total), out=out)
        else:
            gl.call("div", powers, total, out=out)

    return TakesMovingViews(launch)


def _examples(rng: np.random.Generator) -> Sequence[tuple[Any, ...]]:
    shapes_and_dims = ((3, 5, 2), 1), ((3, 8), 1), ((2, 301), 1), ((40, 4), 0)
    return [(sample(rng, *shape), {"dim": dim}) for shape, dim in shapes_and_dims]


@shader(glsl=_kernel(logarithm=False), shape=lambda x, dim: x.shape, examples=_examples)
def _softmax(x: Array, *, dim: int) -> Array:
    """exp(x), scaled to sum to 1 along a dimension."""
    powers = np.exp(x - x.max(dim, keepdims=True))
    total = powers.sum(dim, float64, keepdims=True)
    return np.asarray(powers / total.astype(np.promote_types(x.dtype, float32)))  # It may not fit in float16.


@shader(glsl=_kernel(logarithm=True), shape=lambda x, dim: x.shape, examples=_examples)
def _log_softmax(x: Array, *, dim: int) -> Array:
    """The logarithm of softmax."""
    shifted = x - x.max(dim, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(dim, float64, keepdims=True)).astype(x.dtype))


@elementwise(glsl="dy - exp(y) * total")
def log_softmax_grad(dy: Array, y: Array, total: Array) -> Array:
    """Gradient of log_softmax, from its output y and the total of dy along the dimension."""
    return np.asarray(dy - np.exp(y) * total)


_softmax.gradient("x")(lambda grad, out, dim: out * (grad - (grad * out).sum(dim, keepdim=True)))
_log_softmax.gradient("x")(lambda grad, out, dim: log_softmax_grad(grad, out, grad.sum(dim, keepdim=True)))
log_softmax_grad.gradient("dy")(lambda grad: grad)
log_softmax_grad.gradient("y")(lambda grad, y, total: -grad * y.exp() * total)
log_softmax_grad.gradient("total")(lambda grad, y: -grad * y.exp())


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
