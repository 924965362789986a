"""Running a model once, to list the calls that depend on its input. The model is left as it was."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from minigrad.core.dispatch import execute
from minigrad.core.dtypes import float32
from minigrad.core.op import Call
from minigrad.core.origin import Origin, current_origin
from minigrad.core.state import Override
from minigrad.core.value import CaptureError, Data, Value
from minigrad.gl.export.steps import steps_of
from minigrad.graph.queue import Batch, HeldQueue
from minigrad.graph.trace import Live
from minigrad.tape.base import TensorBase, is_tensor, wrap
from minigrad.tape.rehearsal import Rehearsal

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


class Step(NamedTuple):
    """A call, and what the user wrote to cause it."""

    call: Call
    origin: Origin


class Recording(HeldQueue):
    """The steps from `input` to `result`. Data that depends on the input is a variable, and any other is a constant.

    A call on constants alone is no step: it runs at once. Errors start with the name of the `caller`.
    """

    wants_plain_ops = True

    def __init__(self, caller: str, model: Callable[[Tensor], Tensor], n_inputs: int) -> None:
        super().__init__()
        self.caller = caller
        self.input = Data((1, n_inputs), float32, "cpu")
        self.input.batch = self.batch  # Every variable waits for this batch, so reading one leads to `run`.
        self.learned: set[Data] = set()  # The model's own floats, and the constants that come from them.
        self.steps: list[Step] = []
        try:
            self.result = self._call(model)
            self._expand_steps()
            self._drop_unused_steps()
        finally:
            # The model may have stored a variable somewhere, and reading that must say why it has no numbers.
            self.batch.failure = f"{caller} only lists what a model does"
            self.batch.close()

    def add(self, call: Call) -> None:
        """Hear of a call that the model makes."""
        self._add(Step(call, current_origin(call.op.name)))

    def run(self, batch: Batch) -> None:
        """Refuse to compute a variable that the model reads."""
        origin = current_origin()
        raise ValueError(
            f"{self.caller}: the model reads the numbers in a tensor that depends on its input, by {origin.name}: "
            f"choose with where(), and keep every shape fixed{origin.place}"
        )

    def _call(self, model: Callable[[Tensor], Tensor]) -> Value:
        trace = _ModelTrace(self)
        try:
            with Override(queue=self, trace=trace, before_change=trace.before_change, grad_enabled=False):
                y = model(wrap(Value(self.input)))
                if not is_tensor(y) or y.dtype != float32 or not y.numel():
                    raise ValueError(f"{self.caller}: the model must return one float32 tensor")
                return y._value
        except CaptureError as error:
            raise ValueError(f"{self.caller}: {error}") from error
        finally:
            trace.roll_back()

    def _add(self, step: Step) -> None:
        call = step.call
        if any(x.data.batch is self.batch for x in call.inputs):
            self.steps.append(step)
            for out in call.outputs:
                out.data.batch = self.batch
        else:
            self._compute(call)

    def _compute(self, call: Call) -> None:
        with Override(queue=None, trace=None):
            results = execute(call.op, list(call.inputs), call.attrs)
        for out, result in zip(call.outputs, results, strict=True):
            out.data.take_numbers(result.data)
            out.data.batch = None
        if any(x.data in self.learned for x in call.inputs):
            self.learned.update(out.data for out in call.outputs)

    def _expand_steps(self) -> None:
        recorded, self.steps = self.steps, []
        for step in recorded:
            self._add_expanded(step)

    def _add_expanded(self, step: Step) -> None:
        calls = steps_of(step.call)
        if calls is None:
            self._add(step)
            return
        for call in calls:
            self._add_expanded(Step(call, step.origin))

    def _drop_unused_steps(self) -> None:
        needed = {self.result.data}
        used = []
        for step in reversed(self.steps):
            if any(out.data in needed for out in step.call.outputs):
                needed.update(x.data for x in step.call.inputs)
                used.append(step)
        self.steps = used[::-1]


class _ModelTrace(Rehearsal):
    """A rehearsal in which the model's own tensors have their numbers, and nothing random can be drawn."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording = recording

    def touch(self, tensor: TensorBase) -> bool:
        cell = tensor._cell
        if tensor._born <= self.start and cell not in self.initial:
            cell.data.compute()
            self.initial[cell] = self.current[cell] = cell.data.share()
            if tensor.dtype.kind == "f":
                self._recording.learned.add(cell.data)
        return super().touch(tensor)

    def fetch(self, live: Live) -> list[Value]:
        origin = current_origin()
        raise ValueError(
            f"{self._recording.caller}: the model draws random numbers, by {origin.name}: "
            f"call model.eval() first, or draw them once and keep them in a buffer{origin.place}"
        )
