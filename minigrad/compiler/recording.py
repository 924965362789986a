"""Recording: one captured call, with what it takes to do the same again without running its Python."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from minigrad.compiler.checking import run_checked
from minigrad.compiler.guard import Guard
from minigrad.compiler.template import Template
from minigrad.core.layout import Layout
from minigrad.core.op import Attrs
from minigrad.core.value import Data, Value
from minigrad.graph.plan import Arguments, Plan, Signature
from minigrad.graph.trace import Live, restore


@dataclass
class Slots:
    """Where a replay finds the inputs of its plan, and where the results go. Sources are known by position."""

    cells_read: dict[int, int] = field(default_factory=dict)  # From a slot to the source whose cell fills it.
    live_numbers: list[int] = field(default_factory=list)  # The slots of what the live functions give, in order.
    constants: dict[int, Data] = field(default_factory=dict)  # What the Python made, which is frozen.
    results: dict[Data, int] = field(default_factory=dict)  # The slot of each placeholder here and in the template.
    cells_written: dict[int, Data] = field(default_factory=dict)  # From a source to the placeholder of its new data.
    cells_viewed: set[int] = field(default_factory=set)  # The sources of which the call leaves a view behind.


@dataclass(eq=False)
class Recording:
    """A guard that says when it holds, a plan for its kernels, and a template of what it leaves behind."""

    call_number: int
    guard: Guard
    lives: list[Live]
    slots: Slots
    signature: Signature
    layouts: list[Layout]
    attrs: list[Attrs]
    plan: Plan
    template: Template | None
    obstacle: str  # Why it cannot be replayed, if so.

    def __post_init__(self) -> None:
        self.next_check = 2 ** self.call_number.bit_length()  # The Python runs again at the next power of two.
        entries = zip(self.signature.entries, self.attrs, strict=True)
        self._checks = [(op.check, sources, attrs) for (op, sources, *_), attrs in entries if op.check is not None]

    def replay(self, sources: list[Any]) -> Any:
        """Do to these sources what the function would, and return what it would. If that fails, nothing changes."""
        assert self.template is not None
        snapshots = [(entries, dict(entries)) for live in self.lives for entries in live.changes]
        try:
            blocks = self._blocks(sources)
            results = {placeholder: blocks[slot] for placeholder, slot in self.slots.results.items()}
            self.run(blocks, check=False)
        except BaseException:
            for entries, snapshot in snapshots:
                restore(entries, snapshot)
            raise
        for position, placeholder in self.slots.cells_written.items():
            sources[position]._cell.data = results[placeholder]
        return self.template.apply(sources, results)

    def _blocks(self, sources: list[Any]) -> list[Any]:
        """The plan's inputs as they are now, and new placeholders for its results."""
        slots = self.slots
        blocks: list[Any] = [None] * len(self.signature.specs)
        for slot, data in slots.constants.items():
            blocks[slot] = data
        for slot, position in slots.cells_read.items():
            blocks[slot] = sources[position]._cell.data
        numbers = [value.data for live in self.lives for value in live.function()]
        for slot, data in zip(slots.live_numbers, numbers, strict=True):
            blocks[slot] = data
        for placeholder, slot in slots.results.items():
            if blocks[slot] is None:
                blocks[slot] = placeholder.placeholder()
            if placeholder.is_shared:
                blocks[slot].share()
        return blocks

    def run(self, blocks: list[Any], check: bool) -> None:
        """Run the plan. A bad label that is on the host raises before any kernel runs."""
        for slot in self.slots.cells_read:
            if blocks[slot].batch is not None:  # Another thread has deferred it.
                blocks[slot].compute()
        for op_check, sources, attrs in self._checks:
            op_check(*[self._value(blocks, slot, view) for slot, view in sources], **attrs)
        arguments = Arguments(blocks, self.layouts, self.attrs)
        if check:
            run_checked(self.plan, self.signature, arguments)
        else:
            self.plan._run(arguments)

    def _value(self, blocks: list[Any], slot: int, view: int | None) -> Value:
        shape, dtype, device, _ = self.signature.specs[slot]
        return Value(blocks[slot] or Data(shape, dtype, device), None if view is None else self.layouts[view])
