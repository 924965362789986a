"""Schedule: what a GL kernel produces. It lists launches on placeholders, and makes no GL call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from minigrad.core.dtypes import DType, as_dtype
from minigrad.core.layout import Layout, Shape
from minigrad.core.op import Attrs, Call, Op
from minigrad.core.registry import get_op
from minigrad.core.value import Data, Value
from minigrad.gl.codegen.limits import padded_bytes, refuse_huge
from minigrad.gl.drivers.opengl.context import driver

ALIGNMENT = 64  # In elements, so 256 bytes or more: the most that a driver may demand of a bound range.


class Launch(NamedTuple):
    """One shader over a line of invocations."""

    source: str
    threads: int
    bindings: dict[str, Any]
    work: int


@dataclass(frozen=True)
class LateUniform:
    """A binding whose number is found at each run, from the kernel's inputs and the attributes of its calls."""

    value: Callable[[Sequence[Value], Sequence[Attrs]], Any]


class Window(Data):
    """Part of a block that is too large for the driver to bind at once."""

    __slots__ = ("start", "whole")

    def __init__(self, whole: Data, start: int, stop: int) -> None:
        super().__init__((stop - start,), whole.dtype, whole.device)
        self.whole, self.start = whole, start


@dataclass(frozen=True)
class Epilogue:
    """Elementwise calls that run on a kernel's results while those are still in registers, and what to store."""

    outputs: dict[Data, Value]
    calls: Sequence[Call] = ()


class Fusible:
    """A kernel that is data rather than a whole program, so that elementwise calls can be folded into it."""

    def schedule(self, gl: Schedule, call: Call, epilogue: Epilogue) -> None:
        """Add the launches that compute `call`, then `epilogue`."""
        raise NotImplementedError

    def __call__(self, gl: Schedule, out: Value, /, *inputs: Value, **attrs: Any) -> None:
        """Schedule it alone, as any other kernel."""
        self.schedule(gl, Call(gl.op, inputs, attrs, [out]), Epilogue({out.data: out}))


@dataclass
class Schedule:
    """A list of launches. A GL kernel is a function `(gl, out, *inputs, **attrs)` that adds to the one in `gl`."""

    op: Op  # Whose kernel is adding to it.
    scalars: set[Data]  # Numbers on the host, which can be uniforms.
    launches: list[Launch] = field(default_factory=list)

    def new(self, shape: Shape, dtype: DType) -> Value:
        """Room for an intermediate result."""
        data = Data(shape, as_dtype(dtype), "gl")
        refuse_huge(self.op.name, data.size, data.dtype)
        return Value(data)

    def launch(self, source: str, threads: int, bindings: dict[str, Any], work: int = 1) -> None:
        """Run a compute shader on at least `threads` invocations, each of which makes about `work` loads.

        `bindings` has a value for each of its buffers and a number for each of its uniforms, by name.
        """
        limit = driver().max_block_bytes
        for value in bindings.values():
            if isinstance(value, Value) and (size := padded_bytes(value.data.size, value.dtype)) > limit:
                raise RuntimeError(
                    f"{self.op.name}: a tensor of {size:,} bytes is past this driver's limit of {limit:,} "
                    'for one storage block: split it, or move it to "cpu"'
                )
        if threads:
            self.launches.append(Launch(source, threads, {"threads": threads, **bindings}, max(work, 1)))

    def call(self, op: Op | str, *inputs: Value, out: Value | None = None, **attrs: Any) -> Value:
        """Add the launches of another op, and return its result."""
        outer, self.op = self.op, get_op(op)
        try:
            out = out or self.new(*self.op.infer(inputs, attrs))
            if out.size:
                self.op.kernels["gl"](self, out, *inputs, **attrs)
            return out
        finally:
            self.op = outer

    def contiguous(self, x: Value) -> Value:
        """`x` in row-major order from the start of its buffer, copied if it is not."""
        ready = x.layout.is_contiguous and x.layout.offset == 0 and fits(x.data.size, x.dtype)
        return x if ready or x.is_whole else self.call("clone", x)

    def reshape(self, x: Value, shape: Shape) -> Value:
        """`x` under another shape, copied if its strides do not allow that."""
        layout = x.layout.reshape(shape)
        return Value(x.data, layout) if layout else self.reshape(self.call("clone", x), shape)


def fits(size: int, dtype: DType) -> bool:
    """Whether this many elements can be bound at once."""
    return padded_bytes(size, dtype) <= driver().max_block_bytes


def reachable(x: Value) -> bool:
    """Whether `window` can make `x` fit."""
    return fits(min(x.data.size, len(x.layout.extent) + ALIGNMENT), x.dtype)


def window(x: Value) -> Value:
    """`x` itself, or, if its data is too large to bind, `x` as part of just the range that it covers."""
    if fits(x.data.size, x.dtype):
        return x
    extent = x.layout.extent
    start = extent.start // ALIGNMENT * ALIGNMENT
    return Value(Window(x.data, start, extent.stop), Layout(x.shape, x.layout.strides, x.layout.offset - start))


def part(x: Value, dim: int, span: range) -> Value:
    """Some of the entries of `x` along `dim`."""
    return Value(x.data, x.layout.slice(dim, span.start, len(span)))


def halves(length: int, multiple: int = 4) -> Iterator[range]:
    """Two parts of a dimension, split at a multiple if it is long enough."""
    middle = length // 2 // multiple * multiple or min(multiple, length - 1)
    yield from (range(middle), range(middle, length))
