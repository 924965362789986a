"""Small pieces that several families of ops use."""

from __future__ import annotations

import functools
import inspect
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from minigrad.core.dtypes import Array, DType, as_dtype, bool_, default_float, float16, float32, int64
from minigrad.core.op import Op
from minigrad.core.state import Function
from minigrad.core.tracebacks import shorten
from minigrad.tape.base import TensorBase

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

_NUMPY_KEYWORDS = (("axis", "dim"), ("keepdims", "keepdim"))


class ValuesAndIndices(NamedTuple):
    """The result of max, min, sort and topk along a dimension."""

    values: Tensor
    indices: Tensor


def any_dtype(glsl: str) -> dict[DType, str]:
    """Use one GLSL expression for all three dtypes that shaders have."""
    return dict.fromkeys((float32, int64, bool_), glsl)


def zero_gradient(op: Op, *inputs: str) -> None:
    """Declare that the gradient for these inputs is zero."""
    for input in inputs:
        op.gradient(input)(lambda grad: grad.new_zeros(()).expand(grad.shape))


def as_floats(op: str, input: Tensor, dtype: Any = None) -> Tensor:
    """The input of an op that gives floats: in `dtype` if that is given, and integers as float32."""
    if dtype is None:
        return input if input.dtype.kind == "f" else input.to(default_float())
    if as_dtype(dtype).kind != "f":
        raise RuntimeError(f"{op}: dtype is {as_dtype(dtype)}, which cannot hold the result: give a float dtype")
    return input.to(dtype)


def at_least_float32(x: Tensor) -> Tensor:
    """float16 as float32, for the steps of a formula that pass 65,504 although its result does not."""
    return x.float() if x.dtype is float16 else x


def public(function: Function) -> Function:
    """Check that each parameter annotated `Tensor` gets one, and accept NumPy's `axis` and `keepdims` too."""
    parameters = inspect.signature(function).parameters
    tensor_parameters = [
        (position, name) for position, name in enumerate(parameters) if parameters[name].annotation == "Tensor"
    ]

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        try:
            for position, name in tensor_parameters:
                if position < len(args):
                    given = args[position]
                elif name in kwargs:
                    given = kwargs[name]
                else:
                    continue  # The call below reports a missing argument.
                if not isinstance(given, TensorBase):
                    kind = type(given).__name__
                    raise TypeError(f"{function.__name__}: {name} must be a tensor, not {kind}: use minigrad.tensor()")
            if kwargs:
                for numpy_name, name in _NUMPY_KEYWORDS:
                    if numpy_name in kwargs and name in parameters and name not in kwargs:
                        kwargs[name] = kwargs.pop(numpy_name)
            return function(*args, **kwargs)
        except Exception as error:
            shorten(error)
            raise

    return cast(Function, checked)


def sample(rng: np.random.Generator, *shape: int) -> Array:
    """Float32 numbers for an op's examples."""
    return np.asarray(rng.uniform(-2, 2, shape), np.float32)
