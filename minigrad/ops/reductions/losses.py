"""The loss kernels that composing would make inaccurate or slow."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from minigrad.core.dtypes import Array, float32, int64
from minigrad.core.value import Value
from minigrad.declare import elementwise, shader
from minigrad.gl.codegen.schedule import Schedule, window
from minigrad.gl.codegen.text import shader_file
from minigrad.ops.common import sample

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


@shader(
    glsl=shader_file(__file__, "cross_entropy"),
    shape=lambda x, label: label.shape,
    uniforms=lambda x, label: {"classes": x.shape[1]},
    examples=lambda rng: [(sample(rng, 4, 5), np.array([4, -1, 0, 2]))],
)
def cross_entropy(x: Array, label: Array) -> Array:
    """-log(softmax(x))[label] for each row of a matrix, and 0 for a label of -1."""
    shifted = x - x.max(1, keepdims=True)
    losses: Array = np.log(np.exp(shifted).sum(1)) - shifted[np.arange(len(x)), label]
    losses[label < 0] = 0
    return losses


def _launch_grad(gl: Schedule, out: Value, dy: Value, x: Value, label: Value) -> None:
    # After a mean, dy is one number expanded: read it through its stride rather than copy it.
    dy = window(gl, dy)
    bindings = {
        "dy": dy,
        "dy_start": (dy.layout.offset, dy.layout.strides[0]),
        "x": gl.contiguous(x),
        "label": gl.contiguous(label),
        "result": out,
        "classes": x.shape[1],
    }
    gl.launch(shader_file(__file__, "cross_entropy_grad"), x.shape[0], bindings, work=16 * x.shape[1])


@shader(
    glsl=_launch_grad,
    shape=lambda dy, x, label: x.shape,
    examples=lambda rng: [(sample(rng, 4), sample(rng, 4, 5), np.array([4, -1, 0, 2]))],
)
def cross_entropy_grad(dy: Array, x: Array, label: Array) -> Array:
    """Gradient of cross_entropy: softmax(x), less 1 at the label."""
    powers = np.exp(x - x.max(1, keepdims=True))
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


@elementwise(glsl="(target - 1.0) * larger(log1p(-p), -100.0) - target * larger(log(p), -100.0)", domain=(0, 1))
def binary_cross_entropy(p: Array, target: Array) -> Array:
    """The cross entropy of a probability, with each logarithm kept above -100."""
    return np.asarray((target - 1) * np.maximum(np.log1p(-p), -100) - target * np.maximum(np.log(p), -100))


binary_cross_entropy.gradient("p")(lambda grad, p, target: grad * (p - target) / (p * (1 - p)).clamp_min(1e-12))
binary_cross_entropy.gradient("target")(lambda grad, p: grad * ((-p).log1p().clamp_min(-100) - p.log().clamp_min(-100)))


@elementwise(glsl="x * (float(x > 0.0) - target) + log1p(exp(-abs(x)))")
def binary_cross_entropy_with_logits(x: Array, target: Array) -> Array:
    """The cross entropy of sigmoid(x)."""
    return np.asarray(x * ((x > 0) - target) + np.log1p(np.exp(-np.abs(x))))


binary_cross_entropy_with_logits.gradient("x")(lambda grad, x, target: grad * (x.sigmoid() - target))
binary_cross_entropy_with_logits.gradient("target")(lambda grad, x: -grad * x)


@elementwise(glsl={int64: "float(!is_negative64(label))"}, returns=float32)
def is_counted(label: Array) -> Array:
    """1.0 for a label, and 0.0 for the -1 of an ignored one."""
    return label >= 0


@elementwise(
    glsl="abs(x) < delta ? 0.5 * x * x : delta * (abs(x) - 0.5 * delta)", domain={"delta": (0, np.inf)}, kinks=[-1, 1]
)
def huber(x: Array, *, delta: float = 1.0) -> Array:
    """Half the square up to delta, and a straight line from there."""
    return np.where(np.abs(x) < delta, 0.5 * x * x, delta * (np.abs(x) - 0.5 * delta))


huber.gradient("x")(lambda grad, x, delta: grad * x.clamp(-delta, delta))
