"""GLSL as text: shader files, the names in a piece of source, and the library functions that it needs."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from pathlib import Path

from minigrad.core.dtypes import DType, bool_, float32, int64

# GLSL has no 64-bit integer, so one is a pair of words, the low one first.
TYPES: dict[DType, str] = {float32: "float", int64: "uvec2", bool_: "bool"}

_IDENTIFIER = re.compile(r"(?<![\w.])[^\W\d]\w*")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


@functools.cache
def shader_file(beside: str, name: str, **defines: object) -> str:
    """The text of <name>.glsl, which lies beside the file `beside`, after a #define for each keyword."""
    text = Path(beside).with_name(f"{name}.glsl").read_text(encoding="utf-8")
    return "".join(f"#define {macro} {value}\n" for macro, value in defines.items()) + text


def without_comments(source: str) -> str:
    """The source with its comments blanked, line for line."""
    return _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), source)


def identifiers(source: str) -> set[str]:
    """The names that the source mentions."""
    return set(_IDENTIFIER.findall(without_comments(source)))


def rename(source: str, names: Mapping[str, str]) -> str:
    """The source with some identifiers replaced."""
    return _IDENTIFIER.sub(lambda name: names.get(name[0], name[0]), source)


def definitions(source: str) -> set[str]:
    """The functions, constants, structs and macros that the source defines at its top level."""
    text = without_comments(source)
    macros = re.findall(r"#\s*define\s+(\w+)", text)
    text = re.sub(r"#[^\n]*", "", text)
    count = 1
    while count:  # Bodies and parameter lists, from the inside out, become "@".
        text, count = re.subn(r"\{[^{}]*\}|\([^()]*\)", "@", text)
    return {
        *macros,
        *re.findall(r"[\w\],]\s+(\w+)\s*(?:\[\w*\]\s*)?(?:@\s*@|=)", text),
        *re.findall(r"struct\s+(\w+)", text),
    }


@functools.cache
def _library() -> list[tuple[set[str], set[str], str]]:
    """Each paragraph of the library files: what it defines, what it mentions, and its text."""
    paragraphs = [
        p for name in ("math", "int64", "index") for p in shader_file(__file__, f"lib_{name}").strip().split("\n\n")
    ]
    return [(definitions(paragraph), identifiers(paragraph), paragraph) for paragraph in paragraphs]


def library_for(source: str) -> str:
    """The paragraphs of the library that the source needs, in order."""
    needed = identifiers(source) - definitions(source)
    chosen = []
    for defines, mentions, paragraph in reversed(_library()):
        if defines & needed:
            needed |= mentions
            chosen.append(paragraph + "\n\n")
    return "".join(reversed(chosen))
