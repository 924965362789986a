"""Convolution, its transpose and the gradient of its weight. The gradients of each are the other two.

The NumPy bodies lay every window out as a column, and multiply. The GL kernels are in convolution_kernels.py.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.declare import shader
from minigrad.ops.common import sample
from minigrad.ops.linalg.convolution_kernels import CONVOLVE, CONVOLVE_TRANSPOSED, CONVOLVE_WEIGHT_GRAD
from minigrad.ops.linalg.patches import Windows, folded, unfolded

CACHED_ELEMENTS = 2**18  # NumPy unfolds about this much at a time, so that the patches stay in the CPU's cache.


def _examples(*names: str) -> Callable[[np.random.Generator], Sequence[tuple[Any, ...]]]:
    cases = (
        (Windows((3, 5), (3, 5), (3, 3), (1, 1), (1, 1), (1, 1)), 1),
        (Windows((5, 6), (3, 2), (3, 2), (2, 3), (1, 0), (1, 2)), 2),
    )

    def example(rng: np.random.Generator, windows: Windows, groups: int) -> tuple[Any, ...]:
        shapes = {"x": (2, 2, *windows.size), "weight": (2, 2 // groups, *windows.kernel), "y": (2, 2, *windows.places)}
        return *[sample(rng, *shapes[name]) for name in names], {"windows": windows, "groups": groups}

    return lambda rng: [example(rng, *case) for case in cases]


def _few_at_a_time(x: Array, windows: Windows) -> Iterator[slice]:
    patch_size = x.shape[1] * math.prod(windows.kernel) * math.prod(windows.places)
    step = max(CACHED_ELEMENTS // max(patch_size, 1), 1)
    return (slice(start, start + step) for start in range(0, len(x), step))


def _matrices(x: Array, groups: int) -> Array:
    """Images or patches as (batch, groups, all else, pixels or places)."""
    return x.reshape(len(x), groups, math.prod(x.shape[1:-2]) // groups, math.prod(x.shape[-2:]))


def _filters(weight: Array, groups: int) -> Array:
    return weight.reshape(groups, len(weight) // groups, math.prod(weight.shape[1:]))


@shader(
    glsl=CONVOLVE,
    shape=lambda x, weight, windows, groups: (x.shape[0], weight.shape[0], *windows.places),
    examples=_examples("x", "weight"),
)
def convolve(x: Array, weight: Array, *, windows: Windows, groups: int = 1) -> Array:
    """Each window of (batch, channels, height, width), times filters (outputs, channels / groups, rows, columns)."""
    y = np.empty((len(x), len(weight), *windows.places), x.dtype)
    for some in _few_at_a_time(x, windows):
        patches = _matrices(unfolded(x[some], windows), groups)
        np.matmul(_filters(weight, groups), patches, out=_matrices(y[some], groups))
    return y


def _stamped(y: Array, weight: Array, windows: Windows, groups: int) -> Array:
    patches = _filters(weight, groups).mT @ _matrices(y, groups)
    return folded(patches.reshape(len(y), weight.shape[1] * groups, *windows.kernel, *windows.places), windows)


def _stamped_in_one_row(y: Array, weight: Array, windows: Windows, groups: int) -> Array:
    """NumPy is slow on short rows. With a place for every pixel, an image is one row, which a tap shifts."""
    (rows, columns), (height, width) = windows.places, windows.padded_size
    spread = np.zeros((*y.shape[:2], rows, width), y.dtype)
    spread[..., :columns] = y
    channels, length = weight.shape[1] * groups, rows * width
    products = _filters(weight, groups).mT @ _matrices(spread, groups)
    patches = products.reshape(len(y), channels, *windows.kernel, length)
    padded = np.zeros((len(y), channels, height + 1, width), y.dtype)
    pixels = padded.reshape(len(y), channels, (height + 1) * width)
    for down, across in np.ndindex(windows.kernel):
        shift = down * windows.dilation[0] * width + across * windows.dilation[1]
        pixels[..., shift : shift + length] += patches[:, :, down, across]
    return windows.without_padding(padded)


@shader(
    glsl=CONVOLVE_TRANSPOSED,
    shape=lambda y, weight, windows, groups: (y.shape[0], weight.shape[1] * groups, *windows.size),
    examples=_examples("y", "weight"),
)
def convolve_transposed(y: Array, weight: Array, *, windows: Windows, groups: int = 1) -> Array:
    """The transpose of convolve: each place stamps the filters on its window."""
    x = np.empty((len(y), weight.shape[1] * groups, *windows.size), y.dtype)
    is_dense = windows.stride == (1, 1) and windows.padded_size[1] <= 2 * windows.places[1]
    for some in _few_at_a_time(x, windows):
        x[some] = (_stamped_in_one_row if is_dense else _stamped)(y[some], weight, windows, groups)
    return x


@shader(
    glsl=CONVOLVE_WEIGHT_GRAD,
    shape=lambda x, dy, windows, groups: (dy.shape[1], x.shape[1] // groups, *windows.kernel),
    examples=_examples("x", "y"),
)
def convolve_weight_grad(x: Array, dy: Array, *, windows: Windows, groups: int = 1) -> Array:
    """Gradient of convolve for its weight."""
    total = np.zeros((dy.shape[1], x.shape[1] // groups, *windows.kernel), np.float64)
    for some in _few_at_a_time(x, windows):
        products = _matrices(dy[some], groups) @ _matrices(unfolded(x[some], windows), groups).mT
        total += products.sum(0).reshape(total.shape)
    return total


convolve.gradient("x")(lambda grad, weight, windows, groups: convolve_transposed(grad, weight, windows, groups))
convolve.gradient("weight")(lambda grad, x, windows, groups: convolve_weight_grad(x, grad, windows, groups))
convolve_transposed.gradient("y")(lambda grad, weight, windows, groups: convolve(grad, weight, windows, groups))
convolve_transposed.gradient("weight")(lambda grad, y, windows, groups: convolve_weight_grad(grad, y, windows, groups))
convolve_weight_grad.gradient("x")(lambda grad, dy, windows, groups: convolve_transposed(dy, grad, windows, groups))
convolve_weight_grad.gradient("dy")(lambda grad, x, windows, groups: convolve(x, grad, windows, groups))
