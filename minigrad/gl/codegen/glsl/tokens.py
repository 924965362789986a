"""The tokenizer: GLSL as a list of words, and the gaps between them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

_COMMENT = r"//[^\n]*|/\*.*?\*/"
_GAP = rf"\s*(?:(?:{_COMMENT})\s*)*"
_DIRECTIVE = rf"\#(?:[^\n/]+|{_COMMENT}|/)*"
_NAME = r"[^\W\d]\w*"
_NUMBER = r"0[xX]\w*|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\w*"
_OPERATOR = r"<<=|>>=|[-+*/%&|^<>=!]=|\+\+|--|<<|>>|&&|\|\||\^\^|\#\#|."

_IN_SOURCE = re.compile(rf"({_GAP})({_NAME}|{_NUMBER}|{_DIRECTIVE}|{_OPERATOR}|\Z)", re.DOTALL)
_IN_DIRECTIVE = re.compile(rf"({_GAP})({_NAME}|{_NUMBER}|{_OPERATOR}|\Z)", re.DOTALL)

OPENING = frozenset("([{")
CLOSING = frozenset(")]}")
ASSIGNMENTS = frozenset({"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="})


@dataclass
class Tokens:
    """Source text in which `gaps[n]`, of spaces and comments, comes before `words[n]`.

    A word is a name, a number, an operator or a whole directive. The last word is empty, so that every real word
    has a next one. To edit the text, replace words: all the others then keep their positions and their lines.
    """

    gaps: list[str]
    words: list[str]

    def copy(self) -> Tokens:
        """The same tokens, to be edited apart."""
        return Tokens(self.gaps.copy(), self.words.copy())

    def text(self) -> str:
        """The source."""
        return "".join(map(str.__add__, self.gaps, self.words))

    def line_of(self, position: int) -> int:
        """The number, from 1, of the line that a word starts on."""
        return 1 + "".join(self.gaps[: position + 1] + self.words[:position]).count("\n")

    def replace(self, span: range, text: str) -> None:
        """Put `text` in place of a run of words."""
        for position in span:
            self.words[position] = ""
        self.words[span.start] = text

    def find(self, word: str, start: int = 0) -> Iterator[int]:
        """Each position of a word, from `start` on."""
        try:
            while True:
                position = self.words.index(word, start)
                yield position
                start = position + 1
        except ValueError:
            return

    def closing(self, opening: int) -> int:
        """The position of the bracket that closes the one at `opening`. If none does, that of the last word."""
        depth = 0
        for position in range(opening, len(self.words)):
            if self.words[position] in OPENING:
                depth += 1
            elif self.words[position] in CLOSING:
                depth -= 1
                if depth == 0:
                    return position
        return len(self.words) - 1

    def enclosing(self, inner: int) -> int:
        """The position of the innermost bracket that is open at `inner`, or -1."""
        depth = 0
        for position in reversed(range(inner)):
            if self.words[position] in CLOSING:
                depth += 1
            elif self.words[position] in OPENING:
                if depth == 0:
                    return position
                depth -= 1
        return -1

    def split(self, span: range, separator: str) -> list[range]:
        """The runs of words between the separators that lie outside brackets. Empty runs are left out."""
        parts = []
        start = position = span.start
        while position < span.stop:
            if self.words[position] in OPENING:
                position = self.closing(position)
            elif self.words[position] == separator:
                parts.append(range(start, position))
                start = position + 1
            position += 1
        parts.append(range(start, span.stop))
        return [part for part in parts if part]

    def inside(self, opening: int) -> range:
        """The positions between a bracket and its partner."""
        return range(opening + 1, self.closing(opening))

    def __getitem__(self, span: range) -> list[str]:
        return self.words[span.start : span.stop]


def tokenize(source: str) -> Tokens:
    """The tokens of some GLSL, line for line. Any text has tokens: whether it is valid is for the driver to say."""
    return _scan(_IN_SOURCE, _join_continued_lines(plain_lines(source)))


def tokenize_directive(directive: str) -> Tokens:
    """The tokens within a directive: "#", its name, and the rest."""
    return _scan(_IN_DIRECTIVE, directive)


def is_directive(word: str) -> bool:
    """Whether a word is a line for the preprocessor."""
    return word.startswith("#")


def plain_lines(source: str) -> str:
    """The source with Unix line ends, and without the byte order mark that some editors write."""
    return source.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def _scan(pattern: re.Pattern[str], source: str) -> Tokens:
    pairs = pattern.findall(source)
    if len(pairs) > 1 and not pairs[-2][1]:  # The end matches twice if a gap comes before it.
        pairs.pop()
    gaps, words = zip(*pairs, strict=True)
    return Tokens(list(gaps), list(words))


def _join_continued_lines(source: str) -> str:
    """Join each line that ends in a backslash to the next. Blank lines follow, so that later ones keep their place."""
    if "\\\n" not in source:
        return source
    lines: list[str] = []
    parts: list[str] = []
    for line in [*source.split("\n"), ""]:
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            lines.append("".join(parts) + "\n" * (len(parts) - 1))
            parts = []
    return "\n".join(lines)
