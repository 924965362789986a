"""The preprocessor: it chooses the branches of `#if` and expands macros, so that later steps see the real code."""

from __future__ import annotations

import collections
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from minigrad.gl.codegen.glsl.conditions import evaluate, integer
from minigrad.gl.codegen.glsl.errors import ShaderError
from minigrad.gl.codegen.glsl.library import MACROS
from minigrad.gl.codegen.glsl.names import definitions
from minigrad.gl.codegen.glsl.tokens import Tokens, is_directive, tokenize, tokenize_directive

# The value of a macro that only the driver can know, such as __VERSION__ or GL_ARB_gpu_shader5. None if undefined.
Predefined = Callable[[str], int | None]

_VERSIONS = (300, 310, 320, 330, 400, 410, 420, 430, 440, 450, 460)  # The first three are of GLSL ES.

# A word, and the macros that it came out of. Those are not expanded in it again.
_Word = tuple[str, frozenset[str]]
_FROM_SOURCE: frozenset[str] = frozenset()


class Preprocessed(NamedTuple):
    """The code, line for line and without comments, and the `#extension` lines, which must go before any code."""

    code: Tokens
    extensions: list[str]


class _Macro(NamedTuple):
    parameters: list[str] | None  # None for a macro that is used without brackets.
    body: list[str]


@dataclass
class _Conditional:
    """An `#if` whose `#endif` is yet to come."""

    line: int
    is_active: bool = False  # Whether the present branch is the chosen one.
    is_settled: bool = False  # Whether no later branch can be chosen.


def preprocess(source: str, predefined: Predefined) -> Preprocessed:
    """Carry out the directives. `#pragma`, `#error` and unknown ones are left for the driver."""
    preprocessor = _Preprocessor(tokenize(source), predefined)
    try:
        code = preprocessor.run()
    except ValueError as error:
        raise ShaderError(f"The preprocessor says: {error}", source, [preprocessor.line]) from None
    return Preprocessed(code, preprocessor.extensions)


class _UnknownMacroError(Exception):
    """Code asks about a macro of the driver for which no value has been assumed yet."""


def for_every_driver(generate: Callable[[Predefined], str], assumed: dict[str, int | None] | None = None) -> str:
    """Generate GLSL that depends on the driver's macros, without a driver: each variant goes in an `#if` of its own."""
    known = assumed or {}

    def predefined(name: str) -> int | None:
        if name not in known:
            raise _UnknownMacroError(name)
        return known[name]

    try:
        return generate(predefined)
    except _UnknownMacroError as unknown:
        (name,) = unknown.args
    cases: dict[str, int | None] = {f"defined({name})": 1, f"!defined({name})": None}
    if name == "__VERSION__":
        cases = {f"{name} == {version}": version for version in _VERSIONS}
    variants = collections.defaultdict(list)
    for condition, value in cases.items():
        variants[for_every_driver(generate, known | {name: value})].append(condition)
    if len(variants) == 1:
        return next(iter(variants))
    return "".join(f"#if {' || '.join(conditions)}\n{text}#endif\n" for text, conditions in variants.items())


class _Preprocessor:
    def __init__(self, source: Tokens, predefined: Predefined) -> None:
        self.extensions: list[str] = []
        self.line = 1
        self._line_shift = 0  # What `#line` adds to __LINE__.
        self._source = source
        self._predefined = predefined
        self._macros = {"__LINE__": _Macro(None, []), "__FILE__": _Macro(None, ["0"])}
        self._conditionals: list[_Conditional] = []
        self._is_active = True  # Whether this line is in the chosen branch of every #if around it.
        self._code = Tokens([], [])
        self._skipped = ""  # What is left of the text that was dropped since the last word.

    def run(self) -> Tokens:
        """The code that the source stands for. Most words are neither macros nor directives, and are copied in runs."""
        words = self._source.words
        gaps = [_blank(gap) if "/" in gap else gap for gap in self._source.gaps]
        unread = [(word, _FROM_SOURCE) for word in reversed(words)]
        end = len(words) - 1
        position = 0
        while position <= end:
            stop = position
            while stop < end and words[stop] not in self._macros and "#" not in words[stop]:
                stop += 1
            if self._is_active:
                self._write(gaps[position:stop], words[position:stop])
            else:
                self._skip("".join(gaps[position:stop]))
            self._skip(gaps[stop])
            del unread[len(words) - stop :]
            self._replace_next(unread)
            position = len(words) - len(unread)
            self._skip("".join([words[stop], *gaps[stop + 1 : position]]))
        if self._conditionals:
            self.line = self._conditionals[-1].line
            raise ValueError("this #if has no #endif")
        return self._code

    def _replace_next(self, unread: list[_Word]) -> None:
        """Take a directive, or a macro with its arguments, and write what it stands for."""
        if is_directive(unread[-1][0]):
            results = self._directive(unread.pop()[0])
        elif self._is_active:
            results = [word for word, _ in self._expand_next(unread)]
        else:
            unread.pop()
            results = []
        self._write([" "] * len(results), results)  # The space keeps `-` and a macro for `-1` from becoming `--1`.

    def _write(self, gaps: list[str], words: list[str]) -> None:
        if words:
            self.line += "".join(gaps).count("\n")
            self._code.gaps += [self._skipped + gaps[0], *gaps[1:]]
            self._code.words += words
            self._skipped = ""

    def _skip(self, text: str) -> None:
        """Leave some text out, but keep its line ends."""
        self.line += text.count("\n")
        self._skipped += _blank(text)

    # Directives

    def _directive(self, text: str) -> list[str]:
        """Carry out a directive, and return what stays in its place."""
        tokens = tokenize_directive(text)
        name, rest = tokens.words[1], tokens.words[2:-1]
        if name in ("if", "ifdef", "ifndef"):
            self._conditionals.append(_Conditional(self.line, is_settled=not self._is_active))
            self._branch(name, rest)
        elif name in ("elif", "else", "endif"):
            if not self._conditionals:
                raise ValueError(f"this #{name} has no #if")
            self._branch(name, rest)
        elif not self._is_active or name in ("", "version"):
            pass
        elif name == "define":
            self._define(tokens)
        elif name == "undef":
            self._macros.pop(_first(rest), None)
        elif name == "extension":
            self.extensions.append(f"#extension {' '.join(rest)}")
        elif name == "line":
            self._line_shift = integer(_first(self._expand_words(rest))) - self.line - 1
        else:
            spaced = [" " + word if gap else word for gap, word in zip(tokens.gaps, tokens.words, strict=True)]
            return ["".join(spaced)]
        return []

    def _branch(self, name: str, condition: list[str]) -> None:
        conditional = self._conditionals[-1]
        if name == "endif":
            self._conditionals.pop()
        elif conditional.is_settled:
            conditional.is_active = False
        else:
            conditional.is_active = conditional.is_settled = self._holds(name, condition)
        self._is_active = all(conditional.is_active for conditional in self._conditionals)

    def _holds(self, name: str, condition: list[str]) -> bool:
        if name == "else":
            return True
        if name == "ifdef":
            return self._is_defined(_first(condition))
        if name == "ifndef":
            return not self._is_defined(_first(condition))
        words = self._expand_words(condition, in_condition=True)
        return bool(evaluate([str(self._ask_driver(word) or 0) if word.isidentifier() else word for word in words]))

    def _is_defined(self, name: str) -> bool:
        if name in MACROS and name not in definitions(self._source):  # The library will define it.
            return True
        return name in self._macros or self._ask_driver(name) is not None

    def _ask_driver(self, name: str) -> int | None:
        is_reserved = name.startswith("GL_") or "__" in name
        return self._predefined(name) if is_reserved else None

    def _define(self, directive: Tokens) -> None:
        name = _first(directive.words[2:-1])
        if directive.words[3] == "(" and not directive.gaps[3]:
            parameters = directive.inside(3)
            names = [word for word in directive[parameters] if word != ","]
            self._macros[name] = _Macro(names, directive.words[parameters.stop + 1 : -1])
        else:
            self._macros[name] = _Macro(None, directive.words[3:-1])

    # Macros. `unread` is a stack, with the next word on top. An expansion is pushed back on it, to be read again.

    def _expand_words(self, words: list[str], in_condition: bool = False) -> list[str]:
        return [word for word, _ in self._expand_all([(word, _FROM_SOURCE) for word in words], in_condition)]

    def _expand_all(self, words: list[_Word], in_condition: bool = False) -> list[_Word]:
        unread, results = words[::-1], []
        while unread:
            results += self._expand_next(unread, in_condition)
        return results

    def _expand_next(self, unread: list[_Word], in_condition: bool = False) -> list[_Word]:
        """Take the next word, with its arguments if it has any, and return all that it expands to."""
        results = []
        while True:
            word, origins = unread.pop()
            macro = None if word in origins else self._macros.get(word)
            if word == "defined" and in_condition:
                results.append((str(int(self._is_defined(_take_operand(unread)))), origins))
            elif word == "__LINE__":
                results.append((str(self.line + self._line_shift), origins))
            elif macro is not None and macro.parameters is None:
                unread += reversed(self._substitute(macro, {}, origins | {word}))
            elif macro is not None and unread and unread[-1][0] == "(":
                arguments, origins_of_end = _take_arguments(word, macro, unread)
                unread += reversed(self._substitute(macro, arguments, (origins & origins_of_end) | {word}))
            else:
                results.append((word, origins))
            if not unread or not unread[-1][1]:
                return results

    def _substitute(self, macro: _Macro, arguments: dict[str, list[_Word]], origins: frozenset[str]) -> list[_Word]:
        """The body of a macro, with its arguments put in and the words around each `##` pasted together."""
        results: list[_Word] = []
        padded = ["", *macro.body, ""]
        for before, word, after in zip(padded, macro.body, padded[2:], strict=False):
            if word == "##":
                continue
            part = arguments.get(word, [(word, origins)])
            if "##" in (before, after):
                part = part or [("", origins)]
            elif word in arguments:
                part = self._expand_all(part)
            if before == "##" and results:
                part = [(results.pop()[0] + part[0][0], origins), *part[1:]]
            results += part
        return [(word, own | origins) for word, own in results if word]


def _blank(text: str) -> str:
    return "\n" * text.count("\n") + " "


def _first(words: list[str]) -> str:
    if not words:
        raise ValueError("the directive is incomplete")
    return words[0]


def _take_operand(unread: list[_Word]) -> str:
    """The name after `defined`, which may be in brackets."""
    words = [word for word, _ in unread[:-4:-1]]
    if words[::2] == ["(", ")"]:
        del unread[-3:]
        return words[1]
    del unread[-1:]
    return _first(words)


def _take_arguments(name: str, macro: _Macro, unread: list[_Word]) -> tuple[dict[str, list[_Word]], frozenset[str]]:
    """A macro's arguments by parameter, and the macros that their closing bracket came out of."""
    unread.pop()
    arguments: list[list[_Word]] = [[]]
    depth = 0
    while unread and (depth or unread[-1][0] != ")"):
        word, origins = unread.pop()
        if word == "," and not depth:
            arguments.append([])
            continue
        if word == "(":
            depth += 1
        elif word == ")":
            depth -= 1
        arguments[-1].append((word, origins))
    if not unread:
        raise ValueError(f"the arguments of {name} are not closed")
    parameters = macro.parameters or []
    if len(arguments) != len(parameters) and (parameters or arguments != [[]]):
        raise ValueError(f"{name} takes {len(parameters)} arguments, but is given {len(arguments)}")
    return dict(zip(parameters, arguments, strict=False)), unread.pop()[1]
