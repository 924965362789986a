"""Growing and cropping a tensor at its edges."""

from __future__ import annotations

from collections.abc import Sequence

from minigrad.core.layout import as_ints, replaced
from minigrad.ops.shape.arrange import cat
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
    for back, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        if before or after:
            result = _pad_along(result, input.ndim - 1 - back, before, after, mode, value or 0)
    return input.clone() if result is input else result


def _pad_along(x: Tensor, dim: int, before: int, after: int, mode: str, value: float) -> Tensor:
    size = x.shape[dim]
    start, kept = max(-before, 0), size + min(before, 0) + min(after, 0)
    if kept < 0:
        raise RuntimeError(f"pad: cannot crop {size - kept} elements from a dimension of size {size}")
    middle = x.narrow(dim, start, kept)
    if mode == "circular":
        x, size = middle, kept
    widest = max(before, after)
    if mode != "constant" and widest > 0 and size < {"reflect": widest + 1, "circular": widest, "replicate": 1}[mode]:
        raise RuntimeError(f"pad: a dimension of size {size} is too short for {widest} elements of {mode!r} padding")

    def margin(width: int, is_before: bool) -> list[Tensor]:
        if width <= 0:
            return []
        if mode == "constant":
            return [x.new_full(replaced(x.shape, dim, width), value)]
        if mode == "replicate":
            return [x.narrow(dim, 0 if is_before else size - 1, 1).expand(replaced(x.shape, dim, width))]
        if mode == "reflect":
            return [x.narrow(dim, 1 if is_before else size - 1 - width, width).flip(dim)]
        return [x.narrow(dim, size - width if is_before else 0, width)]

    return cat([*margin(before, True), middle, *margin(after, False)], dim)
