"""Schedule: what a GL kernel produces. It lists launches on placeholders, and needs no driver.

Throughout the kernels, `gl` is the Schedule that is being added to.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from minigrad.core.dtypes import DType, as_dtype
from minigrad.core.layout import Layout, Shape
from minigrad.core.op import Attrs, Call, Kernel, Op
from minigrad.core.registry import get_op
from minigrad.core.value import Data, Value
from minigrad.gl.codegen.glsl.declarations import Block
from minigrad.gl.codegen.limits import BlockLimitError, Limits, Target, padded_bytes, refuse_huge, size_class

ALIGNMENT = 64  # In elements, so 256 bytes or more: the most that a driver may demand of a bound range.


class Launch(NamedTuple):
    """One shader over a line of invocations."""

    source: str
    threads: int
    bindings: dict[str, Any]
    work: int


def suits_textures(launch: Launch, limits: Limits) -> bool:
    """Whether each of its buffers could be read as a texture, which may show all of a buffer."""
    tensors = [value.data for value in launch.bindings.values() if isinstance(value, Value)]
    wholes = [data.whole if isinstance(data, Window) else data for data in tensors]
    return all(size_class(padded_bytes(data.size, data.dtype)) // 4 <= limits.max_texels for data in wholes)


def bound_value(block: Block, blocks: list[Block], bindings: Mapping[str, Any]) -> Value | None:
    """The tensor that is named like a block's array. If none is, or blocks share that name, its instance decides."""
    is_ambiguous = [other.name for other in blocks].count(block.name) > 1
    for name in (block.instance, block.name) if is_ambiguous else (block.name, block.instance):
        if isinstance(value := bindings.get(name), Value):
            return value
    return None


@dataclass(frozen=True)
class LateUniform:
    """A binding whose number is found at each run, from the kernel's inputs and the attributes of its calls."""

    value: Callable[[Sequence[Value], Sequence[Attrs]], Any]


@dataclass(frozen=True)
class LateAttribute(LateUniform):
    """An attribute of a call, which may differ at each run from the one that the call was planned with."""

    planned: Any


# How many elements a view has moved since it was planned, from the same arguments as a late uniform.
Shift = Callable[[Sequence[Value], Sequence[Attrs]], int]


class MovingData(Data):
    """The placeholder behind a view whose offset may differ at each run. See moving.py."""

    __slots__ = ("moves_in_fours", "shift")

    def __init__(self, like: Data, shift: Shift, moves_in_fours: bool) -> None:
        super().__init__(like.shape, like.dtype, like.device)
        self.shift = shift
        self.moves_in_fours = moves_in_fours


class Window(Data):
    """Part of a block that is too large for the driver to bind at once."""

    __slots__ = ("start", "whole")

    def __init__(self, whole: Data, start: int, stop: int) -> None:
        super().__init__((stop - start,), whole.dtype, whole.device)
        self.whole = whole
        self.start = start


@dataclass(frozen=True)
class Epilogue:
    """Elementwise calls that run on a kernel's results while those are still in registers, and what to store."""

    outputs: dict[Data, Value]
    calls: Sequence[Call] = ()

    @staticmethod
    def store(out: Value) -> Epilogue:
        """The epilogue that only stores the results in `out`."""
        return Epilogue({out.data: out})


class Fusible:
    """A kernel that generates its shader, so that elementwise calls can be folded into it.

    It reads and writes any view, including one that moves.
    """

    binds_attributes = False  # They are all uniforms, so the schedule does not depend on them.

    def schedule(self, gl: Schedule, call: Call, epilogue: Epilogue) -> None:
        """Add the launches that compute `call`, then `epilogue`."""
        raise NotImplementedError

    def __call__(self, gl: Schedule, out: Value, /, *inputs: Value, **attrs: Any) -> None:
        """Schedule it alone, as any other kernel."""
        self.schedule(gl, Call(gl.op, inputs, attrs, [out]), Epilogue.store(out))


def binds_attributes(call: Call) -> bool:
    """Whether the call's kernel is one of those that take every attribute as a uniform."""
    return getattr(call.op.kernels["gl"], "binds_attributes", False)


@dataclass(frozen=True, eq=False)
class TakesMovingViews:
    """Marks a kernel function that keeps to the rules of moving.py. Any other gets copies of the views that move."""

    function: Kernel

    def __call__(self, gl: Schedule, out: Value, /, *inputs: Value, **attrs: Any) -> None:
        """Add its launches."""
        self.function(gl, out, *inputs, **attrs)


@dataclass
class Schedule:
    """A list of launches. A GL kernel is a function `(gl, out, *inputs, **attrs)` that adds to the one in `gl`."""

    op: Op  # The op whose kernel is adding launches now.
    scalars: set[Data]  # Numbers on the host, which can be uniforms.
    launches: list[Launch] = field(default_factory=list)
    target: Target = field(default_factory=Target)

    def new(self, shape: Shape, dtype: DType) -> Value:
        """Room for an intermediate result."""
        data = Data(shape, as_dtype(dtype), "gl")
        refuse_huge(self.op.name, data.size, data.dtype)
        return Value(data)

    def launch(self, source: str, threads: int, bindings: dict[str, Any], work: int = 1) -> None:
        """Run a compute shader on at least `threads` invocations, each of which makes about `work` loads.

        `bindings` has a value for each of its buffers and a number for each of its uniforms, by name.
        """
        limit = self.target.limits.max_block_bytes
        sizes = [padded_bytes(x.data.size, x.dtype) for x in bindings.values() if isinstance(x, Value)]
        for size in sizes:
            if size > limit:
                raise BlockLimitError(
                    f"{self.op.name}: a tensor of {size:,} bytes is past this driver's limit of {limit:,} "
                    'for one storage block: split it, or move it to "cpu"'
                )
        if threads:
            self.launches.append(Launch(source, threads, {"threads": threads, **bindings}, max(work, 1)))

    def call(self, op: Op | str, *inputs: Value, out: Value | None = None, **attrs: Any) -> Value:
        """Add the launches of another op, which has one output, and return its result."""
        op = get_op(op)
        if op.returns_tuple:
            raise TypeError(f"{self.op.name}: gl.call cannot run {op.name}, which has several outputs: use gl.launch")
        if "gl" not in op.kernels:
            raise TypeError(f'{self.op.name}: gl.call cannot run {op.name}, which has no "gl" kernel: use gl.launch')
        # A whole shader may have more uniforms than its op has attributes.
        is_generated = isinstance(op.kernels["gl"], Fusible)
        uniforms = {} if is_generated else {name: value for name, value in attrs.items() if name not in op.parameters}
        _, attrs = op.bind(inputs, {name: value for name, value in attrs.items() if name not in uniforms})
        attrs |= uniforms
        if out is None:
            out = self.new(*op.infer(inputs, attrs))
        if out.size:
            schedule_call(self, Call(op, inputs, attrs, [out]))
        return out

    def contiguous(self, x: Value) -> Value:
        """`x` in row-major order from the start of its buffer, copied if it is not."""
        if x.is_whole:
            return x
        starts_its_buffer = x.layout.offset == 0 and not isinstance(x.data, MovingData)
        if starts_its_buffer and x.layout.is_contiguous and self.target.limits.fits(x.data.size, x.dtype):
            return x
        return copy(self, x)

    def reshape(self, x: Value, shape: Shape) -> Value:
        """`x` under another shape, copied if its strides do not allow that."""
        layout = x.layout.reshape(shape)
        if layout is None:
            return self.reshape(copy(self, x), shape)
        return Value(x.data, layout)


def schedule_call(gl: Schedule, call: Call) -> None:
    """Add the launches of whichever kernel the op has now. Every kernel is run from here, unless it is fused."""
    kernel = call.op.kernels["gl"]
    outer, gl.op = gl.op, call.op
    try:
        if isinstance(kernel, Fusible):
            kernel.schedule(gl, call, Epilogue.store(call.out))
        else:
            _schedule_function(gl, kernel, call)
    finally:
        gl.op = outer


def _schedule_function(gl: Schedule, kernel: Kernel, call: Call) -> None:
    """A kernel function may be a user's, so it gets inputs that stay where they are, and a whole tensor to write."""
    inputs = list(call.inputs)
    if not isinstance(kernel, TakesMovingViews):
        inputs = [copy(gl, x) if isinstance(x.data, MovingData) else x for x in inputs]
    if call.op.returns_tuple:
        kernel(gl, tuple(call.outputs), *inputs, **call.attrs)
        return
    out = call.out if call.out.is_whole else gl.new(call.out.shape, call.out.dtype)
    if call.op.in_place and inputs[0] is not out:
        inputs[0] = copy(gl, inputs[0], out)
    kernel(gl, out, *inputs, **call.attrs)
    if out is not call.out:
        copy(gl, out, call.out)


def copy(gl: Schedule, x: Value, out: Value | None = None) -> Value:
    """Copy `x` to `out`, or to a new contiguous tensor.

    It uses the kernel that `clone` was declared with, since a replacement for that may need copies itself.
    """
    if out is None:
        out = gl.new(x.shape, x.dtype)
    if out.size:
        clone = get_op("clone")
        kernel = clone._declared_kernels["gl"]
        assert isinstance(kernel, Fusible)
        kernel.schedule(gl, Call(clone, [x], {}, [out]), Epilogue.store(out))
    return out


def can_bind(gl: Schedule, x: Value) -> bool:
    """Whether `x` fits in a storage block, once it has been through `window`."""
    limits = gl.target.limits
    return limits.fits(x.data.size, x.dtype) or limits.fits(len(x.layout.extent) + ALIGNMENT, x.dtype)


def window(gl: Schedule, x: Value) -> Value:
    """`x` itself, or, if its data is too large to bind, `x` as part of just the range that it covers."""
    if gl.target.limits.fits(x.data.size, x.dtype):
        return x
    extent = x.layout.extent
    start = extent.start // ALIGNMENT * ALIGNMENT
    return Value(Window(x.data, start, extent.stop), Layout(x.shape, x.layout.strides, x.layout.offset - start))
