"""From the GLSL that an op declares to a GLSL function that can stand beside any other op's."""

from __future__ import annotations

import functools
import itertools
import re

from minigrad.gl.codegen.text import definitions, identifiers, rename

# Built-ins that are inaccurate, lose NaN or are undefined somewhere, and that the library replaces.
_SAFE = ("exp", "log", "pow", "tanh", "sqrt", "sin", "cos", "asin", "acos", "atan")

_RESERVED = re.compile(
    r"active|asm|atomic_uint|attribute|bool|break|buffer|case|cast|centroid|class|coherent|common|const|continue"
    r"|default|defined|discard|do|double|else|enum|extern|external|false|filter|fixed|flat|float|for|goto|half|highp"
    r"|if|in|inline|inout|input|int|interface|invariant|layout|long|lowp|mediump|namespace|noinline|noperspective|out"
    r"|output|packed|partition|patch|precise|precision|public|readonly|resource|restrict|return|row_major|sample"
    r"|shared|short|sizeof|smooth|static|struct|subroutine|superp|switch|template|this|true|typedef|uint|uniform"
    r"|union|unsigned|using|varying|void|volatile|while|writeonly|[biudhf]?vec\d|d?mat\d.*|[iu]?(sampler|image)\w+"
    r"|gl_.*|.*__.*|[A-Z][A-Z_0-9]*|result|\w+_id|.*[^\x00-\x7f].*"
)


def is_reserved(name: str) -> bool:
    """Whether GLSL, or the code around a snippet, may have its own use for a name."""
    return _RESERVED.fullmatch(name) is not None


def identifier(text: str) -> str:
    """Any text as a part of a GLSL name."""
    return re.sub(r"[\W_]+", "_", text.encode("ascii", "backslashreplace").decode()).strip("_") or "op"


@functools.lru_cache(maxsize=1024)
def function(name: str, returns: str, parameters: tuple[tuple[str, str], ...], expression: str, helpers: str) -> str:
    """A function of `parameters`, each a (type, name), that returns `expression`. Its name prefixes its helpers."""
    own = {helper: f"{name}_{identifier(helper)}" for helper in definitions(helpers)}
    calls = {builtin: f"safe_{builtin}" for builtin in _SAFE if builtin not in own}
    overloads = _vector_overloads(name, calls, helpers + expression)

    # A name before a bracket is a function, even if a parameter has that name too.
    called = set(re.findall(r"(\w+)\s*\(", expression))
    clashing = [key for _, key in parameters if is_reserved(key) or key in called]
    aliases = {key: f"arg{position}_{identifier(key)}" for position, key in enumerate(clashing)}
    variables = {key: value for key, value in own.items() if all(key != p for _, p in parameters)} | aliases
    expression = re.sub(
        r"(?<![\w.])([^\W\d]\w*)(\s*\()?",
        lambda m: (calls | own).get(m[1], m[1]) + m[2] if m[2] else variables.get(m[1], m[1]),
        expression,
    )
    helpers = re.sub(r"\b\w+(?=\s*\()", lambda m: calls.get(m[0], m[0]), rename(helpers, own))
    signature = ", ".join(f"{kind} {aliases.get(key, key)}" for kind, key in parameters)
    # Without `precise`, compilers drop NaNs and rearrange sums.
    declared = "precise float" if returns == "float" else returns
    body = f"    {declared} result = {returns}(\n        {expression.strip()}\n    );\n    return result;\n"
    return f"{overloads}{helpers.strip()}\n{returns} {name}({signature}) {{\n{body}}}\n".lstrip()


def _vector_overloads(name: str, calls: dict[str, str], text: str) -> str:
    """The library takes scalars. For GLSL with vectors, define wrappers that take both, and point `calls` at them."""
    lines = []
    used = identifiers(text)
    for builtin in sorted(used & calls.keys()) if used & {"vec2", "vec3", "vec4"} else ():
        safe, calls[builtin] = calls[builtin], f"{name}_{builtin}"
        kinds = ("float", [""]), *((f"vec{n}", [f"[{i}]" for i in range(n)]) for n in (2, 3, 4))
        for names, (kind, lanes) in itertools.product({"pow": ["ab"], "atan": ["a", "ab"]}.get(builtin, "a"), kinds):
            parts = ", ".join(f"{safe}({', '.join(key + lane for key in names)})" for lane in lanes)
            signature = ", ".join(f"{kind} {key}" for key in names)
            lines.append(f"{kind} {calls[builtin]}({signature}) {{ return {kind}({parts}); }}\n")
    return "".join(lines)
