"""The driver: making its GL context current while minigrad works, and dispatching programs on it."""

from __future__ import annotations

import functools
import gc
import struct
import time
from collections.abc import Callable, Sequence
from typing import Any

import moderngl

from minigrad.gl.codegen.glsl.shader import GROUPS, START
from minigrad.gl.codegen.limits import MAX_BYTES, Limits
from minigrad.gl.codegen.text import shader_file
from minigrad.gl.drivers.interface import Dispatch, DispatchPlan, Driver, Program, Result
from minigrad.gl.drivers.opengl import native, startup, texels, workers
from minigrad.gl.drivers.opengl.buffer import GlBuffer
from minigrad.gl.drivers.opengl.functions import TEXTURE0, TEXTURE_BUFFER, Functions
from minigrad.gl.drivers.opengl.program import GlProgram

MAX_BLOCKS = 16  # A host application is told that bindings above these are left alone.
_KINDS_OF_ERROR = 8


def open_driver(wanted_gpu: str, local_rank: int) -> GlDriver:
    """A driver with a context of its own. Raises RuntimeError with the cause and the remedy if there is none."""
    earlier_threads = workers.native_threads()
    candidates = startup.open_gpus()
    gpus = [candidate.renderer for candidate in candidates]
    chosen = candidates.pop(startup.choose(gpus, wanted_gpu, local_rank))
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
        self._owned: set[Any] = set()
        self._context_getters = [system.current_context for system in native.systems()]
        self._bind = binding.system.binder(binding)
        self._unbind = binding.system.releaser(binding)

    def enter(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        """Make the context current for a call, and then put back the one that was."""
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
            return function(*args)
        finally:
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
        return GlBuffer(self, capacity)

    def compile(self, source: str, use_textures: bool) -> GlProgram:
        """A compute shader."""
        return GlProgram(self, source, use_textures)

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
    def _timer(self) -> moderngl.Query:
        return self.ctx.query(time=True)  # Only one is made, because moderngl cannot release a query.

    @functools.cached_property
    def _let_go(self) -> GlProgram:
        return GlProgram(self, shader_file(__file__, "let_go"), use_textures=True)


class GlDispatch(Dispatch):
    """The GL calls of one launch. `run` is minigrad's hottest code, so it only uses what is worked out here."""

    def __init__(self, driver: GlDriver, program: GlProgram, plan: DispatchPlan) -> None:
        self.name = plan.name
        self.program = program
        range_of = dict(zip(program.shader.blocks, plan.ranges, strict=True))
        self.blocks = [(binding, *range_of[block]) for binding, block in enumerate(program.blocks)]
        self.textures = [
            (TEXTURE0 + unit, texels.TEXELS[block.element].words, *range_of[block])
            for unit, block in enumerate(program.textures)
        ]
        constants = {**plan.constants, GROUPS: struct.pack("I", plan.pieces[-1].stop)}
        self._constants = [(program.locations[key], constants[key]) for key in constants.keys() & program.locations]
        self._late = [program.locations[key] for key in plan.late]
        self._start = program.locations.get(START)
        self._pieces = [
            (struct.pack("2I", piece.start, piece.start * program.group_size), len(piece)) for piece in plan.pieces
        ]
        self._is_split = len(plan.pieces) > 1
        self._driver = driver
        self._ctx = driver.ctx
        self._raw = driver.raw

    def run(self, leases: Sequence[Any], values: Sequence[bytes]) -> None:
        """Set the uniforms that have changed, bind the buffers, and dispatch."""
        program = self.program
        if program.last_dispatch is not self:
            program.last_dispatch = None
            for location, value in self._constants:
                if location.held != value:
                    location.set(value)
            program.last_dispatch = self
        if values:
            for location, value in zip(self._late, values):  # noqa: B905 (a keyword doubles the cost of zip)
                if location.held != value:
                    location.set(value)

        # Bindings are made afresh, since a host application may have changed them.
        for unit, words, slot, offset, nbytes in self.textures:
            buffer = leases[slot].buffer
            self._raw.active_texture(unit)
            if offset:
                buffer.bind_part(unit, words, offset, nbytes)
            else:
                self._raw.bind_texture(TEXTURE_BUFFER, buffer.textures.get(words) or buffer.new_texture(words))
        for binding, slot, offset, nbytes in self.blocks:
            leases[slot].buffer.storage.bind_to_storage_buffer(binding, offset, nbytes)

        for start, groups in self._pieces:
            if self._start is not None and self._start.held != start:
                self._start.set(start)
            program.compiled.run(groups)
            self._ctx.memory_barrier()
            if self._is_split:
                self._raw.flush()  # The time limit is on what is submitted at once.
        if (error := self._ctx.error) != "GL_NO_ERROR":
            raise self._driver.explain(self.name, error)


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
