"""The driver: one GL context, minigrad's own or a host's, which is current only while minigrad works."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable
from typing import Any

import moderngl

from minigrad.gl.codegen.limits import MAX_BYTES, Limits
from minigrad.gl.codegen.text import shader_file
from minigrad.gl.drivers.interface import Driver, Result
from minigrad.gl.drivers.opengl import native, startup
from minigrad.gl.drivers.opengl.buffer import GlBuffer
from minigrad.gl.drivers.opengl.functions import ACTIVE_TEXTURE, CURRENT_PROGRAM, Functions
from minigrad.gl.drivers.opengl.program import GlProgram

MAX_BLOCKS = 16  # A host application is told that bindings above these are left alone.
_KINDS_OF_ERROR = 8


def open_driver(wanted_gpu: str, local_rank: int) -> GlDriver:
    """A driver with a context of its own. Raises RuntimeError with the cause and the remedy if there is none."""
    candidates = startup.open_gpus()
    gpus = [candidate.renderer for candidate in candidates]
    chosen = candidates.pop(startup.choose(gpus, wanted_gpu, local_rank))
    outer = native.current()
    try:
        for unused in candidates:
            unused.ctx.release()
        native.switch(native.current(), chosen.binding)
        return GlDriver(chosen.ctx, chosen.binding, gpus)
    finally:
        native.switch(native.current(), outer)


class GlDriver(Driver):
    """A context of minigrad's own. Make it while that is current."""

    def __init__(self, ctx: moderngl.Context, binding: native.Binding, gpus: list[str]) -> None:
        self.ctx = ctx
        self.binding = binding
        self.raw = Functions(binding.system)
        self.renderer = ctx.info["GL_RENDERER"]
        self.version = ctx.info["GL_VERSION"]
        self.gpus = gpus or [self.renderer]
        self.limits = _limits(ctx.info)
        self._macros: dict[str, int | None] = {}

    def enter(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        """Make the context current for a call, and then put back the one that was."""
        binding, outer = self.binding, native.current()
        if outer == binding:  # Two interrupts in a row left it current.
            outer = None
        return _while_current(binding, outer, function, args)

    def new_buffer(self, capacity: int) -> GlBuffer:
        """A storage buffer."""
        return GlBuffer(self, capacity)

    def compile(self, source: str, use_textures: bool) -> GlProgram:
        """A compute shader."""
        return GlProgram(self, source, use_textures)

    def predefined(self, macro: str) -> int | None:
        """1 if the compiler defines this macro, as it does for each extension. GL has no query, so a shader asks."""
        if macro not in self._macros:
            probe = f"#version 430\n#ifdef {macro}\nlayout(local_size_x = 2) in;\n#else\nlayout(local_size_x = 1) in;\n"
            shader = self.ctx.compute_shader(probe + "#endif\nvoid main() {}\n")
            self._macros[macro] = 1 if self.raw.workgroup_size(shader.glo)[0] == 2 else None
            self.release(shader)
        return self._macros[macro]

    def check(self, doing: str) -> None:
        """Raise the error that GL has noted, if any. It raises none by itself."""
        error = self.ctx.error
        if error != "GL_NO_ERROR":
            self.clear_errors()
            if error == "GL_OUT_OF_MEMORY":
                raise MemoryError(f"{doing}: the GPU is out of memory: free some tensors, or use smaller batches")
            raise RuntimeError(f"{doing}: {self.renderer} reported {error}: run `python -m minigrad check`")

    def clear_errors(self) -> None:
        """Forget pending errors. GL keeps one flag for each kind, and those of a lost context may never clear."""
        for _ in range(_KINDS_OF_ERROR):
            if self.ctx.error == "GL_NO_ERROR":
                return

    def synchronize(self) -> None:
        """Wait for the GPU."""
        self.ctx.finish()

    def reclaim(self) -> None:
        """A GPU frees a buffer only once the work on it is done, and llvmpipe only once it is no longer bound."""
        if self.limits.is_software:
            self._let_go.compiled.run()
        self.ctx.finish()

    def timed(self, work: Callable[[], Result]) -> tuple[Result, float]:
        """Time `work` with a query."""
        start = time.perf_counter()
        with self._timer:
            result = work()
        seconds = self._timer.elapsed * 1e-9  # This waits for the GPU.
        if self.limits.is_software:  # llvmpipe's timer ignores compute shaders, but the host's clock has seen them.
            seconds = time.perf_counter() - start
        return result, seconds

    def release(self, thing: Any) -> None:
        """Free a moderngl object, whatever the `gc_mode` of a host's context."""
        thing.release()
        del thing.ctx  # Or its finaliser would hand the dead object to the host's collector.

    @functools.cached_property
    def _timer(self) -> moderngl.Query:
        return self.ctx.query(time=True)  # Only one is made, because moderngl cannot release a query.

    @functools.cached_property
    def _let_go(self) -> GlProgram:
        return GlProgram(self, shader_file(__file__, "let_go"), use_textures=True)


class AttachedDriver(GlDriver):
    """A host application's context. Make it on the thread that draws."""

    def __init__(self, ctx: moderngl.Context, binding: native.Binding) -> None:
        super().__init__(ctx, binding, gpus=[])
        self._thread = threading.get_ident()

    def enter(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        """Make the context current if it is not, and leave the host's state as it was."""
        if threading.get_ident() != self._thread:
            raise RuntimeError("an attached context belongs to its application's thread: use tensors from there")
        outer = native.current()
        if outer == self.binding:
            return self._as_guest(function, args)
        return _while_current(self.binding, outer, lambda: self._as_guest(function, args), ())

    def _as_guest(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        self.clear_errors()  # They are the host's, and would be taken for ours.
        program = self.raw.integer(CURRENT_PROGRAM)
        unit = self.raw.integer(ACTIVE_TEXTURE)
        try:
            return function(*args)
        finally:
            self.raw.use_program(program)
            self.raw.active_texture(unit)


def _while_current(
    binding: native.Binding, outer: native.Binding | None, function: Callable[..., Result], args: tuple[Any, ...]
) -> Result:
    try:
        if not native.switch(outer, binding):
            raise RuntimeError("the OpenGL context cannot be made current: it is lost, or another thread has it")
        return function(*args)
    finally:
        try:
            native.switch(binding, outer)
        except BaseException:  # Ctrl-C. If the context stayed current, no other thread could have it.
            native.switch(binding, outer)
            raise


def _limits(info: dict[str, Any]) -> Limits:
    # Some drivers wrap a size of 2 GiB or more, and positions must fit in a GLSL int anyway.
    block_bytes = info["GL_MAX_SHADER_STORAGE_BLOCK_SIZE"]
    blocks = min(info["GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS"], info["GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS"])
    return Limits(
        max_block_bytes=block_bytes if 0 < block_bytes <= MAX_BYTES else MAX_BYTES,
        max_blocks=min(blocks, MAX_BLOCKS),
        max_groups=info["GL_MAX_COMPUTE_WORK_GROUP_COUNT"][0],
        max_texels=info["GL_MAX_TEXTURE_BUFFER_SIZE"],
        is_software=startup.is_software(info["GL_RENDERER"]),
    )
