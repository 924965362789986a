"""The normal distribution of vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from typing_extensions import override

from minigrad import linalg
from minigrad.core.dtypes import promote
from minigrad.core.layout import broadcast
from minigrad.distributions import constraints
from minigrad.distributions.continuous import LOG_ROOT_TWO_PI
from minigrad.distributions.distribution import Distribution
from minigrad.distributions.utils import lazy_property
from minigrad.ops.random import randn_like
from minigrad.tensor import Tensor


class MultivariateNormal(Distribution):
    """Vectors around `loc`. Give their covariance, its inverse (the precision), or its Cholesky factor."""

    arg_constraints: ClassVar = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.symmetric,
        "precision_matrix": constraints.symmetric,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        op = "MultivariateNormal"
        forms = {"covariance_matrix": covariance_matrix, "precision_matrix": precision_matrix, "scale_tril": scale_tril}
        given = [(name, matrix) for name, matrix in forms.items() if matrix is not None]
        if len(given) != 1:
            raise ValueError(f"{op}: give exactly one of {list(forms)}")
        ((name, matrix),) = given
        if not loc.ndim or matrix.shape[-2:] != loc.shape[-1:] * 2:
            raise ValueError(f"{op}: loc is {loc.shape} and {name} is {matrix.shape}: give (..., n) and (..., n, n)")
        batch_shape = broadcast(op, loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch_shape, -1)
        setattr(self, name, matrix.expand(*batch_shape, -1, -1))
        super().__init__(batch_shape, loc.shape[-1:], validate_args)
        try:
            self._factor = _cholesky_factor(name, matrix)  # Not repeated along the batch, so it is inverted once.
        except linalg.LinAlgError:
            raise ValueError(f"{op}: {name} is not positive-definite: add a small number to its diagonal") from None

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The Cholesky factor of the covariance."""
        return self._for_each(self._factor)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        return self._for_each(self._factor @ self._factor.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        inverse = self._inverse_factor()
        return self._for_each(inverse.mT @ inverse)

    @property
    @override
    def mean(self) -> Tensor:
        return self.loc

    @property
    @override
    def mode(self) -> Tensor:
        return self.loc

    @property
    @override
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand(self._extended_shape())

    @override
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = randn_like(self.loc.expand(self._extended_shape(sample_shape)))
        return self.loc + _times(self._factor, noise)

    @override
    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -0.5 * self._squared_distance(value) - self._log_volume() - self.event_shape[0] * LOG_ROOT_TWO_PI

    @override
    def entropy(self) -> Tensor:
        return (self._log_volume() + self.event_shape[0] * (0.5 + LOG_ROOT_TWO_PI)).expand(self.batch_shape)

    def _for_each(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self.batch_shape, -1, -1)

    def _inverse_factor(self) -> Tensor:
        return linalg.inv(self._factor.tril())

    def _squared_distance(self, value: Tensor) -> Tensor:
        """The square of the Mahalanobis distance from the mean."""
        return _times(self._inverse_factor(), value - self.loc).square().sum(-1)

    def _log_volume(self) -> Tensor:
        """Half the logarithm of the determinant of the covariance."""
        return self._factor.diagonal(0, -2, -1).log().sum(-1)


def _cholesky_factor(name: str, matrix: Tensor) -> Tensor:
    if name == "scale_tril":
        return matrix
    if name == "covariance_matrix":
        return linalg.cholesky(matrix)
    # Read backwards, a lower factor is an upper one. The precision is U @ U.mT, so inv(U).mT is the covariance's.
    upper = linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1)
    return linalg.inv(upper).mT.tril()


def _times(matrices: Tensor, vectors: Tensor) -> Tensor:
    dtype = promote([matrices.dtype, vectors.dtype])  # Data from NumPy is often float64.
    return (vectors.unsqueeze(-2).to(dtype) @ matrices.mT.to(dtype)).squeeze(-2)
