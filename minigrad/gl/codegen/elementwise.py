"""The one generator of elementwise shaders: for an eager op, a fused chain, or the epilogue of another kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from minigrad.core.dtypes import DType, float32
from minigrad.core.layout import Layout
from minigrad.core.op import Call
from minigrad.core.state import state
from minigrad.core.value import Data, Value
from minigrad.gl.codegen import snippet
from minigrad.gl.codegen.operand import Operand, lanes_type
from minigrad.gl.codegen.schedule import Epilogue, Fusible, Schedule, halves, part, reachable, window
from minigrad.gl.codegen.text import TYPES, shader_file
from minigrad.gl.drivers.opengl.context import driver


@dataclass(frozen=True, eq=False)
class ElementwiseKernel(Fusible):
    """A scalar GLSL expression for each dtype that the op computes in."""

    expressions: dict[DType, str]
    helpers: str
    inputs: tuple[str, ...]
    attributes: dict[str, str]  # The GLSL type of each.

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
        return snippet.function(name, TYPES[call.out.dtype], (*inputs, *attributes), expression, self.helpers)

    def schedule(self, gl: Schedule, call: Call, epilogue: Epilogue) -> None:
        """Add one launch, or several if a tensor is too large to bind."""
        shape = call.out.shape
        inputs = [Value(x.data, x.layout.expand(shape)) for x in call.inputs]
        if not epilogue.calls:
            out = epilogue.outputs[call.out.data]
            if not all(map(reachable, (out, *inputs))):
                dim = next(x for x in (out, *inputs) if not reachable(x)).layout.widest_dim
                for span in halves(shape[dim]):
                    self(gl, part(out, dim, span), *[part(x, dim, span) for x in inputs], **call.attrs)
                return
            if sum(x.data not in gl.scalars for x in inputs) >= driver().max_blocks:
                call = Call(call.op, _in_one_buffer(gl, inputs), call.attrs, call.outputs)
        chain = Chain(gl, [call, *epilogue.calls], epilogue.outputs, call.out.size, state.pack, kernel=self)
        source = chain.source + shader_file(__file__, "elementwise", LANES=chain.lanes)
        gl.launch(source, -(-call.out.size // chain.lanes), chain.bindings, work=8 * (1 + len(epilogue.calls)))


def _in_one_buffer(gl: Schedule, inputs: list[Value]) -> list[Value]:
    """Copy the inputs of each dtype into one buffer, for an op with more of them than the driver has blocks."""
    stacks = {x.dtype: gl.new((len(inputs), *x.shape), x.dtype) for x in inputs}
    copies = []
    for row, x in enumerate(inputs):
        stack = stacks[x.dtype]
        layout = Layout(x.shape, stack.layout.strides[1:], row * x.size)
        copies.append(gl.call("clone", x, out=Value(stack.data, layout)))
    return copies


def kernel_of(call: Call) -> ElementwiseKernel:
    """The GL kernel of an elementwise call."""
    kernel = call.op.kernels["gl"]
    assert isinstance(kernel, ElementwiseKernel)
    return kernel


class Functions:
    """The GLSL functions of some elementwise calls, each defined once."""

    def __init__(self) -> None:
        self.sources: dict[str, str] = {}

    def name_for(self, call: Call, kernel: ElementwiseKernel) -> str:
        """The name of the function that computes `call`."""
        name = f"op_{snippet.identifier(call.op.name)}"
        while self.sources.setdefault(name, source := kernel.function(name, call)) != source:
            name += "_2"
        return name


class Chain:
    """Elementwise calls of one size, as GLSL that defines `void emit(int first)`.

    `emit` computes and stores element `first`, or four from there if `lanes` is 4. With `given`, it takes those
    elements of that data as a second argument, which is how another kernel hands over its results.
    """

    def __init__(
        self,
        gl: Schedule,
        calls: Sequence[Call],
        outputs: dict[Data, Value],
        size: int,
        packed: bool,
        given: Data | None = None,
        kernel: ElementwiseKernel | None = None,
    ) -> None:
        stores = [window(value) for value in outputs.values()]
        self._packed = packed and all(Operand("", value, True).can_store_four for value in stores)
        self.lanes = 4 if self._packed else 1
        self.bindings: dict[str, Any] = {"size": size}
        self._gl = gl
        self._uniforms = ["uniform int size;\n"]
        self._reads: dict[tuple[Data, Layout], Operand] = {}
        self._names: dict[Data, str] = {} if given is None else {given: "given"}

        functions, statements = Functions(), []
        for step, call in enumerate(calls):
            own = kernel if kernel is not None and step == 0 else kernel_of(call)
            arguments = [self._argument(x, call) for x in call.inputs]
            for (key, kind), value in zip(own.attributes.items(), call.attrs.values(), strict=True):
                arguments.append(self._uniform(kind, f"step{step}_{snippet.identifier(key)}", value))
            self._names[call.out.data] = f"step{step}"
            name = functions.name_for(call, own)
            statements.append(f"{TYPES[call.out.dtype]} step{step} = {name}({', '.join(arguments)});")
        writes = [Operand(f"out{n}", value, self._packed) for n, value in enumerate(stores)]
        statements += [
            f"{write.name}_value = {self._names[data]};" for write, data in zip(writes, outputs, strict=True)
        ]

        reads = list(self._reads.values())
        for operand in (*reads, *writes):
            self.bindings |= operand.bindings()
        declarations = [read.declare("readonly") for read in reads] + [write.declare("writeonly") for write in writes]
        entry = self._entry(reads, writes, statements, None if given is None else TYPES[given.dtype])
        self.source = "\n".join([*functions.sources.values(), "".join(self._uniforms), *declarations, entry])

    def _uniform(self, kind: str, name: str, value: Any) -> str:
        while name in self.bindings:
            name += "_2"
        self._uniforms.append(f"uniform {kind} {name};\n")
        self.bindings[name] = value
        return name

    def _argument(self, x: Value, call: Call) -> str:
        if x.data in self._gl.scalars and x.data not in self._names:
            self._names[x.data] = self._uniform(TYPES[x.dtype], f"number{len(self._uniforms)}", x)
        if x.data in self._names:
            return self._names[x.data]
        spread = Value(x.data, x.layout.expand(call.out.shape))
        key = x.data, spread.layout.merged()
        if key not in self._reads:
            operand = Operand(f"in{len(self._reads)}", window(spread), self._packed)
            operand.share_block(self._reads.values())
            self._reads[key] = operand
        return f"{self._reads[key].name}_value"

    def _entry(self, reads: list[Operand], writes: list[Operand], statements: list[str], given: str | None) -> str:
        """`compute`, which is the calls on one element, and `emit`, which loads, computes each lane and stores."""

        def wide(kind: str) -> str:
            return lanes_type(kind) if self._packed else kind

        parameters = [f"{given} given"] * bool(given) + [f"{read.kind} {read.name}_value" for read in reads]
        parameters += [f"out {write.kind} {write.name}_value" for write in writes]
        body = ["ivec4 at = min(first + ivec4(0, 1, 2, 3), size - 1);"]
        body += [line for read in reads for line in read.load()]
        body += [f"{wide(write.kind)} {write.name}_value;" for write in writes]
        for lane in range(self.lanes):
            arguments = [f"given[{lane}]" if self._packed else "given"] * bool(given)
            body.append(f"compute({', '.join(arguments + [operand.lane(lane) for operand in (*reads, *writes)])});")
        body += [line for write in writes for line in write.store()]
        emit = "void emit(int first" + (f", {wide(given)} given)" if given else ")")
        return _block(f"void compute({', '.join(parameters)})", statements) + _block(emit, body)


def _block(heading: str, statements: list[str]) -> str:
    return heading + " {\n" + "".join(f"    {statement}\n" for statement in statements) + "}\n\n"
