"""GLSL as text: shader files, and the names of types."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np

from minigrad.core.dtypes import DType, bool_, float32, int64
from minigrad.core.value import Data
from minigrad.gl.codegen.glsl.names import mentions
from minigrad.gl.codegen.glsl.tokens import tokenize

# GLSL has no 64-bit integer, so one is a pair of words, the low one first.
TYPES: dict[DType, str] = {float32: "float", int64: "uvec2", bool_: "bool"}


def literal(number: Any) -> str | None:
    """A float as GLSL, or None for anything else. A compiler may drop the NaNs that meet a zero, so 0 has none."""
    if isinstance(number, Data) and number.is_number and number.host is not None and number.dtype is float32:
        number = number.host.item()
    if type(number) is not float or not 1e-30 < abs(number) < 1e30:
        return None
    return str(np.float32(number))


@functools.cache
def shader_file(beside: str, name: str, **defines: object) -> str:
    """The text of <name>.glsl, which lies beside the file `beside`, after a #define for each keyword."""
    text = Path(beside).with_name(f"{name}.glsl").read_text(encoding="utf-8")
    return "".join(f"#define {macro} {value}\n" for macro, value in defines.items()) + text


@functools.lru_cache(maxsize=1024)
def identifiers(source: str) -> frozenset[str]:
    """The names and keywords that the source mentions, outside its comments."""
    return frozenset(mentions(tokenize(source)))
