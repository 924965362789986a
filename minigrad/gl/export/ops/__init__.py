"""Which calls can be exported, and the function that writes each kind."""

from __future__ import annotations

from collections.abc import Callable

from minigrad.core.dtypes import float32
from minigrad.core.op import Call
from minigrad.core.registry import get_op
from minigrad.gl.codegen.elementwise import ElementwiseKernel
from minigrad.gl.codegen.reduce import ReductionKernel
from minigrad.gl.export.ops import elementwise, indexing, products, reductions
from minigrad.gl.export.recording import Recording
from minigrad.gl.export.writer import Writer

Write = Callable[[Writer, Call], None]

MAX_ELEMENTS = 16383  # Of one intermediate result. Chromium refuses a longer array of floats.

_NO_GLSL = "build that step from elementwise ops, reductions, matrix products, cat and lookups"

# In the registry these names always lead to the built-in ops, whatever a program calls its own.
_BY_NAME: dict[str, Write] = {
    "arg_extreme": reductions.arg_extreme,
    "check_range": elementwise.check_range,
    "clone": elementwise.clone,
    "cumprod": reductions.scan,
    "cumsum": reductions.scan,
    "matmul": products.matmul,
    "pick": indexing.pick,
    "put_rows": indexing.put_rows,
    "take_rows": indexing.take_rows,
    "write": indexing.write,
}


def write_all(writer: Writer, recording: Recording) -> None:
    """Write every step, and then the assignments to `y`."""
    for call, origin in recording.steps:
        write = _write_for(writer, call)
        problem = _problem_with_values(call) if write else _NO_GLSL
        if write is None or problem:
            raise ValueError(f"{recording.caller}: cannot export {origin.name}: {problem}{origin.place}")
        write(writer, call)
    for index, element in enumerate(writer.values.elements(recording.result).flat):
        writer.body.add(f"y[{index}] = {element};")


def _write_for(writer: Writer, call: Call) -> Write | None:
    if call.op is get_op("put_rows") and writer.values.is_variable(call.inputs[1]):
        return None
    if call.op.name in _BY_NAME and call.op is get_op(call.op.name):
        return _BY_NAME[call.op.name]
    kernel = call.op.kernels.get("gl")
    if isinstance(kernel, ElementwiseKernel):
        return elementwise.elementwise
    if isinstance(kernel, ReductionKernel):
        return reductions.reduction
    return None


def _problem_with_values(call: Call) -> str:
    for x in *call.inputs, *call.outputs:
        if x.dtype.kind == "f" and x.dtype != float32:
            return f"it works on {x.dtype}: convert the model and its constants with float()"
    if call.out.size > MAX_ELEMENTS:
        return f"it gives {call.out.size:,} numbers for one input: keep that to {MAX_ELEMENTS:,}"
    return ""
