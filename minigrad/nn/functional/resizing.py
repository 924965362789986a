"""Resizing signals, images and volumes. An axis is resized at a time: each output is a weighted sum of a few taps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core.dtypes import Array, float32, int64
from minigrad.core.layout import as_ints, replaced
from minigrad.nn.functional.adaptive_pooling import average_bins
from minigrad.ops.common import public
from minigrad.tensor import Tensor

# The modes that blend neighbours, and how many axes each takes.
_BLENDING = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
_MODES = ("nearest", "nearest-exact", "area", *_BLENDING)


@public
def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the axes after (batch, channels) to `size`, or by `scale_factor`.

    With `align_corners`, the centres of the corner pixels stay in place, and otherwise their outer edges do.
    `recompute_scale_factor` places the samples by the rounded size. `antialias` blurs an image that shrinks.
    """
    _check_mode(input, mode, align_corners, antialias)
    sizes, factors = _sizes_and_factors(input, size, scale_factor, recompute_scale_factor)
    # PyTorch places the samples in the input's precision, and that decides which pixel is the nearest.
    precision = np.promote_types(input.dtype, float32)
    result = input if input.is_floating_point() or mode.startswith("nearest") else input.float()
    for dim, count, factor in zip(range(2, input.ndim), sizes, factors, strict=True):
        length = input.shape[dim]
        step = length / count if factor is None else 1 / factor  # From one new pixel to the next, in old pixels.
        if align_corners:
            step = (length - 1) / (count - 1) if count > 1 else 0
        elif mode == "nearest" and count in (length, 2 * length) and len(sizes) == 2 and sum(sizes) <= 128:
            # For so small an image, PyTorch ignores what rounding took from the factor.
            step = length / count
        if count == length and (antialias or mode.endswith("linear")):  # PyTorch skips these, whatever the factor.
            continue
        if mode == "area":
            result = average_bins(result, dim, count)
        elif mode in _BLENDING:
            taps = _blurring_taps if antialias else _taps
            result = _blend(result, dim, *taps(length, count, precision.type(step), mode, bool(align_corners)))
        else:
            result = _nearest(result, dim, count, np.float32(step), is_exact=mode == "nearest-exact")
    if result.dtype != input.dtype:
        return result.round().clamp(0, 255).to(input.dtype)
    return result.clone() if result._cell is input._cell else result.contiguous()


upsample = interpolate  # Its older name.


def _check_mode(input: Tensor, mode: str, align_corners: bool | None, antialias: bool) -> None:
    axes = input.ndim - 2
    if mode not in _MODES:
        raise NotImplementedError(f"interpolate: mode is {mode!r}: give one of {_MODES}")
    if not 1 <= axes <= 3 or _BLENDING.get(mode, axes) != axes or 0 in input.shape[1:]:
        wanted = _BLENDING.get(mode, "1 to 3")
        raise NotImplementedError(f"interpolate: got {input.shape}: {mode!r} takes a batch, channels and {wanted} axes")
    if align_corners is not None and mode not in _BLENDING:
        raise ValueError(f"interpolate: {mode!r} takes no align_corners: leave it out")
    if antialias and _BLENDING.get(mode) != 2:
        raise ValueError(f'interpolate: {mode!r} takes no antialias: use "bilinear" or "bicubic"')
    if not input.is_floating_point() and input.dtype != np.uint8:
        raise TypeError(f"interpolate: the input is {input.dtype}: convert it with float()")


def _sizes_and_factors(
    input: Tensor, size: Any, scale_factor: Any, recompute: bool | None
) -> tuple[Sequence[int], Sequence[float | None]]:
    """The size of each new axis, and the factor by which its samples are placed, if not by that size."""
    lengths = input.shape[2:]
    if (size is None) == (scale_factor is None) or (recompute and size is not None):
        raise ValueError("interpolate: give either size or scale_factor, and recompute_scale_factor only with that")
    given = scale_factor if size is None else size
    each = list(given) if isinstance(given, (list, tuple)) else [given] * len(lengths)
    if len(each) != len(lengths):
        raise ValueError(f"interpolate: got {given} for the axes {lengths}: give one number, or one for each")
    factors: Sequence[float | None] = [None] * len(lengths)
    if size is None:
        factors = factors if recompute else [float(factor) for factor in each]
        each = [math.floor(length * float(factor)) for length, factor in zip(lengths, each, strict=True)]
    sizes = as_ints("interpolate", [each])
    if min(sizes) < 1:
        raise RuntimeError(f"interpolate: the axes {lengths} would become {sizes}: give sizes of 1 or more")
    return sizes, factors


def _nearest(x: Tensor, dim: int, count: int, step: np.float32, is_exact: bool) -> Tensor:
    length = x.shape[dim]
    places = np.arange(count, dtype=float32) + (0.5 if is_exact else 0)
    taps = (places * step).astype(int64).clip(max=length - 1)
    repeats = count // length
    if np.array_equal(taps, np.arange(length).repeat(repeats)):  # This gradient is a plain sum, and needs no scatter.
        repeated = x.unsqueeze(dim + 1)
        return repeated.expand(replaced(repeated.shape, dim + 1, repeats)).flatten(dim, dim + 1)
    return x.index_select(dim, x.new_tensor(taps, dtype=int64))


def _taps(length: int, count: int, step: Any, mode: str, align_corners: bool) -> tuple[Array, Array]:
    """The positions and the weights of the taps, each as (outputs, taps)."""
    outputs = np.arange(count, dtype=step.dtype)[:, None]
    centres = outputs * step if align_corners else (outputs + 0.5) * step - 0.5
    if mode == "bicubic":
        places = np.floor(centres) + np.arange(-1, 3)
        return places.clip(0, length - 1), _cubic(places - centres, -0.75)
    centres = centres.clip(min=0)
    places = np.floor(centres) + np.arange(2)
    return places.clip(0, length - 1), _triangle(places - centres)


def _blurring_taps(length: int, count: int, step: Any, mode: str, align_corners: bool) -> tuple[Array, Array]:
    """As Pillow resizes: the filter widens as the image shrinks, and what lies outside the image is left out."""
    stretch = max(float(step), 1)
    reach = stretch * (2 if mode == "bicubic" else 1)
    centres = (np.arange(count)[:, None] + 0.5) * step
    places = np.floor(centres - reach + 0.5) + np.arange(math.ceil(2 * reach) + 1)
    distances = (places + 0.5 - centres) / stretch
    weights = _cubic(distances, -0.5) if mode == "bicubic" else _triangle(distances)
    weights *= (places >= 0) & (places < length)
    return places.clip(0, length - 1), weights / weights.sum(1, keepdims=True)


def _triangle(distances: Array) -> Array:
    return np.asarray(np.maximum(1 - np.abs(distances), 0))


def _cubic(distances: Array, slope: float) -> Array:
    """Keys's filter, which has this slope at a distance of 1."""
    d = np.abs(distances)
    near = ((slope + 2) * d - (slope + 3)) * d * d + 1
    far = slope * (((d - 5) * d + 8) * d - 4)
    return np.where(d <= 1, near, far * (d < 2))


def _blend(x: Tensor, dim: int, places: Array, weights: Array) -> Tensor:
    taps = x.index_select(dim, x.new_tensor(places.T.ravel(), dtype=int64)).unflatten(dim, places.T.shape)
    trailing_ones = (1,) * (x.ndim - dim - 1)
    return (taps * x.new_tensor(weights.T).reshape(*weights.T.shape, *trailing_ones)).sum(dim)


@public
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Spread each factor² channels of (..., channels, height, width) over a square of pixels."""
    factor = upscale_factor
    if input.ndim < 3 or factor < 1 or input.shape[-3] % factor**2:
        raise RuntimeError(f"pixel_shuffle: got {input.shape} and {factor}: the channels must divide by its square")
    *batch, channels, height, width = input.shape
    squares = input.reshape(*batch, channels // factor**2, factor, factor, height, width)
    return squares.movedim((-4, -3), (-3, -1)).clone().reshape(*squares.shape[:-4], height * factor, width * factor)


@public
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The reverse of `pixel_shuffle`."""
    factor = downscale_factor
    if input.ndim < 3 or factor < 1 or input.shape[-2] % factor or input.shape[-1] % factor:
        raise RuntimeError(f"pixel_unshuffle: got {input.shape} and {factor}: the height and width must divide by it")
    *batch, channels, height, width = input.shape
    squares = input.reshape(*batch, channels, height // factor, factor, width // factor, factor)
    return squares.movedim((-3, -1), (-4, -3)).clone().flatten(-5, -3)
