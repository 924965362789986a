"""The loss kernels that composing would make inaccurate or slow."""

from __future__ import annotations

import numpy as np

from minigrad.core.dtypes import Array, float32, int64
from minigrad.declare import elementwise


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
