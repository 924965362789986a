"""How a matrix product is shared out: tiles of the result that suit its shape, and slices of the depth."""

from __future__ import annotations

import math
from typing import NamedTuple

from minigrad.core.layout import Shape, ceil_div
from minigrad.gl.codegen.limits import Target
from minigrad.gl.codegen.text import shader_file

MAX_DEPTH = 4096  # A longer inner dimension is cut into slices, whose products are then summed.
ENOUGH_THREADS = 8192  # With fewer, a GPU gains more from slices than their sum costs,
LEAST_SLICED_DEPTH = 128  # unless the depth is shorter than this.


class Tiling(NamedTuple):
    """A shader that sums tiles of the result."""

    shader: str
    rows: int
    columns: int
    threads: int  # For each tile.

    def counts(self, shape: Shape) -> tuple[int, int]:
        """How many tiles there are down and across a matrix of a result."""
        return ceil_div(shape[-2], self.rows), ceil_div(shape[-1], self.columns)

    def threads_for(self, shape: Shape) -> int:
        """The invocations that one slice of a result takes."""
        return math.prod(shape[:-2]) * math.prod(self.counts(shape)) * self.threads

    def source(self) -> str:
        """The GLSL that follows matmul.glsl."""
        if self.threads == 1:
            return shader_file(__file__, self.shader)
        return shader_file(__file__, self.shader, GROUP=self.threads, DOWN=self.rows // 4, ACROSS=self.columns // 4)


IN_SOFTWARE = Tiling("matmul_registers", 8, 8, threads=1)
TINY = Tiling("matmul_small", 4, 4, threads=1)
TALL = Tiling("matmul_shared", 64, 16, threads=64)
WIDE = Tiling("matmul_shared", 16, 64, threads=64)
SQUARE = Tiling("matmul_shared", 32, 32, threads=64)
LARGE = Tiling("matmul_shared", 64, 64, threads=256)


def tiling_for(target: Target, shape: Shape) -> Tiling:
    """The tiles for a result. Large ones load least, but must not be mostly empty, or too few to fill a GPU."""
    *_, rows, columns = shape
    if target.software_tuning:
        return IN_SOFTWARE
    if max(rows, columns) <= 8:
        return TINY
    if min(rows, columns) <= 16:
        return TALL if columns <= rows else WIDE
    return LARGE if min(rows, columns) > 32 and LARGE.threads_for(shape) >= 2 * ENOUGH_THREADS else SQUARE


def slice_of_long_sum(result_size: int) -> int:
    """How many terms a slice has. A small result needs many slices to keep a GPU busy. A large one has no room."""
    return MAX_DEPTH // 8 if result_size <= 2**14 else MAX_DEPTH


def slice_depth_for(target: Target, shape: Shape, depth: int) -> int:
    """How much of the depth one invocation sums, for a result of this shape."""
    longest = slice_of_long_sum(math.prod(shape)) if depth > MAX_DEPTH else MAX_DEPTH
    threads = tiling_for(target, shape).threads_for(shape)
    if target.software_tuning or depth < LEAST_SLICED_DEPTH or 2 * threads > ENOUGH_THREADS:
        return longest
    return min(max(16 * ceil_div(depth * threads, 16 * ENOUGH_THREADS), 32), longest)
