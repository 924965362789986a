"""Reading an image between its pixels, as a texture unit does."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from minigrad.core.dtypes import same_dtype
from minigrad.core.layout import as_ints
from minigrad.ops.common import at_least_float32, public
from minigrad.ops.creation import positions
from minigrad.ops.indexing.rows import advance, take_rows
from minigrad.tensor import Tensor

MODES = ("bilinear", "nearest", "bicubic")
PADDING_MODES = ("zeros", "border", "reflection")

# A tap is a pixel that a filter reads. Here are the taps along one axis, by their offset from the pixel before the
# point. Each has a weight that is a polynomial in the point's distance from that pixel, with the highest power first.
FILTERS: dict[str, dict[int, tuple[float, ...]]] = {
    "bilinear": {0: (-1, 1), 1: (1, 0)},
    "bicubic": {  # Keys's cubic convolution, with a = -0.75.
        -1: (-0.75, 1.5, -0.75, 0),
        0: (1.25, -2.25, 0, 1),
        1: (-1.25, 1.5, 0.75, 0),
        2: (0.75, -0.75, 0, 0),
    },
}


@public
def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Sample images (N, C, H, W) at the (x, y) points of a grid (N, h, w, 2), which gives (N, C, h, w).

    Volumes (N, C, D, H, W) take a grid (N, d, h, w, 3). Coordinates run from -1 to 1, between the outer edges of the
    corner pixels, or between their centres with `align_corners`. `padding_mode` says what lies beyond.
    """
    _check(input, grid, mode, padding_mode)
    batch, channels = input.shape[:2]
    axes = grid.shape[-1]
    image = at_least_float32(input)
    # Points are (axis, image, point), with x as the first axis, so that one op serves all axes.
    points = at_least_float32(grid).flatten(1, -2).movedim(-1, 0)
    frame = _Frame(points, input.shape[2:], padding_mode, bool(align_corners))
    points = frame.to_pixels(points)

    if mode == "nearest":
        nearest = frame.pad(points.detach()).round()
        result = _read(image, frame.indices(nearest.unsqueeze(0)))[0]
        if points.requires_grad:  # The grid's gradient is zero, and not missing.
            result = result + 0 * points[0].sign().unsqueeze(-1)
    else:
        if mode == "bilinear":
            taps, weights = _taps_and_weights(frame.pad(points), FILTERS[mode])
        else:  # The outer taps may be outside although the point is inside, so each is padded by itself.
            taps, weights = _taps_and_weights(points, FILTERS[mode])
            taps = frame.pad(taps)
        indices = frame.indices(taps)
        if axes == 3:  # PyTorch gives 0 for a volume at an infinite coordinate, and NaN for an image.
            weights = weights.where(indices >= 0, 0)
        result = (_read(image, indices) * _corner_weights(weights).unsqueeze(-1)).sum(0)
    return result.mT.contiguous().view(batch, channels, *grid.shape[1:-1]).to(input.dtype)


def _check(input: Tensor, grid: Tensor, mode: str, padding_mode: str) -> None:
    if mode not in MODES:
        raise ValueError(f"grid_sample: mode is {mode!r}: give one of {MODES}")
    if padding_mode not in PADDING_MODES:
        raise ValueError(f"grid_sample: padding_mode is {padding_mode!r}: give one of {PADDING_MODES}")
    has_right_ranks = input.ndim in (4, 5) and grid.ndim == input.ndim
    if not has_right_ranks or len(grid) != len(input) or grid.shape[-1] != input.ndim - 2:
        raise RuntimeError(
            f"grid_sample: a grid of shape {grid.shape} does not suit an input of shape {input.shape}: "
            "give (N, h, w, 2) for (N, C, H, W), or (N, d, h, w, 3) for (N, C, D, H, W)"
        )
    if 0 in input.shape[2:]:
        raise RuntimeError(f"grid_sample: an input of shape {input.shape} has no pixels: give at least one")
    if not input.is_floating_point() or not same_dtype(input.dtype, grid.dtype):
        raise RuntimeError(
            f"grid_sample: the input is {input.dtype} and the grid is {grid.dtype}: convert both to one float dtype"
        )
    if mode == "bicubic" and input.ndim == 5:
        raise RuntimeError('grid_sample: "bicubic" is only for a 4-D input: use "bilinear" for a volume')


class _Frame:
    """An image's pixel coordinates, in which the centres run from 0 to size - 1 along each axis."""

    def __init__(self, like: Tensor, shape: Sequence[int], padding_mode: str, align_corners: bool) -> None:
        self._like = like
        self._padding_mode = padding_mode
        sizes = np.array(shape[::-1]).reshape(-1, 1, 1)
        self._last = like.new_tensor(sizes - 1)
        # The grid's -1 lies at `start`, and its 1 lies `span` further.
        self._start = 0.0 if align_corners else -0.5
        self._span = sizes - 1 if align_corners else sizes

    def to_pixels(self, points: Tensor) -> Tensor:
        """Grid coordinates as pixel coordinates."""
        return (points + 1) * self._like.new_tensor(self._span / 2) + self._start

    def pad(self, points: Tensor) -> Tensor:
        """Move the points that are outside to where their padding comes from. Padding with zeros moves none."""
        if self._padding_mode == "zeros":
            return points
        if self._padding_mode == "reflection":
            period = self._like.new_tensor(2 * self._span)
            phase = (points - self._start).abs().fmod(period)
            points = phase.minimum(period - phase) + self._start
        # Unlike clamp, this gives no gradient on the border itself, and sends NaN to the first pixel.
        points = points.where(points > 0, 0)
        return points.where(points < self._last, self._last)

    def indices(self, taps: Tensor) -> Tensor:
        """Whole coordinates as integers, with -1 for any that is outside."""
        is_inside = (taps >= 0) & (taps <= self._last)
        return taps.where(is_inside, -1).long()


def _taps_and_weights(points: Tensor, polynomials: dict[int, tuple[float, ...]]) -> tuple[Tensor, Tensor]:
    """The pixels that a filter reads along each axis, and their weights. Both are (tap, axis, image, point)."""
    before = points.detach().floor()
    distance = points - before
    offsets = points.new_tensor(list(polynomials)).view(-1, 1, 1, 1)
    by_power = zip(*polynomials.values(), strict=True)
    weights, *coefficients = (points.new_tensor(numbers).view(-1, 1, 1, 1) for numbers in by_power)
    for coefficient in coefficients:
        weights = weights * distance + coefficient
    return before + offsets, weights


def _corner_weights(weights: Tensor) -> Tensor:
    """The weight of each corner, which is a choice of one tap along each axis, as (corner, image, point)."""
    product, *other_axes = weights.unbind(1)
    for along_axis in other_axes:
        product = (along_axis.unsqueeze(1) * product).flatten(0, 1)
    return product


def _read(image: Tensor, indices: Tensor) -> Tensor:
    """The pixel at each corner, as (corner, image, point, channel). One that is outside is 0."""
    table = image.movedim(1, -1).flatten(0, -2)
    rows, *other_axes = indices.unbind(1)
    stride = image.shape[-1]
    for along_axis, size in zip(other_axes, reversed(image.shape[2:-1]), strict=True):
        rows = advance(rows, along_axis.unsqueeze(1), stride=stride).flatten(0, 1)
        stride *= size
    if len(image) > 1:
        rows = advance(rows, positions(rows, len(image), trailing=1), stride=stride)
    # A weight of 0 would not do for those outside: the pixel that is read in their place may be infinite.
    return take_rows(table, rows.clamp_min(0)).where(rows.unsqueeze(-1) >= 0, 0)


@public
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid with which `grid_sample` gives a result of shape `size`, moved by matrices (N, 2, 3) or (N, 3, 4)."""
    shape = as_ints("affine_grid", [size])
    if len(shape) not in (4, 5) or min(shape) < 1:
        raise ValueError(f"affine_grid: size is {shape}: give a positive (N, C, H, W) or (N, C, D, H, W)")
    batch, _, *lengths = shape
    axes = len(lengths)
    if theta.shape != (batch, axes, axes + 1) or not theta.is_floating_point():
        raise ValueError(
            f"affine_grid: theta is {theta.dtype} {theta.shape}: for size {shape}, give floats {batch, axes, axes + 1}"
        )
    centres = np.meshgrid(*(_centres(length, bool(align_corners)) for length in lengths), indexing="ij")
    points = np.stack([*reversed(centres), np.ones(lengths)], axis=-1).reshape(math.prod(lengths), axes + 1)
    return (theta.new_tensor(points) @ theta.mT).reshape(batch, *lengths, axes)


def _centres(length: int, align_corners: bool) -> np.typing.NDArray[np.float64]:
    """The grid coordinates of the pixels along an axis."""
    span = length - 1 if align_corners else length
    return (2.0 * np.arange(length) - (length - 1)) / max(span, 1)
