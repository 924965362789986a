"""The arithmetic of the optimizers, fused so that an update takes few launches.

A number that changes from step to step is a 0-d input and not an attribute, so that a replay can replace it.
"""

from __future__ import annotations

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.declare import elementwise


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
