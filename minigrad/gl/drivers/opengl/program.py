"""GL programs: giving a shader's blocks their bindings, compiling it, and finding its uniforms."""

from __future__ import annotations

import re
import struct
from typing import TYPE_CHECKING, Any

import moderngl

from minigrad.gl.codegen.glsl.declarations import Block
from minigrad.gl.codegen.glsl.errors import ShaderError
from minigrad.gl.codegen.glsl.shader import GROUPS, START, Shader, parse
from minigrad.gl.codegen.glsl.tokens import Tokens
from minigrad.gl.drivers.interface import Program, Uniform
from minigrad.gl.drivers.opengl import texels

if TYPE_CHECKING:
    from minigrad.gl.drivers.opengl.driver import GlDriver


# A line number in a compiler's log. Mesa writes 0:12(3), NVIDIA 0(12), and the others 0:12:
_LINE_IN_LOG = re.compile(r"\b0[:(](\d+)")


class Location:
    """Where a program keeps a uniform, and the bytes that are there now: to compare is much faster than to write."""

    __slots__ = ("held", "write")

    def __init__(self, uniform: Any) -> None:
        self.write = uniform.write
        self.held: bytes | None = None

    def set(self, value: bytes) -> None:
        """Write the uniform."""
        self.held = None  # In case Ctrl-C comes between the next two lines.
        self.write(value)
        self.held = value


class GlProgram(Program):
    """A moderngl compute shader, in `compiled`."""

    def __init__(self, driver: GlDriver, source: str, use_textures: bool) -> None:
        self._driver = driver
        is_tuned_for_a_cpu = use_textures and driver.limits.is_software  # A CPU has a true division.
        self.shader = shader = parse(source, driver.ctx.version_code, driver.predefined, is_tuned_for_a_cpu)
        self.textures = choose_textures(shader, use_textures)
        self.blocks = [block for block in shader.blocks if block not in self.textures]
        self.compiled = self.compile_text(text_for(shader, self.textures))

        self.group_size, *other_sizes = driver.raw.workgroup_size(self.compiled.glo)
        if other_sizes != [1, 1]:
            advice = "Workgroups have one dimension: declare only `layout(local_size_x = ...) in;`"
            sizes = [*shader.code.find("local_size_y"), *shader.code.find("local_size_z")]
            raise ShaderError(advice, source, map(shader.code.line_of, sizes))

        members: dict[str, Any] = {name: self.compiled[name] for name in self.compiled}
        found = {
            name: member
            for name, member in members.items()
            if isinstance(member, moderngl.Uniform) and not name.startswith(texels.SAMPLER_PREFIX)
        }
        self.locations = {name: Location(member) for name, member in found.items()}
        self.uniforms = {name: self._describe(member) for name, member in found.items() if name not in (START, GROUPS)}
        self.last_dispatch: object = None  # The one whose constant uniforms the program holds now.

    def compile_text(self, text: str) -> moderngl.ComputeShader:
        """Hand the finished text to the driver."""
        shader = self.shader
        try:
            return self._driver.own(self._driver.ctx.compute_shader(text))
        except moderngl.Error as error:
            self._driver.clear_errors()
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
