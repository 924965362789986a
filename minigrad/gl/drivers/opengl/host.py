"""Living in a host application: borrowing its context, and copying to and from its buffers and textures."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, cast

import moderngl

from minigrad.gl.drivers.current import on_driver, process
from minigrad.gl.drivers.interface import Lease
from minigrad.gl.drivers.opengl.attached import AttachedDriver, find_context, is_released
from minigrad.gl.drivers.opengl.buffer import GlBuffer
from minigrad.gl.drivers.opengl.driver import GlDriver
from minigrad.gl.drivers.opengl.functions import (
    INTEGER_TYPES,
    PACK_INVERT_MESA,
    PIXEL_BUFFERS,
    PIXEL_STORE,
    TEXTURE0,
    TEXTURE_2D,
    TEXTURE_BINDING_2D,
    TEXTURE_HEIGHT,
    TEXTURE_RED_TYPE,
    TEXTURE_WIDTH,
)

Buffer = moderngl.Buffer
Context = moderngl.Context
Texture = moderngl.Texture

TEXTURE_DTYPES = ("f4", "f2", "f1")


def driver_for(ctx: Context) -> AttachedDriver:
    """A driver on an application's context. Raises if minigrad cannot use that."""
    if not isinstance(ctx, Context):
        raise TypeError(f"attach: expected a moderngl.Context, got {type(ctx).__name__}")
    if is_released(ctx):
        raise RuntimeError("attach: this context has been released: give a live one")
    if ctx.version_code < 430:
        raise RuntimeError(
            f"attach: this context has OpenGL {ctx.version_code / 100:.1f}, and compute shaders need 4.3: "
            "create it with require=430, or gl_version=(4, 3)"
        )
    context = find_context(ctx)
    return context.while_current(lambda: AttachedDriver(ctx, context))


def is_in_use(ctx: Context) -> bool:
    """Whether minigrad's driver is on this context."""
    return isinstance(process.driver, GlDriver) and process.driver.ctx is ctx


def check_object(op: str, thing: Any, kind: type) -> None:
    """Raise unless `thing` is a live Buffer or Texture of the attached context, as `kind` says, that can be copied."""
    if not isinstance(thing, kind):
        name = kind.__name__
        advice = f": wrap a raw GL name with ctx.external_{name.lower()}" if isinstance(thing, Integral) else ""
        raise TypeError(f"{op}: expected a moderngl.{name}, got {type(thing).__name__}{advice}")
    if process.driver is not None and process.driver.name == "webgpu":
        raise RuntimeError(f"{op}: WebGPU cannot share an OpenGL context: set MINIGRAD_DRIVER=opengl")
    owned: Any = thing
    if not is_in_use(owned.ctx):
        raise ValueError(f"{op}: it belongs to another context: call minigrad.gl.attach(ctx) first")
    if is_released(owned):
        raise ValueError(f"{op}: it has been released: give a live one")
    if kind is Texture:
        _check_texture(op, owned)
    else:
        _check_buffer(op, owned)


# moderngl believes what it is told about a raw GL name, so these two ask GL.


@on_driver
def _check_buffer(op: str, buffer: Buffer) -> None:
    raw = cast(GlDriver, process.driver).raw
    if not raw.is_buffer(buffer.glo):
        raise ValueError(f"{op}: the attached context has no buffer named {buffer.glo}: give a live one")
    size = raw.buffer_size(buffer.glo)
    if size < buffer.size:
        raise ValueError(f"{op}: buffer {buffer.glo} has {size} bytes, not {buffer.size}: wrap it with its true size")


@on_driver
def _check_texture(op: str, texture: Texture) -> None:
    if texture.dtype not in TEXTURE_DTYPES or texture.samples or texture.depth:
        raise ValueError(
            f"{op}: give a plain colour texture with a dtype from {TEXTURE_DTYPES}, "
            f"not {texture.dtype!r}, depth or multisample"
        )
    driver = cast(GlDriver, process.driver)
    raw, name = driver.raw, texture.glo
    if not raw.is_texture(name):
        raise ValueError(f"{op}: the attached context has no texture named {name}: give a live one")
    with _bindings_kept(driver):
        raw.bind_texture(TEXTURE_2D, name)
        is_2d = raw.integer(TEXTURE_BINDING_2D) == name
        size = raw.texture_property(TEXTURE_WIDTH), raw.texture_property(TEXTURE_HEIGHT)
        red_type = raw.texture_property(TEXTURE_RED_TYPE)
    driver.clear_errors()
    if is_2d and size != tuple(texture.size):
        raise ValueError(f"{op}: texture {name} has size {size}, not {texture.size}: wrap it with its true size")
    if not is_2d or not red_type or red_type in INTEGER_TYPES:
        raise ValueError(f"{op}: texture {name} cannot be copied: give a 2-D one of float or normalised colours")


def read_buffer(buffer: Buffer, lease: Lease) -> None:
    """Copy a host's buffer to one of minigrad's."""
    _copy("from_buffer", lambda: buffer.ctx.copy_buffer(_storage(lease), buffer, buffer.size))


def write_buffer(buffer: Buffer, lease: Lease) -> None:
    """Fill a host's buffer from one of minigrad's."""
    _copy("to_buffer", lambda: buffer.ctx.copy_buffer(buffer, _storage(lease), buffer.size))


def read_texture(texture: Texture, lease: Lease) -> None:
    """Copy a host's texture to one of minigrad's buffers."""
    _copy("from_texture", lambda: texture.read_into(_storage(lease), alignment=1))


def write_texture(texture: Texture, lease: Lease) -> None:
    """Fill a host's texture from one of minigrad's buffers."""
    _copy("to_texture", lambda: texture.write(_storage(lease), alignment=1))


def _storage(lease: Lease) -> moderngl.Buffer:
    return cast(GlBuffer, lease.buffer).storage


@on_driver
def _copy(op: str, work: Callable[[], Any]) -> None:
    """Do a copy after a barrier, and leave the host's state as it was."""
    driver = cast(GlDriver, process.driver)
    with _tight_pixels(driver), _bindings_kept(driver):
        driver.ctx.memory_barrier()  # The host's own shaders may have written to it.
        work()
        driver.check(op)


@contextlib.contextmanager
def _tight_pixels(driver: GlDriver) -> Iterator[None]:
    """Transfer pixels in tight rows, whatever layout the host has set, and then set the host's again."""
    tight = dict(PIXEL_STORE)
    if "GL_MESA_pack_invert" in driver.ctx.extensions:
        tight[PACK_INVERT_MESA] = 0
    before = {name: driver.raw.integer(name) for name in tight}
    try:
        for name, value in tight.items():
            driver.raw.pixel_store(name, value)
        yield
    finally:
        for name, value in before.items():
            driver.raw.pixel_store(name, value)


@contextlib.contextmanager
def _bindings_kept(driver: GlDriver) -> Iterator[None]:
    """Put back the texture and the pixel buffers that moderngl unbinds for a transfer."""
    raw = driver.raw
    unit = TEXTURE0 + driver.ctx.default_texture_unit
    raw.active_texture(unit)
    texture = raw.integer(TEXTURE_BINDING_2D)
    buffers = {target: raw.integer(binding) for target, binding in PIXEL_BUFFERS.items()}
    try:
        yield
    finally:
        raw.active_texture(unit)
        raw.bind_texture(TEXTURE_2D, texture)
        for target, buffer in buffers.items():
            raw.bind_buffer(target, buffer)
