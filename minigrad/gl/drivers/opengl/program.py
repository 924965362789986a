"""GL programs: giving a shader's blocks their bindings, compiling it, and dispatching it."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import moderngl

from minigrad.gl.codegen.glsl.declarations import Block
from minigrad.gl.codegen.glsl.errors import ShaderError
from minigrad.gl.codegen.glsl.shader import GROUPS, START, Shader, parse
from minigrad.gl.codegen.glsl.tokens import Tokens
from minigrad.gl.drivers.interface import BufferRange, Dispatch, Program, Uniform
from minigrad.gl.drivers.opengl import texels
from minigrad.gl.drivers.opengl.functions import TEXTURE0, TEXTURE_BUFFER

if TYPE_CHECKING:
    from minigrad.gl.drivers.opengl.driver import GlDriver


# A line number in a compiler's log. Mesa writes 0:12(3), NVIDIA 0(12), and the others 0:12:
_LINE_IN_LOG = re.compile(r"\b0[:(](\d+)")


class _Location:
    """Where a program keeps a uniform, and the bytes that are there now: to compare is much faster than to write."""

    __slots__ = ("held", "write")

    def __init__(self, uniform: Any) -> None:
        self.write = uniform.write
        self.held: bytes | None = None

    def set(self, value: bytes) -> None:
        self.held = None  # In case Ctrl-C comes between the next two lines.
        self.write(value)
        self.held = value


class GlProgram(Program):
    """A moderngl compute shader, in `compiled`."""

    def __init__(self, driver: GlDriver, source: str, use_textures: bool) -> None:
        self.driver = driver
        self.shader = shader = parse(source, driver.ctx.version_code, driver.predefined)
        self.textures = choose_textures(shader, use_textures)
        self.blocks = [block for block in shader.blocks if block not in self.textures]
        self.samplers = [block.name for block in self.textures]
        self.compiled = self.compile_text(text_for(shader, self.textures))

        self.group_size, *other_sizes = driver.raw.workgroup_size(self.compiled.glo)
        if other_sizes != [1, 1]:
            advice = "Workgroups have one dimension: declare only `layout(local_size_x = ...) in;`"
            sizes = [*shader.code.find("local_size_y"), *shader.code.find("local_size_z")]
            raise ShaderError(advice, source, map(shader.code.line_of, sizes))

        found = {
            name: member
            for name in self.compiled
            if isinstance(member := self.compiled[name], moderngl.Uniform)
            and not name.startswith(texels.SAMPLER_PREFIX)
        }
        self.locations = {name: _Location(member) for name, member in found.items()}
        self.uniforms = {name: self._describe(member) for name, member in found.items() if name not in (START, GROUPS)}
        self.last_dispatch: GlDispatch | None = None  # The one whose constant uniforms the program holds now.

    def prepare(
        self, ranges: Sequence[BufferRange], constants: Mapping[str, bytes], late: Sequence[str], pieces: list[range]
    ) -> GlDispatch:
        """Resolve every name."""
        return GlDispatch(self, ranges, constants, late, pieces)

    def compile_text(self, text: str) -> moderngl.ComputeShader:
        """Hand the finished text to the driver."""
        shader = self.shader
        try:
            return self.driver.ctx.compute_shader(text)
        except moderngl.Error as error:
            self.driver.clear_errors()
            log = str(error).split("=\n")[-1].strip()  # moderngl puts a heading before the driver's words.
            lines = [int(number) - shader.header.count("\n") for number in _LINE_IN_LOG.findall(log)]
            raise ShaderError(f"The driver says:\n{log}", shader.source, lines) from None

    def _describe(self, member: Any) -> Uniform:
        letter = member.fmt[-1]
        count = member.array_length * member.element_size // struct.calcsize(letter)
        return Uniform(letter, count, member.read() if member.name in self.shader.initialized else None)


def choose_textures(shader: Shader, use_textures: bool) -> list[Block]:
    """The blocks to read as textures."""
    return [block for block in shader.blocks if use_textures and texels.can_be_texture(shader.code, block)]


def text_for(shader: Shader, textures: list[Block]) -> str:
    """What the driver compiles. Textures and the other blocks are each numbered from 0, in the order declared."""
    code = shader.code.copy()
    for unit, block in enumerate(textures):
        texels.rewrite_as_texture(shader.code, code, block, unit)
    for binding, block in enumerate(block for block in shader.blocks if block not in textures):
        _give_binding(code, block, binding)
    return shader.header + code.text()


def _give_binding(code: Tokens, block: Block, binding: int) -> None:
    """Replace the qualifiers of a block. Whatever they say, the elements of a tensor are packed as in std430."""
    qualifiers = range(block.span.start, block.opening - 1)
    written = code[qualifiers]
    layout = ["std430", f"binding = {binding}", *(word for word in written if word in ("row_major", "column_major"))]
    memory = [word for word in written if word in block.qualifiers]
    code.replace(qualifiers, " ".join([f"layout({', '.join(layout)})", *memory, "buffer "]))


class GlDispatch(Dispatch):
    """The GL calls of one launch. `run` is the hottest code in minigrad, so all that can be is worked out before."""

    def __init__(
        self,
        program: GlProgram,
        ranges: Sequence[BufferRange],
        constants: Mapping[str, bytes],
        late: Sequence[str],
        pieces: list[range],
    ) -> None:
        self.program = program
        range_of = dict(zip(program.shader.blocks, ranges, strict=True))
        self.blocks = [(binding, *range_of[block]) for binding, block in enumerate(program.blocks)]
        self.textures = [
            (TEXTURE0 + unit, range_of[block].slot, texels.TEXELS[block.element].words)
            for unit, block in enumerate(program.textures)
        ]
        constants = {**constants, GROUPS: struct.pack("I", pieces[-1].stop)}
        self._constants = [(place, constants[name]) for name, place in program.locations.items() if name in constants]
        self._late = [program.locations[name] for name in late]
        self._start = program.locations.get(START)
        self._pieces = [
            (struct.pack("2I", piece.start, piece.start * program.group_size), len(piece)) for piece in pieces
        ]
        self._is_split = len(pieces) > 1
        self._ctx = program.driver.ctx
        self._raw = program.driver.raw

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
        for unit, slot, words in self.textures:
            buffer = leases[slot].buffer
            self._raw.active_texture(unit)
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
