"""The cross product."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minigrad.core.dtypes import same_dtype
from minigrad.core.layout import as_dim, broadcast
from minigrad.kernels import kernel
from minigrad.ops.common import public, sample
from minigrad.ops.shape.join import stack

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


@kernel(examples=lambda rng: [(sample(rng, 5, 3), sample(rng, *shape), {"dim": 1}) for shape in ((5, 3), (1, 3))])
def _cross(a: Tensor, b: Tensor, *, dim: int) -> Tensor:
    """The cross product of the vectors along a dimension of size 3."""
    ax, ay, az = a.unbind(dim)
    bx, by, bz = b.unbind(dim)
    return stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], dim)


@public
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product along `dim`, or along the first dimension of size 3, as in PyTorch."""
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else -1
    dim = as_dim("cross", dim, input.ndim)
    if input.ndim != other.ndim or not input.ndim or not input.shape[dim] == other.shape[dim] == 3:
        raise RuntimeError(f"cross: got {input.shape} and {other.shape}: give equal ranks, and size 3 in dim {dim}")
    if not same_dtype(input.dtype, other.dtype):
        raise RuntimeError(f"cross: got {input.dtype} and {other.dtype}: convert one, for example with float()")
    broadcast("cross", input.shape, other.shape)
    return _cross(input, other, dim=dim)
