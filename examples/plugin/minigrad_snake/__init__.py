"""The snake activation (Ziyin, Hartwig and Ueda, 2020). Importing this module declares it."""

import numpy as np

import minigrad as mg

__all__ = ["snake"]


@mg.elementwise(glsl="x + pow(sin(frequency * x), 2.0) / frequency")
def snake(x, *, frequency=1.0):
    """x with a ripple on it, for periodic data."""
    return x + np.sin(frequency * x) ** 2 / frequency


@snake.gradient("x")
def _(grad, x, frequency):
    return grad * (1 + (2 * frequency * x).sin())
