"""From the GLSL that an op declares to a GLSL function that can stand beside any other op's."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from minigrad.gl.codegen.expression_types import check_expression_type
from minigrad.gl.codegen.glsl import exactness, keywords
from minigrad.gl.codegen.glsl.errors import ShaderError
from minigrad.gl.codegen.glsl.library import shadowed_macros
from minigrad.gl.codegen.glsl.names import definitions, mentions, rename, top_level
from minigrad.gl.codegen.glsl.preprocessor import Predefined, for_every_driver, preprocess
from minigrad.gl.codegen.glsl.tokens import Tokens, tokenize
from minigrad.gl.codegen.glsl.types import BUILT_IN, Type

# Built-ins that are inaccurate, lose NaN or are undefined somewhere. The library has a `safe_` version of each.
_SAFE = frozenset({"exp", "log", "pow", "tanh", "sqrt", "sin", "cos", "asin", "acos", "atan"})

_PARAMETER_QUALIFIERS = keywords.PRECISION_QUALIFIERS | {"const", "in", "out", "inout"}

# Stands between the helpers and the expression while they are preprocessed together.
_DIVIDER = "minigrad_divider"


def is_reserved(name: str) -> bool:
    """Whether GLSL, or the code around a snippet, may have its own use for a name."""
    if name in keywords.KEYWORDS or name.startswith("gl_") or "__" in name or not name.isascii():
        return True
    return name == "result" or name.isupper()  # Macros have capital letters.


def identifier(text: str) -> str:
    """Any text as a part of a GLSL name."""
    escaped = text.encode("ascii", "backslashreplace").decode()
    words = "".join(character if character.isalnum() else " " for character in escaped).split()
    return "_".join(words) or "op"


@functools.lru_cache(maxsize=1024)
def function(
    name: str, returns: str, parameters: tuple[tuple[str, str], ...], expression: str, helpers: str, label: str
) -> str:
    """A function of `parameters`, each a (type, name), that returns `expression`. Its name prefixes its helpers.

    An expression of the wrong type raises TypeError, with a message that starts with `label`.
    """
    helper_code, code = tokenize(helpers), tokenize(expression)

    # A parameter gets another name if its own is reserved, or is also that of a function or a helper.
    called = {code.words[bracket - 1] for bracket in code.find("(")}
    defined = definitions(helper_code)
    aliases = {
        key: f"arg{position}_{identifier(key)}"
        for position, (_, key) in enumerate(parameters)
        if is_reserved(key) or key in called or key in defined
    }
    code = _rename_variables(code, aliases)
    signature = ", ".join(f"{kind} {aliases.get(key, key)}" for kind, key in parameters)
    types = {aliases.get(key, key): BUILT_IN[kind] for kind, key in parameters}

    def checked(code: Tokens, helper_code: Tokens) -> str:
        check_expression_type(f"{label} `{expression.strip()}`", code, types, helper_code, returns)
        return _function(name, returns, signature, types, code, helper_code)

    if "#" not in helpers + expression:
        return checked(code, helper_code)

    # Macros are expanded first, because they can hide the names that the code defines and uses.
    def expanded(predefined: Predefined) -> str:
        both, extensions = preprocess(f"{helpers}\n{_DIVIDER}\n{code.text()}", predefined)
        before, _, after = both.text().partition(_DIVIDER)
        from_macros = {key: alias for key, alias in aliases.items() if key not in defined | keywords.KEYWORDS}
        return checked(_rename_variables(tokenize(after), from_macros), tokenize("\n".join([*extensions, before])))

    try:
        return for_every_driver(expanded)
    except ShaderError:  # It is raised again when the whole shader is compiled, where the op's name is known.
        return _function(name, returns, signature, types, code, helper_code)


def _rename_variables(code: Tokens, names: dict[str, str]) -> Tokens:
    return rename(code, names, functions={name: name for name in names})


def _function(
    name: str, returns: str, signature: str, types: dict[str, Type], code: Tokens, helper_code: Tokens
) -> str:
    own = _prefixed(name, definitions(helper_code) | shadowed_macros(helper_code))
    overloaded = _overloaded_built_ins(helper_code, code)
    calls = {built_in: f"safe_{built_in}" for built_in in _SAFE} | _prefixed(name, overloaded) | own
    overloads = "".join(_overloads(built_in, calls[built_in], helper_code) for built_in in sorted(overloaded))
    renamed = rename(helper_code, own, calls)
    for position in _in_constants(helper_code):  # The compiler computes those, and can call only its built-ins.
        if helper_code.words[position] in keywords.FUNCTIONS and helper_code.words[position + 1] == "(":
            renamed.words[position] = helper_code.words[position]
    with_overloads = tokenize(overloads + renamed.text().strip())
    helpers = exactness.with_precise(tokenize(exactness.with_exact_divisions_inside(with_overloads).text())).text()
    written = tokenize(rename(code, own, calls).text().strip())
    expression = exactness.with_exact_divisions(written, types, with_overloads).text()
    if expression != written.text():
        expression = f"// {' '.join(code.text().split())}\n        {expression}"

    # Without `precise`, compilers drop NaNs and rearrange sums.
    declared = "precise float" if returns == "float" else returns
    body = f"    {declared} result = {returns}(\n        {expression}\n    );\n    return result;\n"
    return f"{helpers}\n{returns} {name}({signature}) {{\n{body}}}\n".lstrip()


def _in_constants(code: Tokens) -> Iterator[int]:
    """The position of each word in the declaration of a global constant."""
    for start in top_level(code):
        if code.words[start] == "const":
            yield from range(start, next(code.find(";", start), start))


def _prefixed(prefix: str, names: set[str]) -> dict[str, str]:
    """A new name for each. GLSL reserves names with two underscores in a row, so those cannot simply be joined."""
    renamed: dict[str, str] = {}
    for name in sorted(names):
        new = f"{prefix}_{identifier(name)}"
        while new in renamed.values():
            new += "_2"
        renamed[name] = new
    return renamed


# Built-in functions that a snippet gets under a name of its own


def _overloaded_built_ins(helpers: Tokens, expression: Tokens) -> set[str]:
    """Those that the helpers add a signature to; and, in code with vectors, the safe ones, which take only scalars."""
    overloaded = {name for name, _ in _signatures(helpers) if name in keywords.FUNCTIONS}
    mentioned = mentions(helpers) | mentions(expression)
    if any(word.startswith(("vec", "mat")) and word in keywords.KEYWORDS for word in mentioned):
        overloaded |= (mentioned & _SAFE) - definitions(helpers)
    return overloaded


def _signatures(helpers: Tokens) -> Iterator[tuple[str, list[str]]]:
    """The name and the parameter types of each function that the helpers declare."""
    for position in top_level(helpers):
        if helpers.words[position] == "(" and helpers.words[position - 2].isidentifier():
            parameters = helpers.split(helpers.inside(position), ",")
            unqualified = [[word for word in helpers[span] if word not in _PARAMETER_QUALIFIERS] for span in parameters]
            yield (
                helpers.words[position - 1],
                ["array" if "[" in words else "".join(words[:1]) for words in unqualified],
            )


def _overloads(built_in: str, new_name: str, helpers: Tokens) -> str:
    """A function called `new_name` for each signature of a built-in that the helpers do not define themselves."""
    defined = [types for name, types in _signatures(helpers) if name == built_in]
    lines = []
    for size, (returns, *types) in _built_in_signatures(built_in):
        if types in defined:
            continue
        defined.append(types)
        names = "abc"[: len(types)]
        if built_in in _SAFE:
            lanes = [f"[{lane}]" for lane in range(size)] if size > 1 else [""]
            results = [f"safe_{built_in}({', '.join(name + lane for name in names)})" for lane in lanes]
        else:
            results = [f"{built_in}({', '.join(names)})"]
        signature = ", ".join(f"{kind} {name}" for kind, name in zip(types, names, strict=True))
        lines.append(f"{returns} {new_name}({signature}) {{ return {returns}({', '.join(results)}); }}\n")
    return "".join(lines)


def _built_in_signatures(built_in: str) -> Iterator[tuple[int, list[str]]]:
    """For each signature: the size of its vectors, and the types of its result and parameters."""
    scalars = ["float", *(scalar for scalar, names in keywords.INTEGER_FUNCTIONS.items() if built_in in names)]
    patterns = [pattern for pattern, names in keywords.FLOAT_FUNCTIONS.items() if built_in in names]
    for scalar in scalars:
        for size in (1, 2, 3, 4):
            types = {"V": _vector(scalar, size), "S": scalar, "B": _vector("bool", size)}
            for pattern in patterns:
                yield size, [types[letter] for letter in pattern]


def _vector(scalar: str, size: int) -> str:
    return scalar if size == 1 else str(Type(scalar, (size,)))
