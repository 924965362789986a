"""The OpenGL backend: from calls to schedules to executables, with a cache."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from minigrad.core.backend import Backend, Runner, register_backend
from minigrad.core.dtypes import Array
from minigrad.core.op import Attrs, Call
from minigrad.core.state import Override, state
from minigrad.core.value import Data, Value, frozen
from minigrad.gl import faults
from minigrad.gl.codegen import fusion
from minigrad.gl.codegen.glsl.errors import ShaderError
from minigrad.gl.codegen.glsl.shader import complete
from minigrad.gl.codegen.group import Group, schedule_for
from minigrad.gl.codegen.key import call_key, group_key, variant_key
from minigrad.gl.codegen.limits import WIDTHS, Limits, Target
from minigrad.gl.codegen.text import identifiers
from minigrad.gl.drivers.current import driver, is_available, on_driver, start
from minigrad.gl.drivers.pool import download
from minigrad.gl.executable import Executable, resident

MAX_CACHED_KERNELS = 2048
MAX_FUSED_CALLS = 48  # Compile time grows with the length of a shader.


def current_limits() -> Limits:
    """The driver's limits. With no driver, shaders can still be generated, for the limits that every driver has."""
    return driver().limits if is_available() else Limits()


def current_target() -> Target:
    """What to generate shaders for, under this thread's settings."""
    limits = current_limits()
    software_tuning = limits.is_software if state.tuning == "auto" else state.tuning == "software"
    return Target(limits, state.pack, software_tuning)


class GlBackend(Backend):
    """Runs kernels as compute shaders."""

    name = "gl"
    fuses = True
    dtypes = frozenset(WIDTHS)

    def __init__(self) -> None:
        self._executables: dict[Hashable, Runner] = {}  # For eager calls and plans alike, oldest first.

    def start(self) -> None:
        """Open the context."""
        start()

    def pin(self, data: Data) -> None:
        """Upload `data`, unless its dtype has to stay on the host."""
        if data.dtype in WIDTHS:
            resident(data, self)

    @on_driver
    def read(self, data: Data, extent: range) -> Array:
        """Download part of resident data."""
        faults.raise_if_any()
        return download(data.remote, data.dtype, extent)

    def run(self, call: Call) -> None:
        """Compute a call, and fill its outputs. An eager call is a fused group of one."""
        key = call_key(call, (state.pack, state.tuning), current_limits)
        executable = self._executables.get(key) or self._build(key, Group.of_call(call))
        executable(call.inputs, [call.attrs], [out.data for out in call.outputs])

    def can_fuse(self, calls: Sequence[Call], buffers: int) -> bool:
        """Whether these calls, of one size, can be one shader: elementwise ones, after at most one other."""
        limits = current_limits()
        return len(calls) <= MAX_FUSED_CALLS and buffers <= limits.max_blocks and fusion.can_fuse(calls, limits)

    def prepare(self, calls: Sequence[Call], inputs: list[Value], outputs: list[Data], scalars: set[Data]) -> Runner:
        """Make one kernel of the calls. The result is for the present registry: prepare again after a change."""
        first_attrs = [call.attrs for call in calls]
        group = Group(calls, inputs, outputs, scalars).at(inputs, first_attrs)
        variant_of = variant_key(group, current_limits)
        if variant_of is None:
            return self._find(group)

        find = Override(pack=state.pack, tuning=state.tuning)(self._find)
        latest = variant_of(inputs, first_attrs), find(group)  # One tuple, so that no thread sees half a change.

        def run(inputs: Sequence[Value], attrs: Sequence[Attrs], outputs: Sequence[Data]) -> None:
            nonlocal latest
            known, executable = latest
            variant = variant_of(inputs, attrs)
            if variant != known:
                executable = find(group.at(inputs, attrs))
                latest = variant, executable
            executable(inputs, attrs, outputs)

        return run

    def source(self, calls: Sequence[Call], outputs: list[Data], scalars: set[Data]) -> str:
        """The distinct shaders of one call, or of one fused group. It needs no driver."""
        made = {out.data for call in calls for out in call.outputs}
        inputs = list(dict.fromkeys(x for call in calls for x in call.inputs if x.data not in made))
        target = current_target()
        group = Group(calls, inputs, outputs, scalars).generalized(target.limits)
        launches = schedule_for(group, target).launches
        return "\n".join(dict.fromkeys(complete(launch.source) for launch in launches))

    def _find(self, group: Group) -> Runner:
        key = group_key(group, (state.pack, state.tuning), current_limits)
        return self._executables.get(key) or self._build(key, group)

    @on_driver
    def _build(self, key: Hashable, group: Group) -> Runner:
        """Compile a group, and keep it in the cache."""
        target = current_target()
        executable = self._compile(group.generalized(target.limits), target)
        if len(self._executables) >= MAX_CACHED_KERNELS:
            oldest = next(iter(self._executables))
            del self._executables[oldest]
        self._executables[key] = executable
        return executable

    def _compile(self, group: Group, target: Target) -> Runner:
        schedule = schedule_for(group, target)
        written = [text for call in group.calls for text in getattr(call.op.kernels["gl"], "written", ())]
        if target.limits.is_software and target.software_tuning and any(map(_has_loop, written)):
            schedule.launches = [faults.guard_loops(group.name, launch) for launch in schedule.launches]

        inputs = [x.data for x in group.inputs]
        first = group.calls[0]
        outputs = [first.inputs[0].data] if first.op.in_place else [data for data in group.outputs if data.size]
        try:
            executable = Executable(group.name, schedule, inputs, outputs, self)
        except ShaderError as error:
            raise error.explain(group.name, written) from None
        return executable if len(outputs) == len(group.outputs) else _with_empty_outputs(executable)

    @on_driver
    def batch(self, work: Callable[[], Any]) -> Any:
        """Do `work` without leaving the context between its kernels."""
        return work()


def _has_loop(glsl: str) -> bool:
    return not identifiers(glsl).isdisjoint({"for", "while"})


def _with_empty_outputs(executable: Executable) -> Runner:
    """Of several outputs, some may be empty. Those need no buffer, and a kernel need not write them."""

    def run(inputs: Sequence[Value], attrs: Sequence[Attrs], outputs: Sequence[Data]) -> None:
        executable(inputs, attrs, [data for data in outputs if data.size])
        for data in outputs:
            if not data.size:
                data.host = frozen(np.empty(0, data.dtype))

    return run


backend = GlBackend()
register_backend(backend)
