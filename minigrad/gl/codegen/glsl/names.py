"""The names in a piece of GLSL: which it mentions, which it defines, and how to change them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from minigrad.gl.codegen.glsl.keywords import KEYWORDS
from minigrad.gl.codegen.glsl.tokens import CLOSING, OPENING, Tokens, is_directive, tokenize_directive

_BEFORE_AN_EXPRESSION = frozenset({"return", "else", "do", "case"})
_MACRO_DIRECTIVES = frozenset({"define", "undef", "if", "ifdef", "ifndef", "elif"})


def mentions(tokens: Tokens) -> set[str]:
    """Every name in the code and its directives."""
    words = set(tokens.words)
    for directive in list(filter(is_directive, words)):
        words.update(tokenize_directive(directive).words[2:])
    return set(filter(str.isidentifier, words))


def top_level(tokens: Tokens) -> Iterator[int]:
    """The position of each word that lies outside all brackets. An opening bracket counts as outside."""
    depth = 0
    for position, word in enumerate(tokens.words):
        if word in CLOSING:
            depth -= 1
            continue
        if depth == 0:
            yield position
        if word in OPENING:
            depth += 1


def definitions(tokens: Tokens) -> set[str]:
    """The macros, functions, structs and variables that are defined at the top level."""
    words = tokens.words
    directives = [tokenize_directive(word).words for word in words if "#" in word]
    names = {directive[2] for directive in directives if directive[1] == "define" and directive[2]}
    in_initializer = False
    for position in top_level(tokens):
        word = words[position]
        if word in ("=", ",", ";"):
            in_initializer = word == "="
        elif word == "{" and words[position - 2] in ("buffer", "uniform"):
            names.update(words[member] for member in members(tokens, position))
        elif not in_initializer and word.isidentifier() and word not in KEYWORDS:
            names.add(word)  # If it is only used here, as a type, then it is a struct that is defined here too.
    return names


def members(tokens: Tokens, opening: int) -> list[int]:
    """The positions of the names that are declared between the braces of a struct or a block."""
    positions = []
    for statement in tokens.split(tokens.inside(opening), ";"):
        for declarator in tokens.split(statement, ","):
            if (name := declared_name(tokens, declarator)) is not None:
                positions.append(name)
    return positions


def declared_name(tokens: Tokens, declarator: range) -> int | None:
    """The position of the name in a declarator such as `S[N] name[M] = value`: the last outside brackets and value."""
    name = None
    position = declarator.start
    while position < declarator.stop and tokens.words[position] != "=":
        if tokens.words[position] in OPENING:
            position = tokens.closing(position)
        elif tokens.words[position].isidentifier():
            name = position
        position += 1
    return name


def may_declare(tokens: Tokens, position: int) -> bool:
    """Whether the name at this position may be the one that a declaration introduces. If not, it is surely a use."""
    before = tokens.words[position - 1]
    if before == ",":  # Between arguments it is a use, but `float a, b;` declares it.
        bracket = tokens.enclosing(position)
        return tokens.words[bracket] not in ("(", "[") or tokens.words[bracket - 1] == "for"
    if before == "}":  # Either `struct { ... } name`, or the start of a statement.
        brace = tokens.enclosing(position - 1)
        return "struct" in tokens.words[max(brace - 2, 0) : brace]
    return before == "]" or is_directive(before) or follows_a_type(tokens, position)


def follows_a_type(tokens: Tokens, position: int) -> bool:
    """Whether the word before this one is a type, which makes this a declaration for certain."""
    before = tokens.words[position - 1]
    return before.isidentifier() and before not in _BEFORE_AN_EXPRESSION


def rename(tokens: Tokens, names: Mapping[str, str], functions: Mapping[str, str] | None = None) -> Tokens:
    """The tokens with some names replaced. A name before a bracket is first looked up in `functions`.

    The fields of structs and vectors are names of another kind, and stay as they are.
    """
    functions = functions or {}
    words = tokens.words
    fields = set()
    for struct in tokens.find("struct"):
        if "{" in words[struct : struct + 3]:
            fields.update(members(tokens, words.index("{", struct)))
    renamed = tokens.copy()
    for position, word in enumerate(words):
        if word in names or word in functions:
            if words[position - 1] == "." or position in fields:
                continue
            is_call = words[position + 1] == "(" and word in functions
            renamed.words[position] = functions[word] if is_call else names.get(word, word)
        elif "#" in word and word not in ("#", "##"):
            directive = tokenize_directive(word)
            if directive.words[1] in _MACRO_DIRECTIVES:
                renamed.words[position] = rename(directive, names, functions).text()
    return renamed
