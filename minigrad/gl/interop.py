"""Copying between tensors and a host application's buffers and textures, without leaving the GPU."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import moderngl

from minigrad.core.dtypes import DType, as_dtype, float32, int64
from minigrad.core.layout import Shape, as_ints
from minigrad.core.registry import get_op
from minigrad.core.state import state
from minigrad.core.value import CaptureError, Data, Value
from minigrad.gl.backend import backend
from minigrad.gl.codegen.limits import padded_bytes
from minigrad.gl.codegen.schedule import Schedule
from minigrad.gl.codegen.text import shader_file
from minigrad.gl.drivers.opengl.context import Context, driver, on_context
from minigrad.gl.drivers.opengl.memory import pool
from minigrad.gl.executable import Executable, resident
from minigrad.tape.base import is_tensor, wrap

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

_TEXTURE0, _TEXTURE_2D, _TEXTURE_BINDING_2D = 0x84C0, 0x0DE1, 0x8069
_BYTES = {
    "pack": {"FROM": "vec4", "TO": "uint", "CONVERT": "packUnorm4x8"},
    "unpack": {"FROM": "uint", "TO": "vec4", "CONVERT": "unpackUnorm4x8"},
}


def _check_owner(op: str, thing: Any, kind: type) -> None:
    if state.trace is not None:
        raise CaptureError(f"{op} copies at once: call it outside the compiled function")
    if not isinstance(thing, kind):
        raise TypeError(f"{op}: expected a moderngl.{kind.__name__}, got {type(thing).__name__}")
    owned: Any = thing
    if Context.driver is None or owned.ctx is not Context.driver.ctx:
        raise ValueError(f"{op}: it belongs to another context: call minigrad.gl.attach(ctx) before the first tensor")
    if type(owned.mglo).__name__ == "InvalidObject":
        raise ValueError(f"{op}: it has been released: give a live one")


def _check_size(op: str, buffer: moderngl.Buffer, shape: Shape, dtype: DType) -> None:
    if dtype not in (float32, int64):
        raise TypeError(f"{op}: {dtype} is not supported: use float32 or int64")
    needed = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or buffer.size != needed:
        raise ValueError(f"{op}: the buffer has {buffer.size} bytes, but {dtype} {shape} takes {needed}")


def _texture_shape(op: str, texture: moderngl.Texture) -> Shape:
    _check_owner(op, texture, moderngl.Texture)
    if texture.dtype not in ("f4", "f1") or texture.samples or texture.depth:
        raise ValueError(
            f'{op}: give a plain colour texture of dtype "f4" or "f1", not {texture.dtype!r}, depth or multisample'
        )
    return texture.height, texture.width, texture.components


@on_context
def _copy(op: str, work: Callable[[], Any]) -> None:
    """Do a copy between barriers, and put back the texture that moderngl unbinds for it."""
    gl = driver()
    unit = _TEXTURE0 + gl.ctx.default_texture_unit
    gl.active_texture(unit)
    bound = gl.integer(_TEXTURE_BINDING_2D)
    try:
        gl.ctx.memory_barrier()  # The host's own shaders may have written to it.
        work()
        gl.check(op)
    finally:
        gl.active_texture(unit)
        gl.bind_texture(_TEXTURE_2D, bound)


@on_context
def _allocate(shape: Shape, dtype: DType) -> Data:
    data = Data(shape, dtype, "gl")
    data.remote, data.backend = pool.allocate(padded_bytes(data.size, dtype)), backend
    return data


@on_context
def _convert_bytes(direction: str, data: Data, shape: Shape) -> Data:
    """Four bytes count as one float here, since all that matters is the room that they take."""
    x, result = data.placeholder(), Data(shape, float32, "gl")
    gl = Schedule(get_op("clone"), set())
    bindings = {"x": Value(x), "result": Value(result)}
    gl.launch(shader_file(__file__, "bytes", **_BYTES[direction]), min(x.size, result.size), bindings)
    Executable(direction, gl, [x], [result], backend)([Value(data)], [], [result])
    return result


def _dense(op: str, tensor: Tensor) -> Data:
    if not is_tensor(tensor):
        raise TypeError(f"{op}: expected a tensor, got {type(tensor).__name__}")
    source = tensor.detach().to("gl")
    return (source if source._value.is_whole else source.clone())._value.data


def from_buffer(buffer: moderngl.Buffer, shape: Sequence[int], dtype: Any = float32) -> Tensor:
    """A tensor with what an attached context's buffer holds now. The buffer stays the application's."""
    _check_owner("from_buffer", buffer, moderngl.Buffer)
    shape, dtype = as_ints("from_buffer", [shape]), as_dtype(dtype)
    _check_size("from_buffer", buffer, shape, dtype)
    data = _allocate(shape, dtype)
    _copy("from_buffer", lambda: driver().ctx.copy_buffer(data.remote.buffer.gl, buffer, buffer.size))
    return wrap(Value(data))


def to_buffer(tensor: Tensor, buffer: moderngl.Buffer) -> None:
    """Write a float32 or int64 tensor, in row-major order, to a buffer of just its size."""
    _check_owner("to_buffer", buffer, moderngl.Buffer)
    data = _dense("to_buffer", tensor)
    _check_size("to_buffer", buffer, tensor.shape, tensor.dtype)
    _copy("to_buffer", lambda: driver().ctx.copy_buffer(buffer, resident(data, backend).buffer.gl, buffer.size))


def from_texture(texture: moderngl.Texture) -> Tensor:
    """A float32 tensor of shape (height, width, channels). Bytes become 0 to 1. Row 0 is the texture's row 0."""
    shape = _texture_shape("from_texture", texture)
    data = _allocate(shape if texture.dtype == "f4" else (-(-math.prod(shape) // 4),), float32)
    _copy("from_texture", lambda: texture.read_into(data.remote.buffer.gl, alignment=1))
    return wrap(Value(data if texture.dtype == "f4" else _convert_bytes("unpack", data, shape)))


def to_texture(tensor: Tensor, texture: moderngl.Texture) -> None:
    """Write a float32 tensor of shape (height, width, channels). For bytes, it is clamped to between 0 and 1."""
    shape, data = _texture_shape("to_texture", texture), _dense("to_texture", tensor)
    if tensor.dtype != float32:
        raise TypeError(f"to_texture: the tensor is {tensor.dtype}: convert it with float(), and scale bytes to 0..1")
    if shape not in (tensor.shape, (*tensor.shape, 1)):
        raise ValueError(f"to_texture: the tensor has shape {tensor.shape}, but the texture's is {shape}")
    pixels = data if texture.dtype == "f4" else _convert_bytes("pack", data, (-(-data.size // 4),))
    _copy("to_texture", lambda: texture.write(resident(pixels, backend).buffer.gl, alignment=1))
