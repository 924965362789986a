"""Views that move: one schedule serves a slice at any offset, because the offset is a uniform set at each run.

A kernel is planned for the offset that a view has the first time, on a MovingData placeholder. Whatever is cut from
that view lies in the same placeholder, and moves with it. So a kernel needs only two habits: it asks `is_aligned`
before it loads vec4s, and it binds offsets through `from_offset`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from minigrad.core.layout import Layout, Shape
from minigrad.core.value import Value
from minigrad.gl.codegen.limits import Limits
from minigrad.gl.codegen.schedule import LateUniform, MovingData


def has_room(x: Value) -> bool:
    """Whether `x` could lie at another offset. A view that spans all of its data has only one."""
    return 0 < _span(x.shape, x.layout.strides) < x.data.size


@functools.lru_cache(maxsize=1024)  # Asked at every eager call on a slice.
def _span(shape: Shape, strides: tuple[int, ...]) -> int:
    return len(Layout(shape, strides).extent)


def can_move(x: Value, limits: Limits) -> bool:
    """Whether `x` has room to move, and one schedule can serve wherever it lies.

    Data that is too large to bind is seen through a window, and a window is made for one offset.
    """
    return has_room(x) and limits.fits(max(x.size, x.data.size), x.dtype)


def is_rows_of_fours(x: Value) -> bool:
    """Whether `x` spans whole rows of its data, each a multiple of four long. Such a slice moves in fours."""
    shape = x.data.shape
    return len(shape) >= 2 and shape[-1] % 4 == 0 and _span(x.shape, x.layout.strides) % shape[-1] == 0


def counts_as_aligned(x: Value, is_prepared: bool) -> bool:
    """Whether to plan a view that can move for offsets that are multiples of four.

    A plan should not compile a second program when its slice slides on by one, so it does not trust an offset that
    may be aligned by chance.
    """
    return x.layout.offset % 4 == 0 and (not is_prepared or is_rows_of_fours(x))


def is_aligned(x: Value) -> bool:
    """Whether the offset of `x` is a multiple of four, at every run."""
    if isinstance(x.data, MovingData) and not x.data.moves_in_fours:
        return False
    return x.layout.offset % 4 == 0


def from_offset(x: Value, uniform: Callable[[int], Any]) -> Any:
    """The binding for a uniform that is a function of the offset of `x`."""
    offset = x.layout.offset
    if not isinstance(x.data, MovingData):
        return uniform(offset)
    shift = x.data.shift
    return LateUniform(lambda inputs, attrs: uniform(offset + shift(inputs, attrs)))
