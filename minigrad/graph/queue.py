"""The queue of deferred kernels. It is the one mechanism behind `compile`, a fused backward pass and the optimizers.

While a thread has a queue, `execute` adds calls to it instead of running them. Their results are placeholders, which
tensors and the tape hold just as they would hold numbers. When numbers are needed, the calls so far are flushed:
their signature finds a fused plan, and the plan fills the placeholders that anything still refers to.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from minigrad.core.backend import BACKENDS
from minigrad.core.layout import Layout
from minigrad.core.op import Attrs, Call, Op, Registry
from minigrad.core.state import Override, lock, state
from minigrad.core.value import NEEDS_NUMBERS, CaptureError, Data, Value
from minigrad.graph.plan import Arguments, Entry, Plan, Signature, SlotSpec
from minigrad.graph.planner import plan_for

if TYPE_CHECKING:
    from minigrad.tape.base import Cell

Result = TypeVar("Result")

# A long loop is flushed now and then, because a batch keeps its inputs alive and takes time to plan.
MAX_CALLS = 2048
MAX_INPUT_BYTES = 2**28
MIN_CALLS = 32  # A short chain is worth fusing, however large its inputs are.


class Batch:
    """Calls that are flushed together, once. It knows each block of data by a number, its slot."""

    def __init__(self, queue: Queue) -> None:
        self.is_open = True
        self.is_full = False
        self.failure = "its kernel was interrupted"
        self.inputs: dict[Data, int] = {}
        self.rebound: dict[Cell, Data] = {}  # What each cell held before it was written to.
        self.undo: list[Callable[[], object]] = []
        self._queue: Queue | None = queue
        self._specs: list[SlotSpec] = []
        self._entries: list[Entry] = []
        self._attrs: list[Attrs] = []
        self._layouts: list[Layout] = []
        self._view_numbers: dict[int, int] = {}  # By the id of the layout, so that offsets do not affect them.
        self._results: list[weakref.ref[Data]] = []  # Weak, to see which results nothing else refers to.
        self._input_bytes = 0

    def add(self, call: Call) -> None:
        """Note a call, and make its outputs lead here."""
        sources = []
        for value in call.inputs:
            data = value.data
            slot = data.slot if data.batch is self else self.slot_of(data)
            sources.append((slot, None if value.layout is data.layout else self._view_number(value.layout)))
        specs = self._specs
        self._entries.append((call.op, tuple(sources), len(specs), len(call.outputs), state.pack, state.tuning))
        self._attrs.append(call.attrs)
        for out in call.outputs:
            data = out.data
            data.batch, data.slot = self, len(specs)
            specs.append((data.shape, data.dtype, data.device, False))
            self._results.append(weakref.ref(data))
        count = len(self._entries)
        self.is_full = count >= MAX_CALLS or (count >= MIN_CALLS and self._input_bytes > MAX_INPUT_BYTES)

    def _view_number(self, layout: Layout) -> int:
        number = self._view_numbers.setdefault(id(layout), len(self._layouts))
        if number == len(self._layouts):
            self._layouts.append(layout)
        return number

    def slot_of(self, data: Data) -> int:
        """The slot of a result of these calls, or of other data, which then becomes an input."""
        if data.batch is self:
            return data.slot
        slot = self.inputs.get(data)
        if slot is None:
            if data.batch is not None:  # Another thread's.
                data.compute()
            slot = len(self._specs)
            self._specs.append((data.shape, data.dtype, data.device, data.is_number))
            self.inputs[data] = slot
            data.readers += 1
            self._input_bytes += data.size * data.dtype.itemsize
        return slot

    def flush(self) -> None:
        """Run the calls, unless that has been tried already."""
        with lock:
            if self.is_open and self._queue is not None:
                self._queue.run(self)

    def close(self) -> tuple[Signature, Arguments, list[Data]]:
        """Take no more calls. Returns what finds a plan, what to run it on, and the results that are still wanted."""
        self.is_open, self._queue = False, None
        blocks: list[Data | None] = [None] * len(self._specs)
        for data, slot in self.inputs.items():
            blocks[slot] = data
            data.readers -= 1
        self.inputs = {}  # So that the plan can free each one after its last use.
        results = [reference() for reference in self._results]
        wanted = [data for data in results if data is not None]
        for data in wanted:
            blocks[data.slot] = data
        signature = Signature(
            entries=tuple(self._entries),
            specs=tuple(self._specs),
            views=tuple([(layout.shape, layout.strides) for layout in self._layouts]),
            kept=tuple([data.slot for data in wanted]),
            version=Registry.version,
        )
        return signature, Arguments(blocks, self._layouts, self._attrs), wanted

    def succeed(self, results: list[Data]) -> None:
        """Let go of the results, which are now filled, and of the numbers that they replaced."""
        self.rebound.clear()
        self.undo.clear()
        for data in results:
            data.batch = None

    def abandon(self, error: BaseException) -> None:
        """Undo the writes that counted on these calls. A result that was not computed raises when it is read."""
        if self.is_open:
            self.close()
        self.failure = f"an earlier error stopped its kernel ({type(error).__name__}: {error})"
        for cell, data in self.rebound.items():
            cell.data = data
        with Override(queue=None):  # Undoing an assignment is an assignment too, which must not be undone.
            for undo in reversed(self.undo):
                undo()
        self.rebound.clear()
        self.undo.clear()


class Queue:
    """Where one thread's calls wait. `plans` are those that have run for it so far."""

    wants_plain_ops = False  # Its calls become the text of one shader, in which no whole program can stand.

    def __init__(self) -> None:
        self.plans: list[Plan] = []
        self._batch: Batch | None = None

    @property
    def batch(self) -> Batch:
        """The batch that takes the next call."""
        if self._batch is None or not self._batch.is_open:
            self._batch = Batch(self)
        return self._batch

    def add(self, call: Call) -> None:
        """Defer a call."""
        with lock:  # Another thread flushes the batch if it reads one of the results.
            batch = self.batch
            batch.add(call)
            if batch.is_full:
                self.flush()

    def add_view(self, op: Op, inputs: Sequence[Value], attrs: Attrs, outputs: Sequence[Value]) -> None:
        """Hear of a view. It runs no kernel, so a plan has no use for it."""

    def can_overwrite(self, data: Data) -> bool:
        """Whether a deferred call may write over `data`. A plan keeps its own reads before the write."""
        own_readers = 1 if data in self.batch.inputs else 0
        return data.readers == own_readers

    def flush(self) -> None:
        """Run the calls that are waiting."""
        if self._batch is not None:
            self._batch.flush()

    def run(self, batch: Batch) -> None:
        """Run a batch, and fill its results."""
        try:
            signature, arguments, wanted = batch.close()
            if signature.entries:
                plan = plan_for(signature, arguments)
                self.run_plan(plan, signature, arguments)
                self.plans.append(plan)
        except BaseException as error:
            batch.abandon(error)
            raise
        batch.succeed(wanted)

    def run_plan(self, plan: Plan, signature: Signature, arguments: Arguments) -> None:
        """Run the plan of a batch."""
        plan._run(arguments)


class HeldQueue(Queue):
    """A queue that is never flushed: its calls are wanted as a whole, and only run when its owner says so."""

    def can_overwrite(self, data: Data) -> bool:
        """Only the calls' own results, since every later run needs the inputs as they are."""
        return data.batch is self.batch

    def flush(self) -> None:
        """Leave the calls waiting."""

    def run(self, batch: Batch) -> None:
        """Refuse to compute a result that is being read."""
        raise CaptureError(NEEDS_NUMBERS)


def on_failure(undo: Callable[[], object]) -> None:
    """Call `undo` if the kernels that this thread has deferred fail."""
    if state.queue is not None:
        state.queue.batch.undo.append(undo)


def wants_plain_ops() -> bool:
    """Whether to compose a function from simple ops, although it has a faster kernel: `kernel` and `to_glsl` do."""
    return state.queue is not None and state.queue.wants_plain_ops


def can_defer() -> bool:
    """Whether this thread may start a queue. It has only one, and the debugging modes must see each kernel run."""
    return state.queue is None and not (state.detect_anomaly or state.in_float64 or state.strict)


def deferring(queue: Queue, work: Callable[[], Result]) -> Result:
    """Do `work` with its kernels deferred, and then run them. They also run if it raises, as they would have."""
    try:
        state.queue = queue
        return work()
    finally:
        state.queue = None
        queue.flush()


def fusing(device: str, work: Callable[[], Result]) -> Result:
    """Do `work`, and defer its kernels if the device can fuse them."""
    if BACKENDS[device].fuses and can_defer():
        return deferring(Queue(), work)
    return work()
