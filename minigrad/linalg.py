"""The norms and the cross product of `torch.linalg`."""

from __future__ import annotations

import math
from typing import Any

from minigrad.core.layout import Dims, as_dim, as_ints
from minigrad.ops.common import public
from minigrad.tensor import Tensor

__all__ = ["cross", "norm", "vector_norm"]


@public
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product of the vectors along `dim`."""
    return input.cross(other, dim)


@public
def vector_norm(x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The norm of the elements over `dim`, taken as one vector."""
    return x.norm(ord, dim, keepdim, dtype=dtype)


@public
def norm(
    input: Tensor, ord: float | str | None = None, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """A vector norm over one dimension, or a matrix norm over two: "fro", 1, inf or their negatives."""
    given = range(input.ndim) if dim is None else as_ints("linalg.norm", [dim])
    dims = [as_dim("linalg.norm", each, input.ndim) for each in given]
    is_frobenius = ord == "fro" and len(dims) == 2
    is_vector_norm = ord != "fro" and len(dims) == 1
    if ord is None or is_frobenius or is_vector_norm:
        return input.norm(ord, dims, keepdim, dtype=dtype)
    if len(dims) != 2 or ord not in (1, -1, math.inf, -math.inf) or isinstance(ord, str):
        raise ValueError(
            f"linalg.norm: ord={ord!r} over {len(dims)} dimensions is not supported: see linalg.vector_norm"
        )
    # The 1-norm compares the sums of the columns, and the infinity norm those of the rows.
    summed_dim = dims[1] if math.isinf(ord) else dims[0]
    sums = input.norm(1, summed_dim, keepdim=True, dtype=dtype)
    return sums.amax(dims, keepdim) if ord > 0 else sums.amin(dims, keepdim)
