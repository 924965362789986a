"""The integer arithmetic of `#if`."""

from __future__ import annotations

import operator
from collections.abc import Callable


def _divide(a: int, b: int) -> int:
    """Rounds toward zero. Dividing by zero gives 0, since valid GLSL does so only where && or || ignores it."""
    if b == 0:
        return 0
    quotient = abs(a) // abs(b)
    return quotient if (a < 0) == (b < 0) else -quotient


_UNARY: dict[str, Callable[[int], int]] = {
    "+": operator.pos,
    "-": operator.neg,
    "~": operator.invert,
    "!": operator.not_,
}

# From the loosest binding to the tightest.
_BINARY: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda a, b: a << (b % 64), ">>": lambda a, b: a >> (b % 64)},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda a, b: a - b * _divide(a, b)},
]


def integer(literal: str) -> int:
    """The value of a decimal, octal or hexadecimal literal. Raises ValueError for any other word."""
    digits = literal.lower().removesuffix("u")
    try:
        if digits.startswith("0x"):
            return int(digits, 16)
        return int(digits, 8 if digits.startswith("0") else 10)
    except ValueError:
        raise ValueError(f"expected a whole number, but found {literal!r}") from None


def evaluate(words: list[str]) -> int:
    """The value of an expression of literals and operators. Raises ValueError if it is malformed."""
    unread = ["", *reversed(words)]
    value = _expression(unread)
    if unread != [""]:
        raise ValueError(f"expected an operator, but found {unread[-1]!r}")
    return value


def _expression(unread: list[str], level: int = 0) -> int:
    if level == len(_BINARY):
        return _operand(unread)
    value = _expression(unread, level + 1)
    while unread[-1] in _BINARY[level]:
        operation = _BINARY[level][unread.pop()]
        value = int(operation(value, _expression(unread, level + 1)))
    return value


def _operand(unread: list[str]) -> int:
    word = unread.pop()
    if word in _UNARY:
        return int(_UNARY[word](_operand(unread)))
    if word != "(":
        return integer(word)
    value = _expression(unread)
    if unread.pop() != ")":
        raise ValueError("a bracket is not closed")
    return value
