"""Program: the steps that a body took, as an op that backends run like any other.

Its inputs include the body's constants, and its attributes are those of its elementwise steps. In a step, such an
attribute holds the name that the program has for it. Only a literal stands in a step as it is.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from minigrad.core.cpu import cpu
from minigrad.core.dtypes import Array
from minigrad.core.layout import expands_to
from minigrad.core.op import Attrs, Call, Op
from minigrad.core.positions import pick
from minigrad.core.registry import get_op
from minigrad.core.value import Data, Value, from_array
from minigrad.gl.codegen.elementwise import ElementwiseKernel, kernel_of
from minigrad.gl.codegen.key import hashable
from minigrad.gl.codegen.limits import WIDTHS
from minigrad.gl.codegen.steps import AnySteps, Composite, ElementwiseSteps, written_in
from minigrad.gl.codegen.text import literal

MAX_ARGUMENTS = 256  # Of one GLSL function. They are mostly uniforms, for which a driver has little room.


class Program(Composite):
    """Steps on placeholders, under the name of the op whose body they came from. It is in no registry."""

    def __init__(
        self, op: Op, steps: list[Call], inputs: Mapping[Data, str], results: list[Data], tables: Sequence[int]
    ) -> None:
        self.name, self.__module__ = op.name, op.__module__
        self.inputs = tuple(inputs.values())
        self.returns_tuple = len(results) > 1
        self._steps = steps
        self._blocks = list(inputs)
        self._results = results
        self._tables = tables
        self._device = next((data.device for data in results if data.device != "cpu"), "cpu")
        self._last_readers = {x.data: step for step in steps for x in step.inputs if x.data not in results}
        self.kernels = {"cpu": self._run_in_numpy}
        if all(map(_has_shader, steps)):
            self.kernels["gl"] = self._gl_kernel()
        self._declared_kernels = dict(self.kernels)

    def __repr__(self) -> str:
        return f"<program of {self.name}>"

    @property
    def is_elementwise(self) -> bool:
        """Whether each element of every result is made of just the broadcast inputs at its place."""
        shape = self._results[0].shape
        values = [x for step in self._steps for x in step.inputs]
        are_plain = all(not x.data.shape or _is_broadcast(x) for x in values)
        have_one_shape = all(data.shape == shape for data in self._results)
        return are_plain and have_one_shape and all(map(is_elementwise_step, self._steps))

    def wiring(self) -> Hashable:
        """Equal for programs that apply the same ops to the same inputs, whatever their shapes."""
        blocks = self._all_blocks()
        numbers = {data: number for number, data in enumerate(blocks)}
        steps = tuple(
            (step.op, hashable(step.attrs), *[numbers[x.data] for x in (*step.inputs, *step.outputs)])
            for step in self._steps
        )
        return steps, tuple((data.dtype, literal(data)) for data in blocks), tuple(map(numbers.get, self._results))

    def geometry(self) -> Hashable:
        """All that the wiring leaves out."""
        layouts = tuple(x.layout for step in self._steps for x in step.inputs)
        return layouts, tuple((data.shape, data.device) for data in self._all_blocks())

    def _all_blocks(self) -> list[Data]:
        used = [x.data for step in self._steps for x in (*step.inputs, *step.outputs)]
        return list(dict.fromkeys([*self._blocks, *used, *self._results]))

    def outputs(self, inputs: Sequence[Value], attrs: Attrs) -> Sequence[Value]:
        """A placeholder for each result."""
        return [Value(Data(data.shape, data.dtype, self._device)) for data in self._results]

    def steps(self, call: Call) -> list[Call]:
        """The calls of other ops that compute the outputs of `call` from its inputs."""
        known = dict(zip(self._blocks, call.inputs, strict=True))
        known |= {data: Value(out.data) for data, out in zip(self._results, call.outputs, strict=True)}
        steps: list[Call] = []

        def placed(x: Value) -> Value:
            if x.data.is_number:
                return x
            if x.data not in known:
                known[x.data] = Value(Data(x.data.shape, x.dtype, call.out.data.device))
            actual = known[x.data]
            if x.layout is x.data.layout and actual.shape == x.shape:
                return actual
            layout = x.layout if actual.is_whole or not x.size else pick(actual.layout, x.layout)
            if layout is None:  # The body reshaped an input, whose strides do not allow that.
                known[x.data] = copy = Value(Data(actual.shape, actual.dtype, call.out.data.device))
                steps.append(Call(get_op("clone"), [actual], {}, [copy]))
                return placed(x)
            return Value(actual.data, layout)

        for step in self._steps:
            inputs, outputs = list(map(placed, step.inputs)), list(map(placed, step.outputs))
            steps.append(Call(step.op, inputs, _attrs_of(step, call.attrs), outputs))
        return steps

    def _gl_kernel(self) -> Any:
        kinds: dict[str, str] = {}
        for step in filter(is_elementwise_step, self._steps):
            pairs = zip(step.attrs.values(), kernel_of(step).attributes.values(), strict=True)
            kinds |= {name: kind for name, kind in pairs if isinstance(name, str)}
        if self.is_elementwise and not self.returns_tuple and len(self.inputs) + len(kinds) <= MAX_ARGUMENTS:
            return ElementwiseSteps({}, "", self.inputs, kinds, self._steps, self._blocks)
        return AnySteps(self.steps, written_in(self._steps), self._tables)

    def _run_in_numpy(self, *arrays: Array, **attrs: Any) -> Array | tuple[Array, ...]:
        held = {data: from_array(x, "cpu").data for data, x in zip(self._blocks, arrays, strict=True)}
        for step in self._steps:
            inputs = [Value(held.get(x.data, x.data), x.layout) for x in step.inputs]
            held |= {out.data: out.data.placeholder() for out in step.outputs}
            own_attrs = _attrs_of(step, attrs)
            if step.op.check is not None:
                step.op.check(*inputs, **own_attrs)
            cpu.run(Call(step.op, inputs, own_attrs, [Value(held[out.data]) for out in step.outputs]))
            for x in step.inputs:
                if self._last_readers.get(x.data) is step:
                    held.pop(x.data, None)
        results = [_writable(Value(held[data]).array()) if data.size else _empty(data) for data in self._results]
        return tuple(results) if self.returns_tuple else results[0]


def is_elementwise_step(step: Call) -> bool:
    """Whether a call's kernel is an expression, whose attributes are all numbers."""
    return isinstance(step.op.kernels.get("gl"), ElementwiseKernel)


def _is_broadcast(x: Value) -> bool:
    return expands_to(x.data.shape, x.shape) and x.layout == x.data.layout.expand(x.shape)


def _has_shader(step: Call) -> bool:
    return "gl" in step.op.kernels and all(x.dtype in WIDTHS for x in (*step.inputs, *step.outputs))


def _attrs_of(step: Call, attrs: Attrs) -> Attrs:
    """The attributes of a step, given those of the program."""
    if step.attrs and is_elementwise_step(step):
        return {key: attrs[name] if isinstance(name, str) else name for key, name in step.attrs.items()}
    return step.attrs


def _writable(array: Array) -> Array:
    """A result that nothing else holds, marked so that the backend need not copy it."""
    view = array.view()
    view.setflags(write=True)
    return view


def _empty(data: Data) -> Array:
    return np.empty(data.shape, data.dtype)
