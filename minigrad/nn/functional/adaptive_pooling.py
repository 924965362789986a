"""Adaptive pooling: the mean or the largest of each of a given number of bins."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core.dtypes import Array, bool_, int64
from minigrad.nn.functional.geometry import Sizes, as_images, from_images, per_axis
from minigrad.ops.common import at_least_float32
from minigrad.tensor import Tensor


def adaptive_avg_pool1d(input: Tensor, output_size: Sizes) -> Tensor:
    """Average (batch, channels, length) down to a given length."""
    return _adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Average (batch, channels, height, width) down to a given size. None keeps an axis as it is."""
    return _adaptive_avg_pool(2, input, output_size)


def adaptive_max_pool1d(input: Tensor, output_size: Sizes, return_indices: bool = False) -> Any:
    """The largest element of each of so many bins of (batch, channels, length), and on request its position."""
    return _adaptive_max_pool(1, input, output_size, return_indices)


def adaptive_max_pool2d(input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False) -> Any:
    """The largest element of each bin of (batch, channels, height, width), and on request its flat position."""
    return _adaptive_max_pool(2, input, output_size, return_indices)


def _bin_counts(op: str, rank: int, input: Tensor, output_size: Any) -> tuple[int, ...]:
    if isinstance(output_size, Sequence) and len(output_size) == rank:
        output_size = [old if new is None else new for old, new in zip(input.shape[-rank:], output_size, strict=True)]
    return per_axis(op, "output_size", output_size, rank)


def _adaptive_avg_pool(rank: int, input: Tensor, output_size: Any) -> Tensor:
    op = f"adaptive_avg_pool{rank}d"
    result = as_images(op, input, rank)
    for dim, count in enumerate(_bin_counts(op, rank, input, output_size), start=result.ndim - rank):
        result = average_bins(result, dim, count)
    return from_images(result, input, rank)


def _adaptive_max_pool(rank: int, input: Tensor, output_size: Any, return_indices: bool) -> Any:
    op = f"adaptive_max_pool{rank}d"
    images = as_images(op, input, rank)
    *_, height, width = 1, *_bin_counts(op, rank, input, output_size)
    # With the columns first, the first of equal elements wins, row by row.
    values, columns = _largest_of_bins(images, 3, width)
    values, rows = _largest_of_bins(values, 2, height)
    if not return_indices:
        return from_images(values, input, rank)
    return from_images(values, input, rank), from_images(rows * images.shape[3] + columns.gather(2, rows), input, rank)


def _bins(size: int, count: int) -> tuple[Array, Array]:
    """The positions in each bin, filled up to the length of the longest, and where each ends. Bins may overlap."""
    starts = np.arange(count)[:, None] * size // count
    stops = -(-np.arange(1, count + 1)[:, None] * size // count)
    return starts + np.arange((stops - starts).max()), stops


def _largest_of_bins(x: Tensor, dim: int, count: int) -> tuple[Tensor, Tensor]:
    """The largest element of each of `count` bins along `dim`, and its position."""
    places, stops = _bins(x.shape[dim], count)
    if places.size != x.shape[dim]:
        x = x.index_select(dim, x.new_tensor(np.minimum(places, stops - 1).ravel(), dtype=int64))
    values, offsets = x.unflatten(dim, places.shape).max(dim + 1)
    return values, offsets + offsets.new_tensor(places[:, 0]).reshape(-1, *[1] * (x.ndim - dim - 1))


def average_bins(x: Tensor, dim: int, count: int) -> Tensor:
    """Divide `dim` into `count` bins, and take the mean of each."""
    size = x.shape[dim]
    if size % count == 0:
        return x.unflatten(dim, (count, size // count)).mean(dim + 1)
    places, stops = _bins(size, count)
    lines = at_least_float32(x).movedim(dim, -1)
    bins = lines.index_select(-1, x.new_tensor(places.clip(max=size - 1).ravel(), dtype=int64))
    totals = bins.unflatten(-1, places.shape).where(x.new_tensor(places < stops, dtype=bool_), 0).sum(-1)
    means = totals / totals.new_tensor((places < stops).sum(-1))
    return means.movedim(-1, dim).to(x.dtype).contiguous()
