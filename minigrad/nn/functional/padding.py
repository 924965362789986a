"""Growing and cropping a tensor at its edges."""

from __future__ import annotations

from collections.abc import Sequence

from minigrad.core.layout import as_ints, replaced
from minigrad.ops.shape.join import cat
from minigrad.tensor import Tensor

MODES = ("constant", "reflect", "replicate", "circular")


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Add elements before and after the last dimension, then the one before it, and so on. Negative amounts crop.

    The mode "constant" adds `value`; "reflect" mirrors about the edge; "replicate" repeats it; "circular" wraps around.
    """
    amounts = as_ints("pad", [pad])
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        raise RuntimeError(f"pad: got {amounts} for shape {input.shape}: give one pair for each of its last dimensions")
    if mode not in MODES:
        raise ValueError(f"pad: mode is {mode!r}: give one of {MODES}")
    if value and mode != "constant":
        raise RuntimeError(f'pad: the mode {mode!r} takes no value: use "constant"')
    result = input
    for pair in range(len(amounts) // 2):
        dim = input.ndim - 1 - pair
        before = amounts[2 * pair]
        after = amounts[2 * pair + 1]
        if before or after:
            result = _pad_along(result, dim, before, after, mode, value or 0)
    return input.clone() if result is input else result


def _pad_along(x: Tensor, dim: int, before: int, after: int, mode: str, value: float) -> Tensor:
    cropped = _crop(x, dim, max(-before, 0), max(-after, 0))
    source = cropped if mode == "circular" else x  # Only wrapping around ignores the elements that were cropped.
    _check_width(source.shape[dim], max(before, after), mode)
    parts = [cropped]
    if before > 0:
        parts.insert(0, _border(source, dim, before, mode, value, at_start=True))
    if after > 0:
        parts.append(_border(source, dim, after, mode, value, at_start=False))
    return cat(parts, dim)


def _crop(x: Tensor, dim: int, from_start: int, from_end: int) -> Tensor:
    size = x.shape[dim]
    removed = from_start + from_end
    if removed > size:
        raise RuntimeError(f"pad: cannot crop {removed} elements from a dimension of size {size}")
    return x.narrow(dim, from_start, size - removed)


def _check_width(size: int, width: int, mode: str) -> None:
    """Raise unless a dimension of this size has the elements that `width` of padding copies."""
    if mode == "constant" or width <= 0:
        return
    needed = {"reflect": width + 1, "circular": width, "replicate": 1}
    if size < needed[mode]:
        raise RuntimeError(f"pad: a dimension of size {size} is too short for {width} elements of {mode!r} padding")


def _border(x: Tensor, dim: int, width: int, mode: str, value: float, *, at_start: bool) -> Tensor:
    """The `width` entries to add at the start or the end of `dim`."""
    size = x.shape[dim]
    shape = replaced(x.shape, dim, width)
    if mode == "constant":
        return x.new_full(shape, value)
    if mode == "replicate":
        edge = 0 if at_start else size - 1
        return x.narrow(dim, edge, 1).expand(shape)
    if mode == "reflect":
        first = 1 if at_start else size - 1 - width
        return x.narrow(dim, first, width).flip(dim)
    first = size - width if at_start else 0  # "circular" copies from the opposite end.
    return x.narrow(dim, first, width)
