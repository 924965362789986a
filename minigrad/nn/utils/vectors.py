"""All the parameters of a model as one vector."""

from __future__ import annotations

from collections.abc import Iterable

from minigrad.ops.shape.join import cat
from minigrad.tensor import Tensor


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The elements of the parameters, end to end."""
    return cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Copy a vector such as `parameters_to_vector` gives into the parameters."""
    listed = list(parameters)
    pieces = vec.detach().split([parameter.numel() for parameter in listed])
    for parameter, piece in zip(listed, pieces, strict=True):
        parameter.data.copy_(piece.reshape(parameter.shape))
