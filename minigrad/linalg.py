"""Norms, the cross product, linear systems and determinants. All but the first two compute in NumPy, with gradients."""

# ruff: noqa: N803  (The matrices are A and B, as in PyTorch.)

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from minigrad.core.dtypes import int64, same_dtype
from minigrad.core.layout import Dims, as_dim, as_ints
from minigrad.ops.common import public
from minigrad.ops.creation import eye
from minigrad.ops.linalg import solvers
from minigrad.ops.linalg.solvers import LinAlgError
from minigrad.tensor import Tensor

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "inv",
    "lstsq",
    "norm",
    "pinv",
    "slogdet",
    "solve",
    "solve_triangular",
    "vector_norm",
]

_DRIVERS = ("gels", "gelsy", "gelsd", "gelss")


class LeastSquares(NamedTuple):
    """The result of `lstsq`."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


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


@public
def inv(A: Tensor) -> Tensor:
    """The inverse of each square matrix."""
    return solvers.inverse(A)


@public
def det(A: Tensor) -> Tensor:
    """The determinant of each square matrix."""
    return solvers.det(A)


@public
def slogdet(A: Tensor) -> solvers.SignAndLogDet:
    """The sign of each determinant, and the logarithm of its size."""
    return solvers.slogdet(A)


@public
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L for which L @ L.mT is the input, or with `upper` its transpose. It reads one triangle."""
    solvers.check_matrices("linalg.cholesky", input)
    if upper:
        return cholesky(input.mT).mT
    # The numbers come from the lower triangle, but both triangles share the gradient, as in PyTorch.
    numbers = input.detach()
    symmetric = numbers.tril() + numbers.tril(-1).mT
    return solvers.linalg_cholesky(symmetric + (input - numbers) if input.requires_grad else symmetric)


@public
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X for which A @ X is B, or X @ A unless `left`. B holds matrices, or one vector for each matrix of A."""
    solvers.check_matrices("linalg.solve", A)
    is_vector = _holds_vectors(A, B)
    if not left:
        if is_vector:
            raise RuntimeError("linalg.solve: with left=False, B must be a matrix: use B.unsqueeze(-2)")
        return _solve_for_columns(A.mT, B.mT).mT
    return _solve_for_columns(A, B.unsqueeze(-1)).squeeze(-1) if is_vector else _solve_for_columns(A, B)


@public
def solve_triangular(A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Tensor:
    """`solve`, for a matrix B and one triangle of A. With `unitriangular`, the diagonal counts as ones."""
    solvers.check_matrices("linalg.solve_triangular", A)
    skipped = int(unitriangular)
    triangle = A.triu(skipped) if upper else A.tril(-skipped)
    if unitriangular:
        triangle = triangle + eye(A.shape[-1], dtype=A.dtype, device=A.device)
    return _solve_for_columns(triangle, B) if left else _solve_for_columns(triangle.mT, B.mT).mT


@public
def pinv(A: Tensor, rcond: float | None = None, *, rtol: float | None = None) -> Tensor:
    """The pseudoinverse. Singular values below `rtol`, or `rcond`, times the largest count as 0."""
    solvers.check_matrices("linalg.pinv", A, square=False)
    return solvers.linalg_pinv(A, rtol=_cutoff(A, rcond if rtol is None else rtol))


@public
def lstsq(A: Tensor, B: Tensor, rcond: float | None = None, *, driver: str | None = None) -> LeastSquares:
    """The shortest X that brings A @ X nearest to B.

    The driver "gels", which is the default for "cuda", takes A to have full rank. For the others, singular values
    below `rcond` times the largest count as 0. The driver also chooses which of the other results are not empty.
    """
    solvers.check_matrices("linalg.lstsq", A, square=False)
    driver = driver or ("gels" if A.is_cuda else "gelsy")
    if driver not in _DRIVERS:
        raise RuntimeError(f"linalg.lstsq: driver is {driver!r}: give one of {_DRIVERS}")
    is_vector = _holds_vectors(A, B)
    targets = B.unsqueeze(-1) if is_vector else B
    _check_targets("linalg.lstsq", A, targets)
    if driver == "gels":
        rcond = float(np.finfo(float).eps) * max(A.shape[-2:])  # NumPy computes in float64.
    solution = pinv(A, rcond) @ targets

    values = np.linalg.svdvals(A.numpy())
    ranks = (values > _cutoff(A, rcond) * values[..., :1]).sum(-1)
    rows, columns = A.shape[-2:]
    has_residuals = rows > columns and driver != "gelsy" and (ranks == columns).all()
    return LeastSquares(
        solution.squeeze(-1) if is_vector else solution,
        (A @ solution - targets).square().sum(-2) if has_residuals else A.new_zeros(0),
        A.new_tensor([] if driver == "gels" else ranks, dtype=int64),
        A.new_tensor(values if driver in ("gelsd", "gelss") else []),
    )


def _cutoff(A: Tensor, given: float | None) -> float:
    return float(np.finfo(A.dtype).eps) * max(A.shape[-2:]) if given is None or given < 0 else float(given)


def _holds_vectors(A: Tensor, B: Tensor) -> bool:
    return B.ndim == 1 or B.shape == A.shape[:-1]


def _check_targets(op: str, A: Tensor, B: Tensor) -> None:
    if B.ndim < 2 or B.shape[-2] != A.shape[-2] or not same_dtype(A.dtype, B.dtype):
        raise RuntimeError(
            f"{op}: A is {A.dtype} {A.shape} and B is {B.dtype} {B.shape}: give them one dtype, and as many rows"
        )


def _solve_for_columns(A: Tensor, B: Tensor) -> Tensor:
    _check_targets("linalg.solve", A, B)
    return solvers.linalg_solve(A, B)
