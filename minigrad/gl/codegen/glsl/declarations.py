"""The buffers and uniforms that preprocessed GLSL declares, and where it uses a buffer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from minigrad.gl.codegen.glsl.errors import ShaderError
from minigrad.gl.codegen.glsl.keywords import KEYWORDS, MEMORY_QUALIFIERS, PRECISION_QUALIFIERS
from minigrad.gl.codegen.glsl.names import declared_name, members
from minigrad.gl.codegen.glsl.tokens import Tokens

_QUALIFIERS = MEMORY_QUALIFIERS | PRECISION_QUALIFIERS | {"buffer", "uniform"}


class Block(NamedTuple):
    """The declaration of a buffer, such as `readonly buffer X { float x[]; } instance;`."""

    name: str  # That of its one member.
    instance: str  # Empty if it has none.
    element: str  # The type of an element. Empty unless the member is an unsized array of one dimension.
    qualifiers: frozenset[str]  # Those about memory, whether on the block or on the member.
    span: range  # The positions of its words.
    opening: int  # The position of its opening brace.


class Use(NamedTuple):
    """A place where a buffer's name appears."""

    name: range  # The positions of `x`, or of `instance.x`.
    subscript: range | None  # The positions between the square brackets after it, if it has any.


def find_blocks(code: Tokens, source: str) -> list[Block]:
    """The buffers, in order. For one that no tensor can fill, the error shows the line of `source`."""
    for keyword in code.find("uniform"):
        if _opening_brace(code, keyword) is not None:
            advice = "Uniform blocks get no values: declare each uniform alone."
            raise ShaderError(advice, source, [code.line_of(keyword)])
    blocks = []
    for keyword in code.find("buffer"):
        opening = _opening_brace(code, keyword)
        if opening is None:  # As in `layout(std430) buffer;`, which only sets a default.
            continue
        block = _block(code, keyword, opening)
        if block is None:
            advice = "Each buffer holds one array, and is declared like `readonly buffer X { float x[]; };`"
            raise ShaderError(advice, source, [code.line_of(keyword)])
        blocks.append(block)
    return blocks


def find_uniforms(code: Tokens, only_initialized: bool = False) -> Iterator[str]:
    """The names of the uniforms, or of those that are declared with a value, as in `uniform float gain = 2.0;`."""
    for keyword in code.find("uniform"):
        statement = range(keyword, next(code.find(";", keyword), keyword))
        if only_initialized and "=" not in code[statement]:
            continue
        for declarator in code.split(statement, ","):
            name = declared_name(code, declarator)
            if name is None or code.words[name] in KEYWORDS:  # As in `layout(std140) uniform;`.
                continue
            if not only_initialized or "=" in code[range(name, declarator.stop)]:
                yield code.words[name]


def uses(code: Tokens, block: Block) -> Iterator[Use]:
    """Where a buffer's name appears after its declaration. A local variable of the same name appears too."""
    path = [block.instance, ".", block.name] if block.instance else [block.name]
    for start in code.find(path[0], block.span.stop):
        if code.words[start - 1] == ".":
            continue
        name = range(start, start + len(path))
        is_subscript = code[name] == path and code.words[name.stop] == "["
        yield Use(name, code.inside(name.stop) if is_subscript else None)


def _after_qualifiers(code: Tokens, position: int) -> int:
    """The first position, from this one on, that holds no qualifier."""
    while True:
        if code.words[position] == "layout":
            position = code.closing(position + 1) + 1
        elif code.words[position] in _QUALIFIERS:
            position += 1
        else:
            return position
        position = min(position, len(code.words) - 1)


def _before_qualifiers(code: Tokens, position: int) -> int:
    """Where the qualifiers start that lead up to this position."""
    while True:
        if code.words[position - 1] in _QUALIFIERS:
            position -= 1
        elif code.words[position - 1] == ")" and code.words[code.enclosing(position - 1) - 1] == "layout":
            position = code.enclosing(position - 1) - 1
        else:
            return position


def _opening_brace(code: Tokens, keyword: int) -> int | None:
    """Where the members start, if `buffer` or `uniform` at this position declares a block."""
    name = _after_qualifiers(code, keyword)
    is_block = code.words[name].isidentifier() and code.words[name] != "struct" and code.words[name + 1] == "{"
    return name + 1 if is_block else None


def _block(code: Tokens, keyword: int, opening: int) -> Block | None:
    """The block that is declared here, or None if it has several members or is itself an array."""
    words = code.words
    names, closing = members(code, opening), code.closing(opening)
    after = words[closing + 1 : closing + 3]
    instance = after[0] if after and after[0].isidentifier() else ""
    end = closing + 2 if instance else closing + 1
    if len(names) != 1 or words[end : end + 1] != [";"]:
        return None
    name = words[names[0]]
    span = range(_before_qualifiers(code, keyword), end + 1)
    element, *declarator = words[_after_qualifiers(code, opening + 1) : closing]
    is_plain_array = declarator in ([name, "[", "]", ";"], ["[", "]", name, ";"])
    qualifiers = MEMORY_QUALIFIERS.intersection(code[span])
    return Block(name, instance, element if is_plain_array else "", qualifiers, span, opening)
