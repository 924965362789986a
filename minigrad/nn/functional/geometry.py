"""From PyTorch's arguments to the sliding windows of convolutions and pooling.

`rank` is the number of axes that a window slides along: 1 for a signal, and 2 for an image. A signal is treated as an
image with one row, so one geometry serves both. A "tap" is one position within a window.
"""

from __future__ import annotations

from collections.abc import Sequence

from minigrad.core.layout import Shape, as_ints, ceil_div
from minigrad.ops.linalg.patches import Windows
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor

Sizes = int | Sequence[int]


def per_axis(op: str, name: str, sizes: Sizes, rank: int, least: int = 1) -> Shape:
    """One size for each of `rank` axes, from that many or from a single one."""
    given = as_ints(op, [sizes])
    if len(given) not in (1, rank) or min(given) < least:
        raise ValueError(f"{op}: {name} is {sizes}: give an integer of at least {least}, or one for each axis")
    return given if len(given) == rank else given * rank


def as_images(op: str, input: Tensor, rank: int) -> Tensor:
    """The input, which has `rank` axes and may lack the batch, as (batch, channels, height, width)."""
    if not is_tensor(input) or not input.is_floating_point():
        got = input.dtype if is_tensor(input) else type(input).__name__
        raise TypeError(f"{op}: the input is {got}: give a tensor of floats")
    if input.ndim not in (rank + 1, rank + 2):
        axes = "length" if rank == 1 else "height, width"
        raise RuntimeError(f"{op}: the input is {input.shape}: give (batch, channels, {axes}) or (channels, {axes})")
    batch = input if input.ndim == rank + 2 else input.unsqueeze(0)
    return batch if rank == 2 else batch.unsqueeze(2)


def from_images(images: Tensor, input: Tensor, rank: int) -> Tensor:
    """Take away the dimensions that `as_images` added to `input`."""
    batch = images if rank == 2 else images.squeeze(2)
    return batch if input.ndim == rank + 2 else batch.squeeze(0)


def with_two_axes(windows: Windows) -> Windows:
    """Windows over a signal, as windows over an image with one row. Those over an image are returned as they are."""
    if len(windows.size) == 2:
        return windows
    return Windows(
        size=(1, *windows.size),
        places=(1, *windows.places),
        kernel=(1, *windows.kernel),
        stride=(1, *windows.stride),
        padding=(0, *windows.padding),
        dilation=(1, *windows.dilation),
    )


def spans(kernel: Shape, dilation: Shape) -> Shape:
    """How far a window reaches along each axis."""
    return tuple((taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation, strict=True))


def slide(
    op: str, size: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape, ceil_mode: bool = False
) -> Windows:
    """The windows that fit in a padded image. With `ceil_mode`, the last may hang over its end."""
    places = []
    for length, span, step, margin in zip(size, spans(kernel, dilation), stride, padding, strict=True):
        room = length + 2 * margin - span  # How far the first window can move.
        if ceil_mode:
            count = ceil_div(room, step) + 1
            last_start = (count - 1) * step - margin
            if last_start >= length:  # That window would hold nothing of the image.
                count -= 1
        else:
            count = room // step + 1
        places.append(count)
    if min(*places, *size) < 1:
        raise RuntimeError(
            f"{op}: a window of {spans(kernel, dilation)} does not fit in an input of {size} with padding {padding}: "
            "use a smaller kernel or more padding"
        )
    return with_two_axes(Windows(size, tuple(places), kernel, stride, padding, dilation))
