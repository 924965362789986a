"""Small pieces that several families of ops use."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from minigrad.core.dtypes import Array, DType, bool_, float32, int64
from minigrad.core.op import Op
from minigrad.core.state import Function

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


class ValuesAndIndices(NamedTuple):
    """The result of max, min, sort and topk along a dimension."""

    values: Tensor
    indices: Tensor


def any_dtype(glsl: str) -> dict[DType, str]:
    """An expression that is right for all three shader dtypes."""
    return dict.fromkeys((float32, int64, bool_), glsl)


def flat_in(op: Op, *inputs: str) -> None:
    """Declare that the gradient for these inputs is zero."""
    for input in inputs:
        op.gradient(input)(lambda grad: grad.new_zeros(()).expand(grad.shape))


def numpy_keywords(function: Function) -> Function:
    """Accept `axis` for `dim` and `keepdims` for `keepdim`, as PyTorch does."""

    @functools.wraps(function)
    def renamed(*args: Any, **kwargs: Any) -> Any:
        for theirs, ours in ("axis", "dim"), ("keepdims", "keepdim"):
            if theirs in kwargs and ours not in kwargs:
                kwargs[ours] = kwargs.pop(theirs)
        return function(*args, **kwargs)

    return cast(Function, renamed)


def sample(rng: np.random.Generator, *shape: int) -> Array:
    """Float32 numbers for an op's examples."""
    return np.asarray(rng.uniform(-2, 2, shape), np.float32)
