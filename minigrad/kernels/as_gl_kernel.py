"""What the registry lists as a kernel op's "gl" kernel: for `gl.call`, and for putting another in its place."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from minigrad.core.dtypes import float32
from minigrad.core.op import Call
from minigrad.core.state import Override
from minigrad.core.value import Value
from minigrad.declare import attribute_type
from minigrad.gl.codegen.elementwise import ElementwiseKernel
from minigrad.gl.codegen.schedule import Schedule
from minigrad.gl.codegen.steps import schedule_steps

if TYPE_CHECKING:
    from minigrad.kernels.op import KernelOp


class DerivedKernel:
    """A kernel function that schedules the steps of the body. A call on tensors does not come this way."""

    def __init__(self, op: KernelOp) -> None:
        self._op = op

    def __call__(self, gl: Schedule, out: Value | tuple[Value, ...], /, *inputs: Value, **attrs: Any) -> None:
        """Add the launches."""
        op = self._op
        arguments = op.padded(inputs)
        with Override(grad_enabled=False):
            traced = op.traced(arguments, attrs)
        if "gl" not in traced.program.kernels or traced.captured:
            raise TypeError(f"gl.call cannot run {op.name}, which needs NumPy or outside tensors: call it on tensors")
        outputs = out if isinstance(out, tuple) else (out,)
        steps = traced.program.steps(Call(traced.program, traced.inputs(arguments), traced.attrs, outputs))
        schedule_steps(gl, steps, [x.data for x in outputs])

    def with_expression(self, expression: str) -> ElementwiseKernel:
        """A kernel of one float32 expression, for an op whose body is elementwise."""
        op = self._op
        kinds = {name: attribute_type(op, name) for name in op.attributes}
        return ElementwiseKernel({float32: expression}, "", op.inputs, kinds)
