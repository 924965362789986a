"""Matrix products: tiles in registers for software drivers, tiles in shared memory for GPUs."""

from __future__ import annotations

import math

from minigrad.core.layout import Shape
from minigrad.core.op import Call
from minigrad.core.registry import get_op
from minigrad.core.state import state
from minigrad.core.value import Data, Value
from minigrad.gl.codegen.elementwise import Chain
from minigrad.gl.codegen.schedule import ALIGNMENT, Epilogue, Fusible, Schedule, fits, halves, part, reachable, window
from minigrad.gl.codegen.text import shader_file
from minigrad.gl.drivers.opengl.context import driver

MAX_DEPTH = 4096  # A longer inner dimension is cut into slices, whose products are then summed.


def operands(call: Call) -> list[Value]:
    """The two matrices that a call multiplies, one of which it may transpose first."""
    return [
        Value(x.data, x.layout.permute([*range(len(x.shape) - 2), -1, -2])) if call.attrs["transposed"] == name else x
        for name, x in zip("ab", call.inputs, strict=True)
    ]


class MatmulKernel(Fusible):
    """Reads both operands through their strides, so transposes and broadcast batches cost nothing."""

    def schedule(self, gl: Schedule, call: Call, epilogue: Epilogue) -> None:
        """Add the launches for a product of (..., rows, depth) and (..., depth, columns)."""
        batch = call.out.shape[:-2]
        a, b = (Value(x.data, x.layout.expand(batch + x.shape[-2:])) for x in operands(call))
        if not all(map(reachable, (a, b, call.out))):
            _in_halves(gl, a, b, epilogue.outputs[call.out.data])
        elif a.shape[-1] <= MAX_DEPTH:
            _multiply(gl, a, b, call.out, epilogue, MAX_DEPTH)
        else:
            # A small product needs many slices to keep a GPU busy; a large one has no room for many.
            depth = MAX_DEPTH if call.out.size > 2**14 else MAX_DEPTH // 8
            count = -(-a.shape[-1] // depth)
            if fits(count * call.out.size, call.out.dtype):
                slices = gl.new((count, *call.out.shape), call.out.dtype)
                _multiply(gl, a, b, slices, Epilogue({slices.data: slices}), depth)
                total = Call(get_op("sum"), [slices], {"dim": (0,)}, call.outputs)
            else:
                pairs = [(part(a, len(batch) + 1, span), part(b, len(batch), span)) for span in halves(a.shape[-1])]
                total = Call(get_op("add"), [gl.call("matmul", *x, transposed="") for x in pairs], {}, call.outputs)
            total.op.kernels["gl"].schedule(gl, total, epilogue)  # type: ignore[attr-defined]


def linear_steps(call: Call) -> tuple[Call, Call]:
    """A call of `linear` as a product and a sum."""
    x, weight, bias = call.inputs
    product = Value(Data(call.out.shape, x.dtype, call.out.data.device))
    return Call(get_op("matmul"), [x, weight], {"transposed": "b"}, [product]), Call(
        get_op("add"), [product, bias], {}, call.outputs
    )


class LinearKernel(MatmulKernel):
    """A product with the bias at the start of its epilogue."""

    def schedule(self, gl: Schedule, call: Call, epilogue: Epilogue) -> None:
        """Add the launches for x @ weight.T + bias."""
        product, total = linear_steps(call)
        if all(fits(x.data.size + ALIGNMENT, x.dtype) for x in (call.out, *call.inputs)):
            super().schedule(gl, product, Epilogue(epilogue.outputs, [total, *epilogue.calls]))
        else:
            gl.call(product.op, *product.inputs, out=product.out, **product.attrs)
            gl.call(total.op, *total.inputs, out=call.out)


def _multiply(gl: Schedule, a: Value, b: Value, out: Value, epilogue: Epilogue, slice_depth: int) -> None:
    *batch, rows, depth = a.shape
    columns = b.shape[-1]
    batches = math.prod(batch[:-1]), math.prod(batch[-1:])
    a, b = (window(_with_batches(gl, x, batches)) for x in (a, b))
    b = Value(b.data, b.layout.permute((0, 1, 3, 2)))

    in_registers = driver().software_tuning or columns < 32
    name, tile, threads_per_tile = ("matmul_registers", 8, 1) if in_registers else ("matmul_shared", 128, 256)
    chain = Chain(gl, epilogue.calls, epilogue.outputs, out.size, state.pack and columns % 4 == 0, given=out.data)
    orders = _order(a), _order(b)
    kinds = ["float" if order == "SCATTERED" else "vec4" for order in orders]
    common = shader_file(
        __file__, "matmul", A_ORDER=orders[0], B_ORDER=orders[1], A_TYPE=kinds[0], B_TYPE=kinds[1], LANES=chain.lanes
    )

    tiles: Shape = (*batches, -(-rows // tile), -(-columns // tile))
    bindings = {"rows": rows, "columns": columns, "depth": depth, "slice_depth": slice_depth, "tiles": tiles}
    for key, x in ("a", a), ("b", b):
        last = max(x.layout.extent.stop - 1, 0)
        bindings |= {key: x, f"{key}_strides": x.layout.strides, f"{key}_range": (x.layout.offset, last)}
    threads = max(-(-depth // slice_depth), 1) * math.prod(tiles) * threads_per_tile
    gl.launch(
        chain.source + common + shader_file(__file__, name),
        threads,
        chain.bindings | bindings,
        8 * min(depth, slice_depth),
    )


def _with_batches(gl: Schedule, x: Value, batches: Shape) -> Value:
    """`x` with two batch dimensions. A matrix keeps its strides, so that a size of 1 needs no program of its own."""
    shaped = gl.reshape(x, batches + x.shape[-2:])
    outer = [stride * (size > 1) for size, stride in zip(batches, shaped.layout.strides, strict=False)]
    inner = (x if shaped.data is x.data else shaped).layout.strides[-2:]
    return Value(shaped.data, shaped.layout._replace(strides=(*outer, *inner)))


def _order(x: Value) -> str:
    """Along which dimension four neighbours can be loaded at once."""
    *batch, across, along = x.layout.strides
    if all(n % 4 == 0 for n in (x.layout.offset, *batch)):
        if along == 1 and across % 4 == 0:
            return "ALONG_DEPTH"
        if across == 1 and along % 4 == 0:
            return "ACROSS_DEPTH"
    return "SCATTERED"


def _in_halves(gl: Schedule, a: Value, b: Value, out: Value) -> None:
    """Split a product that is too large to bind, along the dimension that spans most memory."""
    rank = len(out.shape)
    dims = {"a": [*range(rank - 1), None], "b": [*range(rank - 2), None, rank - 1], "out": [*range(rank)]}
    key, x = next((key, x) for key, x in (("a", a), ("b", b), ("out", out)) if not reachable(x))
    own = x.layout.widest_dim
    dim = dims[key][own]  # As a dimension of `out`; None for the depth.
    products = []
    for span in halves(x.shape[own]):
        left, right = (part(y, dims[k].index(dim), span) if dim in dims[k] else y for k, y in (("a", a), ("b", b)))
        products.append(gl.call("matmul", left, right, transposed=""))
        if dim is not None:
            gl.call("clone", products.pop(), out=part(out, dim, span))
    if products:
        gl.call("add", *products, out=out)
