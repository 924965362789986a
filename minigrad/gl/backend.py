"""The OpenGL backend: from calls to schedules to executables, with a cache."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from minigrad.core.backend import Backend, FusedCalls, Runner, register_backend
from minigrad.core.dtypes import Array, DType
from minigrad.core.op import Attrs, Call, Op, Registry
from minigrad.core.origin import current_origin
from minigrad.core.state import Override, state
from minigrad.core.value import Data, Value, frozen
from minigrad.gl import faults, strict
from minigrad.gl.codegen import fusion
from minigrad.gl.codegen.bundle import Bundle
from minigrad.gl.codegen.glsl.errors import ShaderError
from minigrad.gl.codegen.glsl.shader import complete
from minigrad.gl.codegen.group import Group, schedule_for
from minigrad.gl.codegen.key import call_key
from minigrad.gl.codegen.limits import WIDTHS, LimitError, Limits, Target
from minigrad.gl.codegen.merge import LIGHT, SMALL, merged
from minigrad.gl.codegen.schedule import Fusible, Launch
from minigrad.gl.codegen.text import identifiers
from minigrad.gl.drivers.current import driver, is_available, on_driver
from minigrad.gl.drivers.pool import download
from minigrad.gl.executable import Executable, program_for, program_of, resident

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
    dtypes: frozenset[DType] = frozenset(WIDTHS)

    def __init__(self) -> None:
        self._executables: dict[Hashable, Runner] = {}  # For eager calls and plans alike, oldest first.

    def start(self) -> None:
        """Open the context."""
        driver()

    def forget_kernels(self, has_shaders: bool) -> None:
        """Get ready for another driver. If that has no shaders, every call on this device goes to NumPy."""
        self.dtypes = frozenset(WIDTHS if has_shaders else ())
        self._executables.clear()
        program_for.cache_clear()
        Registry.version += 1  # Plans and replays hold executables, so they must be made again too.

    def pin(self, data: Data) -> None:
        """Upload `data`, unless its dtype has to stay on the host."""
        if data.dtype in self.dtypes:
            resident(data, self)

    @on_driver
    def read(self, data: Data, extent: range) -> Array:
        """Download part of resident data."""
        faults.raise_if_any()
        return download(data.remote, data.dtype, extent)

    def run(self, call: Call) -> None:
        """Compute a call, and fill its outputs. An eager call is a fused group of one."""
        key = call_key(call, (state.pack, state.tuning, state.strict), current_limits)
        executable = self._executables.get(key)
        if executable is None:
            with _under_the_users_name(call):
                executable = self._build(key, Bundle([Group.of_call(call)]))
        executable(call.inputs, [call.attrs], [out.data for out in call.outputs])

    def refuse_if_too_large(self, call: Call) -> None:
        """Schedule a call whose tensors cannot all be bound, to see whether it can be split."""
        target = current_target()
        if not all(target.limits.fits(max(x.size, x.data.size), x.dtype) for x in (*call.inputs, *call.outputs)):
            with _under_the_users_name(call):
                schedule_for(Group.of_call(call).generalized(target.limits), target)

    def can_fuse(self, calls: Sequence[Call], buffers: int) -> bool:
        """Whether these calls, of one size, can be one shader: elementwise ones, after at most one other."""
        limits = current_limits()
        return len(calls) <= MAX_FUSED_CALLS and buffers <= limits.max_blocks and fusion.can_fuse(calls, limits)

    def launch_kind(self, calls: Sequence[Call]) -> Hashable:
        """All small kernels are of one kind. Up to LIGHT, so are those of one op's generator and one size."""
        op, size = calls[0].op, calls[0].out.size
        kernel = op.kernels["gl"]
        if op.in_place or not _has_own_shaders(op):
            return None
        if size <= SMALL:
            return "small"
        if any(x.size > LIGHT for call in calls for x in call.inputs) or size > LIGHT:
            return None
        generator: object = type(kernel) if isinstance(kernel, Fusible) else op
        return generator, size

    def prepare(self, calls: Sequence[Call], inputs: list[Value], outputs: list[Data], scalars: set[Data]) -> Runner:
        """Make one kernel of the calls. The result is for the present registry: prepare again after a change."""
        return self.prepare_together([FusedCalls(calls, inputs, outputs, scalars)])

    def prepare_together(self, kernels: Sequence[FusedCalls]) -> Runner:
        """Make one runner of independent kernels. It finds another executable when an offset or attribute needs one."""
        first_inputs = [x for kernel in kernels for x in kernel.inputs]
        first_attrs = [call.attrs for kernel in kernels for call in kernel.calls]
        bundle = Bundle([Group(*kernel) for kernel in kernels]).at(first_inputs, first_attrs)
        variant_of = bundle.variant_key(current_limits)
        if variant_of is None:
            return self._find(bundle)

        find = Override(pack=state.pack, tuning=state.tuning)(self._find)
        latest = variant_of(first_inputs, first_attrs), find(bundle)  # One tuple, so no thread sees half a change.

        def run(inputs: Sequence[Value], attrs: Sequence[Attrs], outputs: Sequence[Data]) -> None:
            nonlocal latest
            known, executable = latest
            variant = variant_of(inputs, attrs)
            if variant != known:
                executable = find(bundle.at(inputs, attrs))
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

    def _find(self, bundle: Bundle) -> Runner:
        key = bundle.key((state.pack, state.tuning, state.strict), current_limits)
        return self._executables.get(key) or self._build(key, bundle)

    @on_driver
    def _build(self, key: Hashable, bundle: Bundle) -> Runner:
        """Compile a bundle, and keep it in the cache."""
        target = current_target()
        executable = self._compile(bundle.generalized(target.limits), target)
        if len(self._executables) >= MAX_CACHED_KERNELS:
            oldest = next(iter(self._executables))
            del self._executables[oldest]
        self._executables[key] = executable
        return executable

    def _compile(self, bundle: Bundle, target: Target) -> Runner:
        launches = [_launches(group, target) for group in bundle.groups]
        inputs = [x.data for group in bundle.groups for x in group.inputs]
        outputs = [data for group in bundle.groups for data in _filled(group)]
        can_be_merged = all(_has_own_shaders(group.calls[0].op) for group in bundle.groups)
        apart = [launch for own in launches for launch in own]
        try:
            together = merged(apart, target) if can_be_merged else apart
            executable = Executable(bundle.name, together, inputs, outputs, self)
        except ShaderError:
            # Compiled apart, the one at fault is named. If none is, the merged shader was too large for the driver.
            for group, own in zip(bundle.groups, launches, strict=True):
                _refuse_bad_glsl(group, own)
            executable = Executable(bundle.name, apart, inputs, outputs, self)
        has_empty_outputs = len(outputs) < sum(len(group.outputs) for group in bundle.groups)
        return _with_empty_outputs(executable) if has_empty_outputs else executable

    @on_driver
    def batch(self, work: Callable[[], Any]) -> Any:
        """Do `work` without leaving the context between its kernels."""
        return work()


@contextlib.contextmanager
def _under_the_users_name(call: Call) -> Iterator[None]:
    """Blame a tensor that is too large on the function that the user called, of which this op may be one step."""
    try:
        yield
    except LimitError as error:
        raise error.under(current_origin(call.op.name).name.removeprefix("F.")) from None


def _has_own_shaders(op: Op) -> bool:
    """Whether its shaders are generated or built in, and so known to be fit for merging."""
    kernel = op.kernels["gl"]
    is_built_in = op.__module__.startswith("minigrad.") and kernel is op._declared_kernels.get("gl")
    return is_built_in or isinstance(kernel, Fusible)


def _written(group: Group) -> list[str]:
    """The GLSL of its ops, as their authors wrote it."""
    return [text for call in group.calls for text in getattr(call.op.kernels["gl"], "written", ())]


def _launches(group: Group, target: Target) -> list[Launch]:
    launches = schedule_for(group, target).launches
    if state.strict and not isinstance(group.calls[0].op.kernels["gl"], Fusible):
        _refuse_bad_glsl(group, launches)  # First, so that an error shows the lines as they were written.
        launches = [strict.guard_indices(group.name, launch, target.limits) for launch in launches]
    if target.limits.is_software and target.software_tuning and any(map(_has_loop, _written(group))):
        return [faults.guard_loops(group.name, launch) for launch in launches]
    return launches


def _filled(group: Group) -> list[Data]:
    """The data that its launches write."""
    first = group.calls[0]
    return [first.inputs[0].data] if first.op.in_place else [data for data in group.outputs if data.size]


def _refuse_bad_glsl(group: Group, launches: list[Launch]) -> None:
    try:
        for launch in launches:
            program_of(launch)
    except ShaderError as error:
        raise error.explain(group.name, _written(group)) from None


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
