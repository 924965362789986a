"""GLSL's conversions, constructors and operators in WGSL, which converts nothing by itself."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from minigrad.gl.codegen.glsl.conditions import evaluate
from minigrad.gl.codegen.glsl.types import Type
from minigrad.gl.codegen.wgsl.syntax import UntranslatableError
from minigrad.gl.codegen.wgsl.writer import BOOL, FLOAT, Term, Writer, is_numeric, length_of, spelled

ZERO = "uniforms[0].x"  # A word that the compiler cannot know to be 0.

_WIDENING = ("int", "uint", "float")  # Each converts by itself to the later ones.
_COMPARISONS = ("<", ">", "<=", ">=")
_ON_INTEGERS = ("%", "&", "|", "^", "<<", ">>")


def can_convert(given: Type, wanted: Type) -> bool:
    """Whether GLSL converts one type to the other without being asked."""
    if given.base not in _WIDENING or wanted.base not in _WIDENING or given.lengths or wanted.lengths:
        return given == wanted
    return given.shape == wanted.shape and _WIDENING.index(given.base) <= _WIDENING.index(wanted.base)


def convert(out: Writer, x: Term, wanted: Type) -> Term:
    """An implicit conversion."""
    if not can_convert(x.type, wanted):
        raise UntranslatableError(f"expected {wanted}, but found {x.type}")
    return cast(out, x, wanted.base)


def cast(out: Writer, x: Term, base: str) -> Term:
    """The same shape with another scalar."""
    kind = x.type._replace(base=base)
    if kind == x.type:
        return x
    if x.constant is not None:
        return out.literal(kind, x.constant)
    if base == "bool":  # WGSL's own conversion may call NaN false.
        return out.let(kind, f"!({x.text} == {spelled(x.type)}())")
    return out.let(kind, f"{spelled(kind)}({x.text})")


def common_base(operands: Sequence[Term]) -> str:
    """The scalar that operands are converted to when they meet."""
    bases = {x.type.base for x in operands}
    if not all(is_numeric(x.type) for x in operands) or ("bool" in bases and len(bases) > 1):
        raise UntranslatableError(f"cannot compute with {' and '.join(str(x.type) for x in operands)}")
    return "bool" if "bool" in bases else max(bases, key=_WIDENING.index)


def alike(out: Writer, operands: Sequence[Term], base: str = "") -> list[Term]:
    """Scalars and vectors in one type: that of the vectors, with `base` or their common scalar."""
    base = base or common_base(operands)
    shape = max(x.type.shape for x in operands)
    return [spread(out, convert(out, x, Type(base, x.type.shape)), shape) for x in operands]


def spread(out: Writer, x: Term, shape: tuple[int, ...]) -> Term:
    """A scalar in every lane of a vector. A vector must have that shape already."""
    if x.type.shape == shape:
        return x
    if x.type.shape or len(shape) != 1:
        raise UntranslatableError(f"expected {x.type._replace(shape=shape)}, but found {x.type}")
    return out.assemble(x.type._replace(shape=shape), [x])


# Constructors


def part_types(out: Writer, kind: Type, count: int) -> list[Type]:
    """The types of the fields or items of a value. An array that is declared with `[]` gets `count` items."""
    if kind.base in out.structs and not kind.lengths:
        types = list(out.structs[kind.base].values())
    else:
        types = [kind.item()] * (count if kind.lengths[:1] == ("",) else length_of(kind))
    if len(types) != count or not count:
        raise UntranslatableError(f"{kind} cannot be made of {count} values")
    return types


def sized_like(kind: Type, given: Type) -> Type:
    """A type with each `[]` filled in from that of its value."""
    if len(kind.lengths) != len(given.lengths):
        return kind
    return kind._replace(lengths=tuple(own or other for own, other in zip(kind.lengths, given.lengths, strict=True)))


def from_parts(out: Writer, kind: Type, parts: list[Term]) -> Term:
    """A value from exactly its fields or items."""
    if kind.lengths and parts:
        kind = sized_like(kind, parts[0].type._replace(lengths=(str(len(parts)), *parts[0].type.lengths)))
    types = part_types(out, kind, len(parts))
    return out.assemble(kind, [convert(out, part, wanted) for part, wanted in zip(parts, types, strict=True)])


def construct(out: Writer, kind: Type, arguments: list[Term]) -> Term:
    """A call of a type."""
    if not is_numeric(kind):
        return from_parts(out, kind, arguments)
    if not arguments or not all(is_numeric(x.type) for x in arguments):
        raise UntranslatableError(f"{kind} is made of numbers, vectors or matrices")
    first, is_alone = arguments[0], len(arguments) == 1
    if is_alone and first.type.shape == kind.shape:
        return cast(out, first, kind.base)
    if is_alone and len(kind.shape) == 2 and len(first.type.shape) != 1:
        return _matrix_from(out, kind, first)
    if is_alone and not first.type.shape:
        return spread(out, cast(out, first, kind.base), kind.shape)

    count = math.prod(kind.shape)
    scalars = [scalar for x in arguments for scalar in _scalars(out, x)]
    if not len(scalars) - math.prod(arguments[-1].type.shape) < count <= len(scalars):
        raise UntranslatableError(f"{kind} cannot be made of {len(scalars)} numbers")
    converted = [cast(out, scalar, kind.base) for scalar in scalars[:count]]
    return out.assemble(kind, converted) if kind.shape else converted[0]


def _scalars(out: Writer, x: Term) -> list[Term]:
    return [scalar for part in out.parts(x) for scalar in _scalars(out, part)] if x.type.shape else [x]


def _matrix_from(out: Writer, kind: Type, x: Term) -> Term:
    """A scalar along the diagonal, or a matrix in the corner of the identity."""
    diagonal = out.literal(FLOAT, 1) if x.type.shape else cast(out, x, "float")
    columns, rows = x.type.shape or (0, 0)

    def entry(column: int, row: int) -> Term:
        if column < columns and row < rows:
            return Term(f"{x.text}[{column}][{row}]", FLOAT)
        return diagonal if column == row else out.literal(FLOAT, 0)

    return out.assemble(kind, [entry(column, row) for column in range(kind.shape[0]) for row in range(kind.shape[1])])


# Operators


def unary(out: Writer, operator: str, x: Term) -> Term:
    """`-x`, `+x`, `!x` or `~x`."""
    allowed = {"!": ("bool",), "~": ("int", "uint")}.get(operator, _WIDENING)
    if common_base([x]) not in allowed:
        raise UntranslatableError(f"{operator} does not take a {x.type}")
    if operator == "+":
        return x
    if x.constant is not None:
        return out.literal(x.type, evaluate([operator, *_words(x.constant)]))
    if len(x.type.shape) == 2:
        return out.assemble(x.type, [unary(out, operator, column) for column in out.parts(x)])
    is_unsigned_minus = operator == "-" and x.type.base == "uint"
    return out.let(x.type, f"{spelled(x.type)}() - {x.text}" if is_unsigned_minus else f"{operator}{x.text}")


def binary(out: Writer, operator: str, a: Term, b: Term) -> Term:
    """Any operator that needs both of its operands."""
    if operator == "^^":
        return binary(out, "!=", convert(out, a, BOOL), convert(out, b, BOOL))
    if operator == "!=":  # WGSL's own may be false for NaN.
        return unary(out, "!", _equal(out, a, b))
    if operator == "==":
        return _equal(out, a, b)
    base = common_base([a, b])
    is_wrong_shape = operator in _COMPARISONS and (a.type.shape or b.type.shape)
    if base == "bool" or (base == "float" and operator in _ON_INTEGERS) or is_wrong_shape:
        raise UntranslatableError(f"{operator} does not take {a.type} and {b.type}")
    if 2 in (len(a.type.shape), len(b.type.shape)):
        return _with_matrix(out, operator, cast(out, a, base), cast(out, b, base))

    a, b = (a, spread(out, cast(out, b, "uint"), a.type.shape)) if operator in ("<<", ">>") else alike(out, [a, b])
    kind = BOOL if operator in _COMPARISONS else a.type
    if a.constant is not None and b.constant is not None:
        return out.literal(kind, evaluate([*_words(a.constant), operator, *_words(b.constant)]))
    if out.is_precise and kind.base == "float":
        left = _hidden(out, a) if operator in ("-", "/") else a  # Or `x - x` would become 0, even for NaN.
        return _hidden(out, out.let(kind, f"{left.text} {operator} {b.text}"))
    return out.let(kind, f"{a.text} {operator} {b.text}")


def _words(number: int) -> list[str]:
    return ["-", str(-number)] if number < 0 else [str(number)]


def _hidden(out: Writer, x: Term) -> Term:
    """WGSL has no `precise`. But a compiler cannot rearrange a sum whose bits it has lost track of.

    The zero is added, because two exclusive ors would cancel.
    """
    bits = spelled(x.type, "u32")
    return out.let(x.type, f"bitcast<{spelled(x.type)}>(bitcast<{bits}>({x.text}) + {bits}({ZERO}))")


def _equal(out: Writer, a: Term, b: Term) -> Term:
    a, b = (convert(out, a, b.type), b) if can_convert(a.type, b.type) else (a, convert(out, b, a.type))
    if a.constant is not None and b.constant is not None:
        return out.literal(BOOL, a.constant == b.constant)
    if is_numeric(a.type) and len(a.type.shape) < 2:
        return out.let(BOOL, f"all({a.text} == {b.text})" if a.type.shape else f"{a.text} == {b.text}")
    each = [_equal(out, *pair) for pair in zip(out.parts(a), out.parts(b), strict=True)]
    return functools.reduce(lambda left, right: out.let(BOOL, f"{left.text} & {right.text}"), each)


def _with_matrix(out: Writer, operator: str, a: Term, b: Term) -> Term:
    left, right = a.type.shape, b.type.shape
    if operator == "*" and left and right and left[0] == right[-1]:
        return out.let(Type("float", right[:-1] + left[1:]), f"{a.text} * {b.text}")
    if left and right and (operator == "*" or left != right):
        raise UntranslatableError(f"{operator} does not take {a.type} and {b.type}")
    return by_columns(out, operator, a, b)


def by_columns(out: Writer, operator: str, a: Term, b: Term) -> Term:
    """An operator on each number of a matrix, with a scalar or with another matrix."""
    kind = a.type if a.type.shape else b.type
    columns = [out.parts(x) if x.type.shape else [x] * length_of(kind) for x in (a, b)]
    return out.assemble(kind, [binary(out, operator, *pair) for pair in zip(*columns, strict=True)])
