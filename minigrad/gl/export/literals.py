"""Numbers and their types, as GLSL."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from minigrad.core.dtypes import DType, int64
from minigrad.gl.codegen.text import TYPES


def widened(dtype: DType) -> DType:
    """The dtype that a shader computes in. Every integer is held as an int64."""
    return int64 if dtype.kind in "iu" else dtype


def glsl_type(dtype: DType) -> str:
    """The GLSL type of an element."""
    return TYPES[widened(dtype)]


def literal(number: Any) -> str:
    """An element of a tensor, which is a NumPy scalar, or an attribute, which is a Python number."""
    if isinstance(number, (bool, np.bool_, int)):
        return str(number).lower()
    if isinstance(number, np.integer):
        high, low = divmod(int(number) % 2**64, 2**32)
        return f"uvec2({low}u, {high}u)"
    with np.errstate(over="ignore"):
        single = np.float32(number)
    if not np.isfinite(single):
        return f"uintBitsToFloat({single.view(np.uint32):#x}u)"
    return str(single)


def vec4(items: Iterable[str]) -> str:
    """Up to four expressions as a vector, padded with zeros."""
    padded = [*items, "0.0", "0.0", "0.0"][:4]
    return f"vec4({', '.join(padded)})"


def wrapped(expression: str, dtype: DType) -> str:
    """The result of a function, wrapped around if it stands for an integer narrower than int64."""
    if widened(dtype) == dtype:
        return expression
    if dtype.kind == "u":
        return f"uvec2({expression}.x & {np.iinfo(dtype).max}u, 0u)"
    spare_bits = 32 - 8 * dtype.itemsize
    return f"int_to_int64(int({expression}.x << {spare_bits}) >> {spare_bits})"
