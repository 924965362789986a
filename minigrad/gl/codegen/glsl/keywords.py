"""The names that belong to GLSL itself."""

from __future__ import annotations


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_VECTORS = {f"{prefix}vec{size}" for prefix in ("", *"biudhf") for size in "234"}
_MATRICES = {f"{prefix}mat{size}{rows}" for prefix in ("", "d") for size in "234" for rows in ("", "x2", "x3", "x4")}
_OPAQUE = {
    f"{prefix}{kind}{shape}{suffix}"
    for prefix in ("", "i", "u")
    for kind in ("sampler", "image")
    for shape in ("1D", "2D", "3D", "Cube", "2DRect", "3DRect", "2DMS", "Buffer")
    for suffix in ("", "Array", "Shadow", "ArrayShadow")
}

MEMORY_QUALIFIERS = _words("readonly writeonly restrict coherent volatile")
PRECISION_QUALIFIERS = _words("highp mediump lowp precise")

# With those that are only reserved for the future.
KEYWORDS = _words(
    """
    active asm atomic_uint attribute bool break buffer case cast centroid class common const continue default defined
    discard do double else enum extern external false filter fixed flat float for goto half if in inline inout input
    int interface invariant layout long namespace noinline noperspective out output packed partition patch precision
    public resource return row_major sample shared short sizeof smooth static struct subroutine superp switch template
    this true typedef uint uniform union unsigned using varying void while
    """
).union(MEMORY_QUALIFIERS, PRECISION_QUALIFIERS, _VECTORS, _MATRICES, _OPAQUE)

# The built-in functions that work on floats and their vectors, by their signatures: the result, then the parameters.
# V is a scalar or a vector, S is its scalar, and B is as many bools.
FLOAT_FUNCTIONS = {
    "VV": _words(
        """
        radians degrees sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp log exp2 log2 sqrt inversesqrt
        abs sign floor trunc round roundEven ceil fract normalize
        """
    ),
    "VVV": _words("atan pow mod min max step reflect"),
    "VVS": _words("mod min max"),
    "VSV": _words("step"),
    "VVVV": _words("clamp mix smoothstep fma faceforward"),
    "VVSS": _words("clamp"),
    "VVVS": _words("mix refract"),
    "VVVB": _words("mix"),
    "VSSV": _words("smoothstep"),
    "SV": _words("length"),
    "SVV": _words("distance dot"),
    "BV": _words("isnan isinf"),
}

# Those of them that also work on other scalars.
INTEGER_FUNCTIONS = {"int": _words("abs sign min max clamp"), "uint": _words("min max clamp")}

FUNCTIONS = _words(
    "modf cross transpose determinant inverse any all not equal fwidth noise1 noise2 noise3 noise4"
).union(*FLOAT_FUNCTIONS.values())

# What a built-in function returns, where that is not a float for each number in its arguments. It is a type, or
# "each" and the scalar of as many numbers, or the type of the "first" argument, or the "common" type of them all.
_BY_RESULT = {
    "common": "abs sign min max clamp mix",
    "first": "bitfieldExtract bitfieldInsert bitfieldReverse",
    "each bool": "isnan isinf not equal notEqual lessThan lessThanEqual greaterThan greaterThanEqual",
    "each int": "floatBitsToInt bitCount findLSB findMSB",
    "each uint": "floatBitsToUint uaddCarry usubBorrow",
    "each float": "intBitsToFloat uintBitsToFloat frexp ldexp matrixCompMult outerProduct",
    "bool": "any all",
    "uint": "packUnorm2x16 packSnorm2x16 packUnorm4x8 packSnorm4x8 packHalf2x16",
    "float": "length distance dot determinant noise1",
    "double": "packDouble2x32",
    "uvec2": "unpackDouble2x32",
    "vec2": "unpackUnorm2x16 unpackSnorm2x16 unpackHalf2x16 noise2",
    "vec3": "noise3",
    "vec4": "unpackUnorm4x8 unpackSnorm4x8 noise4",
}
RESULTS = {name: result for result, names in _BY_RESULT.items() for name in names.split()}

# The functions that take bits for another type.
BIT_CASTS = frozenset(name for name in RESULTS if "BitsTo" in name or "pack" in name)
