"""Reading a call of `matmul` or `linear`, for their kernels and for the export."""

from __future__ import annotations

from minigrad.core.op import Call
from minigrad.core.registry import get_op
from minigrad.core.value import Data, Value


def linear_steps(call: Call) -> tuple[Call, Call]:
    """A call of `linear` as a product and a sum."""
    x, weight, bias = call.inputs
    product = Value(Data(call.out.shape, x.dtype, call.out.data.device))
    multiply = Call(get_op("matmul"), [x, weight], {"transposed": "b"}, [product])
    add_bias = Call(get_op("add"), [product, bias], {}, call.outputs)
    return multiply, add_bias


def operands(call: Call) -> list[Value]:
    """The two matrices that a call multiplies, one of which it may transpose first."""
    a, b = call.inputs
    if call.attrs["transposed"] == "a":
        a = transposed(a)
    elif call.attrs["transposed"] == "b":
        b = transposed(b)
    return [a, b]


def transposed(x: Value) -> Value:
    """The last two dimensions swapped."""
    batch = range(len(x.shape) - 2)
    return Value(x.data, x.layout.permute([*batch, -1, -2]))
