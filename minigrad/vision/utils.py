"""Showing a batch of images as one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import IO, Any

from PIL import Image

from minigrad.autograd.modes import no_grad
from minigrad.core.layout import ceil_div
from minigrad.nn import functional as F
from minigrad.ops.shape.join import stack
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor

__all__ = ["make_grid", "save_image"]


@no_grad()
def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """Lay (batch, channels, height, width) out as one image, `nrow` to a row. Grey images get three channels.

    `normalize` maps `value_range`, or else the range of all images or with `scale_each` of each, to 0 to 1.
    """
    images = tensor if is_tensor(tensor) else stack(tensor)  # type: ignore[arg-type]
    if not 2 <= images.ndim <= 4 or not images.numel() or nrow < 1 or padding < 0:
        raise ValueError(f"make_grid: got {images.shape} and nrow={nrow}: give (batch, channels, height, width)")
    images = images.reshape((1,) * (4 - images.ndim) + images.shape)
    if images.shape[1] == 1:
        images = images.repeat(1, 3, 1, 1)
    if normalize:
        dims = (1, 2, 3) if scale_each else None
        low, high = (
            map(images.new_tensor, value_range) if value_range else (images.amin(dims, True), images.amax(dims, True))
        )
        images = (images.clamp(low, high) - low) / (high - low).clamp_min(1e-5)
    if len(images) == 1:
        return images[0]

    columns = min(nrow, len(images))
    rows = ceil_div(len(images), columns)
    cells = F.pad(images, (padding, 0, padding, 0, 0, 0, 0, rows * columns - len(images)), value=pad_value)
    _, channels, height, width = cells.shape
    grid = cells.unflatten(0, (rows, columns)).permute(2, 0, 3, 1, 4).reshape(channels, rows * height, columns * width)
    return F.pad(grid, (0, padding, 0, padding), value=pad_value)


@no_grad()
def save_image(
    tensor: Tensor | Sequence[Tensor], fp: str | os.PathLike[str] | IO[bytes], format: str | None = None, **kwargs: Any
) -> None:
    """Write an image whose numbers are from 0 to 1, or the `make_grid` of several, with its options."""
    levels = (make_grid(tensor, **kwargs).cpu().float() * 255 + 0.5).nan_to_num().clamp(0, 255)
    Image.fromarray(levels.permute(1, 2, 0).byte().numpy()).save(fp, format)
