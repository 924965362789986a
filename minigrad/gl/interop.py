"""Copying between tensors and a host application's buffers and textures, without leaving the GPU."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minigrad.core.dtypes import DType, as_dtype, float32, int64
from minigrad.core.layout import Shape, as_ints, ceil_div
from minigrad.core.registry import get_op
from minigrad.core.state import state
from minigrad.core.value import CaptureError, Data, Value
from minigrad.gl.backend import backend, current_target
from minigrad.gl.codegen.limits import padded_bytes
from minigrad.gl.codegen.schedule import Schedule
from minigrad.gl.codegen.text import shader_file
from minigrad.gl.drivers.current import on_driver
from minigrad.gl.drivers.opengl import host
from minigrad.gl.drivers.pool import pool
from minigrad.gl.executable import Executable, resident
from minigrad.tape.base import is_tensor, wrap

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

_BYTES = {
    "pack": {"FROM": "vec4", "TO": "uint", "CONVERT": "packUnorm4x8"},
    "unpack": {"FROM": "uint", "TO": "vec4", "CONVERT": "unpackUnorm4x8"},
}


def _check_owner(op: str, thing: Any, kind: type) -> None:
    if state.trace is not None:
        raise CaptureError(f"{op} copies at once: call it outside the replayed function")
    host.check_owner(op, thing, kind)


def _check_size(op: str, buffer: host.Buffer, shape: Shape, dtype: DType) -> None:
    if dtype not in (float32, int64):
        raise TypeError(f"{op}: {dtype} is not supported: use float32 or int64")
    needed = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or buffer.size != needed:
        raise ValueError(f"{op}: the buffer has {buffer.size} bytes, but {dtype} {shape} takes {needed}")


@on_driver
def _allocate(shape: Shape, dtype: DType) -> Data:
    data = Data(shape, dtype, "gl")
    data.remote, data.backend = pool.allocate(padded_bytes(data.size, dtype)), backend
    return data


def _shape_as_bytes(shape: Shape) -> Shape:
    """The shape of float32 data that has room for a byte for each element of `shape`."""
    return (ceil_div(math.prod(shape), 4),)


@on_driver
def _convert_bytes(direction: str, data: Data, shape: Shape) -> Data:
    """Pack floats into normalised bytes, or unpack them. Four bytes are stored in the place of one float."""
    x, result = data.placeholder(), Data(shape, float32, "gl")
    gl = Schedule(get_op("clone"), set(), target=current_target())
    bindings = {"x": Value(x), "result": Value(result)}
    gl.launch(shader_file(__file__, "bytes", **_BYTES[direction]), min(x.size, result.size), bindings)
    Executable(direction, gl.launches, [x], [result], backend)([Value(data)], [], [result])
    return result


def _dense(op: str, tensor: Tensor) -> Data:
    if not is_tensor(tensor):
        raise TypeError(f"{op}: expected a tensor, got {type(tensor).__name__}")
    source = tensor.detach().to("gl")
    data = (source if source._value.is_whole else source.clone())._value.data
    data.compute()
    return data


def from_buffer(buffer: host.Buffer, shape: Sequence[int], dtype: Any = float32) -> Tensor:
    """A tensor with what an attached context's moderngl buffer holds now. The buffer stays the application's."""
    _check_owner("from_buffer", buffer, host.Buffer)
    shape, dtype = as_ints("from_buffer", [shape]), as_dtype(dtype)
    _check_size("from_buffer", buffer, shape, dtype)
    data = _allocate(shape, dtype)
    host.read_buffer(buffer, data.remote)
    return wrap(Value(data))


def to_buffer(tensor: Tensor, buffer: host.Buffer) -> None:
    """Write a float32 or int64 tensor, in row-major order, to a moderngl buffer of just its size."""
    _check_owner("to_buffer", buffer, host.Buffer)
    data = _dense("to_buffer", tensor)
    _check_size("to_buffer", buffer, tensor.shape, tensor.dtype)
    host.write_buffer(buffer, resident(data, backend))


def from_texture(texture: host.Texture) -> Tensor:
    """A float32 tensor of shape (height, width, channels). Bytes become 0 to 1. Row 0 is the texture's row 0."""
    _check_owner("from_texture", texture, host.Texture)
    shape = host.texture_shape("from_texture", texture)
    data = _allocate(_shape_as_bytes(shape) if host.holds_bytes(texture) else shape, float32)
    host.read_texture(texture, data.remote)
    if host.holds_bytes(texture):
        data = _convert_bytes("unpack", data, shape)
    return wrap(Value(data))


def to_texture(tensor: Tensor, texture: host.Texture) -> None:
    """Write a float32 tensor of shape (height, width, channels). For bytes, it is clamped to between 0 and 1."""
    _check_owner("to_texture", texture, host.Texture)
    shape = host.texture_shape("to_texture", texture)
    data = _dense("to_texture", tensor)
    if tensor.dtype != float32:
        raise TypeError(f"to_texture: the tensor is {tensor.dtype}: convert it with float(), and scale bytes to 0..1")
    if shape not in (tensor.shape, (*tensor.shape, 1)):
        raise ValueError(f"to_texture: the tensor has shape {tensor.shape}, but the texture's is {shape}")
    if host.holds_bytes(texture):
        data = _convert_bytes("pack", data, _shape_as_bytes(shape))
    host.write_texture(texture, resident(data, backend))
