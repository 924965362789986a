"""Distances between tensors, and between all pairs of rows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from minigrad.core.layout import broadcast
from minigrad.kernels.op import KernelOp
from minigrad.ops.common import as_floats, public
from minigrad.ops.reductions.reduce import norm
from minigrad.ops.shape.join import in_runs_of_rows

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


@KernelOp  # As a kernel it keeps no differences for backward, and its shader does not even store them.
def _cdist(x1: Tensor, x2: Tensor, *, p: float) -> Tensor:
    return norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)


@public
def dist(input: Tensor, other: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm of the difference."""
    return norm(input - other, p)


@public
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`."""
    if x1.ndim < 2 or x2.ndim < 2 or x1.shape[-1] != x2.shape[-1]:
        raise RuntimeError(f"cdist: got {x1.shape} and {x2.shape}: give matrices whose rows are equally long")
    per_row = math.prod(broadcast("cdist", x1.shape[:-2], x2.shape[:-2]) + x2.shape[-2:])
    return in_runs_of_rows(lambda rows: _cdist(rows, x2, p=p), as_floats("cdist", x1), per_row)
