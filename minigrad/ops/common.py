"""Small pieces that several families of ops use."""

from __future__ import annotations

import functools
import inspect
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from minigrad.core.dtypes import Array, DType, bool_, float32, int64
from minigrad.core.op import Op
from minigrad.core.state import Function
from minigrad.tape.base import TensorBase

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


class ValuesAndIndices(NamedTuple):
    """The result of max, min, sort and topk along a dimension."""

    values: Tensor
    indices: Tensor


def any_dtype(glsl: str) -> dict[DType, str]:
    """An expression that is right for all three shader dtypes."""
    return dict.fromkeys((float32, int64, bool_), glsl)


def zero_gradient(op: Op, *inputs: str) -> None:
    """Declare that the gradient for these inputs is zero."""
    for input in inputs:
        op.gradient(input)(lambda grad: grad.new_zeros(()).expand(grad.shape))


def public(function: Function) -> Function:
    """Insist on a tensor for each parameter annotated `Tensor`, and take NumPy's `axis` and `keepdims` too."""
    parameters = inspect.signature(function).parameters
    tensors = [(position, name) for position, name in enumerate(parameters) if parameters[name].annotation == "Tensor"]

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        for position, name in tensors:
            given = args[position] if position < len(args) else kwargs.get(name)
            if not isinstance(given, TensorBase) and (position < len(args) or name in kwargs):
                kind = type(given).__name__
                raise TypeError(f"{function.__name__}: {name} must be a tensor, not {kind}: use minigrad.tensor()")
        if kwargs:
            for theirs, ours in ("axis", "dim"), ("keepdims", "keepdim"):
                if theirs in kwargs and ours in parameters and ours not in kwargs:
                    kwargs[ours] = kwargs.pop(theirs)
        return function(*args, **kwargs)

    return cast(Function, checked)


def sample(rng: np.random.Generator, *shape: int) -> Array:
    """Float32 numbers for an op's examples."""
    return np.asarray(rng.uniform(-2, 2, shape), np.float32)
