"""GLSL's built-in functions that WGSL has under some name. The others are written in GLSL, in built_ins.glsl."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from minigrad.gl.codegen.glsl.names import rename
from minigrad.gl.codegen.glsl.tokens import tokenize
from minigrad.gl.codegen.glsl.types import BUILT_IN, Type
from minigrad.gl.codegen.text import shader_file
from minigrad.gl.codegen.wgsl.operators import alike, binary, by_columns, cast, convert
from minigrad.gl.codegen.wgsl.parser import parse
from minigrad.gl.codegen.wgsl.syntax import Function, UntranslatableError
from minigrad.gl.codegen.wgsl.writer import BOOL, FLOAT, Place, Term, Writer, spelled, writable

_ON_FLOATS = {
    name: name
    for name in """
    radians degrees sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp log exp2 log2 sqrt pow
    floor trunc round ceil fract step fma mix cross transpose
    """.split()  # noqa: SIM905
} | {"inversesqrt": "inverseSqrt", "roundEven": "round"}
_GIVE_ONE_FLOAT = ("length", "distance", "dot", "determinant")
_ON_ANY_NUMBERS: dict[str, Callable[..., int]] = {
    "abs": abs,
    "sign": lambda x: (x > 0) - (x < 0),
    "min": min,
    "max": max,
    "clamp": lambda x, low, high: min(max(x, low), high),
}
_COMPARISONS = {"equal": "==", "lessThan": "<", "lessThanEqual": "<=", "greaterThan": ">", "greaterThanEqual": ">="}
_BIT_CASTS = {
    "floatBitsToInt": ("float", "int"),
    "floatBitsToUint": ("float", "uint"),
    "intBitsToFloat": ("int", "float"),
    "uintBitsToFloat": ("uint", "float"),
}
_BIT_COUNTS = {"bitCount": "countOneBits", "findLSB": "firstTrailingBit", "findMSB": "firstLeadingBit"}
_BIT_FIELDS = {"bitfieldReverse": "reverseBits", "bitfieldExtract": "extractBits", "bitfieldInsert": "insertBits"}
_PACKINGS = {
    "Unorm4x8": ("4x8unorm", "vec4"),
    "Snorm4x8": ("4x8snorm", "vec4"),
    "Unorm2x16": ("2x16unorm", "vec2"),
    "Snorm2x16": ("2x16snorm", "vec2"),
    "Half2x16": ("2x16float", "vec2"),
}

ATOMICS = {f"atomic{name}" for name in ("Add", "Min", "Max", "And", "Or", "Xor", "Exchange", "CompSwap")}


@functools.cache
def written_in_glsl() -> dict[str, list[Function]]:
    """The functions of built_ins.glsl, for scalars and for each size of vector."""
    tokens = tokenize(shader_file(__file__, "built_ins"))
    variants = []
    for shape in (), (2,), (3,), (4,):
        names = {f"{base.upper()}S": str(Type(base, shape)) for base in ("float", "int", "uint", "bool")}
        variants.append(rename(tokens, names).text())
    return parse(tokenize("".join(variants))).functions


def call_built_in(out: Writer, name: str, arguments: list[Term]) -> Term:
    """A call of a function that has no `out` parameter. The driver checks the number of arguments."""
    if arguments:
        for family in _arithmetic, _logic, _bits:
            if result := family(out, name, arguments):
                return result
    raise UntranslatableError(f"there is no function {name}({', '.join(str(x.type) for x in arguments)}) on WebGPU")


def _call(out: Writer, kind: Type, function: str, arguments: list[Term]) -> Term:
    return out.let(kind, f"{function}({', '.join(x.text for x in arguments)})")


def _arithmetic(out: Writer, name: str, arguments: list[Term]) -> Term | None:
    match name, arguments:
        case "mix", [no, yes, selector] if selector.type.base == "bool":
            pair = alike(out, [no, yes])
            return _call(out, pair[0].type, "select", [*pair, selector])
        case "atan", [_, _]:
            return _call(out, Type("float", arguments[0].type.shape), "atan2", alike(out, arguments, "float"))
        case "ldexp", [x, power]:
            return _call(out, Type("float", x.type.shape), name, [*alike(out, [x], "float"), power])
        case "dot", [a, b] if not a.type.shape:
            return binary(out, "*", convert(out, a, FLOAT), convert(out, b, FLOAT))
        case "transpose", [x]:
            return _call(out, x.type._replace(shape=x.type.shape[::-1]), name, arguments)
        case "matrixCompMult", [a, b] if a.type == b.type:
            return by_columns(out, "*", a, b)
        case "outerProduct", [column, row] if len(column.type.shape) == len(row.type.shape) == 1:
            columns = [binary(out, "*", cast(out, column, "float"), factor) for factor in out.parts(row)]
            return out.assemble(Type("float", row.type.shape + column.type.shape), columns)
    if name in _ON_FLOATS or name in _GIVE_ONE_FLOAT:
        floats = alike(out, arguments, "float")
        return _call(out, floats[0].type if name in _ON_FLOATS else FLOAT, _ON_FLOATS.get(name, name), floats)
    if name in _ON_ANY_NUMBERS:
        is_unsigned = name in ("abs", "sign") and arguments[0].type.base == "uint"  # GLSL converts that to a float.
        numbers = alike(out, arguments, "float" if is_unsigned else "")
        constants: list[Any] = [x.constant for x in numbers]
        if None not in constants and len(constants) == {"min": 2, "max": 2, "clamp": 3}.get(name, 1):
            return out.literal(numbers[0].type, _ON_ANY_NUMBERS[name](*constants))
        return _call(out, numbers[0].type, name, numbers)
    return None


def _logic(out: Writer, name: str, arguments: list[Term]) -> Term | None:
    bools = Type("bool", arguments[0].type.shape)
    match name, arguments:
        case "any" | "all", [_]:
            return _call(out, BOOL, name, arguments)
        case "not", [x]:
            return out.let(bools, f"!{x.text}")
        case "notEqual", [_, _]:
            return out.let(bools, f"!{call_built_in(out, 'equal', arguments).text}")
        case _, [_, _] if name in _COMPARISONS:
            a, b = alike(out, arguments)
            return out.let(bools, f"{a.text} {_COMPARISONS[name]} {b.text}")
    return None


def _bits(out: Writer, name: str, arguments: list[Term]) -> Term | None:
    first = arguments[0]
    if name in _BIT_FIELDS:
        count = 2 if name == "bitfieldInsert" else 1
        values = alike(out, arguments[:count])
        bounds = [cast(out, x, "uint") for x in arguments[count:]]
        return _call(out, values[0].type, _BIT_FIELDS[name], values + bounds)
    if len(arguments) > 1:
        return None
    if name in _BIT_CASTS:
        given, result = (Type(base, first.type.shape) for base in _BIT_CASTS[name])
        return _call(out, result, f"bitcast<{spelled(result)}>", [convert(out, first, given)])
    if name in _BIT_COUNTS:
        return cast(out, _call(out, first.type, _BIT_COUNTS[name], arguments), "int")
    direction, _, packing = name.partition("pack")
    if direction in ("", "un") and packing in _PACKINGS:
        suffix, vector = _PACKINGS[packing]
        given, result = (BUILT_IN[kind] for kind in (("uint", vector) if direction else (vector, "uint")))
        return _call(out, result, f"{direction}pack{suffix}", [convert(out, first, given)])
    return None


def call_atomic(out: Writer, name: str, target: Term | Place, arguments: list[Term]) -> Term:
    """A call of one of ATOMICS."""
    place = writable(target)
    if place.form != "atomic" or place.type.lengths or len(arguments) != (2 if name == "atomicCompSwap" else 1):
        raise UntranslatableError(f"{name} takes an int or a uint in a buffer or in shared memory, and then values")
    values = [convert(out, x, place.type).text for x in arguments]
    operands = ", ".join([f"&{place.text}", *values])
    old = out.variable(place.type)
    with out.if_inside(place):
        if name != "atomicCompSwap":
            out.emit(f"{old.text} = {name}({operands});")
        else:
            with out.block("loop"):  # WGSL's may fail although the numbers were equal.
                out.emit(f"let swap = atomicCompareExchangeWeak({operands});", f"{old.text} = swap.old_value;")
                out.emit(f"if swap.exchanged | (swap.old_value != {values[0]}) {{ break; }}")
    return out.load(old)
