"""Convolutions: from PyTorch's arguments to windows, and to the ops that slide filters over them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from minigrad.core.dtypes import same_dtype
from minigrad.core.layout import Shape
from minigrad.nn.functional.geometry import Sizes, as_images, from_images, per_axis, slide, spans, with_two_axes
from minigrad.ops.linalg import convolution as ops
from minigrad.ops.linalg.patches import Windows
from minigrad.tensor import Tensor


class Margin(NamedTuple):
    """The padding at the two ends of one axis."""

    before: int
    after: int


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
    channels = images.shape[1]
    out_channels = len(weight)
    _check_input(op, input, weight, channels, wanted=weight.shape[1] * groups)
    _check_bias(op, bias, out_channels)

    size = input.shape[-rank:]
    kernel = weight.shape[2:]
    stride = per_axis(op, "stride", stride, rank)
    dilation = per_axis(op, "dilation", dilation, rank)
    before = tuple(margin.before for margin in margins(op, padding, kernel, stride, dilation))
    if padding == "same":  # `slide` pads both ends alike, but an even kernel needs one more at the far end.
        windows = with_two_axes(Windows(size, size, kernel, stride, before, dilation))
    else:
        windows = slide(op, size, kernel, stride, before, dilation)

    filters = weight if rank == 2 else weight.unsqueeze(2)
    result = ops.convolve(images, filters, windows=windows, groups=groups)
    if bias is not None:
        result = result + bias.reshape(out_channels, 1, 1)
    return from_images(result, input, rank)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of `conv1d`: each entry stamps the filters (channels, outputs / groups, taps)."""
    return convolve_transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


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
    return convolve_transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


def convolve_transposed(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> Tensor:
    """A transposed convolution along `rank` axes."""
    op = f"conv_transpose{rank}d"
    images = as_images(op, input, rank)
    _check_weight(op, rank, weight, groups)
    channels, places = images.shape[1], input.shape[-rank:]
    out_channels = weight.shape[1] * groups
    _check_input(op, input, weight, channels, wanted=len(weight))
    _check_bias(op, bias, out_channels)

    kernel = weight.shape[2:]
    stride = per_axis(op, "stride", stride, rank)
    dilation = per_axis(op, "dilation", dilation, rank)
    padding = per_axis(op, "padding", padding, rank, least=0)
    output_padding = per_axis(op, "output_padding", output_padding, rank, least=0)
    if any(extra >= max(step, gap) for extra, step, gap in zip(output_padding, stride, dilation, strict=True)):
        raise RuntimeError(
            f"{op}: output_padding {output_padding} must be below the stride {stride} or dilation {dilation}"
        )
    smallest = transposed_size(places, kernel, stride, padding, dilation)
    size = tuple(length + extra for length, extra in zip(smallest, output_padding, strict=True))
    if min(*size, *places) < 1:
        raise RuntimeError(f"{op}: the input {input.shape} leaves an output of {size}: use less padding")

    # Each pixel of the input makes one window of the output.
    windows = with_two_axes(Windows(size, tuple(places), kernel, stride, padding, dilation))
    filters = weight if rank == 2 else weight.unsqueeze(2)
    result = ops.convolve_transposed(images, filters, windows=windows, groups=groups)
    if bias is not None:
        result = result + bias.reshape(out_channels, 1, 1)
    return from_images(result, input, rank)


def transposed_size(size: Sequence[int], kernel: Shape, stride: Shape, padding: Shape, dilation: Shape) -> list[int]:
    """The size of a transposed convolution's output, before `output_padding` is added."""
    axes = zip(size, stride, spans(kernel, dilation), padding, strict=True)
    return [(length - 1) * step + span - 2 * margin for length, step, span, margin in axes]


def margins(op: str, padding: Sizes | str, kernel: Shape, stride: Shape, dilation: Shape) -> list[Margin]:
    """The padding before and after each axis. "valid" is none, and "same" keeps the size."""
    if not isinstance(padding, str):
        return [Margin(amount, amount) for amount in per_axis(op, "padding", padding, len(kernel), least=0)]
    if padding == "valid":
        return [Margin(0, 0)] * len(kernel)
    if padding != "same":
        raise ValueError(f'{op}: padding is {padding!r}: give integers, "same" or "valid"')
    if max(stride) > 1:
        raise ValueError(f'{op}: padding "same" cannot keep the size with stride {stride}: give integers')
    return [Margin((span - 1) // 2, span // 2) for span in spans(kernel, dilation)]


def _check_weight(op: str, rank: int, weight: Tensor, groups: int) -> None:
    if weight.ndim != rank + 2 or 0 in weight.shape[2:]:
        raise RuntimeError(f"{op}: the weight is {weight.shape}: give {rank + 2} dimensions, and at least one tap")
    if groups < 1 or len(weight) % groups:
        raise RuntimeError(f"{op}: the weight {weight.shape} cannot be split into {groups} groups")


def _check_input(op: str, input: Tensor, weight: Tensor, channels: int, wanted: int) -> None:
    if not same_dtype(input.dtype, weight.dtype):
        raise RuntimeError(f"{op}: the input is {input.dtype} and the weight {weight.dtype}: convert one with to()")
    if channels != wanted:
        raise RuntimeError(
            f"{op}: the input {input.shape} has {channels} channels, but the weight {weight.shape} needs {wanted}"
        )


def _check_bias(op: str, bias: Tensor | None, out_channels: int) -> None:
    if bias is not None and bias.shape != (out_channels,):
        raise RuntimeError(f"{op}: the bias is {bias.shape}: give one for each of the {out_channels} output channels")
