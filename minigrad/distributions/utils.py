"""Tools for writing a distribution."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from minigrad.autograd.modes import enable_grad
from minigrad.core.dtypes import default_float
from minigrad.ops.creation import tensor
from minigrad.ops.shape.views import broadcast_tensors
from minigrad.tape.base import is_tensor
from minigrad.tape.operands import NUMBERS, with_constants_moved
from minigrad.tensor import Tensor

__all__ = ["broadcast_all", "lazy_property"]


def lazy_property(compute: Callable[[Any], Tensor]) -> functools.cached_property[Tensor]:
    """A parameter that is computed once. That is recorded even under `no_grad`, since a later use may need it."""
    return functools.cached_property(enable_grad(compute))


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Tensors of one shape, from tensors and numbers."""
    if not all(is_tensor(value) or isinstance(value, NUMBERS) for value in values):
        raise ValueError("distributions: each parameter must be a number or a tensor: use minigrad.tensor()")
    like = next((value for value in values if is_tensor(value) and value.is_floating_point()), None)

    def as_tensor(number: float) -> Tensor:
        return tensor(number, default_float()) if like is None else like.new_tensor(number)

    return broadcast_tensors(*with_constants_moved([x if is_tensor(x) else as_tensor(x) for x in values]))
