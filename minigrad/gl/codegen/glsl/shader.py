"""A whole compute shader: what it declares, and the header and library functions that complete it."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from minigrad.gl.codegen.glsl.declarations import Block, find_blocks, find_uniforms, uses
from minigrad.gl.codegen.glsl.library import definition_of, library_for
from minigrad.gl.codegen.glsl.names import rename
from minigrad.gl.codegen.glsl.preprocessor import Predefined, preprocess
from minigrad.gl.codegen.glsl.tokens import Tokens, is_directive, tokenize, tokenize_directive

OLDEST_VERSION = 430

_PLAIN_DIVISION = "float safe_div(float a, float b) { precise float quotient = a / b; return quotient; }\n\n"

# A long launch is split into several dispatches. With these stand-ins for GLSL's variables, a shader cannot tell.
START, GROUPS = "minigrad_start", "minigrad_groups"
_STAND_INS = {
    "gl_WorkGroupID": f"(gl_WorkGroupID + uvec3({START}.x, 0, 0))",
    "gl_GlobalInvocationID": f"(gl_GlobalInvocationID + uvec3({START}.y, 0, 0))",
    "gl_NumWorkGroups": f"uvec3({GROUPS}, 1, 1)",
}
_UNIFORMS = {
    START: f"uniform uvec2 {START};  // The first workgroup and invocation of this dispatch: a launch may be split.\n",
    GROUPS: f"uniform uint {GROUPS};  // The workgroups of the whole launch.\n",
}


@dataclass(frozen=True)
class Shader:
    """A shader after preprocessing. Its text is `header`, then `code`, which is line for line with `source`."""

    source: str
    header: str
    code: Tokens
    blocks: list[Block]
    initialized: set[str]  # The uniforms that are declared with a value.

    @functools.cached_property
    def _mentions_length(self) -> bool:
        return "length" in self.code.words

    def measures(self, block: Block) -> bool:
        """Whether the code may ask for a buffer's `length()`."""
        return self._mentions_length and any(use.subscript is None for use in uses(self.code, block))


def parse(source: str, newest_version: int, predefined: Predefined, divides_exactly: bool = False) -> Shader:
    """Read a shader as a driver will, which has this GLSL version and these macros."""
    version = min(version_of(source), newest_version)
    code, extensions = preprocess(source, lambda name: version if name == "__VERSION__" else predefined(name))
    if version < 440 and _has_expression_in_layout(code):
        extensions.append("#extension GL_ARB_enhanced_layouts : enable")
    library = library_for(code)
    if divides_exactly:
        library = library.replace(definition_of("safe_div"), _PLAIN_DIVISION)
    for variable, stand_in in _STAND_INS.items():
        for position in code.find(variable):
            code.words[position] = stand_in
    initialized = set(find_uniforms(code, only_initialized=True))
    return Shader(source, _header(version, extensions, code) + library, code, find_blocks(code, source), initialized)


@functools.lru_cache(maxsize=1024)
def complete(source: str) -> str:
    """The whole shader for people to read, with its comments and macros. It needs no driver."""
    version = version_of(source)
    code, extensions = preprocess(source, {"__VERSION__": version}.get)
    written = rename(tokenize(source), _STAND_INS)
    for position, word in enumerate(written.words):
        if is_directive(word) and tokenize_directive(word).words[1] in ("version", "extension"):
            written.words[position] = ""
    return _header(version, extensions, written) + library_for(code) + written.text()


def version_of(source: str) -> int:
    """The version that a shader asks for, if that is a later one than the oldest with compute shaders."""
    if "version" in source:
        for directive in filter(is_directive, tokenize(source).words):
            words = tokenize_directive(directive).words
            if words[1] == "version" and words[2].isdecimal():
                return max(int(words[2]), OLDEST_VERSION)
    return OLDEST_VERSION


def _header(version: int, extensions: list[str], code: Tokens) -> str:
    lines = "".join(f"{line}\n" for line in [f"#version {version}", *dict.fromkeys(extensions)])
    words = "".join(code.words)
    return lines + "".join(declaration for name, declaration in _UNIFORMS.items() if name in words) + "\n"


def _has_expression_in_layout(code: Tokens) -> bool:
    """Whether a layout has more than a literal after `=`, which GLSL 4.30 takes only with an extension."""
    for layout in code.find("layout"):
        for item in code.split(code.inside(layout + 1), ","):
            value = code[item][2:]
            if len(value) > 1 or (value and value[0].isidentifier()):
                return True
    return False
