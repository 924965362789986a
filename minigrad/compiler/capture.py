"""Capture: a call whose Python has run on placeholders. It makes a Recording, and then runs its own kernels."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from minigrad.compiler.copier import UnrepeatableError
from minigrad.compiler.guard import Guard
from minigrad.compiler.recording import Recording, Slots
from minigrad.compiler.results import detach_spent
from minigrad.compiler.template import Template
from minigrad.compiler.trees import tensors_in
from minigrad.core.state import lock
from minigrad.core.value import Data
from minigrad.graph.planner import plan_for
from minigrad.graph.queue import Batch
from minigrad.graph.trace import KEYS, Trace, look_up
from minigrad.tensor import Tensor


class Capture:
    """Nothing is computed, and no cell from before the call has changed, until `finish`."""

    def __init__(
        self,
        trace: Trace,
        batch: Batch,
        arguments: list[Tensor],
        result: Any,
        call_number: int,
        lasting: Container[int],
    ) -> None:
        self._trace, self._batch = trace, batch
        self._slots = Slots()
        stored = [look_up(entries, key) for entries, key, _ in trace.changed_entries() if key is not KEYS]
        detach_spent([result, stored], trace.start)
        grads = [tensor._grad for tensor, before in trace.touched.values() if tensor._grad is not before.get("_grad")]
        for tensor in tensors_in([result, stored, grads]):
            trace.touch(tensor)  # It may be one from before, which the call only passed on.

        guard = Guard(trace, arguments, lasting)
        sources = guard.take_captured()
        self.cells = [None if source is None else source.before["_cell"] for source in sources]
        positions = {cell: position for position, cell in enumerate(self.cells)}

        for cell, placeholder in trace.initial.items():
            self._slots.cells_read[batch.slot_of(placeholder)] = positions[cell]
            if trace.current[cell] is not placeholder:
                self._slots.cells_written[positions[cell]] = self._result(trace.current[cell])
        made = [x for x in tensors_in(result) if id(x) not in trace.touched]
        redirected = [x for x, before in trace.touched.values() if x._cell is not before["_cell"]]
        viewers = [*made, *redirected, *tensors_in([stored, grads])]
        self._slots.cells_viewed = {positions[x._cell] for x in viewers if x._cell in positions}
        self._slots.live_numbers = [batch.slot_of(number) for number in trace.live_numbers]

        template, obstacle = None, trace.obstacle
        try:
            template = Template(trace, sources, result, self._result)
        except UnrepeatableError as error:
            obstacle = str(error)

        replaced = {*self._slots.cells_read, *self._slots.live_numbers}
        self._slots.constants = {slot: data.share() for data, slot in batch.inputs.items() if slot not in replaced}
        signature, self._arguments, self._wanted = batch.close()
        self.recording = Recording(
            call_number=call_number,
            guard=guard,
            lives=trace.lives,
            slots=self._slots,
            signature=signature,
            layouts=self._arguments.layouts,
            attrs=self._arguments.attrs,
            plan=plan_for(signature, self._arguments),
            template=template,
            obstacle=obstacle,
        )

    def _result(self, data: Data) -> Data:
        """A placeholder of the recording's own for data that the call leaves behind."""
        placeholder = data.placeholder()
        # An input that is handed on has two owners.
        placeholder.is_shared = data.is_shared or data.batch is not self._batch
        self._slots.results[placeholder] = self._batch.slot_of(data)
        return placeholder

    def finish(self, check: bool) -> None:
        """Run the kernels on the real tensors, and fill the placeholders that the call has left everywhere."""
        trace = self._trace
        with lock:
            real = {placeholder: cell.data for cell, placeholder in trace.initial.items()}
            blocks = [None if data is None else real.get(data, data) for data in self._arguments.blocks]
            self.recording.run(blocks, check)
            self._batch.succeed(self._wanted)
            for placeholder, data in real.items():
                placeholder.take_numbers(data.share())
            for cell, data in trace.current.items():
                if data is not trace.initial[cell]:
                    cell.data = data
