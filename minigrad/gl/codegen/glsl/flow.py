"""Where a buffer's numbers go in a shader, and what its subscripts are made of.

This is evidence of what the author meant, and no proof: it ignores the order of statements and the scope of names.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from minigrad.gl.codegen.glsl.keywords import KEYWORDS
from minigrad.gl.codegen.glsl.tokens import ASSIGNMENTS, Tokens
from minigrad.gl.codegen.glsl.types import Scope

_HAVE_A_HEAD = frozenset({"if", "for", "while", "switch"})


class _Step(NamedTuple):
    """A statement or a condition, without its subscripts."""

    words: list[str]
    names: set[str]  # The variables and helper functions in it, and the helper function that it is in.
    targets: set[str]  # Those of them that it gives a value to.


class Flow:
    """The steps of a shader's functions and of its global constants."""

    def __init__(self, code: Tokens, scope: Scope) -> None:
        self._helpers = scope.functions.keys() - {"main"}
        self._steps = []
        for name, overloads in scope.functions.items():
            for function in overloads:
                self._steps += [self._step(words, {name} - {"main"}) for words in _statements(code, function.body)]
        for start in code.find("const"):
            declaration = range(start, next(code.find(";", start), start))
            self._steps += [self._step(words, set()) for words in _statements(code, declaration)]

    def around(self, name: str) -> list[str]:
        """The words of every step that a variable's numbers may pass through, on their way to it or from it."""
        return self._follow({name}, only_to=False)

    def behind(self, words: list[str]) -> list[str]:
        """Some words, and those of every step that may give a value to a name among them."""
        return words + self._follow(set(self._names(words)), only_to=True)

    def _follow(self, names: set[str], only_to: bool) -> list[str]:
        while True:
            steps = [step for step in self._steps if names & (step.targets if only_to else step.names)]
            reached = names.union(*[step.names for step in steps])
            if reached == names:
                return [word for step in steps for word in (";", *step.words)]
            names = reached

    def _step(self, words: list[str], helper: set[str]) -> _Step:
        before_assignment = words[: _after_assignment(words)]
        targets = helper if "return" in words else set(self._names(before_assignment))
        return _Step(words, helper.union(self._names(words)), targets)

    def _names(self, words: list[str]) -> Iterator[str]:
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
            is_variable = word.isidentifier() and word not in KEYWORDS and before != "." and after != "("
            if is_variable or word in self._helpers:
                yield word


def _statements(code: Tokens, span: range) -> Iterator[list[str]]:
    """The words of each statement, declarator and condition."""
    ends = {position for position in span if code.words[position] in (";", "{", "}")}
    for position in span:
        if code.words[position] in _HAVE_A_HEAD and code.words[position + 1] == "(":
            ends |= {position + 1, code.closing(position + 1)}
    for before, end in itertools.pairwise([span.start - 1, *sorted(ends), span.stop]):
        for part in code.split(range(before + 1, end), ","):
            words = _without_subscripts(code, part)
            if "?" in words:  # The condition chooses among numbers, and is not one of them.
                start, stop = _after_assignment(words), words.index("?")
                if start < stop:
                    yield words[start:stop]
                    del words[start : stop + 1]
            yield words


def _after_assignment(words: list[str]) -> int:
    """Where the value starts that a statement assigns or returns, or 0."""
    return next((position + 1 for position, word in enumerate(words) if word in ASSIGNMENTS or word == "return"), 0)


def _without_subscripts(code: Tokens, span: range) -> list[str]:
    """The words, less each `[...]` and each `name.length()`, which are about positions."""
    words = []
    position = span.start
    while position < span.stop:
        if code.words[position] == "[":
            position = code.closing(position)
        elif code.words[position + 1 : position + 5] == [".", "length", "(", ")"]:
            words.append("length")
            position += 4
        else:
            words.append(code.words[position])
        position += 1
    return words
