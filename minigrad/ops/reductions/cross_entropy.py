"""The cross entropy of rows of logits against labels, and its gradient: one launch each."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from minigrad.core.dtypes import Array, float32
from minigrad.core.value import Value, from_array
from minigrad.declare import shader
from minigrad.gl.codegen.schedule import Schedule, window
from minigrad.gl.codegen.split import by_lines, narrow
from minigrad.gl.codegen.text import shader_file
from minigrad.kernels.op import KernelOp
from minigrad.ops.common import sample
from minigrad.ops.pointwise.logic import where
from minigrad.ops.reductions.reduce import _amax
from minigrad.ops.reductions.softmax import shifted_exp

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


SHORT = 32  # Up to this many classes, an invocation takes a row. Longer rows get the shaders of `kernel`.
MAX_CLASSES = 2**24  # Those compare labels as floats.


@KernelOp
def _long_losses(x: Tensor, label: Tensor, classes: Tensor) -> Tensor:
    chosen = label.float()
    top = _amax(x, 1, keepdim=True)
    losses = shifted_exp(x, top).sum(1, keepdim=True).log() - (x.where(classes == chosen, 0).sum(1, keepdim=True) - top)
    return losses.where(chosen >= 0, where(chosen == -1, 0.0, math.nan))  # Below -1 is a label that was out of range.


@KernelOp
def _long_gradient(dy: Tensor, x: Tensor, label: Tensor, classes: Tensor) -> Tensor:
    chosen = label.float()
    return (dy * (x.softmax(1) - (classes == chosen).float())).where(chosen >= 0, 0)


def _launch_long(gl: Schedule, op: KernelOp, result: Value, *inputs: Value, classes: int) -> None:
    matrices = [gl.reshape(x, x.shape[:2]) for x in inputs]
    numbers = from_array(np.arange(classes, dtype=float32), "gl")
    gl.call(op, *matrices, numbers, out=gl.reshape(result, result.shape[:2]))


def _checked_classes(op: str, x: Value) -> int:
    if x.shape[1] > MAX_CLASSES:
        raise RuntimeError(f"{op}: {x.shape[1]:,} classes are past the limit of {MAX_CLASSES:,}: use F.cross_entropy")
    return x.shape[1]


def _launch(gl: Schedule, out: Value, x: Value, label: Value) -> None:
    classes = _checked_classes("cross_entropy", x)
    for result, rows, labels in by_lines(gl, out, x, label, dim=1):
        if classes > SHORT:
            _launch_long(gl, _long_losses, result, rows, labels, classes=classes)
        else:
            bindings = {"x": rows, "label": labels, "result": result, "classes": classes}
            gl.launch(shader_file(__file__, "cross_entropy"), result.size, bindings, work=8 * classes)


def _examples(rng: np.random.Generator) -> list[tuple[Array, Array]]:
    return [(sample(rng, 4, classes), np.array([4, -1, 0, 2])) for classes in (5, 40)]


def _widened(x: Array) -> Array:
    """A sum of many float16 powers would overflow."""
    return x.astype(np.promote_types(x.dtype, float32), copy=False)


@shader(glsl=_launch, shape=lambda x, label: label.shape, examples=_examples)
def cross_entropy(x: Array, label: Array) -> Array:
    """-log(softmax(x))[label] for each row of a matrix, and 0 for a label of -1."""
    shifted = _widened(x) - x.max(1, keepdims=True)
    losses: Array = np.log(np.exp(shifted).sum(1)) - shifted[np.arange(len(x)), label]
    losses[label < 0] = 0
    return losses


def _launch_grad(gl: Schedule, out: Value, dy: Value, x: Value, label: Value) -> None:
    classes = _checked_classes("cross_entropy_grad", x)
    first = 0
    for result, rows, labels in by_lines(gl, out, x, label, dim=1):
        # After a mean, dy is one number expanded: read it through its stride rather than copy it.
        own_dy = window(gl, narrow(dy, 0, range(first, first + labels.size)))
        first += labels.size
        if classes > SHORT:
            _launch_long(gl, _long_gradient, result, gl.reshape(own_dy, labels.shape), rows, labels, classes=classes)
        else:
            buffers = {"dy": own_dy, "x": rows, "label": labels, "result": result}
            uniforms = {"dy_start": (own_dy.layout.offset, *own_dy.layout.strides), "classes": classes}
            gl.launch(shader_file(__file__, "cross_entropy_grad"), labels.size, buffers | uniforms, work=16 * classes)


@shader(
    glsl=_launch_grad,
    shape=lambda dy, x, label: x.shape,
    examples=lambda rng: [(sample(rng, 4), *inputs) for inputs in _examples(rng)],
)
def cross_entropy_grad(dy: Array, x: Array, label: Array) -> Array:
    """Gradient of cross_entropy: softmax(x), less 1 at the label."""
    powers = np.exp(_widened(x) - x.max(1, keepdims=True))
    surplus: Array = powers / powers.sum(1, keepdims=True)
    surplus[np.arange(len(x)), label] -= 1
    surplus *= dy[:, None]
    surplus[label < 0] = 0
    return surplus


cross_entropy.gradient("x")(lambda grad, x, label: cross_entropy_grad(grad, x, label))


@cross_entropy_grad.gradient("dy")
def _(grad: Tensor, x: Tensor, label: Tensor) -> Tensor:
    return (grad * cross_entropy_grad(x.new_ones(len(x)), x, label)).sum(1)


@cross_entropy_grad.gradient("x")
def _(grad: Tensor, dy: Tensor, x: Tensor, label: Tensor) -> Tensor:
    p = x.softmax(1)
    return (dy.unsqueeze(1) * p * (grad - (grad * p).sum(1, keepdim=True))).where(label.unsqueeze(1) >= 0, 0)
