"""The sliding windows of images as columns, and back."""

from __future__ import annotations

import math

from minigrad.nn.functional.geometry import Sizes, as_images, from_images, per_axis, slide
from minigrad.ops.linalg import patches as ops
from minigrad.tensor import Tensor


def unfold(input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1) -> Tensor:
    """From (batch, channels, height, width) to (batch, channels * taps, windows)."""
    images = as_images("unfold", input, 2)
    windows = _windows("unfold", images.shape[2:], kernel_size, dilation, padding, stride)
    return from_images(ops.unfold(images, windows=windows).flatten(1, 2), input, 2).flatten(-2)


def fold(
    input: Tensor, output_size: Sizes, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """The reverse of `unfold`, which adds up where windows overlap."""
    windows = _windows("fold", output_size, kernel_size, dilation, padding, stride)
    taps, count = math.prod(windows.kernel), math.prod(windows.places)
    if input.ndim not in (2, 3) or input.shape[-2] % taps or input.shape[-1] != count:
        raise RuntimeError(f"fold: the input is {input.shape}: give (batch, channels * {taps}, {count})")
    columns = input.unflatten(-1, windows.places)
    patches = as_images("fold", columns, 2).unflatten(1, (input.shape[-2] // taps, taps))
    return from_images(ops.fold(patches, windows=windows), columns, 2)


def _windows(op: str, size: Sizes, kernel: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) -> ops.Windows:
    return slide(
        op,
        per_axis(op, "the size of the image", size, 2),
        per_axis(op, "kernel_size", kernel, 2),
        per_axis(op, "stride", stride, 2),
        per_axis(op, "padding", padding, 2, least=0),
        per_axis(op, "dilation", dilation, 2),
    )
