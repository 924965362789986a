"""The norms of `torch.linalg`."""

from __future__ import annotations

import math
from typing import Any

from minigrad.core.layout import Dims, as_dim, as_ints
from minigrad.ops.common import public
from minigrad.tensor import Tensor

__all__ = ["norm", "vector_norm"]


@public
def vector_norm(x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The norm of the elements over `dim`, taken as one vector."""
    return x.norm(ord, dim, keepdim, dtype=dtype)


@public
def norm(
    input: Tensor, ord: float | str | None = None, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """A vector norm over one dimension, or a matrix norm over two: "fro", 1, inf or their negatives."""
    dims = [
        as_dim("linalg.norm", d, input.ndim)
        for d in (range(input.ndim) if dim is None else as_ints("linalg.norm", [dim]))
    ]
    if ord is None or (len(dims) == 2 if ord == "fro" else len(dims) == 1):
        return input.norm(ord, dims, keepdim, dtype=dtype)
    if len(dims) != 2 or ord not in (1, -1, math.inf, -math.inf) or isinstance(ord, str):
        raise ValueError(
            f"linalg.norm: ord={ord!r} over {len(dims)} dimensions is not supported: see linalg.vector_norm"
        )
    sums = input.norm(1, dims[math.isinf(ord)], keepdim=True, dtype=dtype)
    return sums.amax(dims, keepdim) if ord > 0 else sums.amin(dims, keepdim)
