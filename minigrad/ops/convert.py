"""Copies, and changes of dtype and device."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any

from minigrad.core.backend import BACKENDS
from minigrad.core.device import as_device
from minigrad.core.dtypes import Array, DType, as_dtype, bool_, float32, int64
from minigrad.core.state import state
from minigrad.declare import elementwise, shader
from minigrad.ops.common import any_dtype, public, sample
from minigrad.tape.apply import apply
from minigrad.tape.base import is_tensor

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


class MemoryFormat(enum.Enum):
    """An order in memory, which PyTorch chooses for speed. Here every new tensor is contiguous."""

    contiguous_format = enum.auto()
    preserve_format = enum.auto()
    channels_last = enum.auto()


@elementwise(glsl=any_dtype("x"), handoff=True)
def clone(x: Array) -> Array:
    """A contiguous copy."""
    return x.copy()


clone.gradient("x")(lambda grad: grad)


@elementwise(glsl={int64: "int64_to_float(x)", bool_: "float(x)"}, returns=float32, handoff=True)
def to_float32(x: Array) -> Array:
    """The nearest float32."""
    return x.astype(float32)


@elementwise(glsl={float32: "float_to_int64(x)", bool_: "uvec2(x, 0)"}, returns=int64, handoff=True)
def to_int64(x: Array) -> Array:
    """The integer towards zero."""
    return x.astype(int64)


@elementwise(glsl={float32: "is_nan(x) || x != 0.0", int64: "x != uvec2(0u)"}, returns=bool_, handoff=True)
def to_bool(x: Array) -> Array:
    """Whether an element is other than zero."""
    return x.astype(bool_)


_CASTS = {float32: to_float32, int64: to_int64, bool_: to_bool}


@shader(
    glsl=None, shape=lambda x, **_: x.shape, examples=lambda rng: [(sample(rng, 3), {"device": "cpu", "dtype": None})]
)
def transfer(x: Array, *, device: str, dtype: DType | None) -> Array:
    """A copy through the host: to another device, or to or from a dtype that has no shaders."""
    return x.astype(dtype or x.dtype, order="C")


# Its attributes, not its input, say where the result goes and what dtype it has.
transfer.place = lambda inputs, attrs: attrs["device"]  # type: ignore[method-assign]
transfer.infer = lambda inputs, attrs: (inputs[0].shape, attrs["dtype"] or inputs[0].dtype)  # type: ignore[method-assign]
transfer.gradient("x")(lambda grad: grad)


def convert(x: Tensor, device: str | None = None, dtype: DType | None = None) -> Tensor:
    """`x` on a device and in a dtype, or `x` itself if it is so already."""
    data = x._cell.data
    device, dtype = device or data.device, dtype or data.dtype
    if device == data.device and dtype is data.dtype:
        return x
    if device == data.device and dtype in _CASTS and data.dtype in _CASTS:
        result = apply(_CASTS[dtype], [x], {})
    else:
        result = apply(transfer, [x], {"device": device, "dtype": dtype})
    if x._follows and device == data.device:
        result._follows = True
    return result


@public
def is_floating_point(input: Tensor) -> bool:
    """Whether the elements are floats."""
    return input.is_floating_point()


def pinned(x: Tensor) -> Tensor:
    """Upload `x` now, so that no op on it is handed to NumPy."""
    data = x._cell.data
    if x._follows:
        x._follows = False
    if state.trace is None and data.batch is None:
        BACKENDS[data.device].pin(data)
    return x


def parse_to(args: tuple[Any, ...], device: str | None, dtype: Any) -> tuple[str | None, DType | None]:
    """The device and dtype among the arguments of `to`."""
    for argument in args:
        if is_tensor(argument):
            device, dtype = argument.device, argument.dtype
        elif isinstance(argument, str):
            device = argument
        elif isinstance(argument, int):  # The number of a GPU.
            device = f"cuda:{argument}"
        elif argument is not None:
            dtype = argument
    return None if device is None else as_device(device), None if dtype is None else as_dtype(dtype)


def to(
    x: Tensor,
    *args: Any,
    device: str | None = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Convert to a device, a dtype, both, or those of another tensor. `non_blocking` and `memory_format` do nothing."""
    device, dtype = parse_to(args, device, dtype)
    result = convert(x, device, dtype)
    if copy and result is x:
        result = clone(x)
    return result if device is None else pinned(result)
