"""The GL kernels of `matmul` and `linear`, which products.py declares.

A product is split if it is too large to bind, sliced if its depth is long, and then launched. matmul.glsl finds and
loads tiles. tiling.py chooses the shader that sums them.
"""

from __future__ import annotations

import math
from typing import Any

from minigrad.core.layout import Layout, Shape, ceil_div
from minigrad.core.op import Call
from minigrad.core.registry import get_op
from minigrad.core.value import Data, Value
from minigrad.gl.codegen.elementwise import Chain
from minigrad.gl.codegen.fusion import schedule_calls, schedule_epilogue
from minigrad.gl.codegen.moving import from_offset, is_aligned
from minigrad.gl.codegen.products import linear_steps, operands, transposed
from minigrad.gl.codegen.schedule import Epilogue, Fusible, Schedule, copy, window
from minigrad.gl.codegen.split import Cut, split
from minigrad.gl.codegen.text import shader_file
from minigrad.ops.linalg.tiling import IN_SOFTWARE, TINY, Tiling, slice_depth_for, tiling_for


class MatmulKernel(Fusible):
    """Reads both operands through their strides, so transposes and broadcast batches cost nothing."""

    def schedule(self, gl: Schedule, call: Call, epilogue: Epilogue) -> None:
        """Add the launches for a product of (..., rows, depth) and (..., depth, columns)."""
        out = call.out
        a, b = [Value(x.data, x.layout.expand(out.shape[:-2] + x.shape[-2:])) for x in operands(call)]
        slice_depth = slice_depth_for(gl.target, out.shape, a.shape[-1])
        slices = Value(Data((_slice_count(a, slice_depth), *out.shape), out.dtype, "gl"))
        batch = range(len(out.shape) - 2)
        parts = split(
            gl,
            Cut(a, (*batch, "rows", "depth")),
            Cut(b, (*batch, "depth", "columns")),
            Cut(out, (*batch, "rows", "columns")),
            Cut(slices, (None, *batch, "rows", "columns"), is_copied=True),  # Each part makes its own.
        )
        if len(parts) == 1:
            _multiply(gl, a, b, out, epilogue, slice_depth)
            return
        for spans, (a_part, b_part, out_part, _) in parts:
            product = gl.new(out_part.shape, out.dtype)
            _multiply(gl, a_part, b_part, product, Epilogue.store(product), slice_depth)
            if spans["depth"].start > 0:
                product = gl.call("add", out_part, product)
            copy(gl, product, out_part)
        schedule_epilogue(gl, out, epilogue)


class LinearKernel(Fusible):
    """A product with the bias at the start of its epilogue."""

    def schedule(self, gl: Schedule, call: Call, epilogue: Epilogue) -> None:
        """Add the launches for x @ weight.T + bias."""
        schedule_calls(gl, [*linear_steps(call), *epilogue.calls], epilogue.outputs)


def _slice_count(a: Value, slice_depth: int) -> int:
    return max(ceil_div(a.shape[-1], slice_depth), 1)


def _multiply(gl: Schedule, a: Value, b: Value, out: Value, epilogue: Epilogue, slice_depth: int) -> None:
    """Multiply operands that can be bound. If the depth has several slices, sum their products."""
    count = _slice_count(a, slice_depth)
    if count == 1:
        _launch(gl, a, b, out, epilogue, slice_depth)
        return
    slices = gl.new((count, *out.shape), out.dtype)
    _launch(gl, a, b, slices, Epilogue.store(slices), slice_depth)
    total = Call(get_op("sum"), [slices], {"dim": (0,)}, [out])
    schedule_calls(gl, [total, *epilogue.calls], epilogue.outputs)


def _launch(gl: Schedule, a: Value, b: Value, out: Value, epilogue: Epilogue, slice_depth: int) -> None:
    """One launch, which gives a product for each slice of the depth."""
    *batch, rows, depth = a.shape
    columns = b.shape[-1]
    # The shader sees both operands as (batch, batch, line, depth).
    batches = math.prod(batch[:-1]), math.prod(batch[-1:])
    a = window(gl, _with_batches(gl, a, batches))
    b = transposed(window(gl, _with_batches(gl, b, batches)))

    shape = (*batches, rows, columns)
    tiling = tiling_for(gl.target, shape)
    tiles = (*batches, *tiling.counts(shape))
    threads = _slice_count(a, slice_depth) * tiling.threads_for(shape)

    packed = gl.target.pack and columns % 4 == 0
    chain = Chain(gl, epilogue.calls, epilogue.outputs, out.size, packed, given=out.data)
    macros = _operand_macros("A", a, tiling) | _operand_macros("B", b, tiling)
    common = shader_file(__file__, "matmul", **macros, LANES=chain.lanes)
    source = chain.source + common + tiling.source()

    sizes = {"rows": rows, "columns": columns, "depth": depth, "slice_depth": slice_depth, "tiles": tiles}
    bindings = chain.bindings | sizes | _operand_bindings("a", a) | _operand_bindings("b", b)
    gl.launch(source, threads, bindings, work=(8 if tiling is IN_SOFTWARE else 2) * min(depth, slice_depth))


def _with_batches(gl: Schedule, x: Value, batches: Shape) -> Value:
    """`x` with two batch dimensions. A dimension of size 1 gets a stride that asks for no program of its own."""
    shaped = gl.reshape(x, batches + x.shape[-2:])
    strides = shaped.layout.strides
    batch_strides = [stride if size > 1 else 0 for size, stride in zip(batches, strides[:2], strict=True)]
    was_copied = shaped.data is not x.data
    matrix_strides = strides[2:] if was_copied else x.layout.strides[-2:]
    return Value(shaped.data, Layout(shaped.shape, (*batch_strides, *matrix_strides), shaped.layout.offset))


def _operand_macros(name: str, x: Value, tiling: Tiling) -> dict[str, str]:
    order = "SCATTERED" if tiling is TINY else _load_order(x)
    return {f"{name}_ORDER": order, f"{name}_TYPE": "float" if order == "SCATTERED" else "vec4"}


def _load_order(x: Value) -> str:
    """Along which dimension four neighbours can be loaded at once."""
    *batch_strides, line_stride, depth_stride = x.layout.strides
    if is_aligned(x) and all(stride % 4 == 0 for stride in batch_strides):
        if depth_stride == 1 and line_stride % 4 == 0:
            return "ALONG_DEPTH"
        if line_stride == 1 and depth_stride % 4 == 0:
            return "ACROSS_DEPTH"
    return "SCATTERED"


def _operand_bindings(name: str, x: Value) -> dict[str, Any]:
    reach = max(x.layout.extent.stop - 1, 0) - x.layout.offset
    first_and_last = from_offset(x, lambda offset: (offset, offset + reach))
    return {name: x, f"{name}_strides": x.layout.strides, f"{name}_range": first_and_last}
