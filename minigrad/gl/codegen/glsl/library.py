"""The library of GLSL functions in lib_*.glsl. A shader gets only the paragraphs that it needs."""

from __future__ import annotations

import functools
from typing import NamedTuple

from minigrad.gl.codegen import text
from minigrad.gl.codegen.glsl.names import definitions, follows_a_type, mentions, rename
from minigrad.gl.codegen.glsl.tokens import Tokens, tokenize

MACROS = frozenset({"INF", "NAN"})


class _Paragraph(NamedTuple):
    text: str
    defines: set[str]
    mentions: set[str]


@functools.cache
def _paragraphs() -> list[_Paragraph]:
    """Each uses only those before it."""
    paragraphs = []
    for name in ("lib_math", "lib_int64", "lib_index"):
        for paragraph in text.shader_file(text.__file__, name).strip().split("\n\n"):
            tokens = tokenize(paragraph)
            paragraphs.append(_Paragraph(paragraph + "\n\n", definitions(tokens), mentions(tokens)))
    return paragraphs


def definition_of(name: str) -> str:
    """The paragraphs that define a name. Empty if the library lacks it."""
    return "".join(paragraph.text for paragraph in _paragraphs() if name in paragraph.defines)


def shadowed_macros(tokens: Tokens) -> set[str]:
    """The library's macros whose names the code gives to variables of its own, at any depth."""
    return {
        name
        for name in MACROS
        for position in tokens.find(name)
        if follows_a_type(tokens, position) or tokens.words[position + 1] == "="
    }


def library_for(tokens: Tokens) -> str:
    """The paragraphs that some code needs, in order. Where both define a name, the library gives way."""
    own = definitions(tokens) | shadowed_macros(tokens)
    needed = mentions(tokens) - own
    chosen = []
    clashes = set()
    for paragraph in reversed(_paragraphs()):
        if not needed.isdisjoint(paragraph.defines):
            needed |= paragraph.mentions
            clashes |= paragraph.defines & own
            chosen.append(paragraph.text)
    library = "".join(reversed(chosen))
    if clashes:
        return rename(tokenize(library), {name: f"minigrad_{name}" for name in clashes}).text()
    return library
