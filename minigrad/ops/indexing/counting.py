"""Finding distinct values and counting them. The sizes of the results depend on the numbers, so these read back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minigrad.core.dtypes import Array, float32, float64, int64
from minigrad.core.layout import as_dim
from minigrad.ops.common import public
from minigrad.ops.creation import linspace
from minigrad.tape.base import is_tensor

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


class Histogram(NamedTuple):
    """The result of `histogram`."""

    hist: Tensor
    bin_edges: Tensor


@public
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always sorted. On request, where each went, and the counts."""
    return _distinct("unique", input, return_inverse, return_counts, dim, sorts_first=True)


@public
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Like `unique`, but it merges only equal neighbours, and keeps the order."""
    return _distinct("unique_consecutive", input, return_inverse, return_counts, dim, sorts_first=False)


def _distinct(op: str, x: Tensor, with_inverse: bool, with_counts: bool, dim: int | None, sorts_first: bool) -> Any:
    axis = 0 if dim is None else as_dim(op, dim, x.ndim)
    slices = x.numpy().reshape(-1) if dim is None else np.moveaxis(np.atleast_1d(x.numpy()), axis, 0)
    rows = slices.reshape(len(slices), math.prod(slices.shape[1:]))
    if len(rows) and not rows.size:
        raise RuntimeError(f"{op}: the slices of shape {x.shape} along dim {dim} are empty: choose another dim")
    order = np.lexsort(rows.T[::-1]) if sorts_first and rows.size else np.arange(len(rows))
    starts_run = np.ones(len(rows), bool)
    starts_run[1:] = (rows[order[1:]] != rows[order[:-1]]).any(axis=1)
    inverse = np.empty(len(rows), int64)
    inverse[order] = starts_run.cumsum() - 1

    results = [x.new_tensor(np.moveaxis(slices[order[starts_run]], 0, axis))]
    if with_inverse:
        results.append(x.new_tensor(inverse.reshape(x.shape) if dim is None else inverse, dtype=int64))
    if with_counts:
        results.append(x.new_tensor(np.bincount(inverse), dtype=int64))
    return results[0] if len(results) == 1 else tuple(results)


@public
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 up occurs in a vector, or the sum of its weights."""
    numbers = input.numpy()
    if numbers.ndim != 1 or numbers.dtype.kind not in "iu" or numbers.min(initial=0) < 0:
        raise RuntimeError(f"bincount: got {input.dtype} {input.shape}: give a vector of integers, none negative")
    if minlength < 0:
        raise RuntimeError(f"bincount: minlength is {minlength}: give 0 or more")
    if weights is None:
        return input.new_tensor(np.bincount(numbers, minlength=minlength), dtype=int64)
    if weights.shape != input.shape:
        raise RuntimeError(f"bincount: the weights are {weights.shape}: give one for each of {len(input)} integers")
    length = max(int(numbers.max()) + 1 if numbers.size else 0, minlength)
    addends = weights if weights.dtype is float32 else weights.to(float64)
    return addends.new_zeros(length).index_add(0, input, addends)


@public
def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """How many elements lie in each bin, and the edges. `bins` is those edges, or a number of equal bins."""
    if not input.is_floating_point() or (weight is not None and weight.numel() != input.numel()):
        raise RuntimeError(f"histogram: got {input.dtype} {input.shape}: give floats, and any weights in that shape")
    numbers = input.numpy().ravel()
    if not is_tensor(bins):
        low, high = _bounds("histogram", numbers, bins, range, margin=0.5)
        edges = linspace(low, high, int(bins) + 1, dtype=input.dtype, device=input.device)
    elif bins.ndim != 1 or len(bins) < 2 or range is not None or not (bins.diff() >= 0).all():
        raise RuntimeError("histogram: bins is a tensor: give two or more rising edges in it, and no range")
    else:
        edges = bins.detach().clone()
    weights = None if weight is None else weight.numpy().ravel().astype(float64)
    counts, _ = np.histogram(numbers, edges.numpy(), weights=weights, density=density)
    return Histogram(input.new_tensor(counts), edges)


@public
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """How many elements lie in each of `bins` equal bins from `min` to `max`. If those are equal, over all the data."""
    numbers = input.numpy().ravel()
    low, high = _bounds("histc", numbers, bins, None if min == max else (min, max), margin=1)
    inside = numbers[(numbers >= low) & (numbers <= high)]
    places = ((inside - low) * bins / (high - low)).astype(int64).clip(max=bins - 1)
    return input.new_tensor(np.bincount(places, minlength=bins))


def _bounds(op: str, numbers: Array, bins: Any, given: Sequence[float] | None, margin: float) -> tuple[float, float]:
    """The outer edges of the bins. If they are equal, they move apart by `margin` each."""
    if not isinstance(bins, (int, np.integer)) or bins < 1:
        raise RuntimeError(f"{op}: bins is {bins!r}: give a whole number, 1 or more")
    if given is None:
        given = (numbers.min(), numbers.max()) if numbers.size else (0, 1)
    low, high = map(float, given)
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise RuntimeError(f"{op}: the range is from {low} to {high}: give finite bounds, the lower one first")
    return (low - margin, high + margin) if low == high else (low, high)
