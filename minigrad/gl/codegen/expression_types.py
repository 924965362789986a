"""Refusing an op's expression if GLSL would convert it to the op's type by dropping or repeating numbers."""

from __future__ import annotations

from collections.abc import Mapping

from minigrad.gl.codegen.glsl.inference import type_of
from minigrad.gl.codegen.glsl.tokens import Tokens, tokenize
from minigrad.gl.codegen.glsl.types import BUILT_IN, PREFIXES, Type

_PAIRS = (BUILT_IN["uvec2"], BUILT_IN["ivec2"])
# A scalar is copied to both words of an int64. That is right for 0, and for -1, all of whose bits are set.
_SAME_IN_BOTH_WORDS = frozenset({"0", "0u", "0.", "0.0", "false", "-1", "-1u", "~0", "~0u", "0xffffffffu"})
_LOOSER_THAN_A_SUM = frozenset({"?", "<<", ">>", "&", "|", "^"})
_TO_INT64 = {
    "bool": "uvec2(..., 0u)",
    "int": "int_to_int64(...)",
    "uint": "uvec2(..., 0u)",
    "float": "float_to_int64(...)",
}


def check_expression_type(
    label: str, expression: Tokens, parameters: Mapping[str, Type], helpers: Tokens, returns: str
) -> None:
    """Raise TypeError unless the expression keeps its value as the GLSL type `returns`."""
    found = type_of(expression, parameters, helpers)
    if found is None or found.base not in PREFIXES or found.lengths:  # The driver refuses a struct or an array.
        return
    if returns == "uvec2":
        if found in _PAIRS and _adds_a_scalar(expression, parameters, helpers):
            raise TypeError(f"{label} adds a scalar to both words of an int64: write add64(x, int_to_int64(n))")
        text = "".join(expression.words).strip("()").lower()
        if found in _PAIRS or text in _SAME_IN_BOTH_WORDS:
            return
        remedy = "an int64 is a uvec2, low word first: compute it with add64, mul64 and the like"
        if str(found) in _TO_INT64:
            remedy = f"an int64 is a uvec2, low word first: convert it with {_TO_INT64[str(found)]}"
    elif not found.shape:
        return
    elif found in _PAIRS:
        conversion = "int64_to_float(...)" if returns == "float" else "... != uvec2(0u)"
        remedy = f"it must give one {returns}: convert an int64 with `{conversion}`"
    else:
        remedy = f"it must give one {returns}: choose a component, or combine them"
    raise TypeError(f"{label} has the type {found}, but {remedy}")


def _adds_a_scalar(expression: Tokens, parameters: Mapping[str, Type], helpers: Tokens) -> bool:
    """Whether the expression is a sum or a difference, one of whose terms is a scalar other than 0."""
    if not _LOOSER_THAN_A_SUM.isdisjoint(expression.words):
        return False
    sums = expression.split(range(len(expression.words) - 1), "+")
    terms = [" ".join(expression[term]) for span in sums for term in expression.split(span, "-")]
    types = [type_of(tokenize(term), parameters, helpers) for term in terms if term not in _SAME_IN_BOTH_WORDS]
    return None not in types and (BUILT_IN["int"] in types or BUILT_IN["uint"] in types)
