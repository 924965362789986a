"""Statistics that are put together from other reductions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from minigrad.core.layout import Dims, as_dim
from minigrad.ops.common import public
from minigrad.ops.indexing.checks import forbid
from minigrad.ops.reductions.reduce import refuse_empty
from minigrad.tape.base import is_tensor

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

_INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest")


@public
def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean`."""
    variance = input.var(dim, unbiased, keepdim, correction=correction)
    return variance, input.mean(None if isinstance(dim, bool) else dim, keepdim)  # A bool in that place is `unbiased`.


@public
def std_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean`."""
    deviation = input.std(dim, unbiased, keepdim, correction=correction)
    return deviation, input.mean(None if isinstance(dim, bool) else dim, keepdim)


@public
def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    """log(exp(input) + exp(other)), without overflow."""
    is_larger = input >= other
    larger, smaller = input.where(is_larger, other), other.where(is_larger, input)
    gap = (smaller - larger).masked_fill(smaller.isinf() & (smaller == larger), 0)  # inf - inf would be NaN.
    return larger + gap.exp().log1p()


@public
def quantile(
    input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """The value that a share `q` of the elements lie below. For a vector `q`, the results come in a new first dim."""
    refuse_empty("quantile", input, None)
    shares = q if is_tensor(q) else input.new_tensor(q)
    if interpolation not in _INTERPOLATIONS or shares.ndim > 1 or not input.is_floating_point():
        raise RuntimeError(f"quantile: give floats, a number or a vector q, and an interpolation in {_INTERPOLATIONS}")
    forbid(~((shares >= 0) & (shares <= 1)), "quantile: q must be from 0 to 1")
    lines = (
        input.reshape(-1) if dim is None or not input.ndim else input.movedim(as_dim("quantile", dim, input.ndim), -1)
    )
    ordered = lines.sort(-1).values
    last = ordered.shape[-1] - 1
    ranks = (shares.reshape(-1) * last).masked_fill(ordered[..., -1:].isnan(), last)  # A NaN sorts last, and wins.

    def at(places: Tensor) -> Tensor:
        return ordered.gather(-1, places.long().clamp(0, last))

    if interpolation in ("linear", "midpoint"):
        found = at(ranks.floor()).lerp(at(ranks.ceil()), ranks - ranks.floor() if interpolation == "linear" else 0.5)
    else:
        found = at({"lower": ranks.floor, "higher": ranks.ceil, "nearest": ranks.round}[interpolation]())
    shape = lines.shape[:-1]
    if keepdim:
        shape = tuple(1 if dim is None or each == dim % input.ndim else n for each, n in enumerate(input.shape))
    return found.movedim(-1, 0).reshape(*shares.shape, *shape)


@public
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float = 1, dim: int = -1) -> Tensor:
    """The area under straight lines through the points along `dim`, which lie at `x`, or `dx` apart."""
    heights = y.movedim(as_dim("trapezoid", dim, y.ndim), -1)
    widths: Tensor | float = dx
    if x is not None:
        places = x if x.ndim == 1 else x.reshape((1,) * (y.ndim - x.ndim) + x.shape).movedim(dim, -1)
        if places.shape[-1:] != heights.shape[-1:]:
            raise RuntimeError(f"trapezoid: x is {x.shape} and y is {y.shape}: give as many of each along dim {dim}")
        widths = places[..., 1:] - places[..., :-1]
    return ((heights[..., 1:] + heights[..., :-1]) * widths).sum(-1) / 2
