"""Node, one entry of the tape."""

from __future__ import annotations

import traceback
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from minigrad.core.state import state
from minigrad.core.value import Value
from minigrad.graph.trace import clock

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

_PACKAGE = Path(__file__).parents[1]


class Node:
    """Stands for one tensor in the backward pass. A plain Node is a leaf; subclasses pass the gradient on.

    A node holds values, never tensors: so later writes cannot corrupt it, and the tape has no cycles.
    """

    name = "leaf"
    parents: Sequence[Node | None] = ()
    saved: dict[Any, Value] | None = None  # Emptied by a backward pass that does not retain the graph.
    is_freed = False
    keeper: weakref.ref[Tensor] | None = None  # The tensor whose `grad` receives this gradient.
    hooks: dict[object, Callable[[Tensor], Tensor | None]] | None = None
    origin = ""

    def __init__(self, out: Value | None) -> None:
        self.order = next(clock)
        self.described = None if out is None else (out.shape, out.dtype, out.data.device)
        if state.detect_anomaly:
            self.origin = users_line(traceback.extract_stack())

    def backward(self, grad: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        """The gradients of the parents, at least of the wanted ones."""
        return ()

    def __repr__(self) -> str:
        return f"<{self.name}>"


def reachable(roots: Sequence[Node | None]) -> list[Node]:
    """The nodes behind `roots`, oldest first, so that each comes after its parents."""
    found = {root for root in roots if root is not None}
    stack = list(found)
    while stack:
        for parent in stack.pop().parents:
            if parent is not None and parent not in found:
                found.add(parent)
                stack.append(parent)
    return sorted(found, key=lambda node: node.order)


def users_line(frames: traceback.StackSummary) -> str:
    """The innermost of `frames` that is outside minigrad, as Python would print it."""
    outside = [frame for frame in frames if _PACKAGE not in Path(frame.filename).parents]
    return traceback.format_list(outside[-1:])[0].strip() if outside else "(inside minigrad)"
