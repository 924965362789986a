"""The one generator of elementwise shaders: for an eager op, a fused chain, or the epilogue of another kernel."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from minigrad.core.dtypes import DType, float32
from minigrad.core.layout import Layout, ceil_div
from minigrad.core.op import Call
from minigrad.core.value import Data, Value
from minigrad.gl.codegen import snippet
from minigrad.gl.codegen.operand import Operand, can_store_four, lanes_type
from minigrad.gl.codegen.schedule import Epilogue, Fusible, Schedule, copy, window
from minigrad.gl.codegen.split import Cut, split
from minigrad.gl.codegen.text import TYPES, literal, shader_file

# A driver inlines every call, and its time grows faster than the code. These are the library's longest functions.
_LONG_FUNCTIONS = re.compile(r"\b(?:a?sin|a?cos|atan|pow)\(")
MAX_LONG_CALLS = 16


@dataclass(frozen=True, eq=False)
class ElementwiseKernel(Fusible):
    """A scalar GLSL expression for each dtype that the op computes in."""

    expressions: dict[DType, str]
    helpers: str
    inputs: tuple[str, ...]
    attributes: dict[str, str]  # The GLSL type of each.

    binds_attributes = True

    @property
    def written(self) -> list[str]:
        """The GLSL as its author wrote it."""
        return [*self.expressions.values(), self.helpers]

    def with_expression(self, expression: str) -> ElementwiseKernel:
        """The same kernel with another float32 expression."""
        return replace(self, expressions=self.expressions | {float32: expression})

    def function(self, name: str, call: Call) -> str:
        """The op as a GLSL function of its inputs and attributes."""
        inputs = [(TYPES[value.dtype], key) for key, value in zip(self.inputs, call.inputs, strict=True)]
        attributes = [(kind, key) for key, kind in self.attributes.items()]
        expression = self.expressions[call.inputs[-1].dtype]
        label = f"{call.op.name}: its expression"
        return snippet.function(name, TYPES[call.out.dtype], (*inputs, *attributes), expression, self.helpers, label)

    def schedule(self, gl: Schedule, call: Call, epilogue: Epilogue) -> None:
        """Add one launch, or several if a tensor is too large to bind."""
        if epilogue.calls:  # Calls are fused only if all of their tensors fit.
            self._launch(gl, call, epilogue)
            return
        shape = call.out.shape
        axes = range(len(shape))
        cuts = [Cut(Value(x.data, x.layout.expand(shape)), axes) for x in (call.out, *call.inputs)]
        for part in split(gl, *cuts):
            out, *inputs = part.values
            buffers = [x for x in inputs if x.data not in gl.scalars]
            if len(buffers) >= gl.target.limits.max_blocks:
                inputs = _in_one_buffer(gl, inputs)
            self._launch(gl, Call(call.op, inputs, call.attrs, [out]), Epilogue.store(out))

    def _launch(self, gl: Schedule, call: Call, epilogue: Epilogue) -> None:
        calls, size = [call, *epilogue.calls], call.out.size
        chain = Chain(gl, calls, epilogue.outputs, size, gl.target.pack and is_worth_packing(calls), first_kernel=self)
        source = chain.source + shader_file(__file__, "elementwise", LANES=chain.lanes)
        gl.launch(source, ceil_div(size, chain.lanes), chain.bindings, work=8 * len(calls))


def _in_one_buffer(gl: Schedule, inputs: list[Value]) -> list[Value]:
    """Copy the inputs of each dtype into one buffer, for an op with more of them than the driver has blocks."""
    stacks = {x.dtype: gl.new((len(inputs), *x.shape), x.dtype) for x in inputs}
    copies = []
    for row, x in enumerate(inputs):
        stack = stacks[x.dtype]
        layout = Layout(x.shape, stack.layout.strides[1:], row * x.size)
        copies.append(copy(gl, x, Value(stack.data, layout)))
    return copies


def is_worth_packing(calls: Sequence[Call]) -> bool:
    """Whether four copies of the calls' code compile quickly. If not, arithmetic also outweighs the loads saved."""
    written = [text for call in calls for text in getattr(call.op.kernels.get("gl"), "written", ())]
    return len(_LONG_FUNCTIONS.findall("\n".join(written))) <= MAX_LONG_CALLS


def kernel_of(call: Call) -> ElementwiseKernel:
    """The GL kernel of an elementwise call."""
    kernel = call.op.kernels["gl"]
    assert isinstance(kernel, ElementwiseKernel)
    return kernel


class Functions:
    """The GLSL functions of some calls, each defined once. Their names start with `prefix`."""

    def __init__(self, prefix: str = "op") -> None:
        self._prefix = prefix
        self.sources: dict[str, str] = {}

    def name_for(self, call: Call, kernel: ElementwiseKernel) -> str:
        """The name of the function that computes `call`. An op has one function for each dtype that it meets."""
        return self.define(call.op.name, lambda name: kernel.function(name, call))

    def define(self, op: str, source: Callable[[str], str]) -> str:
        """Add the GLSL that `source` gives for a name, and return the name."""
        name = f"{self._prefix}_{snippet.identifier(op)}"
        while name in self.sources and self.sources[name] != source(name):
            name += "_2"
        self.sources[name] = source(name)
        return name


class Chain:
    """Elementwise calls of one size, as GLSL that defines `void emit(int first)`.

    `emit` computes and stores element `first`, or four from there if `lanes` is 4. With `given`, it takes those
    elements of that data as a second argument, which is how another kernel hands over its results.
    `first_kernel` stands in for the registered kernel of the first call.
    """

    def __init__(
        self,
        gl: Schedule,
        calls: Sequence[Call],
        outputs: dict[Data, Value],
        size: int,
        packed: bool,
        given: Data | None = None,
        first_kernel: ElementwiseKernel | None = None,
    ) -> None:
        stores = {data: window(gl, value) for data, value in outputs.items()}
        self._gl = gl
        self._given = given
        self._packed = packed and all(can_store_four(value) for value in stores.values())
        self._functions = Functions()
        self._uniforms = ["uniform int size;\n"]
        self._reads: dict[tuple[Data, Layout], Operand] = {}
        self._writes: list[Operand] = []
        self._statements: list[str] = []
        self._variables: dict[Data, str] = {} if given is None else {given: "given"}  # What needs no load.
        self.lanes = 4 if self._packed else 1
        self.bindings: dict[str, Any] = {"size": size}

        for step, call in enumerate(calls):
            kernel = first_kernel if step == 0 and first_kernel else kernel_of(call)
            self._add_call(f"step{step}", call, kernel)
        for data, value in stores.items():
            write = Operand(f"out{len(self._writes)}", value, self._packed)
            self._writes.append(write)
            self._statements.append(f"{write.name}_value = {self._variables[data]};")
        for operand in (*self._reads.values(), *self._writes):
            self.bindings |= operand.bindings()

    @property
    def source(self) -> str:
        """The ops' functions, the declarations, `compute` and `emit`."""
        sections = [*self._functions.sources.values(), "".join(self._uniforms)]
        sections += [read.declare("readonly") for read in self._reads.values()]
        sections += [write.declare("writeonly") for write in self._writes]
        return "\n".join([*sections, self._compute() + self._emit()])

    def _add_call(self, variable: str, call: Call, kernel: ElementwiseKernel) -> None:
        arguments = [self._argument(x, call) for x in call.inputs]
        for (key, kind), value in zip(kernel.attributes.items(), call.attrs.values(), strict=True):
            arguments.append(self._uniform(kind, f"{variable}_{snippet.identifier(key)}", value))
        function = self._functions.name_for(call, kernel)
        self._statements.append(f"{TYPES[call.out.dtype]} {variable} = {function}({', '.join(arguments)});")
        self._variables[call.out.data] = variable

    def _uniform(self, kind: str, name: str, value: Any) -> str:
        while name in self.bindings:
            name += "_2"
        self._uniforms.append(f"uniform {kind} {name};\n")
        self.bindings[name] = value
        return name

    def _argument(self, x: Value, call: Call) -> str:
        """The GLSL name of an input: an earlier result, a uniform, or an element that `emit` loads."""
        if constant := literal(x.data):
            return constant
        if x.data in self._gl.scalars and x.data not in self._variables:
            self._variables[x.data] = self._uniform(TYPES[x.dtype], f"number{len(self._uniforms)}", x)
        if x.data in self._variables:
            return self._variables[x.data]
        expanded = Value(x.data, x.layout.expand(call.out.shape))
        key = x.data, expanded.layout.merged()
        if key not in self._reads:
            operand = Operand(f"in{len(self._reads)}", window(self._gl, expanded), self._packed)
            operand.share_block(self._reads.values())
            self._reads[key] = operand
        return f"{self._reads[key].name}_value"

    def _compute(self) -> str:
        """The function that makes the calls on one element."""
        parameters = [] if self._given is None else [f"{TYPES[self._given.dtype]} given"]
        parameters += [f"{read.kind} {read.name}_value" for read in self._reads.values()]
        parameters += [f"out {write.kind} {write.name}_value" for write in self._writes]
        return _function("compute", parameters, self._statements)

    def _emit(self) -> str:
        """The function that loads, calls `compute` for each lane, and stores."""
        parameters = ["int first"]
        if self._given is not None:
            parameters.append(f"{self._type_of_lanes(TYPES[self._given.dtype])} given")

        body = ["ivec4 at = min(first + ivec4(0, 1, 2, 3), size - 1);"]
        for read in self._reads.values():
            body += read.load()
        for write in self._writes:
            body.append(f"{self._type_of_lanes(write.kind)} {write.name}_value;")
        for lane in range(self.lanes):
            arguments = [operand.lane(lane) for operand in (*self._reads.values(), *self._writes)]
            if self._given is not None:
                arguments.insert(0, f"given[{lane}]" if self._packed else "given")
            body.append(f"compute({', '.join(arguments)});")
        for write in self._writes:
            body += write.store()
        return _function("emit", parameters, body)

    def _type_of_lanes(self, kind: str) -> str:
        return lanes_type(kind) if self._packed else kind


def _function(name: str, parameters: list[str], statements: list[str]) -> str:
    body = "".join(f"    {statement}\n" for statement in statements)
    return f"void {name}({', '.join(parameters)}) {{\n{body}}}\n\n"
