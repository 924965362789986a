"""Running sums and products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.core.layout import as_dim, ceil_div
from minigrad.core.op import Kernel
from minigrad.core.registry import get_kernel
from minigrad.core.value import Value
from minigrad.declare import shader
from minigrad.gl.codegen.reduce import CHUNK, ReductionKernel, Stage
from minigrad.gl.codegen.schedule import Epilogue, Schedule
from minigrad.gl.codegen.split import by_lines
from minigrad.gl.codegen.text import TYPES, shader_file
from minigrad.ops.common import public, sample
from minigrad.ops.reductions.reduce import wide, widened

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


def _scan_by(reduction: str) -> Kernel:
    """A kernel that totals each chunk, scans those totals, and then scans each chunk from its carry."""
    totals_kernel = get_kernel(reduction, "gl")  # The built-in one, whose formulas serve even if it is replaced.
    assert isinstance(totals_kernel, ReductionKernel)

    def launch(gl: Schedule, out: Value, x: Value, *, dim: int) -> None:
        for result, lines in by_lines(gl, out, x, dim=dim):
            scan(gl, result, lines)

    def scan(gl: Schedule, out: Value, x: Value) -> None:
        outer, depth, inner = x.shape
        chunks = ceil_div(depth, CHUNK)
        carry = x  # A single chunk reads no carry, but the shader's buffer needs something bound to it.
        if chunks > 1:
            totals = gl.new((outer, chunks, inner), x.dtype)
            totals_kernel.add_pass(gl, x, totals, Epilogue.store(totals), Stage(depth, is_first=True, is_last=False))
            carry = gl.new(totals.shape, x.dtype)
            scan(gl, carry, totals)
        source = totals_kernel.functions(x.dtype) + shader_file(__file__, "scan", T=TYPES[x.dtype], CHUNK=CHUNK)
        bindings = {"x": x, "carry": carry, "result": out, "depth": depth, "inner": inner, "chunks": chunks}
        gl.launch(source, outer * chunks * inner, bindings, work=2 * CHUNK)

    return launch


def _examples(rng: np.random.Generator) -> Sequence[tuple[Any, ...]]:
    return [
        (sample(rng, 3, 5, 2) * (rng.random((3, 5, 2)) > 0.2), {"dim": 1}),
        (1 + sample(rng, 2, 700) / 50, {"dim": 1}),
        (rng.integers(-9, 9, (300, 2)), {"dim": 0}),
    ]


@shader(glsl=_scan_by("sum"), shape=lambda x, dim: x.shape, examples=_examples)
def _cumsum(x: Array, *, dim: int) -> Array:
    """The running sum along a dimension."""
    return np.cumsum(x, dim, wide(x))


@_cumsum.gradient("x")
def _(grad: Tensor, dim: int) -> Tensor:
    return _cumsum(grad.flip(dim), dim=dim).flip(dim)


@shader(glsl=_scan_by("prod"), shape=lambda x, dim: x.shape, examples=_examples)
def _cumprod(x: Array, *, dim: int) -> Array:
    """The running product along a dimension."""
    return np.cumprod(x, dim, wide(x))


@_cumprod.gradient("x")
def _(grad: Tensor, x: Tensor, out: Tensor, dim: int) -> Tensor:
    # The gradient is out[i - 1] * tail[i], where tail[i] = grad[i] + x[i + 1] * tail[i + 1]. Solving that by
    # doubling the reach needs no division, so it is exact where x is zero.
    tail = grad.transpose(0, dim).clone()
    factor = x.transpose(0, dim)[1:]
    reach = 1
    while reach < len(tail):
        tail[:-reach] += factor * tail[reach:]
        factor = factor[:-reach] * factor[reach:]
        reach *= 2
    tail[1:] *= out.transpose(0, dim)[:-1]
    return tail.transpose(0, dim)


@public
def cumsum(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """The running sum along `dim`."""
    x = widened(input, dtype)
    dim = as_dim("cumsum", dim, input.ndim)
    return _cumsum(x, dim=dim) if x.ndim else x.clone()


@public
def cumprod(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """The running product along `dim`."""
    x = widened(input, dtype)
    dim = as_dim("cumprod", dim, input.ndim)
    return _cumprod(x, dim=dim) if x.ndim else x.clone()
