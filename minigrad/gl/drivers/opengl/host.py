"""Living in a host application: borrowing its context, and copying to and from its buffers and textures."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, cast

import moderngl

from minigrad.core.layout import Shape
from minigrad.gl.drivers.current import on_driver, process
from minigrad.gl.drivers.interface import Lease
from minigrad.gl.drivers.opengl import native
from minigrad.gl.drivers.opengl.buffer import GlBuffer
from minigrad.gl.drivers.opengl.driver import AttachedDriver, GlDriver
from minigrad.gl.drivers.opengl.functions import (
    PACK_INVERT_MESA,
    PIXEL_BUFFERS,
    PIXEL_STORE,
    TEXTURE0,
    TEXTURE_2D,
    TEXTURE_BINDING_2D,
)

Buffer = moderngl.Buffer
Texture = moderngl.Texture


def attach(ctx: moderngl.Context) -> None:
    """Use an application's own context, so that tensors can be copied to and from its buffers and textures.

    Call it before the first tensor is made, on the thread that draws.
    """
    if not isinstance(ctx, moderngl.Context):
        raise TypeError(f"attach: expected a moderngl.Context, got {type(ctx).__name__}")
    with process.lock:
        if _is_in_use(ctx):
            return
        if process.is_used:
            raise RuntimeError("attach: minigrad already has a context: call attach before the first tensor is made")
        if ctx.version_code < 430:
            raise RuntimeError(
                f"attach: this context has OpenGL {ctx.version_code / 100:.1f}, and compute shaders need 4.3: "
                "create it with require=430, or gl_version=(4, 3)"
            )
        outer = native.current()
        try:
            ctx.mglo.__enter__()  # The only way to learn which native context this is.
            binding = native.current()
            if binding is None:
                raise RuntimeError("attach: the context cannot be made current: attach on the thread that draws")
            process.driver = AttachedDriver(ctx, binding)
            process.is_used = True
        finally:
            if native.current() != outer:
                native.switch(native.current(), outer)


def check_owner(op: str, thing: Any, kind: type) -> None:
    """Raise unless `thing` is a live Buffer or Texture, as `kind` says, of the attached context."""
    if not isinstance(thing, kind):
        raise TypeError(f"{op}: expected a moderngl.{kind.__name__}, got {type(thing).__name__}")
    owned: Any = thing
    if not _is_in_use(owned.ctx):
        raise ValueError(f"{op}: it belongs to another context: call minigrad.gl.attach(ctx) before the first tensor")
    if type(owned.mglo).__name__ == "InvalidObject":
        raise ValueError(f"{op}: it has been released: give a live one")


def texture_shape(op: str, texture: Texture) -> Shape:
    """(height, width, channels). Raises for a texture that cannot be copied."""
    if texture.dtype not in ("f4", "f1") or texture.samples or texture.depth:
        raise ValueError(
            f'{op}: give a plain colour texture of dtype "f4" or "f1", not {texture.dtype!r}, depth or multisample'
        )
    return texture.height, texture.width, texture.components


def holds_bytes(texture: Texture) -> bool:
    """Whether each channel is a normalised byte, and not a float."""
    return texture.dtype == "f1"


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


def _is_in_use(ctx: moderngl.Context) -> bool:
    return isinstance(process.driver, GlDriver) and process.driver.ctx is ctx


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
