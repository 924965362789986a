"""Pooling: lay every window out, and reduce over its taps. The stride is the kernel size unless given."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.nn.functional.geometry import Sizes, as_images, like_input, per_axis, slide
from minigrad.ops.creation import positions
from minigrad.ops.linalg.patches import Windows, unfold
from minigrad.ops.shape.arrange import stack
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


def adaptive_avg_pool1d(input: Tensor, output_size: Sizes) -> Tensor:
    """Average (batch, channels, length) down to a given length."""
    return _adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Average (batch, channels, height, width) down to a given size. None keeps an axis as it is."""
    if isinstance(output_size, Sequence) and len(output_size) == 2:
        output_size = [input.size(axis - 2) if size is None else size for axis, size in enumerate(output_size)]
    return _adaptive_avg_pool(2, input, output_size)


def _windows(
    op: str, rank: int, input: Tensor, kernel: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes, ceil: bool
) -> Windows:
    kernel, padding = per_axis(op, "kernel_size", kernel, rank), per_axis(op, "padding", padding, rank, least=0)
    if any(margin > taps // 2 for margin, taps in zip(padding, kernel, strict=True)):
        raise RuntimeError(f"{op}: padding {padding} must be at most half of the kernel size {kernel}")
    stride = kernel if stride is None else per_axis(op, "stride", stride, rank)
    return slide(op, input.shape[-rank:], kernel, stride, padding, per_axis(op, "dilation", dilation, rank), ceil)


def _taps(images: Tensor, windows: Windows, fill: float) -> Tensor:
    """What `unfold` gives. Windows that just tile the image need only a transposition, whose gradient is cheaper."""
    (batch, channels, *_), (rows, columns), (high, wide) = images.shape, windows.places, windows.kernel
    tiles = Windows((rows * high, columns * wide), (rows, columns), (high, wide), (high, wide), (0, 0), (1, 1))
    if windows != tiles:
        return unfold(images, windows=windows, fill=fill)
    return images.reshape(batch, channels, rows, high, columns, wide).permute(0, 1, 3, 5, 2, 4).flatten(2, 3)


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
    values, taps = _taps(images, windows, -math.inf).max(2)
    if not return_indices:
        return like_input(values, input, rank)

    def coordinate(axis: int, tap: Tensor) -> Tensor:
        starts = positions(tap, windows.places[axis], 1 - axis) * windows.stride[axis] - windows.padding[axis]
        return (starts + tap * windows.dilation[axis]).clamp_min(0)

    indices = coordinate(0, taps // windows.kernel[1]) * windows.size[1] + coordinate(1, taps % windows.kernel[1])
    return like_input(values, input, rank), like_input(indices, input, rank)


def _avg_pool(
    rank: int,
    input: Tensor,
    kernel: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
) -> Tensor:
    op = f"avg_pool{rank}d"
    if divisor == 0:
        raise RuntimeError(f"{op}: divisor_override cannot be 0")
    images = as_images(op, input, rank)
    windows = _windows(op, rank, input, kernel, stride, padding, 1, ceil_mode)
    totals = _taps(images, windows, 0.0).sum(2)
    return like_input(totals / (divisor or totals.new_tensor(_counts(windows, count_include_pad))), input, rank)


def _counts(windows: Windows, include_padding: bool) -> Array:
    """How many taps of each window lie in the image, or in the padded image."""
    counts = []
    for size, places, taps, stride, padding, _ in zip(*windows, strict=True):
        starts, margin = np.arange(places) * stride - padding, padding if include_padding else 0
        counts.append(np.minimum(starts + taps, size + margin) - np.maximum(starts, -margin))
    return np.outer(counts[0], counts[1])


def _adaptive_avg_pool(rank: int, input: Tensor, output_size: Any) -> Tensor:
    op = f"adaptive_avg_pool{rank}d"
    result = as_images(op, input, rank)
    for dim, count in enumerate(per_axis(op, "output_size", output_size, rank), start=4 - rank):
        size = result.shape[dim]
        if size % count == 0:
            result = result.unflatten(dim, (count, size // count)).mean(dim + 1)
        else:  # The bins overlap, and differ in size.
            bins = [(n * size // count, math.ceil((n + 1) * size / count)) for n in range(count)]
            result = stack([result.narrow(dim, start, stop - start).mean(dim) for start, stop in bins], dim)
    return like_input(result, input, rank)
