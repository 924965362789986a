"""What a node keeps under `keep_values`, for the picture of the tape: small values, and their gradients."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from minigrad.core.layout import Layout
from minigrad.core.op import Op
from minigrad.core.state import clock, state
from minigrad.core.value import Data, Value

if TYPE_CHECKING:
    from minigrad.tape.node import Edge, Node
    from minigrad.tensor import Tensor

MAX_ELEMENTS = 16

Place: TypeAlias = tuple[int, int]  # An edge, with the node's order in place of the node, so that it makes no cycle.


class Operand(NamedTuple):
    """An input or an output of a node, as it was when the node was recorded."""

    data: weakref.ref[Data]  # With the layout, it tells whether two operands are the same one.
    layout: Layout
    value: Value | None  # If it is small.


class Gradients:
    """The small gradients that one backward pass found."""

    def __init__(self, roots: Sequence[Edge]) -> None:
        self.order = next(clock)
        self.roots: list[Place] = [(node.order, position) for node, position in roots]
        self.values: dict[Place, Value] = {}

    def note(self, node: Node, grads: Sequence[Tensor | None]) -> None:
        """Keep the gradients of the outputs of one node."""
        for position, grad in enumerate(grads):
            value = None if grad is None else _if_small(grad._value)
            if value is not None:
                self.values[node.order, position] = value


@dataclass
class Kept:
    """The operands of one node, and what the latest backward pass that began there found."""

    inputs: list[Operand | None]  # None for an argument that is no tensor, or whose numbers are gone.
    outputs: list[Operand | None]
    gradients: Gradients | None = None


def is_keeping() -> bool:
    """Whether nodes keep their values now. Under a trace there are no numbers to keep."""
    return state.keep_values and state.trace is None


def operands(values: Sequence[Value | None]) -> list[Operand | None]:
    """The values as they are now."""
    return [None if x is None else Operand(weakref.ref(x.data), x.layout, _if_small(x)) for x in values]


def keep_call(op: Op, inputs: Sequence[Value], outputs: Sequence[Value]) -> Kept | None:
    """What to keep of an op that has just run."""
    if not is_keeping():
        return None
    first, *others = inputs
    may_be_overwritten = op.in_place and not first.data.is_shared
    return Kept(operands([None if may_be_overwritten else first, *others]), operands(outputs))


def keep_gradients(seeds: Sequence[tuple[Edge, Tensor]]) -> Gradients | None:
    """Where a backward pass notes its gradients, if it begins at a node that has kept its values."""
    for (node, _), _ in seeds:
        if node.kept is not None and state.trace is None:
            node.kept.gradients = Gradients([edge for edge, _ in seeds])
            return node.kept.gradients
    return None


def _if_small(value: Value) -> Value | None:
    if value.size > MAX_ELEMENTS:
        return None
    value.data.share()  # So that a later write makes a copy.
    return value
