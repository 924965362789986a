"""The driver: making its GL context current while minigrad works, and dispatching programs on it."""

from __future__ import annotations

import functools
import gc
import time
from collections.abc import Callable
from typing import Any

import moderngl

from minigrad.gl.codegen.limits import MAX_BLOCKS, MAX_BYTES, Limits
from minigrad.gl.codegen.text import shader_file
from minigrad.gl.drivers.batch import Batch
from minigrad.gl.drivers.choice import Kind, choose, kind_by_name
from minigrad.gl.drivers.interface import STAGING_BYTES, DispatchPlan, Driver, Program, Result
from minigrad.gl.drivers.opengl import native, startup, workers
from minigrad.gl.drivers.opengl.buffer import GlBuffer
from minigrad.gl.drivers.opengl.dispatch import GlDispatch
from minigrad.gl.drivers.opengl.functions import Functions
from minigrad.gl.drivers.opengl.program import GlProgram

_KINDS_OF_ERROR = 8


def open_driver(wanted_gpu: str, local_rank: int) -> GlDriver:
    """A driver with a context of its own. Raises RuntimeError with the cause and the remedy if there is none."""
    earlier_threads = workers.native_threads()
    candidates = startup.open_gpus()
    gpus = [candidate.renderer for candidate in candidates]
    chosen = candidates.pop(choose([candidate.gpu for candidate in candidates], wanted_gpu, local_rank))
    outer = native.current()
    try:
        for unused in candidates:
            unused.ctx.release()
        native.switch(native.current(), chosen.binding)
        driver = GlDriver(chosen.ctx, chosen.binding, gpus)
        if driver.renderer.startswith("llvmpipe"):
            workers.spread_over_cores(workers.native_threads() - earlier_threads)
        return driver
    finally:
        native.switch(native.current(), outer)


class GlDriver(Driver):
    """A context of minigrad's own. Make it while that is current.

    Releasing a context submits its work. So on a GPU, launches wait in a batch while the context is not current.
    """

    name = "opengl"

    def __init__(self, ctx: moderngl.Context, binding: native.Binding, gpus: list[str]) -> None:
        self.ctx = ctx
        self.binding = binding
        self.raw = Functions(binding.system)
        self.renderer = ctx.info["GL_RENDERER"]
        self.version = ctx.info["GL_VERSION"]
        self.gpus = gpus or [self.renderer]
        self.limits = _limits(ctx.info)
        self._macros: dict[str, int | None] = {}
        self._owned: set[Any] = set()
        self._context_getters = [system.current_context for system in native.systems()]
        self._bind = binding.system.binder(binding)
        self._unbind = binding.system.releaser(binding)
        self.is_current = False
        self.batch: Batch[Callable[[], None]] = Batch(lambda tasks: self.in_context(_run_all, tasks))
        self.clear_errors()  # `info` asks for things that a driver may lack.

    def enter(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        """On a GPU, only what cannot wait makes the context current. A software driver has no submissions to save."""
        return self.in_context(function, *args) if self.software_tuning else function(*args)

    def in_context(self, function: Callable[..., Result], *args: Any) -> Result:
        """Make the context current for a call, and then put back the one that was."""
        if self.is_current:
            return function(*args)
        make_current, put_back = self._bind, self._unbind
        for has_context in self._context_getters:
            # It may be minigrad's own, which two interrupts in a row can leave current.
            if has_context() and (outer := native.current()) != self.binding:
                make_current = functools.partial(native.switch, outer, self.binding)
                put_back = functools.partial(native.switch, self.binding, outer)
        was_collecting = gc.isenabled()
        try:
            # If a host's moderngl object were collected now, it would delete the object of ours that has its name.
            gc.disable()
            if not make_current():
                raise RuntimeError("the OpenGL context cannot be made current: it is lost, or another thread has it")
            self.is_current = True
            return function(*args)
        finally:
            self.is_current = False
            try:
                put_back()
            except BaseException:  # Ctrl-C. If the context stayed current, no other thread could have it.
                put_back()
                raise
            finally:
                if was_collecting:
                    gc.enable()

    def new_buffer(self, capacity: int) -> GlBuffer:
        """A storage buffer."""
        return self.in_context(GlBuffer, self, capacity)

    def compile(self, source: str, use_textures: bool) -> GlProgram:
        """A compute shader."""
        return self.in_context(GlProgram, self, source, use_textures)

    def prepare(self, program: Program, plan: DispatchPlan) -> GlDispatch:
        """Resolve every name."""
        assert isinstance(program, GlProgram)
        return GlDispatch(self, program, plan)

    def predefined(self, macro: str) -> int | None:
        """1 if the compiler defines this macro, as it does for each extension. GL has no query, so a shader asks."""
        if macro not in self._macros:
            probe = f"#version 430\n#ifdef {macro}\nlayout(local_size_x = 2) in;\n#else\nlayout(local_size_x = 1) in;\n"
            shader = self.own(self.ctx.compute_shader(probe + "#endif\nvoid main() {}\n"))
            self._macros[macro] = 1 if self.raw.workgroup_size(shader.glo)[0] == 2 else None
            self.release(shader)
        return self._macros[macro]

    def check(self, doing: str) -> None:
        """Raise the error that GL has noted, if any. It raises none by itself."""
        if (error := self.ctx.error) != "GL_NO_ERROR":
            raise self.explain(doing, error)

    def explain(self, doing: str, error: str) -> Exception:
        """The exception for a GL error. Any other errors that are pending are dropped."""
        self.clear_errors()
        if error == "GL_OUT_OF_MEMORY":
            return MemoryError(f"{doing}: the GPU is out of memory: free some tensors, or use smaller batches")
        return RuntimeError(f"{doing}: {self.renderer} reported {error}: run `python -m minigrad check`")

    def clear_errors(self) -> None:
        """Forget pending errors. GL keeps one flag for each kind, and those of a lost context may never clear."""
        for _ in range(_KINDS_OF_ERROR):
            if self.ctx.error == "GL_NO_ERROR":
                return

    def synchronize(self) -> None:
        """Wait for the GPU."""
        self.in_context(self._finish)

    def _finish(self) -> None:
        self.batch.submit()
        self.ctx.finish()

    def reclaim(self) -> None:
        """A GPU frees a buffer only once the work on it is done, and llvmpipe only once it is no longer bound."""
        if self.limits.is_software:
            self.in_context(lambda: self._let_go.compiled.run())
        self.synchronize()

    def timed(self, work: Callable[[], Result]) -> tuple[Result, float]:
        """Time `work` with a query."""
        return self.in_context(self._timed, work)

    def _timed(self, work: Callable[[], Result]) -> tuple[Result, float]:
        self.batch.submit()
        start = time.perf_counter()
        with self._timer:
            result = work()
        seconds = self._timer.elapsed * 1e-9  # This waits for the GPU.
        if self.limits.is_software:  # llvmpipe's timer ignores compute shaders, but the host's clock has seen them.
            seconds = time.perf_counter() - start
        return result, seconds

    def own(self, thing: Result) -> Result:
        """Note a new moderngl object, which lasts until it is released or the driver is closed."""
        self._owned.add(thing)
        return thing

    def release(self, thing: Any) -> None:
        """Free a moderngl object, whatever the `gc_mode` of a host's context."""
        thing.release()
        self._forget(thing)

    def _forget(self, thing: Any) -> None:
        self._owned.remove(thing)
        del thing.ctx  # Or its finaliser would delete its name from whichever context is current by then.

    def close(self) -> None:
        """Destroy the context."""
        outer = native.current()
        try:
            if native.switch(outer, self.binding):
                self.ctx.release()
        finally:
            native.switch(native.current(), outer)

    @functools.cached_property
    def staging(self) -> moderngl.Buffer:
        """The buffer that all reads pass through. Use it in the context."""
        staging = self.own(self.ctx.buffer(reserve=STAGING_BYTES))
        self.raw.keep_on_host(staging.glo, STAGING_BYTES)
        self.check("download")
        return staging

    @functools.cached_property
    def _timer(self) -> moderngl.Query:
        return self.ctx.query(time=True)  # Only one is made, because moderngl cannot release a query.

    @functools.cached_property
    def _let_go(self) -> GlProgram:
        return GlProgram(self, shader_file(__file__, "let_go"), use_textures=True)


def _run_all(tasks: list[Callable[[], None]]) -> None:
    for task in tasks:
        task()


def _limits(info: dict[str, Any]) -> Limits:
    # Some drivers wrap a size of 2 GiB or more, and positions must fit in a GLSL int anyway.
    block_bytes = info["GL_MAX_SHADER_STORAGE_BLOCK_SIZE"]
    blocks = min(info["GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS"], info["GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS"])
    return Limits(
        max_block_bytes=block_bytes if 0 < block_bytes <= MAX_BYTES else MAX_BYTES,
        max_blocks=min(blocks, MAX_BLOCKS),
        max_groups=info["GL_MAX_COMPUTE_WORK_GROUP_COUNT"][0],
        # Zink 25.0 sometimes reads old numbers through a buffer texture, whatever is flushed.
        max_texels=0 if info["GL_RENDERER"].startswith("zink") else info["GL_MAX_TEXTURE_BUFFER_SIZE"],
        is_software=kind_by_name(info["GL_RENDERER"]) == Kind.SOFTWARE,
    )
