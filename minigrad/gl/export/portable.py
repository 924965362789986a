"""From GLSL 4.30 to text that means the same in GLSL 3.30 and ES 3.00, wherever it is pasted."""

from __future__ import annotations

import functools
import re

from minigrad.gl.codegen.glsl import keywords
from minigrad.gl.codegen.glsl.library import definition_of
from minigrad.gl.codegen.glsl.names import definitions, mentions, rename
from minigrad.gl.codegen.glsl.tokens import Tokens, tokenize
from minigrad.gl.codegen.text import shader_file

_INTEGER_TYPES = frozenset({"int", "uint", "ivec2", "ivec3", "ivec4", "uvec2", "uvec3", "uvec4"})
_HAS_PRECISION = re.compile(r"float|u?int|[iu]?vec[234]|mat[234](x[234])?|sampler2D")

# The built-ins of GLSL 4 that the library calls, and what stands in for them in portable.glsl.
_STAND_INS = {"umulExtended": "multiply_words", "findMSB": "highest_bit"}


def portable(name: str, ops: list[str], tables: str, signature: str, body: str, fast_math: bool) -> str:
    """The function, after all that it uses. Every global name but its own gets `name` as a prefix."""
    helpers = "".join(f"{_with_float_literals(source)}\n" for source in ops) + tables
    own = definitions(tokenize(helpers))
    library = _library_for(mentions(tokenize(helpers + body)), own, fast_math)
    prefixed = {key: f"{name}_{key}" for key in own | definitions(tokenize(library))}

    def renamed(source: str) -> str:
        return rename(tokenize(source), prefixed).text()

    return _in_high_precision(tokenize(f"{renamed(library + helpers)}{signature} {{\n{renamed(body)}\n}}\n"))


def _library_for(names: set[str], own: set[str], fast_math: bool) -> str:
    """The paragraphs that define these names, each after those that it uses."""
    replacements = _paragraphs("portable") | (_paragraphs("fast_math") if fast_math else {})
    chosen: list[str] = []

    def choose(name: str) -> None:
        paragraph = replacements.get(name) or definition_of(name)
        if not paragraph:
            return
        code = rename(tokenize(paragraph), _STAND_INS)
        if code.text() not in chosen:
            for used in sorted(mentions(code) - definitions(code)):
                choose(used)
            chosen.append(code.text())

    for name in sorted(names - own):
        choose(name)
    return "".join(chosen)


@functools.cache
def _paragraphs(file: str) -> dict[str, str]:
    """The paragraph of a GLSL file that defines each name."""
    paragraphs = shader_file(__file__, file).strip().split("\n\n")
    return {name: f"{paragraph}\n\n" for paragraph in paragraphs for name in definitions(tokenize(paragraph))}


def _with_float_literals(source: str) -> str:
    """ES converts no int to a float. So in GLSL that does nothing with integers, write 2 as 2.0."""
    code = tokenize(source)
    words = code.words
    divides_integers = any(words[at - 1].isdecimal() and words[at + 1].isdecimal() for at in code.find("/"))
    if divides_integers or "[" in words or not _INTEGER_TYPES.isdisjoint(words):
        return source
    code.words = [f"{word}.0" if word.isdecimal() else word for word in words]
    return code.text()


def _in_high_precision(code: Tokens) -> str:
    """The code with `highp` in every declaration, and no other word about precision.

    A `precision` statement would be shorter, but it would change the defaults for the code that follows. Literals,
    constructors and most built-ins take their precision from the declared things around them.
    """
    words = code.words
    for start in list(code.find("precision")):
        code.replace(range(start, words.index(";", start) + 1), "")
    for position, word in enumerate(words):
        if word in keywords.PRECISION_QUALIFIERS:
            words[position] = code.gaps[position + 1] = ""
        elif _HAS_PRECISION.fullmatch(word) and not _is_constructor(code, position):
            words[position] = f"highp {word}"
    return code.text()


def _is_constructor(code: Tokens, position: int) -> bool:
    after = position + 1
    if code.words[after] == "[":
        after = code.closing(after) + 1
    return code.words[after] == "("
