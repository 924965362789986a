"""Sizes in bytes, and Target: all that generating a shader needs to know about the driver and the settings."""

from __future__ import annotations

import functools
from typing import NamedTuple

from minigrad.core.dtypes import DType, bool_, float32, int64
from minigrad.core.layout import ceil_div

# Bytes per element. A bool takes a whole word, as it does in GLSL.
WIDTHS = {float32: 4, int64: 8, bool_: 4}

MAX_BYTES = 2**31 - 1
MAX_BLOCKS = 16  # A host application is told that bindings above these are left alone.


class Limits(NamedTuple):
    """What a driver allows. The defaults are what every OpenGL 4.3 driver does."""

    max_block_bytes: int = 2**24
    max_blocks: int = 8
    max_groups: int = 65_535
    max_texels: int = 65_536
    is_software: bool = False

    def fits(self, size: int, dtype: DType) -> bool:
        """Whether this many elements fit in one storage block."""
        return padded_bytes(size, dtype) <= self.max_block_bytes


class Target(NamedTuple):
    """What shaders are generated for: a driver's limits, and the choices that the settings make."""

    limits: Limits = Limits()
    pack: bool = True  # Load and store four elements at a time, where the layout allows it.
    software_tuning: bool = False  # Use the kernels that suit a software driver.


def padded_bytes(size: int, dtype: DType) -> int:
    """The room for `size` elements, as whole groups of four."""
    return max(ceil_div(size, 4), 1) * 4 * WIDTHS[dtype]


@functools.lru_cache(maxsize=1024)
def size_class(nbytes: int) -> int:
    """The capacity that serves a request: four classes for each doubling, so at most a quarter is wasted."""
    step = 1 << max(nbytes.bit_length() - 3, 8)
    # Never a power of two: llvmpipe would compile each program again for textures of such a size.
    return ceil_div(nbytes, step) * step + 64


class LimitError(Exception):
    """A tensor is too large. The message starts with the name of what was being done."""

    def under(self, name: str) -> LimitError:
        """The same refusal, of what the user knows as `name`."""
        return type(self)(f"{name}: {str(self).partition(': ')[2]}")


class BufferLimitError(LimitError, MemoryError):
    """No buffer can hold a tensor."""


class BlockLimitError(LimitError, RuntimeError):
    """A shader cannot see all of a tensor that it needs at once."""


def refuse_huge(doing: str, size: int, dtype: DType) -> None:
    """Raise if no buffer can hold `size` elements."""
    nbytes = padded_bytes(size, dtype)
    if nbytes > MAX_BYTES:
        raise BufferLimitError(
            f"{doing}: a tensor of {nbytes:,} bytes is past the limit of {MAX_BYTES:,} on gl: split it"
        )
