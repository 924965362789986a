"""Edits that make a GPU's compiler compute an op's arithmetic as it is written."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set

from minigrad.gl.codegen.glsl.inference import type_of
from minigrad.gl.codegen.glsl.keywords import PRECISION_QUALIFIERS
from minigrad.gl.codegen.glsl.tokens import CLOSING, Tokens, tokenize
from minigrad.gl.codegen.glsl.types import BUILT_IN, Scope, Type, declared

_WITHIN_A_PRODUCT = frozenset({"*", "/", "%", ".", "!", "~", "++", "--"})
_SIGNS = frozenset({"+", "-"})
_QUALIFIERS = PRECISION_QUALIFIERS | {"const", "in", "out", "inout"}


def with_precise(helpers: Tokens) -> Tokens:
    """The helpers with `precise` on their floats and results. A caller's `precise` does not reach into a function."""
    edited, words, scope = helpers.copy(), helpers.words, Scope(helpers)
    for position in _declarations(helpers, scope, range(len(words))):
        before = position
        while words[before - 1] in _QUALIFIERS:
            before -= 1
        if _may_hold_floats(words[position], scope) and {"const", "precise", "uniform"}.isdisjoint(
            words[max(before - 1, 0) : position]
        ):
            edited.words[before] = f"precise {words[before]}"
    for overloads in scope.functions.values():
        for function in overloads:
            for position in function.body:
                returns = function.returns
                if words[position] == "return" and not returns.lengths and _may_hold_floats(returns.base, scope):
                    edited.words[position] = f"{{ precise {returns} returned_ ="
                    edited.words[next(helpers.find(";", position), position)] += " return returned_; }"
    return tokenize(edited.text())


def _may_hold_floats(name: str, scope: Scope) -> bool:
    return name in scope.structs or (name in BUILT_IN and BUILT_IN[name].base == "float")


def _declarations(code: Tokens, scope: Scope, span: range) -> Iterator[int]:
    """The position of the type in each declaration of a parameter or of variables."""
    words = code.words
    for position in span:
        if (words[position] in BUILT_IN or words[position] in scope.structs) and words[position - 1] != "struct":
            name = position + 1
            while name < len(words) - 1 and words[name] == "[":
                name = code.closing(name) + 1
            if name < len(words) - 1 and words[name].isidentifier() and words[name + 1] != "(":
                brace = code.enclosing(position)
                if not {"struct", "buffer", "uniform"} & set(words[max(brace - 2, 0) : max(brace, 0)]):
                    yield position


def with_exact_divisions(expression: Tokens, parameters: Mapping[str, Type], helpers: Tokens) -> Tokens:
    """An expression with each division of floats as a call of `safe_div`."""
    edited, constants = expression.copy(), _constants(helpers, range(0)) - parameters.keys()
    _rewrite_divisions(expression, edited, range(len(expression.words)), parameters, constants, helpers)
    return edited


def with_exact_divisions_inside(helpers: Tokens) -> Tokens:
    """The same for the bodies of helper functions."""
    edited, scope = helpers.copy(), Scope(helpers)
    for overloads in scope.functions.values():
        for function in overloads:
            whole = range(helpers.enclosing(function.body.start - 2), function.body.stop)
            if not {"struct", "safe_div"}.isdisjoint(_local_names(helpers, function.body)):
                continue  # Its variables cannot all be told apart, or one hides the function.
            variables: dict[str, Type | None] = dict(scope.variables)
            own = set()
            for start in _declarations(helpers, scope, whole):
                is_parameter = start < function.body.start
                end = function.body.start - 2 if is_parameter else next(helpers.find(";", start), start)
                statement = helpers.split(range(start, end), ",")[0] if is_parameter else range(start, end)
                for name, kind in declared(helpers, statement).items():
                    variables[name] = kind if variables.get(name, kind) == kind else None  # None if it has two types.
                    own.add(name)
            constants = _constants(helpers, function.body, hidden=own)
            _rewrite_divisions(helpers, edited, function.body, variables, constants, helpers)
    return edited


def _local_names(code: Tokens, body: range) -> set[str]:
    return {code.words[at] for at in body if code.words[at + 1] != "("}


def _rewrite_divisions(
    code: Tokens,
    edited: Tokens,
    span: range,
    variables: Mapping[str, Type | None],
    constants: Set[str],
    helpers: Tokens,
) -> None:
    known = {name: kind for name, kind in variables.items() if kind is not None}
    in_constants = {position for statement in _const_statements(code) for position in statement}
    for position in span:
        if code.words[position] == "/" and position not in in_constants:
            left, right = range(_start_of_product(code, position), position), _operand_after(code, position)
        elif code.words[position] == "/=" and (sides := _sides_of_assignment(code, position)):
            left, right = sides
        else:
            continue
        names = {code.words[at] for at in (*left, *right) if _is_variable(code, at)}
        if names <= constants or not names.isdisjoint(variables.keys() - known.keys()):
            continue  # The compiler must be able to compute a constant.
        result = _float_result([type_of(tokenize(" ".join(code[side])), known, helpers) for side in (left, right)])
        if result is None:
            continue
        opening, comma, closing = "safe_div(", ",", ")"
        if result.shape:
            opening, comma, closing = f"safe_div{result.shape[0]}({result}(", f"), {result}(", "))"
        if code.words[position] == "/=":
            opening = f"{''.join(code[left])} = {opening}"
        edited.words[left.start] = opening + edited.words[left.start]
        edited.gaps[position], edited.words[position] = edited.gaps[position].rstrip(" "), comma
        edited.words[right.stop - 1] += closing


def _sides_of_assignment(code: Tokens, operator: int) -> tuple[range, range] | None:
    """The target and the value of a `/=` that starts a statement, if naming its target twice does no harm."""
    words, start = code.words, operator - 1
    while words[start] == "]" or words[start - 1] == ".":
        start = max(code.enclosing(start), 1) - 1 if words[start] == "]" else start - 2
    is_plain = all(word.isidentifier() or word.isdecimal() or word in "[].+-*" for word in words[start:operator])
    if not is_plain or words[start - 1] not in (";", "{", "}", ")", ":", "else"):
        return None
    bracket = code.enclosing(start)
    if bracket < 0:
        return None
    stop = min(next(code.find(";", operator), len(words)), code.closing(bracket))
    return range(start, operator), code.split(range(operator + 1, stop), ",")[0]


def _const_statements(code: Tokens) -> list[range]:
    starts = [start for start in code.find("const") if code.words[code.enclosing(start)] != "("]
    return [range(start, next(code.find(";", start), start)) for start in starts]


def _constants(helpers: Tokens, body: range, hidden: Set[str] = frozenset()) -> set[str]:
    """The names that the compiler knows the values of in a function's body, whose own variables are `hidden`."""
    statements = _const_statements(helpers)
    names = {name for span in statements if helpers.enclosing(span.start) < 0 for name in declared(helpers, span)}
    names -= hidden
    for span in statements:
        own = declared(helpers, span).keys()
        if span.start in body and {helpers.words[at] for at in span if helpers.words[at] in hidden} <= names | own:
            names |= own
    return names


def _is_variable(code: Tokens, position: int) -> bool:
    words = code.words
    return words[position].isidentifier() and words[position - 1] != "." and words[position + 1] != "("


def _float_result(operands: list[Type | None]) -> Type | None:
    """The type of their quotient, if they are known to be scalars or vectors, and it is made of floats."""
    numbers = [x for x in operands if x and x.base in ("int", "uint", "float") and len(x.shape) < 2 and not x.lengths]
    if len(numbers) < 2 or all(x.base != "float" for x in numbers):
        return None
    return Type("float", max(x.shape for x in numbers))


def _ends_an_operand(word: str) -> bool:
    is_name_or_number = word[-1:].isalnum() or word[-1:] in ("_", ".")
    return word in (")", "]") or (is_name_or_number and word not in ("return", "else", "case"))


def _start_of_product(code: Tokens, operator: int) -> int:
    start = operator
    while start > 0:
        word = code.words[start - 1]
        before = code.words[start - 2]
        is_sign = word in _SIGNS and not _ends_an_operand(before) and before not in ("++", "--")
        if word in (")", "]"):
            start = max(code.enclosing(start - 1), 0)
        elif _ends_an_operand(word) or word in _WITHIN_A_PRODUCT or is_sign:
            start -= 1
        else:
            break
    return start


def _operand_after(code: Tokens, operator: int) -> range:
    words, stop = code.words, operator + 1
    while words[stop] in _SIGNS or words[stop] in ("~", "++", "--"):
        stop += 1
    while stop < len(words) - 1 and words[stop] not in CLOSING:
        if words[stop] in ("(", "["):
            stop = min(code.closing(stop) + 1, len(words) - 1)
        elif _ends_an_operand(words[stop]) or words[stop] in ("++", "--"):
            stop += 1
        else:
            break
    return range(operator + 1, stop)
