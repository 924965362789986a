"""Copying between tensors and a host application's buffers and textures, without leaving the GPU."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from minigrad.core.dtypes import DType, as_dtype, float16, float32, int64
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


class _Packing(NamedTuple):
    """How the channels of a narrow texture lie in 32-bit words."""

    per_word: int
    suffix: str  # Of GLSL's `pack` and `unpack` functions.


_PACKINGS = {"f1": _Packing(4, "Unorm4x8"), "f2": _Packing(2, "Half2x16")}


def _check_object(op: str, thing: Any, kind: type) -> None:
    if state.trace is not None:
        raise CaptureError(f"{op} copies at once: call it outside the replayed function")
    host.check_object(op, thing, kind)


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


def _packed_shape(shape: Shape, packing: _Packing) -> Shape:
    """The shape of float32 data that has room for the packed elements of `shape`."""
    return (ceil_div(math.prod(shape), packing.per_word),)


@on_driver
def _convert(direction: str, packing: _Packing, data: Data, shape: Shape) -> Data:
    """Either "pack" floats into words or "unpack" them. A word is stored in the place of one float."""
    floats = f"vec{packing.per_word}"
    source_type, result_type = (floats, "uint") if direction == "pack" else ("uint", floats)
    source = shader_file(__file__, "pixels", FROM=source_type, TO=result_type, CONVERT=direction + packing.suffix)
    x, result = data.placeholder(), Data(shape, float32, "gl")
    gl = Schedule(get_op("clone"), set(), target=current_target())
    gl.launch(source, min(x.size, result.size), {"x": Value(x), "result": Value(result)})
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
    _check_object("from_buffer", buffer, host.Buffer)
    shape, dtype = as_ints("from_buffer", [shape]), as_dtype(dtype)
    _check_size("from_buffer", buffer, shape, dtype)
    data = _allocate(shape, dtype)
    host.read_buffer(buffer, data.remote)
    return wrap(Value(data))


def to_buffer(tensor: Tensor, buffer: host.Buffer) -> None:
    """Write a float32 or int64 tensor, in row-major order, to a moderngl buffer of just its size."""
    _check_object("to_buffer", buffer, host.Buffer)
    data = _dense("to_buffer", tensor)
    _check_size("to_buffer", buffer, tensor.shape, tensor.dtype)
    host.write_buffer(buffer, resident(data, backend))


def from_texture(texture: host.Texture) -> Tensor:
    """A float32 tensor of shape (height, width, channels). Bytes become 0 to 1. Row 0 is the texture's row 0."""
    _check_object("from_texture", texture, host.Texture)
    shape = texture.height, texture.width, texture.components
    packing = _PACKINGS.get(texture.dtype)
    data = _allocate(_packed_shape(shape, packing) if packing else shape, float32)
    host.read_texture(texture, data.remote)
    if packing:
        data = _convert("unpack", packing, data, shape)
    return wrap(Value(data))


def to_texture(tensor: Tensor, texture: host.Texture) -> None:
    """Write a float32 or float16 tensor of shape (height, width, channels). For bytes, it is clamped to 0 to 1."""
    _check_object("to_texture", texture, host.Texture)
    shape = texture.height, texture.width, texture.components
    if is_tensor(tensor) and tensor.dtype == float16:
        tensor = tensor.float()
    data = _dense("to_texture", tensor)
    if tensor.dtype != float32:
        raise TypeError(f"to_texture: the tensor is {tensor.dtype}: convert it with float(), and scale bytes to 0..1")
    if shape not in (tensor.shape, (*tensor.shape, 1)):
        raise ValueError(f"to_texture: the tensor has shape {tensor.shape}, but the texture's is {shape}")
    if packing := _PACKINGS.get(texture.dtype):
        data = _convert("pack", packing, data, _packed_shape(shape, packing))
    host.write_texture(texture, resident(data, backend))
