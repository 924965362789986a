"""Calls that are exported as several simpler ones."""

from __future__ import annotations

from minigrad.core.op import Call
from minigrad.core.registry import get_op
from minigrad.gl.codegen.products import linear_steps
from minigrad.gl.codegen.steps import Composite
from minigrad.gl.export.literals import widened

_CASTS = {"f": "to_float32", "i": "to_int64", "b": "to_bool"}  # By NumPy's letter for each kind of dtype.


def steps_of(call: Call) -> list[Call] | None:
    """The calls that compute the outputs of a composite call. None for any other call."""
    if isinstance(call.op, Composite):
        return call.op.steps(call)
    if call.op is get_op("linear"):
        return list(linear_steps(call))
    if call.op is get_op("transfer"):
        return [_conversion(call)]
    return None


def _conversion(call: Call) -> Call:
    """A shader has no devices, so all that is left of a transfer is a change of dtype."""
    old, new = widened(call.inputs[0].dtype).kind, widened(call.out.dtype).kind
    op = "clone" if old == new else _CASTS[new]
    return Call(get_op(op), call.inputs, {}, call.outputs)
