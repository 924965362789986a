"""The safety net of a replay: when the Python runs again, it must ask for the kernels that were being replayed."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.recording import Recording
from minigrad.compiler.trees import outline, tensors_in
from minigrad.core.layout import Layout, contiguous
from minigrad.core.op import Attrs
from minigrad.core.value import Data, Value
from minigrad.tape.base import Cell


class Operand(NamedTuple):
    """One input of a kernel, or one result of the call."""

    origin: Any  # The cell that it is read from, the text that names its place in the call, or None for a constant.
    data: Data | None  # Its numbers, if they exist before the call.
    layout: Layout

    def equals(self, other: Operand) -> bool:
        """Whether a kernel would read the same numbers from both."""
        if self.origin != other.origin or self.layout != other.layout:
            return False
        return self.origin is not None or self._array().tobytes() == other._array().tobytes()

    def _array(self) -> Any:
        assert self.data is not None
        return Value(self.data, self.layout).array()

    def beside(self, other: Operand) -> str:
        """Its text. If the other's is the same, as it may be for long ones, then the first number that differs."""
        if str(self) != str(other) or self.data is None or self.layout.shape != other.layout.shape:
            return str(self)
        differing = np.argwhere(self._array() != other._array()).tolist()
        return f"{self._array()[tuple(differing[0])]} at {differing[0]}" if differing else str(self)

    def __str__(self) -> str:
        if self.data is None:
            return f"{self.origin}, of shape {self.layout.shape} at offset {self.layout.offset}"
        numbers = " ".join(np.array2string(self._array(), separator=", ", threshold=6, edgeitems=2).split())
        return f"the tensor {numbers}" if self.origin is not None else numbers


class Kernel(NamedTuple):
    """One call of an op."""

    name: str
    operands: list[Operand]
    attrs: Attrs


class Listing:
    """What a recording would do on the sources that have these cells, in a form that can be compared."""

    def __init__(self, recording: Recording, cells: Sequence[Cell | None]) -> None:
        self.recording = recording
        slots = recording.slots
        self._origins: dict[int, tuple[Any, Data | None]] = {}
        for slot, data in slots.constants.items():
            self._origins[slot] = None, data
        for slot, position in slots.cells_read.items():
            self._origins[slot] = _read_from(cells[position])
        for number, slot in enumerate(slots.live_numbers):
            self._origins[slot] = f"live number {number}", None

        self.kernels = []
        for number, (op, sources, first, count, *_) in enumerate(recording.signature.entries):
            self.kernels.append(
                Kernel(op.name, [self._operand(*source) for source in sources], recording.attrs[number])
            )
            for output in range(count):
                self._origins[first + output] = f"result {output} of op {number} ({op.name})", None
        self.results = [self._operand(slot, None) for slot in slots.results.values()]
        self.statements = [live.statement for live in recording.lives if live.statement]

        self.returned: list[tuple[Operand, bool]] = []  # Each tensor, and whether it requires grad.
        if recording.template is not None:
            for x in tensors_in(recording.template.result):
                if x._cell.data in slots.results:
                    origin = self._origins[slots.results[x._cell.data]]
                else:
                    origin = _read_from(cells[recording.template.position_of(x._cell)])
                self.returned.append((Operand(*origin, x._layout), x.requires_grad))

    def _operand(self, slot: int, view: int | None) -> Operand:
        shape, *_ = self.recording.signature.specs[slot]
        layout = contiguous(shape) if view is None else self.recording.layouts[view]
        return Operand(*self._origins[slot], layout)


def _read_from(cell: Cell | None) -> tuple[Any, Data | None]:
    return cell, None if cell is None else cell.data


def refuse_difference(replayed: Listing, fresh: Listing, with_results: bool) -> None:
    """Raise RuntimeError if a fresh run of the Python asks for other work than a replay would do."""
    difference = next(_differences(replayed, fresh, with_results), None)
    if difference is not None:
        first, now = replayed.recording.call_number, fresh.recording.call_number
        raise RuntimeError(
            f"compile: a replay differs from eager: {difference}. Python state that the function reads has changed "
            f"between calls {first} and {now}, and a replay freezes it: pass it as an argument or keep it in a tensor, "
            "or leave out replay=True"
        )


def _differences(replayed: Listing, fresh: Listing, with_results: bool) -> Iterator[str]:
    for number, (old, new) in enumerate(itertools.zip_longest(replayed.kernels, fresh.kernels)):
        if old is None or new is None or old.name != new.name:
            yield f"op {number} was {_name(old)}, and is now {_name(new)}"
            return
        for name, value in old.attrs.items():
            if outline(value, []) != outline(new.attrs.get(name), []):
                yield f"{old.name} had {name}={value!r}, and now has {name}={new.attrs.get(name)!r}"
        for before, now in zip(old.operands, new.operands, strict=False):
            if not before.equals(now):
                yield f"{old.name} read {before.beside(now)}, and now reads {now.beside(before)}"

    for ran, runs in itertools.zip_longest(replayed.statements, fresh.statements, fillvalue="nothing more"):
        if ran != runs:
            yield f"it ran {ran}, and now runs {runs}"
    if fresh.recording.template is None or replayed.recording.template is None:
        return
    for before, now in itertools.zip_longest(replayed.results, fresh.results):
        if before is None or now is None or not before.equals(now):
            yield f"it left behind {before or 'nothing more'}, and now leaves {now or 'nothing more'}"
    if len(replayed.returned) != len(fresh.returned):
        yield f"it returned {len(replayed.returned)} tensors, and now returns {len(fresh.returned)}"
    for (before, was_recorded), (now, is_recorded) in zip(replayed.returned, fresh.returned, strict=False):
        if not before.equals(now):
            yield f"it returned {before.beside(now)}, and now returns {now.beside(before)}"
        if was_recorded != is_recorded:
            yield f"a result had requires_grad={was_recorded}, and now has requires_grad={is_recorded}"
    old_result, new_result = replayed.recording.template.result, fresh.recording.template.result
    if with_results and outline(old_result, []) != outline(new_result, []):
        yield "it returns other Python values"


def _name(kernel: Kernel | None) -> str:
    return "missing" if kernel is None else kernel.name
