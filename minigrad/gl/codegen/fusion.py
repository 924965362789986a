"""Scheduling several calls together: as one shader where their kernels allow it, otherwise one after another."""

from __future__ import annotations

from collections.abc import Sequence

from minigrad.core.op import Call
from minigrad.core.value import Data, Value
from minigrad.gl.codegen.elementwise import ElementwiseKernel
from minigrad.gl.codegen.limits import Limits
from minigrad.gl.codegen.schedule import ALIGNMENT, Epilogue, Fusible, Schedule, schedule_call


def can_fuse(calls: Sequence[Call], limits: Limits) -> bool:
    """Whether all calls after the first can be its epilogue. An epilogue is never split, so every tensor must fit."""
    if any(call.op.returns_tuple for call in calls):
        return False
    first, *rest = [call.op.kernels["gl"] for call in calls]
    if not isinstance(first, Fusible) or not all(isinstance(kernel, ElementwiseKernel) for kernel in rest):
        return False
    values = [x for call in calls for x in (call.out, *call.inputs)]
    return all(limits.fits(max(x.size, x.data.size) + ALIGNMENT, x.dtype) for x in values)


def schedule_calls(gl: Schedule, calls: Sequence[Call], outputs: dict[Data, Value]) -> None:
    """Add the launches of calls whose results have one size, and store at least `outputs`.

    A kernel that builds on other ops passes their calls here, and so works whichever kernels they have now.
    """
    first, *rest = calls
    kernel = first.op.kernels["gl"]
    if rest and isinstance(kernel, Fusible) and can_fuse(calls, gl.target.limits):
        kernel.schedule(gl, first, Epilogue(outputs, rest))
    else:
        schedule_call(gl, first)
        schedule_epilogue(gl, first.out, Epilogue(outputs, rest))


def schedule_epilogue(gl: Schedule, stored: Value, epilogue: Epilogue) -> None:
    """Run an epilogue in launches of its own, after a kernel that has stored its result instead of passing it on."""
    outputs = {data: value for data, value in epilogue.outputs.items() if data is not stored.data}
    if epilogue.calls and outputs:
        schedule_calls(gl, epilogue.calls, outputs)
