"""How the elements of a buffer lie in its memory, by the rules of std430."""

from __future__ import annotations

from typing import NamedTuple

from minigrad.core.layout import ceil_div
from minigrad.gl.codegen.glsl.conditions import evaluate
from minigrad.gl.codegen.glsl.tokens import Tokens, tokenize
from minigrad.gl.codegen.glsl.types import PREFIXES, Structs, Type

WIDE_SCALARS = frozenset({"double", "int64_t", "uint64_t"})


class Packing(NamedTuple):
    """The bytes of one value."""

    size: int  # From its first number to the end of its last.
    filled: int  # Those that hold numbers. The others are padding.
    alignment: int

    @property
    def stride(self) -> int:
        """The distance to the next value in an array."""
        return _round_up(self.size, self.alignment)

    def times(self, count: int) -> Packing:
        """An array of such values."""
        return Packing(self.stride * count, self.filled * count, self.alignment)


def packing(kind: Type, code: Tokens, structs: Structs, is_row_major: bool = False) -> Packing:
    """How a type is packed. Raises ValueError if that takes more than reading literals and constants."""
    if kind.lengths:
        length = _constant(tokenize(kind.lengths[0]).words[:-1], code)
        return packing(kind.item(), code, structs, is_row_major).times(length)
    if kind.base in structs:
        return _struct([packing(field, code, structs, is_row_major) for field in structs[kind.base].values()])
    if kind.base not in PREFIXES:
        raise ValueError(f"{kind} is not known")
    if len(kind.shape) == 2:
        count, length = reversed(kind.shape) if is_row_major else kind.shape
        return _vector(kind.base, length).times(count)
    return _vector(kind.base, *kind.shape)


def _vector(scalar: str, length: int = 1) -> Packing:
    width = 8 if scalar in WIDE_SCALARS else 4
    return Packing(length * width, length * width, (4 if length == 3 else length) * width)


def _struct(fields: list[Packing]) -> Packing:
    size = 0
    for field in fields:
        size = _round_up(size, field.alignment) + field.size
    alignment = max(field.alignment for field in fields)
    return Packing(_round_up(size, alignment), sum(field.filled for field in fields), alignment)


def _round_up(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple


def _constant(words: list[str], code: Tokens) -> int:
    """The value of an expression of literals, and of constants that are declared with such expressions."""
    return evaluate([str(_constant(_initializer(word, code), code)) if word.isidentifier() else word for word in words])


def _initializer(name: str, code: Tokens) -> list[str]:
    for position in code.find(name):
        if code.words[position + 1] == "=":
            rest = range(position + 2, next(code.find(";", position), position))
            for value in code.split(rest, ","):
                return code[value]
    raise ValueError(f"{name} is not a constant")
