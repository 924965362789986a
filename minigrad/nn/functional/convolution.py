"""Convolutions: lay every window out as a column, and multiply by the weights."""

from __future__ import annotations

import math

from minigrad.core.layout import Shape
from minigrad.nn.functional.geometry import Sizes, as_images, like_input, per_axis, planar, slide, spans
from minigrad.ops.linalg.patches import Windows, fold, unfold
from minigrad.tensor import Tensor


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (outputs, channels / groups, taps) along signals (batch, channels, length)."""
    return convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (outputs, channels / groups, rows, columns) over images (batch, channels, height, width)."""
    return convolve(2, input, weight, bias, stride, padding, dilation, groups)


def convolve(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    """A convolution along `rank` axes."""
    op = f"conv{rank}d"
    images = as_images(op, input, rank)
    _check_weight(op, rank, weight, groups)
    (batch, channels, *_), outputs = images.shape, len(weight)
    _check_channels(op, input, weight, bias, channels, weight.shape[1] * groups, outputs)

    size, kernel = input.shape[-rank:], weight.shape[2:]
    stride, dilation = per_axis(op, "stride", stride, rank), per_axis(op, "dilation", dilation, rank)
    before = tuple(first for first, _ in margins(op, padding, kernel, stride, dilation))
    if padding == "same":  # An even kernel needs one more after the image than before it.
        windows = planar(Windows(size, size, kernel, stride, before, dilation))
    else:
        windows = slide(op, size, kernel, stride, before, dilation)

    depth = math.prod(weight.shape[1:])
    columns = unfold(images, windows=windows).reshape(batch, groups, depth, math.prod(windows.places))
    result = (weight.reshape(groups, outputs // groups, depth) @ columns).reshape(batch, outputs, *windows.places)
    return like_input(result if bias is None else result + bias.reshape(outputs, 1, 1), input, rank)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of `conv2d`: each pixel stamps the filters (channels, outputs / groups, rows, columns)."""
    op = "conv_transpose2d"
    images = as_images(op, input, 2)
    _check_weight(op, 2, weight, groups)
    (batch, channels, *places), outputs, kernel = images.shape, weight.shape[1] * groups, weight.shape[2:]
    _check_channels(op, input, weight, bias, channels, len(weight), outputs)

    stride, dilation = per_axis(op, "stride", stride, 2), per_axis(op, "dilation", dilation, 2)
    padding, extra = per_axis(op, "padding", padding, 2, 0), per_axis(op, "output_padding", output_padding, 2, 0)
    if any(more >= max(step, gap) for more, step, gap in zip(extra, stride, dilation, strict=True)):
        raise RuntimeError(f"{op}: output_padding {extra} must be below the stride {stride} or dilation {dilation}")
    axes = zip(places, stride, spans(kernel, dilation), padding, extra, strict=True)
    size = tuple((count - 1) * step + span - 2 * margin + more for count, step, span, margin, more in axes)
    if min(*size, *places) < 1:
        raise RuntimeError(f"{op}: the input {input.shape} leaves an output of {size}: use less padding")

    filters = weight.reshape(groups, channels // groups, math.prod(weight.shape[1:])).mT
    stamps = filters @ images.reshape(batch, groups, channels // groups, math.prod(places))
    windows = Windows(size, tuple(places), kernel, stride, padding, dilation)
    result = fold(stamps.reshape(batch, outputs, math.prod(kernel), *places), windows=windows)
    return like_input(result if bias is None else result + bias.reshape(outputs, 1, 1), input, 2)


def margins(op: str, padding: Sizes | str, kernel: Shape, stride: Shape, dilation: Shape) -> list[tuple[int, int]]:
    """The padding before and after each axis. "valid" is none, and "same" keeps the size."""
    if not isinstance(padding, str):
        return [(margin, margin) for margin in per_axis(op, "padding", padding, len(kernel), least=0)]
    if padding not in ("same", "valid"):
        raise ValueError(f'{op}: padding is {padding!r}: give integers, "same" or "valid"')
    if padding == "same" and max(stride) > 1:
        raise ValueError(f'{op}: padding "same" cannot keep the size with stride {stride}: give integers')
    return [((span - 1) // 2, span // 2) if padding == "same" else (0, 0) for span in spans(kernel, dilation)]


def _check_weight(op: str, rank: int, weight: Tensor, groups: int) -> None:
    if weight.ndim != rank + 2 or 0 in weight.shape[2:]:
        raise RuntimeError(f"{op}: the weight is {weight.shape}: give {rank + 2} dimensions, and at least one tap")
    if groups < 1 or len(weight) % groups:
        raise RuntimeError(f"{op}: the weight {weight.shape} cannot be split into {groups} groups")


def _check_channels(
    op: str, input: Tensor, weight: Tensor, bias: Tensor | None, channels: int, wanted: int, outputs: int
) -> None:
    if channels != wanted:
        raise RuntimeError(
            f"{op}: the input {input.shape} has {channels} channels, but the weight {weight.shape} needs {wanted}"
        )
    if bias is not None and bias.shape != (outputs,):
        raise RuntimeError(f"{op}: the bias is {bias.shape}: give one for each of the {outputs} output channels")
