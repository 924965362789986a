"""Strict mode: a driver that forgives nothing, built by patching moderngl and minigrad.gl.

llvmpipe zeroes fresh buffers, drops accesses that are out of range, needs no barriers and has generous limits, so
a test can pass on it and fail on a GPU. It also ends long loops without a word. Use `with strict_mode():`, the
`strict` fixture, or `pytest --strict-gl`. On WebGPU, which validates each call itself, it only imposes the limits and
poisons fresh buffers.
"""

import contextlib
import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import moderngl
import numpy as np
from calls import submit
from drivers import DRIVER

from minigrad.core.op import Registry
from minigrad.gl import executable
from minigrad.gl.backend import backend
from minigrad.gl.codegen.glsl.declarations import find_blocks, find_uniforms
from minigrad.gl.codegen.glsl.tokens import tokenize
from minigrad.gl.codegen.limits import size_class
from minigrad.gl.drivers.current import driver
from minigrad.gl.drivers.opengl.buffer import GlBuffer
from minigrad.gl.drivers.opengl.dispatch import GlDispatch
from minigrad.gl.drivers.opengl.program import GlProgram, choose_textures, text_for
from minigrad.gl.drivers.opengl.texels import SAMPLER_PREFIX
from minigrad.gl.drivers.pool import Pool
from minigrad.gl.strict import POISON, insert_before_code, wrap_subscripts

MINIMUM_LIMITS = {"max_block_bytes": 2**24, "max_blocks": 8, "max_groups": 65_535, "max_texels": 65_536}
ALIGNMENT = 256

# Once a shader has written a buffer, each kind of use needs its bit in a barrier.
_BARRIERS = {
    "a storage block": moderngl.SHADER_STORAGE_BARRIER_BIT,
    "a texture": moderngl.TEXTURE_FETCH_BARRIER_BIT,
    "a copy": moderngl.BUFFER_UPDATE_BARRIER_BIT,
}
_REPORT_BINDING = 15  # Past the imposed limit, and within llvmpipe's.
_EXHAUSTED = 1 << 31  # The lower bits of a report are one for each buffer.

_PRELUDE = (
    f"layout(std430, binding = {_REPORT_BINDING}) buffer Strict {{ uint strict_report, strict_two; }}; "
    "uint strict_faults = 0u; "
    "int strict_index(int at, int size, uint bit) { strict_faults |= uint(at) < uint(size) ? 0u : bit; return at; } "
)
# Once llvmpipe's budget is spent, every later loop passes just once.
_MAIN = f"""
void main() {{
    strict_main();
    uint passes = 0u;
    for (uint two = strict_two; passes < two;) passes++;
    if (passes != 2u) strict_faults |= {_EXHAUSTED}u;
    if (strict_faults != 0u) atomicOr(strict_report, strict_faults);
}}
"""

_unvalidated = set()


class StrictError(AssertionError):
    """Something that llvmpipe forgives and another driver may not."""


def _require(condition, message):
    if not condition:
        raise StrictError(message)


@contextlib.contextmanager
def limits(**imposed):
    """Make minigrad believe in other limits, such as `max_block_bytes`. Nothing planned under one outlives it."""
    believed = driver().limits._replace(**imposed)
    with mock.patch.object(driver(), "limits", believed), mock.patch.object(backend, "_executables", {}):
        Registry.version += 1
        try:
            yield
        finally:
            Registry.version += 1


@contextlib.contextmanager
def strict_mode(validate=True, **imposed):
    """Check every launch in the block. Without `validate`, its shaders wait for a later `validate_shaders()`."""
    if DRIVER == "none":
        yield
        return
    submit()
    wrappers = [(Pool, "allocate", _allocate_poisoned)]
    with limits(**MINIMUM_LIMITS | imposed), contextlib.ExitStack() as patches:
        if DRIVER == "opengl":
            patches.enter_context(mock.patch.object(executable, "program_for", _checked_program))
            wrappers += _Watcher().wrappers()
        for owner, name, wrapper in wrappers:
            method = functools.partialmethod(wrapper, getattr(owner, name))
            patches.enter_context(mock.patch.object(owner, name, method))
        yield
        submit()
    if validate:
        validate_shaders()


def _allocate_poisoned(pool, original, nbytes):
    lease = original(pool, nbytes)
    lease.buffer.write(np.full(size_class(nbytes) // 4, POISON, np.uint32))
    return lease


def has_validator():
    """Whether to run glslangValidator. CI must have it."""
    return bool(os.environ.get("CI") or shutil.which("glslangValidator"))


def validate_shaders():
    """Give Khronos's compiler all shaders that strict mode has met since the last call, and return their number."""
    sources = sorted(_unvalidated)
    _unvalidated.clear()
    if sources and has_validator():
        with tempfile.TemporaryDirectory() as folder:
            files = {f"{number}.comp": source for number, source in enumerate(sources)}
            for name, source in files.items():
                Path(folder, name).write_text(source, encoding="utf-8")
            done = subprocess.run(["glslangValidator", *files], cwd=folder, capture_output=True, text=True)
        found = re.findall(r"(\d+\.comp)\n(?:WARNING.*\n)*(ERROR: \d+:(\d+).*)", done.stdout)
        errors = [f"{error}\n    {files[name].splitlines()[int(line) - 1]}" for name, error, line in found]
        _require(done.returncode == 0, "not valid GLSL 4.30:\n" + ("\n".join(errors) or done.stdout))
    return len(sources)


def _instrumented(text, samplers):
    """What the driver was to compile, with a report of its faults; and the name that each bit of that stands for."""
    code, names = tokenize(text), []
    edited = code.copy()
    for block in find_blocks(code, text):
        array = f"{block.instance}.{block.name}" if block.instance else block.name
        wrap_subscripts(code, edited, block, "strict_index", f"{array}.length(), {1 << len(names)}u")
        names.append(block.name)
    for unit, name in enumerate(samplers):
        sampler = f"{SAMPLER_PREFIX}{unit}"
        _, fetched = code.find(sampler)
        edited.words[fetched + 2] = f"strict_index(at, textureSize({sampler}), {1 << len(names)}u)"
        names.append(name)
    for position in code.find("main"):
        edited.words[position] = "strict_main"
    insert_before_code(edited, _PRELUDE)
    return edited.text() + _MAIN, names


@functools.cache
def _checked_program(source, use_textures):
    compile_text = GlProgram.compile_text

    def compile_instrumented(program, text):
        count = len(program.blocks)
        _require(count <= MINIMUM_LIMITS["max_blocks"], f"a shader has {count} storage blocks")
        instrumented, names = _instrumented(text, [block.name for block in program.textures])
        compiled = compile_text(program, instrumented)
        compiled.extra = names, ["readonly" not in block.qualifiers for block in program.blocks]
        _unvalidated.update(text_for(program.shader, choose_textures(program.shader, use)) for use in (False, True))
        return compiled

    with mock.patch.object(GlProgram, "compile_text", compile_instrumented):
        return driver().compile(source, use_textures)


@functools.cache
def _report():
    return driver().ctx.buffer(np.array([0, 2], np.uint32))


class _Watcher:
    """Follows what reaches moderngl. Its own calls go to `mglo`, below the methods that tests count."""

    def __init__(self):
        self.running = None  # The name of minigrad's launch. A host application's own calls are not judged.
        self.bound, self.sampled = {}, []
        self.owed = {}  # The barrier bits that each written buffer has not yet seen.

    def wrappers(self):
        def prepare(step, original, name, launch, inputs, slots):
            original(step, name, launch, inputs, slots)
            # llvmpipe drops a uniform that is not used. A driver that keeps it would find no value for it.
            shader = step.dispatch.program.shader
            unset = set(find_uniforms(shader.code)) - shader.initialized - launch.bindings.keys()
            _require(not unset, f"{name}: the uniforms {sorted(unset)} have no value")

        def launch(dispatch, original, buffers, values):
            self.running, self.bound = dispatch.name, {}
            self.sampled = [(buffers[slot].storage, words) for _, words, slot, *_ in dispatch.textures]
            try:
                return original(dispatch, buffers, values)
            finally:
                self.running = None

        def bind(buffer, original, binding=0, offset=0, size=-1):
            if self.running:
                nbytes = buffer.size - offset if size < 0 else size
                _require(offset % ALIGNMENT == 0, f"{self.running}: offset {offset} is not aligned to {ALIGNMENT}")
                _require(0 < nbytes <= driver().limits.max_block_bytes, f"{self.running}: a block has {nbytes:,} bytes")
                _require(offset + nbytes <= buffer.size, f"{self.running}: a bound range ends past its buffer")
                self.bound[binding] = buffer
            return original(buffer, binding, offset, size)

        def bind_part(buffer, original, unit, words, offset, nbytes):
            _require(offset % ALIGNMENT == 0, f"{self.running}: offset {offset} is not aligned to {ALIGNMENT}")
            _require(offset + nbytes <= buffer.storage.size, f"{self.running}: a bound range ends past its buffer")
            return original(buffer, unit, words, offset, nbytes)

        def run(shader, original, *groups, **named):
            if not self.running or shader.extra is None:
                return original(shader, *groups, **named)
            return self.dispatch(shader, original, groups)

        def barrier(ctx, original, barriers=moderngl.ALL_BARRIER_BITS, by_region=False):
            self.owed = {buffer: bits & ~barriers for buffer, bits in self.owed.items() if bits & ~barriers}
            return original(ctx, barriers, by_region)

        def copy(buffer, original, *args, **kwargs):
            self.use(buffer, "a copy")
            return original(buffer, *args, **kwargs)

        def copy_between(ctx, original, target, source, *args, **kwargs):
            self.use(target, "a copy")
            self.use(source, "a copy")
            return original(ctx, target, source, *args, **kwargs)

        yield executable.Step, "__init__", prepare
        yield GlDispatch, "launch", launch
        yield moderngl.Context, "copy_buffer", copy_between
        yield moderngl.Buffer, "bind_to_storage_buffer", bind
        yield GlBuffer, "bind_part", bind_part
        yield moderngl.ComputeShader, "run", run
        yield moderngl.Context, "memory_barrier", barrier
        yield from ((moderngl.Buffer, name, copy) for name in ("read", "read_into", "write", "clear"))

    def use(self, buffer, how):
        owed = self.owed.get(buffer, 0) & _BARRIERS[how]
        _require(not owed, f"no barrier separates a shader's write from the next use, as {how}")

    def dispatch(self, shader, run, groups):
        (names, writes), op = shader.extra, self.running
        _require(max(groups) <= driver().limits.max_groups, f"{op}: a dispatch has {max(groups):,} workgroups")
        _require(self.bound.keys() >= set(range(len(writes))), f"{op}: a block is left with an earlier buffer")
        for buffer in self.bound.values():
            self.use(buffer, "a storage block")
        for buffer, words in self.sampled:
            _require(buffer.size // (4 * words) <= driver().limits.max_texels, f"{op}: a texture has too many texels")
            self.use(buffer, "a texture")

        report = _report().mglo
        report.bind_to_storage_buffer(_REPORT_BINDING, 0, -1)
        run(shader, *groups)
        self.owed |= {self.bound[n]: sum(_BARRIERS.values()) for n, written in enumerate(writes) if written}
        shader.ctx.mglo.memory_barrier()
        if faults := int(np.frombuffer(report.read(4, 0), np.uint32)[0]):
            report.write(bytes(4), 0)
            if faults == _EXHAUSTED and "minigrad_report" in names:
                return  # A declared op's loops have minigrad's own guard, which raises at the next read.
            _require(not faults & _EXHAUSTED, f"{op}: a shader ran out of llvmpipe's 65,535 loop passes")
            raise StrictError(
                f"{op}: an access is out of range in {[n for i, n in enumerate(names) if faults >> i & 1]}"
            )
