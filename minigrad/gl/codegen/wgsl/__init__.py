"""From GLSL to WGSL, so that WebGPU runs the same kernels as OpenGL.

wgpu can read GLSL itself, but gets some of it silently wrong, and ends the process on some more. So parser.py builds a
tree, and module.py, statements.py and expressions.py write it out. What WGSL cannot say is refused.
"""

from __future__ import annotations

from minigrad.gl.codegen.glsl import shader as glsl
from minigrad.gl.codegen.glsl.errors import ShaderError
from minigrad.gl.codegen.glsl.names import rename
from minigrad.gl.codegen.glsl.preprocessor import preprocess
from minigrad.gl.codegen.glsl.shader import Shader
from minigrad.gl.codegen.glsl.tokens import Tokens, is_directive
from minigrad.gl.codegen.wgsl.module import Module
from minigrad.gl.codegen.wgsl.parser import parse
from minigrad.gl.codegen.wgsl.syntax import UntranslatableError

VERSION = 460

# A shader may test for these before it uses something that is part of GLSL 4.60 anyway.
_EXTENSIONS = """
    arrays_of_arrays compute_shader enhanced_layouts gpu_shader5 shader_bit_encoding shader_storage_buffer_object
    shading_language_420pack shading_language_packing
""".split()  # noqa: SIM905
MACROS = {"__VERSION__": VERSION, "GL_core_profile": 1} | {f"GL_ARB_{name}": 1 for name in _EXTENSIONS}


def read(source: str) -> Shader:
    """A shader after preprocessing, with the macros that WebGPU has."""
    return glsl.parse(source, VERSION, MACROS.get)


def translate(shader: Shader, all_writable: bool = False) -> Module:
    """The shader in WGSL, or ShaderError. With `all_writable`, no buffer is declared read-only."""
    macros = MACROS | {"__VERSION__": min(glsl.version_of(shader.source), VERSION)}
    tokens, _ = preprocess(shader.header + shader.code.text(), macros.get)  # The library has macros too.
    tokens = rename(tokens, {name: str(value) for name, value in macros.items()})
    try:
        return Module(parse(tokens), all_writable)
    except UntranslatableError as error:
        lines = [line - shader.header.count("\n") for line in _lines_of_statement(tokens, error.position)]
        raise ShaderError(f"The translator to WebGPU says: {error}", shader.source, lines) from None
    except RecursionError:
        raise ShaderError("It nests too deeply to be translated to WebGPU: use variables.", shader.source) from None


def _lines_of_statement(tokens: Tokens, start: int | None) -> range:
    if start is None:
        return range(0)
    words = tokens.words
    ends = (at for at in range(start, len(words)) if words[at] in (";", "{", "}") or is_directive(words[at]))
    return range(tokens.line_of(start), tokens.line_of(next(ends, start)) + 1)
