"""From GLSL to WGSL, so that WebGPU runs the same kernels as OpenGL.

wgpu can read GLSL itself, but gets some of it silently wrong, and ends the process on some more. So parser.py builds a
tree, and module.py, statements.py and expressions.py write it out. What WGSL cannot say is refused.
"""

from __future__ import annotations

from minigrad.gl.codegen.glsl.errors import ShaderError
from minigrad.gl.codegen.glsl.preprocessor import preprocess
from minigrad.gl.codegen.glsl.shader import Shader
from minigrad.gl.codegen.wgsl.module import Module
from minigrad.gl.codegen.wgsl.parser import parse
from minigrad.gl.codegen.wgsl.syntax import UntranslatableError


def translate(shader: Shader, all_writable: bool = False) -> Module:
    """The shader in WGSL, or ShaderError. With `all_writable`, no buffer is declared read-only."""
    tokens, _ = preprocess(shader.header + shader.code.text(), lambda name: None)  # The library has macros too.
    try:
        return Module(parse(tokens), all_writable)
    except UntranslatableError as error:
        lines = [] if error.position is None else [tokens.line_of(error.position) - shader.header.count("\n")]
        raise ShaderError(f"The translator to WebGPU says: {error}", shader.source, lines) from None
    except RecursionError:
        raise ShaderError("It nests too deeply to be translated to WebGPU: use variables.", shader.source) from None
