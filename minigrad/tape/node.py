"""Node, one entry of the tape, and Edge, one output of a node."""

from __future__ import annotations

import traceback
import weakref
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from minigrad.core.state import clock, state
from minigrad.core.value import Spec, Value

if TYPE_CHECKING:
    from minigrad.tape.kept import Kept
    from minigrad.tensor import Tensor

Edge: TypeAlias = tuple["Node", int]  # A node, and a position among its outputs.
GradientHooks: TypeAlias = dict[object, Callable[["Tensor"], "Tensor | None"]]

_PACKAGE = Path(__file__).parents[1]


class Node:
    """One step of the backward pass. A plain Node stands for a leaf; subclasses pass gradients on to their parents.

    A node holds values, never tensors. So a later write cannot corrupt it, and the tape has no cycles.
    """

    name = "leaf"
    parents: Sequence[Edge | None] = ()  # For each input, where it came from if it requires grad.
    saved: dict[Any, Value] | None = None
    runs_any_code = False  # Its `backward` is the user's, and may do more than call ops.
    is_freed = False  # A backward pass has dropped what it had saved.
    was_walked = False  # A backward pass has gone through it, and did not retain the graph.
    is_compiled = False  # It was recorded in a compiled call, so a backward pass through it is fused.
    grad_owners: dict[int, weakref.ref[Tensor]] | None = None  # By output: the tensor whose `grad` gets the gradient.
    hooks: dict[int, GradientHooks] | None = None  # By output.
    kept: Kept | None = None  # Under `keep_values`.
    origin = ""  # The user's line, under `detect_anomaly`.

    def __init__(self, outputs: Sequence[Value]) -> None:
        self.order = next(clock)
        self.specs: list[Spec] = [(out.shape, out.dtype, out.data.device) for out in outputs]
        if state.detect_anomaly:
            self.origin = users_line(traceback.extract_stack())

    def backward(self, grads: Sequence[Tensor | None], wanted: Sequence[bool]) -> Sequence[Tensor | None]:
        """From the gradients of the outputs, those of the parents: at least of the wanted ones."""
        return ()

    def __repr__(self) -> str:
        return f"<{self.name}>"


def grad_owner(edge: Edge) -> Tensor | None:
    """The tensor whose `grad` receives the gradient along `edge`, if there is one and it is still alive."""
    node, position = edge
    reference = node.grad_owners.get(position) if node.grad_owners else None
    return None if reference is None else reference()


def set_grad_owner(edge: Edge, tensor: Tensor | None) -> None:
    """Send the gradient along `edge` to the `grad` of a tensor, or to none."""
    node, position = edge
    owners = dict(node.grad_owners or {})
    if tensor is None:
        owners.pop(position, None)
    else:
        owners[position] = weakref.ref(tensor)
    node.grad_owners = owners


def ancestors(roots: Iterable[Edge | None], stop_at: Container[Edge] = (), newer_than: int = -1) -> list[Node]:
    """The nodes of `roots` and all nodes behind them, oldest first, so that each comes after its parents."""
    found: dict[int, Node] = {}
    edges = list(roots)
    while edges:
        edge = edges.pop()
        if edge is None or edge in stop_at:
            continue
        node, _ = edge
        if node.order not in found and node.order > newer_than:
            found[node.order] = node
            edges += node.parents
    return [found[order] for order in sorted(found)]


def users_line(frames: traceback.StackSummary) -> str:
    """The innermost of `frames` that is outside minigrad, as Python would print it."""
    outside = [frame for frame in frames if _PACKAGE not in Path(frame.filename).parents]
    return traceback.format_list(outside[-1:])[0].strip() if outside else "(inside minigrad)"
