"""Plan: captured calls, fused and ready to run again on other data."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from minigrad.core.backend import Runner
from minigrad.core.cpu import cpu
from minigrad.core.dispatch import hooks, observed
from minigrad.core.op import Call
from minigrad.core.value import Data, Value
from minigrad.graph.fusion import Fuser, Group, without_dead_calls


@dataclass
class _Step:
    """One kernel. Data is known by its slot, a position in a list."""

    group: Group
    stored: list[Data]
    run: Runner
    inputs: list[Value]
    reads: list[int]
    writes: list[int]
    frees: list[int] = field(default_factory=list)  # Their buffers go back to the pool, for the next steps.

    @property
    def name(self) -> str:
        return "+".join(call.op.name for call in self.group.calls)


class Plan:
    """The kernels of a compiled function. `print` it for a table, and call `glsl` for its shaders."""

    def __init__(self, calls: Sequence[Call], inputs: list[Data], outputs: list[Data], numbers: set[Data], fuse: bool):
        self._captured = len(calls)
        calls = without_dead_calls(calls, outputs)
        used = dict.fromkeys([*inputs, *(x.data for call in calls for x in (*call.inputs, call.out)), *outputs])
        self._slot = {data: slot for slot, data in enumerate(used)}
        self._constants = [None if data.is_placeholder else data for data in used]
        self._scalars = numbers | {data for data in used if not data.shape and data.host is not None}
        self._outputs = [self._slot[data] for data in outputs]
        self._checks = [call for call in calls if call.op.check is not None]

        fuser = Fuser(calls, outputs, self._scalars, fuse)
        self._steps = [self._prepare(group, fuser.stored(group.calls)) for group in fuser.groups]
        last_use = {slot: step for step in self._steps for slot in step.reads}
        for slot in last_use.keys() - self._outputs:
            last_use[slot].frees.append(slot)
        self._backend = next((step.group.backend for step in self._steps if step.group.backend is not cpu), cpu)

    def _prepare(self, group: Group, stored: list[Data]) -> _Step:
        made = {call.out.data for call in group.calls}
        reads = list(dict.fromkeys(x for call in group.calls for x in call.inputs if x.data not in made))
        run = group.backend.prepare(group.calls, reads, stored, self._scalars)
        return _Step(
            group, stored, run, reads, [self._slot[x.data] for x in reads], [self._slot[data] for data in stored]
        )

    def _run(self, inputs: list[Data]) -> list[Data]:
        slots: list[Any] = inputs + self._constants[len(inputs) :]
        for call in self._checks:  # Bad labels that are on the host raise before anything runs.
            given = [slots[self._slot[x.data]] or x.data for x in call.inputs]
            call.op.check(*[Value(data, x.layout) for data, x in zip(given, call.inputs, strict=True)], **call.attrs)  # type: ignore[misc]
        self._backend.batch(lambda: self._run_steps(slots))
        return [slots[slot] for slot in self._outputs]

    def _run_steps(self, slots: list[Any]) -> None:
        for step in self._steps:
            inputs = [Value(slots[slot], x.layout) for slot, x in zip(step.reads, step.inputs, strict=True)]
            results = [data.placeholder() for data in step.stored]
            work = functools.partial(step.run, inputs, [call.attrs for call in step.group.calls], results)
            observed(step.name, step.group.backend.name, work, results) if hooks else work()
            for slot, data in zip(step.writes, results, strict=True):
                slots[slot] = data
            for slot in step.frees:
                slots[slot] = None

    def __len__(self) -> int:
        return len(self._steps)

    def __str__(self) -> str:
        lines = [f"{len(self)} kernels for {self._captured} ops"]
        for number, step in enumerate(self._steps):
            reads = [f"%{slot}" for slot in step.reads if self._constants[slot] not in self._scalars]
            writes = [f"%{slot} {data.shape}" for slot, data in zip(step.writes, step.stored, strict=True)]
            lines.append(
                f"{number:3} {step.group.backend.name:3} {', '.join(writes)} = {step.name}({', '.join(reads)})"
            )
        return "\n".join(lines)

    def glsl(self) -> str:
        """The source of every shader, in order."""
        return "\n".join(
            f"// Kernel {number}: {step.name}\n"
            + step.group.backend.source(step.group.calls, step.stored, self._scalars)
            for number, step in enumerate(self._steps)
            if step.group.backend.name == "gl"
        )
