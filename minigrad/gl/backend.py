"""The OpenGL backend: from calls to schedules to executables, with a cache."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from minigrad.core.backend import Backend, Runner, register_backend
from minigrad.core.dtypes import Array
from minigrad.core.op import Attrs, Call
from minigrad.core.state import Override, state
from minigrad.core.value import Data, Value
from minigrad.gl import faults
from minigrad.gl.codegen import fusion
from minigrad.gl.codegen.limits import WIDTHS, Limits, Target, refuse_huge
from minigrad.gl.codegen.schedule import Schedule, schedule_call
from minigrad.gl.codegen.text import identifiers
from minigrad.gl.drivers.opengl.context import Context, driver, is_available, on_context
from minigrad.gl.drivers.opengl.memory import download
from minigrad.gl.drivers.opengl.program import ShaderError, complete
from minigrad.gl.executable import Executable, resident

MAX_CACHED_CALLS = 2048
MAX_FUSED_CALLS = 48  # Compile time grows with the length of a shader.


def current_limits() -> Limits:
    """The driver's limits. With no driver, shaders can still be generated, for the limits that every driver has."""
    return driver().limits if is_available() else Limits()


def current_target() -> Target:
    """What to generate shaders for, under this thread's settings."""
    limits = current_limits()
    software_tuning = limits.is_software if state.tuning == "auto" else state.tuning == "software"
    return Target(limits, state.pack, software_tuning)


def schedule_for(calls: Sequence[Call], outputs: list[Data], scalars: set[Data]) -> Schedule:
    """The launches for one call, or for one followed by elementwise ones."""
    first = calls[0]
    for out in first.outputs:
        refuse_huge(first.op.name, out.size, out.dtype)
    gl = Schedule(first.op, scalars, target=current_target())
    if first.op.in_place:
        schedule_call(gl, Call(first.op, first.inputs, first.attrs, first.inputs[:1]))
    else:
        fusion.schedule_calls(gl, calls, {data: Value(data) for data in outputs})
    return gl


class GlBackend(Backend):
    """Runs kernels as compute shaders."""

    name = "gl"
    fuses = True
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

    def run(self, call: Call) -> None:
        """Compute a call, and fill its outputs. An eager call is a fused group of one."""
        key = (call.op, call.op.kernels["gl"], state.pack, state.tuning, *call.attrs.values(), *_described(call.inputs))
        executable = self._executables.get(key) or self._remember(key, call)
        executable(call.inputs, [call.attrs], [out.data for out in call.outputs])

    def _remember(self, key: tuple[Any, ...], call: Call) -> Executable:
        inputs = [Value(x.data, x.layout) for x in call.inputs]  # The key does not say whether two are the same.
        scalars = {x.data for x in inputs if x.data.is_number}
        calls = [Call(call.op, inputs, call.attrs, call.outputs)]
        if len(self._executables) >= MAX_CACHED_CALLS:
            del self._executables[next(iter(self._executables))]
        executable = self._executables[key] = self._build(calls, inputs, [out.data for out in call.outputs], scalars)
        return executable

    def can_fuse(self, calls: Sequence[Call], buffers: int) -> bool:
        """Whether these calls, of one size, can be one shader: elementwise ones, after at most one other."""
        limits = current_limits()
        return len(calls) <= MAX_FUSED_CALLS and buffers <= limits.max_blocks and fusion.can_fuse(calls, limits)

    def prepare(self, calls: Sequence[Call], inputs: list[Value], outputs: list[Data], scalars: set[Data]) -> Runner:
        """Make one kernel of the calls."""
        variants: dict[tuple[Any, ...], Executable] = {}
        settings = Override(pack=state.pack, tuning=state.tuning)

        def run(given: Sequence[Value], attrs: Sequence[Attrs], results: Sequence[Data]) -> None:
            key = (*[x.layout.offset for x in given], *[tuple(own.values()) for own in attrs])
            if key not in variants:
                moved = {old: Value(old.data, new.layout) for old, new in zip(inputs, given, strict=True)}
                pairs = zip(calls, attrs, strict=True)
                again = [Call(c.op, [moved.get(x, x) for x in c.inputs], own, c.outputs) for c, own in pairs]
                variants.clear()
                variants[key] = settings(self._build)(again, list(moved.values()), outputs, scalars)
            variants[key](given, attrs, results)

        return run

    def source(self, calls: Sequence[Call], outputs: list[Data], scalars: set[Data]) -> str:
        """The distinct shaders of one call, or of one fused group."""
        launches = schedule_for(calls, outputs, scalars).launches
        return "\n".join(dict.fromkeys(complete(launch.source) for launch in launches))

    @on_context
    def _build(self, calls: Sequence[Call], inputs: list[Value], outputs: list[Data], scalars: set[Data]) -> Executable:
        """Compile the calls, on placeholders of their own, so that the result keeps no numbers alive."""
        apart = {x: Value(x.data.placeholder(), x.layout) for x in inputs}
        made = {out.data: out.data.placeholder() for call in calls for out in call.outputs}
        scalars = {new.data for old, new in apart.items() if old.data in scalars}

        def stand_in(x: Value) -> Value:
            return apart[x] if x in apart else Value(made[x.data], x.layout)

        calls = [Call(c.op, list(map(stand_in, c.inputs)), c.attrs, list(map(stand_in, c.outputs))) for c in calls]
        outputs = [made[data] for data in outputs]
        name = "+".join(call.op.name for call in calls)
        schedule = schedule_for(calls, outputs, scalars)
        written = [text for call in calls for text in getattr(call.op.kernels["gl"], "written", ())]
        if driver().is_software and driver().software_tuning and any(map(_has_loop, written)):
            schedule.launches = [faults.guard_loops(name, launch) for launch in schedule.launches]
        blocks = [x.data for x in apart.values()]
        try:
            return Executable(name, schedule, blocks, blocks[:1] if calls[0].op.in_place else outputs, self)
        except ShaderError as error:
            raise error.explain(name, written) from None

    @on_context
    def batch(self, work: Callable[[], Any]) -> Any:
        """Do `work` without leaving the context between its kernels."""
        return work()


def _has_loop(glsl: str) -> bool:
    return not identifiers(glsl).isdisjoint({"for", "while"})


def _described(inputs: Sequence[Value]) -> list[tuple[Any, ...]]:
    return [(x.layout, x.dtype, x.data.size, x.data.is_number) for x in inputs]


backend = GlBackend()
register_backend(backend)
