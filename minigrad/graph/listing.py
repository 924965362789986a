"""Graph: the calls of a function as a list, for tools that read them and run nothing."""

from __future__ import annotations

from collections.abc import Sequence

from minigrad.core.op import Attrs, Call, Op
from minigrad.core.value import Data, Value
from minigrad.graph.queue import HeldQueue
from minigrad.graph.trace import Trace


class Graph(HeldQueue):
    """The calls of a traced function, views included."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.trace = Trace()

    @property
    def kernels(self) -> list[Call]:
        """The calls that are not views."""
        return [call for call in self.calls if not call.op.is_view]

    def add(self, call: Call) -> None:
        """List a call."""
        self.calls.append(call)

    def add_view(self, op: Op, inputs: Sequence[Value], attrs: Attrs, outputs: Sequence[Value]) -> None:
        """List a view. Its outputs are other layouts over the data of its input."""
        self.calls.append(Call(op, inputs, attrs, outputs))

    def can_overwrite(self, data: Data) -> bool:
        """Only the calls' own results."""
        return data.is_placeholder
