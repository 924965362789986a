"""The type of a GLSL expression, found without a driver."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping

from minigrad.gl.codegen.glsl import keywords
from minigrad.gl.codegen.glsl.library import MACROS, definition_of
from minigrad.gl.codegen.glsl.tokens import ASSIGNMENTS, OPENING, Tokens, tokenize
from minigrad.gl.codegen.glsl.types import BUILT_IN, PREFIXES, Function, Scope, Type, lengths_after

# From the loosest binding to the tightest. All that give a bool are taken as one level.
_GIVE_BOOL = frozenset({"||", "^^", "&&", "==", "!=", "<", ">", "<=", ">="})
_SHIFTS = frozenset({"<<", ">>"})
_BINARY = [_GIVE_BOOL, {"|", "^", "&"}, _SHIFTS, {"+", "-"}, {"*", "/", "%"}]
_UNARY = frozenset({"+", "-", "~", "!", "++", "--"})
_INTEGER = re.compile(r"(0x[0-9a-f]+|\d+)(u?)")
_SWIZZLE = re.compile(r"[xyzw]{1,4}|[rgba]{1,4}|[stpq]{1,4}")


class _UnknownError(Exception):
    """The expression is malformed, or uses something that only the driver knows."""


def type_of(expression: Tokens, parameters: Mapping[str, Type], helpers: Tokens) -> Type | None:
    """The type of a preprocessed expression that may use parameters, helpers and the library. None if it is unknown."""
    whole = range(len(expression.words) - 1)
    if len(expression.split(whole, ",")) != 1:  # Several arguments for a constructor, which the driver will count.
        return None
    try:
        return _Inference(expression, parameters, Scope(helpers)).of(whole)
    except (_UnknownError, RecursionError):
        return None


@functools.cache
def _library_overloads(name: str) -> list[Function]:
    return Scope(tokenize(definition_of(name))).functions.get(name, [])


class _Inference:
    def __init__(self, code: Tokens, parameters: Mapping[str, Type], scope: Scope) -> None:
        self._code = code
        self._scope = scope
        self._variables = dict.fromkeys(MACROS, Type("float")) | scope.variables | dict(parameters)

    def of(self, span: range) -> Type:
        """The type of the expression in a run of words, which is split at the operator that binds most loosely."""
        if not span:
            raise _UnknownError
        words = self._code.words
        outer = self._outside_brackets(span)
        if commas := [position for position in outer if words[position] == ","]:
            return self.of(range(commas[-1] + 1, span.stop))
        for position in outer:
            if words[position] in ASSIGNMENTS:
                return self.of(range(span.start, position))
            if words[position] == "?":
                return self._choice(position, outer, span)
        for operators in _BINARY:
            found = [position for position in outer[1:] if words[position] in operators and self._is_binary(position)]
            if found:
                return self._binary(found[-1], span)
        if words[span.start] in _UNARY:
            return self.of(span[1:])
        return self._postfix(outer[-1], span)

    def _outside_brackets(self, span: range) -> list[int]:
        """The positions that lie in no bracket. An opening bracket counts as outside."""
        positions = []
        position = span.start
        while position < span.stop:
            positions.append(position)
            if self._code.words[position] in OPENING:
                position = self._code.closing(position)
            position += 1
        return positions

    def _is_binary(self, operator: int) -> bool:
        before = self._code.words[operator - 1]
        return before[-1].isalnum() or before[-1] in "_.)]" or before in ("++", "--")

    def _choice(self, question: int, outer: list[int], span: range) -> Type:
        open_choices = 0
        for position in outer:
            if self._code.words[position] == "?":
                open_choices += 1
            elif self._code.words[position] == ":":
                open_choices -= 1
                if open_choices == 0:
                    return _common([self.of(range(question + 1, position)), self.of(range(position + 1, span.stop))])
        raise _UnknownError

    def _binary(self, position: int, span: range) -> Type:
        operator = self._code.words[position]
        if operator in _GIVE_BOOL:
            return Type("bool")
        left = self.of(range(span.start, position))
        if operator in _SHIFTS:
            return left
        right = self.of(range(position + 1, span.stop))
        result = _common([left, right])
        if operator == "*" and left.shape and right.shape and len(result.shape) == 2:  # A product with a matrix.
            return result._replace(shape=right.shape[:-1] + left.shape[1:])
        return result

    def _postfix(self, last: int, span: range) -> Type:
        """The type of an operand. `last` is the position of its last word, or of its last opening bracket."""
        word = self._code.words[last]
        before = range(span.start, last)
        if word == "(":
            return self._call(before, last) if before else self.of(self._code.inside(last))
        if not before:
            return self._word(word)
        if word == "[":
            return self.of(before).item()
        if word in ("++", "--"):
            return self.of(before)
        if self._code.words[last - 1] == ".":
            return self._field(self.of(before[:-1]), word)
        raise _UnknownError

    def _word(self, word: str) -> Type:
        if word in self._variables:
            return self._variables[word]
        if word in ("true", "false"):
            return Type("bool")
        if integer := _INTEGER.fullmatch(word.lower()):
            return Type("uint" if integer[2] else "int")
        if word.lstrip(".")[:1].isdecimal():
            return Type("double" if word.lower().endswith("lf") else "float")
        raise _UnknownError

    def _field(self, owner: Type, name: str) -> Type:
        if name in self._scope.structs.get(owner.base, ()):
            return self._scope.structs[owner.base][name]
        if owner.base in PREFIXES and _SWIZZLE.fullmatch(name):
            return Type(owner.base, (len(name),) if len(name) > 1 else ())
        raise _UnknownError

    def _call(self, callee: range, bracket: int) -> Type:
        code = self._code
        name = code.words[callee.start]
        if code[callee][-2:] == [".", "length"]:
            return Type("int")
        if name in BUILT_IN or name in self._scope.structs:
            return BUILT_IN.get(name, Type(name))._replace(lengths=lengths_after(code, callee.start))
        arguments = [self.of(span) for span in code.split(code.inside(bracket), ",")]
        is_built_in = name in keywords.FUNCTIONS or name in keywords.RESULTS
        overloads = self._scope.functions.get(name, [])
        if not overloads and not is_built_in:
            overloads = _library_overloads(name)

        exact = [overload for overload in overloads if overload.parameters == arguments]
        alike = [overload for overload in overloads if _can_take(overload, arguments)]
        results = {overload.returns for overload in exact or alike}
        if is_built_in and arguments and not results:
            return _built_in_result(name, arguments)
        if len(results) != 1:
            raise _UnknownError
        return results.pop()


def _can_take(function: Function, arguments: list[Type]) -> bool:
    """Whether the arguments differ from the parameters in no more than their scalars, which GLSL may convert."""

    def outline(kind: Type) -> Type:
        return Type("" if kind.base in PREFIXES else kind.base, kind.shape, ("",) * len(kind.lengths))

    return list(map(outline, function.parameters)) == list(map(outline, arguments))


def _common(operands: list[Type]) -> Type:
    """The type that operands are converted to when they meet."""
    if any(operand.base not in PREFIXES or operand.lengths for operand in operands):
        return operands[0]
    base = max((operand.base for operand in operands), key=list(PREFIXES).index)
    return Type(base, max((operand.shape for operand in operands), key=len))


def _built_in_result(name: str, arguments: list[Type]) -> Type:
    common = _common(arguments)
    if name == "outerProduct":
        return common._replace(shape=arguments[-1].shape + arguments[0].shape)
    if name == "transpose":
        return common._replace(shape=common.shape[::-1])
    result = keywords.RESULTS.get(name, "each float")
    if result == "first":
        return arguments[0]
    if result == "common":
        return common
    if result.startswith("each "):
        return Type(result.removeprefix("each "), common.shape)
    return BUILT_IN[result]
