"""Plan: the fused kernels for a batch of calls. A cache finds it again by the batch's signature."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from minigrad.core.backend import Backend, FusedCalls, Runner
from minigrad.core.cpu import cpu
from minigrad.core.dispatch import backend_for, hooks, observed
from minigrad.core.dtypes import DType
from minigrad.core.layout import Layout, Shape
from minigrad.core.op import Attrs, Call, Op
from minigrad.core.state import Override, lock
from minigrad.core.value import Data, Value
from minigrad.graph.fusion import Fuser, Group, side_by_side, without_dead_calls

# These are made for every deferred call, so they are plain tuples, which are quicker to make than records.
SlotSpec: TypeAlias = tuple[Shape, DType, str, bool]  # Shape, dtype, device, and whether it is a number on the host.
Source: TypeAlias = tuple[int, int | None]  # The slot of an input's data, and the number of its view if it has one.
Entry: TypeAlias = tuple[Op, tuple[Source, ...], int, int, bool, str]  # Op, inputs, first output, count, pack, tuning.

MAX_CACHED_PLANS = 256
MAX_CACHED_CALLS = 2**15


class Signature(NamedTuple):
    """All that a plan depends on. It holds no number, attribute or offset, so changing those plans nothing anew."""

    entries: tuple[Entry, ...]
    specs: tuple[SlotSpec, ...]
    views: tuple[tuple[Shape, tuple[int, ...]], ...]  # The shape and strides of each.
    kept: tuple[int, ...]  # The slots of the results that are wanted afterwards.
    version: int  # Of the registry, so that a replaced kernel is noticed.


class Arguments(NamedTuple):
    """What differs from one run of a plan to the next."""

    blocks: list[Data | None]  # By slot: each input, and a placeholder for each result that the caller wants.
    layouts: list[Layout]  # By the number of the view.
    attrs: list[Attrs]  # By the number of the call.


@dataclass(slots=True)
class Step:
    """One kernel of a plan, or several small ones that do not depend on each other."""

    backend: Backend
    settings: Override
    kernels: list[FusedCalls]  # On placeholders. They say what it computes.
    slots: dict[Data, int]  # Of those placeholders.
    run: Runner
    call_numbers: list[int]
    reads: list[Source]
    writes: list[tuple[int, Data]]  # Each slot, and a placeholder that describes it.
    frees: list[int] = field(default_factory=list)  # Their buffers go back to the pool, for the next steps.

    @property
    def name(self) -> str:
        """What the profiler calls it."""
        return ", ".join(map(_name, self.kernels))


def _name(kernel: FusedCalls) -> str:
    return "+".join(call.op.name for call in kernel.calls)


class Plan:
    """The kernels of a compiled function. `print` it for a table, and call `glsl` for its shaders."""

    def __init__(self, steps: list[Step], op_count: int) -> None:
        self._steps = steps
        self._op_count = op_count
        self._backend = next((step.backend for step in steps if step.backend is not cpu), cpu)

    def _run(self, arguments: Arguments) -> None:
        """Run the kernels. This empties the list of blocks as it goes."""
        with lock:  # Always taken before a backend's own lock.
            self._backend.batch(functools.partial(self._run_steps, *arguments))

    def _run_steps(self, blocks: list[Any], layouts: list[Layout], attrs: list[Attrs]) -> None:
        for step in self._steps:
            inputs = [Value(blocks[slot], None if view is None else layouts[view]) for slot, view in step.reads]
            own_attrs = [attrs[number] for number in step.call_numbers]
            outputs = []
            for slot, like in step.writes:
                if blocks[slot] is None:
                    blocks[slot] = like.placeholder()
                outputs.append(blocks[slot])
            if hooks:
                observed(step.name, step.backend.name, functools.partial(step.run, inputs, own_attrs, outputs), outputs)
            else:
                step.run(inputs, own_attrs, outputs)
            for slot in step.frees:
                blocks[slot] = None

    def _kernels(self) -> list[tuple[int, Step, FusedCalls]]:
        return [(number, step, kernel) for number, step in enumerate(self._steps) for kernel in step.kernels]

    def __len__(self) -> int:
        return len(self._kernels())

    def __str__(self) -> str:
        lines = [f"{len(self)} kernels for {self._op_count} ops"]
        for number, step, kernel in self._kernels():
            reads = ", ".join(f"%{step.slots[x.data]}" for x in kernel.inputs if x.data not in kernel.scalars)
            writes = ", ".join(f"%{step.slots[data]} {data.shape}" for data in kernel.outputs)
            lines.append(f"{number:3} {step.backend.name:3} {writes} = {_name(kernel)}({reads})")
        return "\n".join(lines)

    def glsl(self) -> str:
        """The source of every kernel's shaders, in order."""
        sources = []
        for number, step, kernel in self._kernels():
            with step.settings:
                source = step.backend.source(kernel.calls, kernel.outputs, kernel.scalars)
            if source:
                sources.append(f"// Kernel {number}: {_name(kernel)}\n{source}")
        return "\n".join(sources)


def joined(plans: Sequence[Plan]) -> Plan:
    """One plan that shows the kernels of several, which ran one after another."""
    if len(plans) == 1:
        return plans[0]
    return Plan([step for plan in plans for step in plan._steps], sum(plan._op_count for plan in plans))


class _Planner:
    """Rebuilds the calls of a signature on placeholders, and makes steps of them."""

    def __init__(self, signature: Signature, arguments: Arguments) -> None:
        blocks = [Data(shape, dtype, device) for shape, dtype, device, _ in signature.specs]
        self._slots = {data: slot for slot, data in enumerate(blocks)}
        self._scalars = {data for data, (*_, is_number) in zip(blocks, signature.specs, strict=True) if is_number}
        self._kept = [blocks[slot] for slot in signature.kept]
        self._numbers: dict[Call, int] = {}
        self._settings: dict[Call, tuple[bool, str]] = {}

        values: dict[Source, Value] = {}
        for number, (op, sources, first, count, pack, tuning) in enumerate(signature.entries):
            for slot, view in sources:
                values.setdefault((slot, view), Value(blocks[slot], None if view is None else arguments.layouts[view]))
            outputs = [Value(data) for data in blocks[first : first + count]]
            call = Call(op, [values[source] for source in sources], arguments.attrs[number], outputs)
            self._numbers[call] = number
            self._settings[call] = pack, tuning
        self._sources = {value: source for source, value in values.items()}

    def plan(self, fuse: bool) -> Plan:
        calls = without_dead_calls(list(self._numbers), self._kept)
        if fuse:
            fuser = Fuser(calls, self._kept, self._scalars, self._settings)
            steps = [self._step(groups, fuser.stored) for groups in side_by_side(fuser.groups, self._settings)]
        else:
            groups = [Group(backend_for(call), [call], position) for position, call in enumerate(calls)]
            steps = [self._step([group], _all_results) for group in groups]
        last_users = {slot: step for step in steps for slot, _ in (*step.writes, *step.reads)}
        for slot, step in last_users.items():
            step.frees.append(slot)
        return Plan(steps, len(self._numbers))

    def _step(self, groups: list[Group], stored: Callable[[Sequence[Call]], list[Data]]) -> Step:
        kernels = [FusedCalls(g.calls, _inputs(g.calls), stored(g.calls), self._scalars) for g in groups]
        backend = groups[0].backend
        pack, tuning = self._settings[groups[0].calls[0]]
        settings = Override(pack=pack, tuning=tuning)
        with settings:
            run = backend.prepare(*kernels[0]) if len(kernels) == 1 else backend.prepare_together(kernels)
        return Step(
            backend=backend,
            settings=settings,
            kernels=kernels,
            slots=self._slots,
            run=run,
            call_numbers=[self._numbers[call] for kernel in kernels for call in kernel.calls],
            reads=[self._sources[value] for kernel in kernels for value in kernel.inputs],
            writes=[(self._slots[data], data) for kernel in kernels for data in kernel.outputs],
        )


def _all_results(calls: Sequence[Call]) -> list[Data]:
    return [out.data for call in calls for out in call.outputs]


def _inputs(calls: Sequence[Call]) -> list[Value]:
    """What the calls read and do not make, once each."""
    made = set(_all_results(calls))
    return list(dict.fromkeys(value for call in calls for value in call.inputs if value.data not in made))


def new_plan(signature: Signature, arguments: Arguments, fuse: bool = True) -> Plan:
    """Plan a batch. The offsets and attributes in `arguments` serve only as examples."""
    return _Planner(signature, arguments).plan(fuse)


class _Cache:
    """The plans that were used last, within a bound on their number and on their calls in all."""

    def __init__(self) -> None:
        self.plans: dict[Signature, Plan] = {}
        self.by_age: collections.OrderedDict[Plan, Signature] = collections.OrderedDict()
        self.calls = 0

    def find(self, signature: Signature, arguments: Arguments) -> Plan:
        """The plan for a signature, which is made if there is none."""
        with lock:
            plan = self.plans.get(signature)
            if plan is None:
                plan = new_plan(signature, arguments)
                self._add(signature, plan)
            self.by_age.move_to_end(plan)
            return plan

    def _add(self, signature: Signature, plan: Plan) -> None:
        self.calls += len(signature.entries)
        while self.by_age and (len(self.by_age) >= MAX_CACHED_PLANS or self.calls > MAX_CACHED_CALLS):
            oldest = next(iter(self.by_age.values()))
            self.plans.pop(oldest, None)
            self.by_age.popitem(last=False)
            self.calls -= len(oldest.entries)
        self.by_age[plan] = signature
        self.plans[signature] = plan


cache = _Cache()
plan_for = cache.find
