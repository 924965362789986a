"""The arithmetic of the optimizers. A step defers these kernels, so those of one parameter become one launch.

A number that changes from step to step is a 0-d input and not an attribute, so that a replay can replace it.
"""

from __future__ import annotations

import numpy as np

from minigrad.core.dispatch import execute
from minigrad.core.dtypes import Array
from minigrad.core.op import Op
from minigrad.core.value import Value
from minigrad.declare import elementwise
from minigrad.tape.base import wrap
from minigrad.tensor import Tensor


def update(target: Tensor, op: Op, *others: Tensor | Value, **attrs: float) -> None:
    """`target.copy_(op(target, *others, **attrs))`, below the tape, which for a small model saves a tenth of a step."""
    old = target._value
    (new,) = execute(op, [old, *[x if isinstance(x, Value) else x._value for x in others]], attrs)
    if old.layout is old.data.layout is new.layout and new.dtype is old.dtype and new.data.device == old.data.device:
        target._rebind(new.data)
    else:
        target.copy_(wrap(new))


@elementwise(glsl="keep * old + weight * new")
def optim_blend(old: Array, new: Array, *, keep: float, weight: float) -> Array:
    """A weighted sum, such as a moving average."""
    return keep * old + weight * new


@elementwise(glsl="keep * old + weight * new * new")
def optim_blend_square(old: Array, new: Array, *, keep: float, weight: float) -> Array:
    """A moving average of squares."""
    return keep * old + weight * new * new


@elementwise(glsl="param - rate * direction")
def optim_descend(param: Array, direction: Array, rate: Array) -> Array:
    """A step against `direction`."""
    return np.asarray(param - rate * direction)


@elementwise(glsl="param - rate * direction / (sqrt(square) + eps)", domain={"square": (0.1, 3.0), "eps": (0.0, 0.1)})
def optim_descend_scaled(param: Array, direction: Array, square: Array, rate: Array, eps: Array) -> Array:
    """A step against `direction`, in units of the root of its mean square."""
    return np.asarray(param - rate * direction / (np.sqrt(square) + eps))
