"""Pooling: the largest or the mean of each window. The stride is the kernel size unless given."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.graph.queue import wants_plain_ops
from minigrad.nn.functional.geometry import Sizes, as_images, from_images, per_axis, slide
from minigrad.ops.creation import positions
from minigrad.ops.indexing.rows import pick
from minigrad.ops.linalg.patches import Windows, unfold, unfolded
from minigrad.ops.reductions import pooling as ops
from minigrad.tensor import Tensor


def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window of (batch, channels, length), and on request its position."""
    return max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window of (batch, channels, height, width), and on request its flat position."""
    return max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of (batch, channels, length)."""
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of (batch, channels, height, width), or its sum over `divisor_override`."""
    return _avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def _windows(
    op: str,
    rank: int,
    input: Tensor,
    kernel: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> Windows:
    kernel = per_axis(op, "kernel_size", kernel, rank)
    padding = per_axis(op, "padding", padding, rank, least=0)
    if any(margin > taps // 2 for margin, taps in zip(padding, kernel, strict=True)):
        raise RuntimeError(f"{op}: padding {padding} must be at most half of the kernel size {kernel}")
    stride = kernel if stride is None else per_axis(op, "stride", stride, rank)
    dilation = per_axis(op, "dilation", dilation, rank)
    return slide(op, input.shape[-rank:], kernel, stride, padding, dilation, ceil_mode)


def _unfold_windows(images: Tensor, windows: Windows, fill: float) -> Tensor:
    """The windows as (batch, channels, taps, rows, columns), with `fill` for the taps that lie outside the image."""
    rows, columns = windows.places
    kernel_height, kernel_width = windows.kernel
    tiling = Windows(
        size=(rows * kernel_height, columns * kernel_width),
        places=windows.places,
        kernel=windows.kernel,
        stride=windows.kernel,
        padding=(0, 0),
        dilation=(1, 1),
    )
    if windows != tiling:
        return unfold(images, windows=windows, fill=fill)
    # Windows that exactly tile the image need only a transposition, whose gradient is cheaper than unfold's.
    batch, channels = images.shape[:2]
    tiles = images.reshape(batch, channels, rows, kernel_height, columns, kernel_width)
    return tiles.permute(0, 1, 3, 5, 2, 4).flatten(2, 3)


def max_pool(
    rank: int,
    input: Tensor,
    kernel: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    """Max pooling along `rank` axes. The first of equal elements gets the gradient."""
    op = f"max_pool{rank}d"
    images = as_images(op, input, rank)
    windows = _windows(op, rank, input, kernel, stride, padding, dilation, ceil_mode)
    if ops.can_pool_directly(windows) and not wants_plain_ops():
        values, taps = ops.max_pool(images, windows=windows)
    else:
        values, taps = _max_of_patches(images, windows)
    if not return_indices:
        return from_images(values, input, rank)
    return from_images(values, input, rank), from_images(_flat_indices(taps, windows), input, rank)


def _max_of_patches(images: Tensor, windows: Windows) -> tuple[Tensor, Tensor]:
    patches = _unfold_windows(images, windows, fill=-math.inf)
    taps = patches.argmax(dim=2)
    if any(windows.padding):  # In a window that is all -inf the first tap wins, and that may lie in the padding.
        is_inside = unfolded(np.ones((1, 1, *windows.size), bool), windows, False)
        taps = taps.maximum(taps.new_tensor(is_inside.argmax(2)))
    return pick(patches, taps, dim=2), taps


def _flat_indices(taps: Tensor, windows: Windows) -> Tensor:
    """Given one tap of each window, its position in the flattened image."""

    def coordinate(axis: int, offset: Tensor) -> Tensor:
        window_numbers = positions(offset, windows.places[axis], trailing=1 - axis)
        starts = window_numbers * windows.stride[axis] - windows.padding[axis]
        # A dilated window may step over the whole image, and then its tap lies in the padding.
        return (starts + offset * windows.dilation[axis]).clamp_min(0)

    _, kernel_width = windows.kernel
    _, image_width = windows.size
    row = coordinate(0, taps // kernel_width)
    column = coordinate(1, taps % kernel_width)
    return row * image_width + column


def _avg_pool(
    rank: int,
    input: Tensor,
    kernel: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Tensor:
    op = f"avg_pool{rank}d"
    if divisor_override == 0:
        raise RuntimeError(f"{op}: divisor_override cannot be 0")
    images = as_images(op, input, rank)
    windows = _windows(op, rank, input, kernel, stride, padding, dilation=1, ceil_mode=ceil_mode)
    totals = _unfold_windows(images, windows, fill=0.0).sum(dim=2)
    if divisor_override:
        return from_images(totals / divisor_override, input, rank)
    counts = np.outer(_tap_counts(windows, 0, count_include_pad), _tap_counts(windows, 1, count_include_pad))
    divisor = int(counts.max()) if counts.min() == counts.max() else totals.new_tensor(counts)
    return from_images(totals / divisor, input, rank)


def _tap_counts(windows: Windows, axis: int, include_padding: bool) -> Array:
    """How many taps of each window along `axis` lie in the image, or in the padded image."""
    starts = np.arange(windows.places[axis]) * windows.stride[axis] - windows.padding[axis]
    stops = starts + windows.kernel[axis]
    margin = windows.padding[axis] if include_padding else 0
    return np.asarray(np.minimum(stops, windows.size[axis] + margin) - np.maximum(starts, -margin))
