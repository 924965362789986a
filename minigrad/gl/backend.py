"""The OpenGL backend: from calls to schedules to executables, with a cache."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from minigrad.core.backend import Backend, register_backend
from minigrad.core.dtypes import Array
from minigrad.core.op import Call
from minigrad.core.state import state
from minigrad.core.value import Data, Value
from minigrad.gl import faults
from minigrad.gl.codegen.elementwise import ElementwiseKernel
from minigrad.gl.codegen.schedule import ALIGNMENT, Epilogue, Fusible, Schedule, fits
from minigrad.gl.codegen.text import identifiers
from minigrad.gl.drivers.opengl.context import Context, driver, on_context
from minigrad.gl.drivers.opengl.memory import WIDTHS, download, refuse_huge
from minigrad.gl.drivers.opengl.program import ShaderError
from minigrad.gl.executable import Executable, resident

MAX_CACHED_CALLS = 2048
MAX_FUSED_CALLS = 48  # Compile time grows with the length of a shader.


def schedule_for(calls: Sequence[Call], outputs: list[Data], scalars: set[Data]) -> Schedule:
    """The launches for one call, or for one followed by elementwise ones."""
    first, *rest = calls
    refuse_huge(first.op.name, first.out.size, first.out.dtype)
    gl = Schedule(first.op, scalars)
    kernel = first.op.kernels["gl"]
    if isinstance(kernel, Fusible):
        kernel.schedule(gl, first, Epilogue({data: Value(data) for data in outputs}, rest))
    else:
        kernel(gl, first.inputs[0] if first.op.in_place else first.out, *first.inputs, **first.attrs)
    return gl


class GlBackend(Backend):
    """Runs kernels as compute shaders."""

    name = "gl"
    dtypes = frozenset(WIDTHS)

    def __init__(self) -> None:
        self._executables: dict[tuple[Any, ...], Executable] = {}

    def start(self) -> None:
        """Open the context."""
        driver()
        Context.used = True

    def pin(self, data: Data) -> None:
        """Upload `data`, unless its dtype has to stay on the host."""
        if data.dtype in WIDTHS:
            resident(data, self)

    @on_context
    def read(self, data: Data, extent: range) -> Array:
        """Download part of resident data."""
        faults.raise_if_any()
        return download(data.remote, data.dtype, extent)

    def run(self, call: Call) -> Data:
        """Compute the result of a call. An eager call is a fused group of one."""
        blocks = [value.data for value in call.inputs]
        key = (call.op, call.op.kernels["gl"], state.pack, state.tuning, *call.attrs.values(), *_described(call.inputs))
        executable = self._executables.get(key) or self._remember_one(key, call)
        return executable(blocks)[0]

    def run_fused(self, calls: Sequence[Call]) -> list[Data]:
        """Compute the results of elementwise calls of one size in one launch, or return none if that cannot be."""
        used = dict.fromkeys(x for call in calls for x in (*call.inputs, call.out))
        numbers = {x: number for number, x in enumerate(used)}
        inputs = [x for x in used if not x.data.is_placeholder]
        wiring = [(c.op.kernels["gl"], *c.attrs.values(), *map(numbers.get, c.inputs)) for c in calls]
        key = (state.pack, state.tuning, *wiring, *_described(inputs))
        if key not in self._executables and not self.can_fuse(calls, sum(bool(x.data.shape) for x in used)):
            return []
        return (self._executables.get(key) or self._remember(key, calls, inputs))([x.data for x in inputs])

    def _remember_one(self, key: tuple[Any, ...], call: Call) -> Executable:
        apart = call.on([x.data for x in call.inputs])  # The key does not say whether two inputs are the same value.
        return self._remember(key, [apart], apart.inputs)

    @on_context
    def _remember(self, key: tuple[Any, ...], calls: Sequence[Call], inputs: Sequence[Value]) -> Executable:
        """Prepare the calls for any inputs like these."""
        blocks = [x.data.placeholder() for x in inputs]
        scalars = {data for data, x in zip(blocks, inputs, strict=True) if _is_scalar(x.data)}
        stand_ins = {x: Value(data, x.layout) for data, x in zip(blocks, inputs, strict=True)}
        stand_ins |= {call.out: Value(call.out.data.placeholder()) for call in calls}
        calls = [Call(c.op, [stand_ins[x] for x in c.inputs], c.attrs, stand_ins[c.out]) for c in calls]
        if len(self._executables) >= MAX_CACHED_CALLS:
            del self._executables[next(iter(self._executables))]
        executable = self._executables[key] = self.prepare(calls, blocks, [call.out.data for call in calls], scalars)
        return executable

    def can_fuse(self, calls: Sequence[Call], buffers: int) -> bool:
        """Whether these calls, of one size, can be one shader: elementwise ones, after at most one other."""
        first, *rest = (call.op.kernels["gl"] for call in calls)
        if not isinstance(first, Fusible) or not all(isinstance(kernel, ElementwiseKernel) for kernel in rest):
            return False
        if len(calls) > MAX_FUSED_CALLS or buffers > driver().max_blocks:
            return False
        values = [x for call in calls for x in (call.out, *call.inputs)]
        return all(fits(max(x.size, x.data.size) + ALIGNMENT, x.dtype) for x in values)

    @on_context
    def prepare(self, calls: Sequence[Call], inputs: list[Data], outputs: list[Data], scalars: set[Data]) -> Executable:
        """Compile the calls."""
        name = "+".join(call.op.name for call in calls)
        schedule = schedule_for(calls, outputs, scalars)
        written = [text for call in calls for text in getattr(call.op.kernels["gl"], "written", ())]
        if driver().is_software and driver().software_tuning and any(map(_has_loop, written)):
            schedule.launches = [faults.guard_loops(name, launch) for launch in schedule.launches]
        try:
            return Executable(name, schedule, inputs, inputs[:1] if calls[0].op.in_place else outputs, self)
        except ShaderError as error:
            raise error.explain(name, written) from None

    @on_context
    def batch(self, work: Callable[[], Any]) -> Any:
        """Do `work` without leaving the context between its kernels."""
        return work()


def _has_loop(glsl: str) -> bool:
    return not identifiers(glsl).isdisjoint({"for", "while"})


def _described(inputs: Sequence[Value]) -> list[tuple[Any, ...]]:
    return [(x.layout, x.dtype, x.data.size, _is_scalar(x.data)) for x in inputs]


def _is_scalar(data: Data) -> bool:
    return not data.shape and data.host is not None


backend = GlBackend()
register_backend(backend)
