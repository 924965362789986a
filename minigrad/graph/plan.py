"""Plan: the fused kernels for a batch of calls, and the signature that says which batches it serves."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from minigrad.core.backend import Backend, FusedCalls, Runner
from minigrad.core.cpu import cpu
from minigrad.core.dispatch import hooks, observed
from minigrad.core.display import Code, html_table
from minigrad.core.dtypes import DType
from minigrad.core.layout import Layout, Shape
from minigrad.core.op import Attrs, Op
from minigrad.core.state import Override, lock
from minigrad.core.value import Data, Value

# These are made for every deferred call, so they are plain tuples, which are quicker to make than records.
SlotSpec: TypeAlias = tuple[Shape, DType, str, bool]  # Shape, dtype, device, and whether it is a number on the host.
Source: TypeAlias = tuple[int, int | None]  # The slot of an input's data, and the number of its view if it has one.
Entry: TypeAlias = tuple[Op, tuple[Source, ...], int, int, bool, str]  # Op, inputs, first output, count, pack, tuning.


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

    def _summary(self) -> str:
        return f"{len(self)} kernels for {self._op_count} ops"

    def _rows(self) -> list[tuple[str, str, str, str, str]]:
        rows = []
        for number, step, kernel in self._kernels():
            reads = ", ".join(f"%{step.slots[x.data]}" for x in kernel.inputs if x.data not in kernel.scalars)
            writes = ", ".join(f"%{step.slots[data]} {data.shape}" for data in kernel.outputs)
            rows.append((str(number), step.backend.name, writes, _name(kernel), reads))
        return rows

    def __str__(self) -> str:
        lines = [self._summary()]
        for number, backend, writes, name, reads in self._rows():
            lines.append(f"{number:>3} {backend:3} {writes} = {name}({reads})")
        return "\n".join(lines)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        headings = "launch", "backend", "writes", "kernel", "reads"
        return html_table(self._summary(), headings, self._rows(), number_columns=1)

    def glsl(self) -> str:
        """The source of every kernel's shaders, in order."""
        sections = []
        for number, step, kernel in self._kernels():
            with step.settings:
                source = step.backend.source(kernel.calls, kernel.outputs, kernel.scalars)
            if source:
                title = f"Kernel {number}: {_name(kernel)}"
                sections.append((title, f"// {title}\n{source}"))
        return Code.from_sections(sections)


def joined(plans: Sequence[Plan]) -> Plan:
    """One plan that shows the kernels of several, which ran one after another."""
    if len(plans) == 1:
        return plans[0]
    return Plan([step for plan in plans for step in plan._steps], sum(plan._op_count for plan in plans))
