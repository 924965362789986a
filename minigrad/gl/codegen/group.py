"""Group: the calls that become one kernel, with the inputs that they read and the outputs that they store."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from minigrad.core.op import Attrs, Call
from minigrad.core.value import Data, Value
from minigrad.gl.codegen.buffer_types import check_buffer_types
from minigrad.gl.codegen.fusion import schedule_calls
from minigrad.gl.codegen.limits import Limits, Target, refuse_huge
from minigrad.gl.codegen.moving import can_move, counts_as_aligned
from minigrad.gl.codegen.schedule import (
    Fusible,
    LateAttribute,
    MovingData,
    Schedule,
    Shift,
    binds_attributes,
    schedule_call,
)
from minigrad.gl.codegen.whole import WholeShader
from minigrad.gl.codegen.write import WRITE, written_view


class Group(NamedTuple):
    """One call, or one followed by elementwise calls of the same size."""

    calls: Sequence[Call]
    inputs: Sequence[Value]
    outputs: Sequence[Data]
    scalars: Collection[Data]  # The inputs that are numbers on the host.
    is_prepared: bool = True  # It is for a plan. False for an eager call.

    @staticmethod
    def of_call(call: Call) -> Group:
        """An eager call as a group of one."""
        inputs = [Value(x.data, x.layout) for x in call.inputs]  # Next time, x * x may be x * y.
        calls = [Call(call.op, inputs, call.attrs, call.outputs)]
        scalars = {x.data for x in inputs if x.data.is_number}
        return Group(calls, inputs, [out.data for out in call.outputs], scalars, is_prepared=False)

    @property
    def name(self) -> str:
        """The names of its ops."""
        return "+".join(call.op.name for call in self.calls)

    def rewired(self, inputs: Sequence[Value], attrs: Sequence[Attrs]) -> Group:
        """The same calls on other inputs and with other attributes. Their results are new placeholders."""
        given = dict(zip(self.inputs, inputs, strict=True))
        made = {out.data: out.data.placeholder() for call in self.calls for out in call.outputs}

        def replace(values: Sequence[Value]) -> list[Value]:
            return [given[x] if x in given else Value(made[x.data], x.layout) for x in values]

        calls = [
            Call(call.op, replace(call.inputs), own, replace(call.outputs))
            for call, own in zip(self.calls, attrs, strict=True)
        ]
        scalars = {new.data for old, new in given.items() if old.data in self.scalars}
        return Group(calls, inputs, [made[data] for data in self.outputs], scalars, self.is_prepared)

    def at(self, inputs: Sequence[Value], attrs: Sequence[Attrs]) -> Group:
        """The group on placeholders that lie as `inputs` do. It keeps none of their numbers alive."""
        pairs = zip(self.inputs, inputs, strict=True)
        return self.rewired([Value(old.data.placeholder(), new.layout) for old, new in pairs], attrs)

    def generalized(self, limits: Limits, first_input: int = 0, first_call: int = 0) -> Group:
        """The group on placeholders, with the offsets and attributes that need no schedule of their own made late.

        This is the other half of key.py: whatever a key leaves out must be late here. At each run, the group's own
        inputs and attributes start at the given positions.
        """
        inputs = []
        for position, x in enumerate(self.inputs, first_input):
            data = self._placeholder(x, _shift_of_input(position, x.layout.offset), limits)
            inputs.append(Value(data, x.layout))
        first = self.calls[0]
        if first.op.kernels["gl"] is WRITE:
            view = written_view(first.inputs, first.attrs)
            data = self._placeholder(view, _shift_of_written_view(view.layout.offset), limits)
            inputs[self.inputs.index(first.inputs[0])] = Value(data, first.inputs[0].layout)
        return self.rewired(inputs, [_late_attributes(step, call) for step, call in enumerate(self.calls, first_call)])

    def _placeholder(self, x: Value, shift: Shift, limits: Limits) -> Data:
        if not can_move(x, limits):
            return x.data.placeholder()
        return MovingData(x.data, shift, counts_as_aligned(x, self.is_prepared))


def schedule_for(group: Group, target: Target) -> Schedule:
    """The launches of a group."""
    first = group.calls[0]
    for out in first.outputs:
        refuse_huge(first.op.name, out.size, out.dtype)
    gl = Schedule(first.op, set(group.scalars), target=target)
    if first.op.in_place:
        schedule_call(gl, Call(first.op, first.inputs, first.attrs, first.inputs[:1]))
    else:
        schedule_calls(gl, group.calls, {data: Value(data) for data in group.outputs})
    if not isinstance(first.op.kernels["gl"], Fusible):  # A generated shader takes its types from the tensors.
        check_buffer_types(first.op.name, gl.launches, {x.data for x in group.inputs}, set(group.outputs))
    return gl


def _shift_of_input(position: int, planned: int) -> Shift:
    return lambda inputs, attrs: inputs[position].layout.offset - planned


def _shift_of_written_view(planned: int) -> Shift:
    return lambda inputs, attrs: attrs[0]["layout"].offset - planned


def _late_attributes(step: int, call: Call) -> Attrs:
    """The attributes of a call, made late if its kernel binds them as uniforms."""
    if not (binds_attributes(call) or isinstance(call.op.kernels["gl"], WholeShader)):
        return call.attrs

    def late(name: str) -> LateAttribute:
        return LateAttribute(lambda inputs, attrs: attrs[step][name], planned=call.attrs[name])

    return {name: late(name) for name in call.attrs}
