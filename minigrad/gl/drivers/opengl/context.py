"""The one GL context: opened at first use or borrowed from a host, and current only while minigrad works."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
from typing import Any, cast

import moderngl

from minigrad.core.state import Function, state
from minigrad.gl.codegen.limits import Limits
from minigrad.gl.drivers.opengl import native, startup

_ACTIVE_TEXTURE, _CURRENT_PROGRAM = 0x84E0, 0x8B8D


class Driver:
    """A context, its limits and the raw functions that minigrad needs. Made while the context is current."""

    def __init__(self, ctx: moderngl.Context, binding: native.Binding, borrowed: bool) -> None:
        self.ctx, self.binding = ctx, binding
        self.host_thread = threading.get_ident() if borrowed else None
        info = ctx.info
        self.renderer: str = info["GL_RENDERER"]
        self.version: str = info["GL_VERSION"]
        self.is_software = startup.is_software(self.renderer)
        # Some drivers wrap a size of 2 GiB or more, and positions must fit in a GLSL int anyway.
        size = info["GL_MAX_SHADER_STORAGE_BLOCK_SIZE"]
        self.max_block_bytes: int = size if 0 < size < 2**31 else 2**31 - 1
        self.max_blocks: int = min(
            info["GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS"], info["GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS"], 16
        )
        self.max_groups: int = info["GL_MAX_COMPUTE_WORK_GROUP_COUNT"][0]
        self.max_texels: int = info["GL_MAX_TEXTURE_BUFFER_SIZE"]

        function, uint, pointer = binding.system.function, ctypes.c_uint, ctypes.c_void_p
        self.flush = function("glFlush")
        self.use_program = function("glUseProgram", uint)
        self.active_texture = function("glActiveTexture", uint)
        self.bind_texture = function("glBindTexture", uint, uint)
        self.tex_buffer = function("glTexBuffer", uint, uint, uint)
        self.gen_textures = function("glGenTextures", uint, pointer)
        self.delete_textures = function("glDeleteTextures", uint, pointer)
        self._get_integer = function("glGetIntegerv", uint, pointer)

    @property
    def software_tuning(self) -> bool:
        """Whether to use the kernels that suit a software driver."""
        return self.is_software if state.tuning == "auto" else state.tuning == "software"

    @property
    def limits(self) -> Limits:
        """What shaders for this driver must keep to."""
        return Limits(self.max_block_bytes, self.max_blocks, self.max_groups, self.max_texels, self.is_software)

    def integer(self, name: int) -> int:
        """A piece of GL state."""
        result = ctypes.c_int()
        self._get_integer(name, ctypes.byref(result))
        return result.value

    def check(self, doing: str) -> None:
        """Raise what GL only notes down."""
        error = self.ctx.error
        if error != "GL_NO_ERROR":
            self.clear_errors()
            if error == "GL_OUT_OF_MEMORY":
                raise MemoryError(f"{doing}: the GPU is out of memory: free some tensors, or use smaller batches")
            raise RuntimeError(f"{doing}: {self.renderer} reported {error}: run `python -m minigrad check`")

    def clear_errors(self) -> None:
        """Forget pending errors. GL keeps one flag for each kind, and a lost context may never clear."""
        for _ in range(8):
            if self.ctx.error == "GL_NO_ERROR":
                return


class Context:
    """Process-wide state, guarded by `lock`."""

    lock = threading.RLock()
    driver: Driver | None = None
    renderers: tuple[str, ...] = ()
    failure = ""  # Why there is no driver. Opening is tried once.
    share = 0  # This process's number among those that share the machine's GPUs.
    used = False
    inside = False
    forked = False


def driver() -> Driver:
    """The driver, opened if need be. Raises RuntimeError with the cause and the remedy if there is none."""
    if Context.driver is None:
        _refuse_fork()
        with Context.lock:
            if Context.driver is None and not Context.failure:
                try:
                    Context.driver = _open()
                except RuntimeError as error:
                    Context.failure = str(error)
    if Context.driver is None:
        raise RuntimeError(Context.failure)
    return Context.driver


def _refuse_fork() -> None:
    if Context.forked:
        raise RuntimeError(
            "OpenGL cannot be used after fork(): start the process with multiprocessing.get_context('spawn')"
        )


def _open() -> Driver:
    candidates = startup.open_gpus()
    Context.renderers = tuple(candidate.renderer for candidate in candidates)
    chosen = candidates.pop(startup.choose(list(Context.renderers), os.environ.get("MINIGRAD_GPU", ""), Context.share))
    outer = native.current()
    try:
        for unused in candidates:
            unused.ctx.release()
        native.switch(native.current(), chosen.binding)
        return Driver(chosen.ctx, chosen.binding, borrowed=False)
    finally:
        native.switch(native.current(), outer)


def on_context(function: Function) -> Function:
    """Run `function` with minigrad's context current and other threads kept out, then put things back.

    It is a decorator rather than a context manager because only try/finally cannot be split by Ctrl-C.
    """

    @functools.wraps(function)
    def entered(*args: Any) -> Any:
        with Context.lock:
            if Context.inside:
                return function(*args)
            gl = driver()
            if Context.forked:
                _refuse_fork()
            if gl.host_thread not in (None, threading.get_ident()):
                raise RuntimeError("an attached context belongs to its application's thread: use tensors from there")
            outer = native.current()
            if outer == gl.binding and gl.host_thread is None:
                outer = None  # Two interrupts in a row left it current.
            try:
                Context.inside = Context.used = True
                if outer != gl.binding and not native.switch(outer, gl.binding):
                    raise RuntimeError(
                        "the OpenGL context cannot be made current: it is lost, or another thread has it"
                    )
                return function(*args) if gl.host_thread is None else _as_guest(gl, function, args)
            finally:
                Context.inside = False
                if outer != gl.binding:
                    try:
                        native.switch(gl.binding, outer)
                    except BaseException:  # Ctrl-C. If the context stayed current, no other thread could have it.
                        native.switch(gl.binding, outer)
                        raise

    return cast(Function, entered)


def _as_guest(gl: Driver, function: Any, args: tuple[Any, ...]) -> Any:
    gl.clear_errors()  # They are the host's, and would be taken for ours.
    program, unit = gl.integer(_CURRENT_PROGRAM), gl.integer(_ACTIVE_TEXTURE)
    try:
        return function(*args)
    finally:
        gl.use_program(program)
        gl.active_texture(unit)


def attach(ctx: moderngl.Context) -> None:
    """Use an application's own context, so that tensors and its buffers and textures can meet.

    Call it before the first tensor is made, on the thread that draws.
    """
    if not isinstance(ctx, moderngl.Context):
        raise TypeError(f"attach: expected a moderngl.Context, got {type(ctx).__name__}")
    with Context.lock:
        if Context.driver is not None and Context.driver.ctx is ctx:
            return
        if Context.used:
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
            Context.driver, Context.used = Driver(ctx, binding, borrowed=True), True
        finally:
            if native.current() != outer:
                native.switch(native.current(), outer)


def is_available() -> bool:
    """Whether there is an OpenGL 4.3 driver. With MINIGRAD_DEVICE=cpu it does not look, and says no."""
    if Context.forked or (Context.driver is None and os.environ.get("MINIGRAD_DEVICE") == "cpu"):
        return False
    try:
        driver()
    except RuntimeError:
        return False
    return True


def info() -> dict[str, Any]:
    """The renderer, its version, whether it is software, its limits, and all GPUs that MINIGRAD_GPU can name."""
    gl = driver()
    return {
        "renderer": gl.renderer,
        "version": gl.version,
        "software": gl.is_software,
        "max_block_bytes": gl.max_block_bytes,
        "max_blocks": gl.max_blocks,
        "max_workgroups": gl.max_groups,
        "gpus": list(Context.renderers or [gl.renderer]),
    }


@on_context
def synchronize() -> None:
    """Wait until the GPU has finished all work so far."""
    driver().ctx.finish()


def release(thing: Any) -> None:
    """Free a moderngl object, whatever the `gc_mode` of a host's context."""
    thing.release()
    del thing.ctx  # Or its finaliser would hand the dead object to the host's collector.


def _after_fork() -> None:
    Context.lock, Context.inside = threading.RLock(), False
    # The driver's threads are gone, so even a new context would hang, whoever opened the parent's.
    Context.forked = bool(Context.driver or Context.renderers or startup.STORE.default_context)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
