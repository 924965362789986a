"""Linear systems, determinants and decompositions. These have no shaders: on any device, NumPy computes them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minigrad.core.dtypes import Array, float32, float64
from minigrad.core.layout import broadcast
from minigrad.declare import shader
from minigrad.ops.common import public, sample
from minigrad.ops.creation import eye

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


class LinAlgError(RuntimeError):
    """A matrix is singular, or is not positive definite."""


class SignAndLogDet(NamedTuple):
    """The result of `slogdet`."""

    sign: Tensor
    logabsdet: Tensor


def _squares(rng: np.random.Generator) -> Sequence[tuple[Any, ...]]:
    """Matrices that are far from singular."""
    return [(sample(rng, *batch, 3, 3) + 8 * np.eye(3, dtype=float32),) for batch in ((), (2,))]


@shader(
    glsl=None,
    shape=lambda a, b: (*broadcast("linalg.solve", a.shape[:-2], b.shape[:-2]), *b.shape[-2:]),
    examples=lambda rng: [(a, sample(rng, 3, 2)) for (a,) in _squares(rng)],
)
def linalg_solve(a: Array, b: Array) -> Array:
    """The matrix x for which a @ x is b."""
    try:
        return np.linalg.solve(a, b)
    except np.linalg.LinAlgError:
        raise LinAlgError("linalg.solve or linalg.inv: a matrix is singular: use lstsq or pinv") from None


linalg_solve.gradient("a")(lambda grad, a, out: linalg_solve(a.mT, -grad) @ out.mT)
linalg_solve.gradient("b")(lambda grad, a: linalg_solve(a.mT, grad))


@shader(glsl=None, shape=lambda a: a.shape[:-2], examples=_squares)
def linalg_det(a: Array) -> Array:
    """The determinant."""
    return np.asarray(np.linalg.det(a))


@shader(glsl=None, shape=lambda a: a.shape, examples=_squares)
def linalg_cofactors(a: Array) -> Array:
    """The gradient of the determinant. It comes from singular values, so a singular matrix has one too."""
    is_finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, values, vh = np.linalg.svd(np.where(is_finite, a, 0).astype(float64))
    product_of_others = np.where(np.eye(a.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
    sign = np.asarray(np.linalg.det(u) * np.linalg.det(vh))[..., None, None]
    return np.where(is_finite, sign * (u * product_of_others[..., None, :]) @ vh, np.nan)


linalg_det.gradient("a")(lambda grad, a: grad[..., None, None] * linalg_cofactors(a))


@linalg_cofactors.gradient("a")
def _(grad: Tensor, a: Tensor, out: Tensor) -> Tensor:
    inverted = inverse(a).mT
    return (grad * inverted).sum((-2, -1), keepdim=True) * out - inverted @ grad.mT @ out


@shader(glsl=None, shape=lambda a: (a.shape[:-2], a.shape[:-2]), returns=(None, None), examples=_squares)
def linalg_slogdet(a: Array) -> tuple[Array, Array]:
    """The sign of the determinant, and the logarithm of its size."""
    sign, logarithm = np.linalg.slogdet(a)
    return sign, logarithm


linalg_slogdet.gradient("a")(lambda grad, a: grad[1][..., None, None] * inverse(a).mT)


@shader(glsl=None, shape=lambda a: a.shape, examples=_squares)
def linalg_cholesky(a: Array) -> Array:
    """The lower triangular matrix whose product with its transpose is the symmetric part of a."""
    try:
        result = np.linalg.cholesky(a / 2 + a.mT / 2)
        if not np.isnan(result).any():
            return result
    except np.linalg.LinAlgError:
        pass
    raise LinAlgError("linalg.cholesky: a matrix is not positive-definite: add a small number to its diagonal")


@linalg_cholesky.gradient("a")
def _(grad: Tensor, out: Tensor) -> Tensor:
    lower = (out.mT @ grad).tril()
    symmetric = (lower + lower.tril(-1).mT) / 2
    return linalg_solve(out.mT, linalg_solve(out.mT, symmetric).mT)


@shader(
    glsl=None,
    shape=lambda a, rtol: (*a.shape[:-2], a.shape[-1], a.shape[-2]),
    examples=lambda rng: [(part, {"rtol": 1e-6}) for (a,) in _squares(rng) for part in (a[..., :2], a[..., :2, :])],
)
def linalg_pinv(a: Array, *, rtol: float) -> Array:
    """The pseudoinverse, without the singular values that are below rtol times the largest."""
    if not np.isfinite(a).all():
        raise LinAlgError("linalg.lstsq or linalg.pinv: a matrix holds NaN or infinity: give finite numbers")
    return np.linalg.pinv(a.astype(float64), rtol)


@linalg_pinv.gradient("a")
def _(grad: Tensor, a: Tensor, out: Tensor) -> Tensor:
    # Golub and Pereyra's three terms. Their order of products never squares the longer side of the matrix.
    if a.shape[-2] < a.shape[-1]:
        return _pinv_gradient(grad.mT, a.mT, out.mT).mT
    return _pinv_gradient(grad, a, out)


def _pinv_gradient(grad: Tensor, tall: Tensor, inverted: Tensor) -> Tensor:
    left = grad.mT @ (inverted @ inverted.mT)
    right = inverted.mT @ (inverted @ grad.mT)
    direct = inverted.mT @ (grad @ inverted.mT)
    return left - tall @ (inverted @ left) + right - right @ (inverted @ tall) - direct


def check_matrices(op: str, a: Tensor, square: bool = True) -> None:
    """Raise unless `a` is a matrix that NumPy can decompose, or a batch of them."""
    if a.dtype not in (float32, float64):
        raise RuntimeError(f"{op}: the matrix is {a.dtype}: convert it with float() or double()")
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        raise RuntimeError(f"{op}: the shape is {a.shape}: give a {'square ' * square}matrix, or a batch of them")


@public
def inverse(input: Tensor) -> Tensor:
    """The inverse of each square matrix."""
    check_matrices("linalg.inv", input)
    return linalg_solve(input, eye(input.shape[-1], dtype=input.dtype, device="cpu"))


@public
def det(input: Tensor) -> Tensor:
    """The determinant of each square matrix."""
    check_matrices("linalg.det", input)
    return linalg_det(input)


@public
def slogdet(input: Tensor) -> SignAndLogDet:
    """The sign of each determinant, and the logarithm of its size, which does not overflow."""
    check_matrices("linalg.slogdet", input)
    return SignAndLogDet(*linalg_slogdet(input))


@public
def logdet(input: Tensor) -> Tensor:
    """The logarithm of each determinant: NaN for a negative one."""
    sign, logarithm = slogdet(input)
    return logarithm + sign.detach().clamp_max(0).sqrt()  # The root of -1 is NaN.
