"""GLSL's types, and the type of each struct field, global variable and function that some code declares."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from minigrad.gl.codegen.glsl.names import declared_name, top_level
from minigrad.gl.codegen.glsl.tokens import Tokens

# Each scalar, and what the names of its vectors start with. In arithmetic, a scalar is converted to a later one.
PREFIXES = {"bool": "b", "int": "i", "uint": "u", "int64_t": "i64", "uint64_t": "u64", "float": "", "double": "d"}


class Type(NamedTuple):
    """A number, a vector, a matrix or a struct, or an array of those."""

    base: str  # The scalar, or the name of the struct.
    shape: tuple[int, ...] = ()  # The size of a vector, or the columns and rows of a matrix.
    lengths: tuple[str, ...] = ()  # What stands between the brackets of an array, the outermost first.

    def __str__(self) -> str:
        brackets = "".join(f"[{length}]" for length in self.lengths)
        match self.shape:
            case (size,):
                return f"{PREFIXES[self.base]}vec{size}{brackets}"
            case (columns, rows):
                size_name = columns if columns == rows else f"{columns}x{rows}"
                return f"{PREFIXES[self.base]}mat{size_name}{brackets}"
        return self.base + brackets

    def item(self) -> Type:
        """What a subscript gives: an element of an array, a column of a matrix, or a number of a vector."""
        if self.lengths:
            return self._replace(lengths=self.lengths[1:])
        return self._replace(shape=self.shape[1:])


Structs = Mapping[str, Mapping[str, Type]]  # The fields of each.


def _built_in_types() -> Iterator[tuple[str, Type]]:
    for scalar, prefix in PREFIXES.items():
        yield scalar, Type(scalar)
        for size in (2, 3, 4):
            yield f"{prefix}vec{size}", Type(scalar, (size,))
            if scalar in ("float", "double"):
                yield f"{prefix}mat{size}", Type(scalar, (size, size))
                for rows in (2, 3, 4):
                    yield f"{prefix}mat{size}x{rows}", Type(scalar, (size, rows))


BUILT_IN = dict(_built_in_types())


class Function(NamedTuple):
    """One overload of a function."""

    returns: Type
    parameters: list[Type]
    body: range  # The positions between its braces.


class Scope:
    """What preprocessed code declares at its top level. Whatever is malformed is left for the driver to report."""

    def __init__(self, code: Tokens) -> None:
        self.structs: dict[str, dict[str, Type]] = {}
        self.variables: dict[str, Type] = {}
        self.functions: dict[str, list[Function]] = {}
        words = code.words
        start = 0
        for position in top_level(code):
            if words[position] == ";":
                self.variables |= declared(code, range(start, position))
                start = position + 1
            elif words[position] == "{" and position >= 2:
                if words[position - 2] == "struct":
                    self.structs[words[position - 1]] = fields(code, position)
                elif words[position - 1] == ")":
                    self._add_function(code, start, position)
                    start = code.closing(position) + 1

    def _add_function(self, code: Tokens, start: int, brace: int) -> None:
        bracket = code.enclosing(brace - 1)
        spans = code.split(code.inside(bracket), ",")
        parameters = [kind for span in spans for kind in declared(code, span).values()]
        for name, returns in declared(code, range(start, bracket)).items():
            self.functions.setdefault(name, []).append(Function(returns, parameters, code.inside(brace)))


def fields(code: Tokens, opening: int) -> dict[str, Type]:
    """The members between the braces of a struct or a block."""
    members: dict[str, Type] = {}
    for statement in code.split(code.inside(opening), ";"):
        members |= declared(code, statement)
    return members


def declared(code: Tokens, statement: range) -> dict[str, Type]:
    """The variables of a declaration such as `const vec2[2] a = value, b[3]`."""
    variables = {}
    shared = None
    for declarator in code.split(statement, ","):
        name = declared_name(code, declarator)
        if name is None:
            break
        if shared is None:
            type_name = declared_name(code, range(declarator.start, name))
            if type_name is None:
                break
            word = code.words[type_name]
            shared = BUILT_IN.get(word, Type(word))._replace(lengths=lengths_after(code, type_name))
        variables[code.words[name]] = shared._replace(lengths=lengths_after(code, name) + shared.lengths)
    return variables


def lengths_after(code: Tokens, position: int) -> tuple[str, ...]:
    """What stands in each pair of square brackets that follows a word."""
    lengths = []
    while code.words[position + 1 : position + 2] == ["["]:
        lengths.append(" ".join(code[code.inside(position + 1)]))
        position = code.closing(position + 1)
    return tuple(lengths)
