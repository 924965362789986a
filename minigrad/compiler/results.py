"""What a compiled call does to its results: a loss whose backward pass has run comes back detached."""

from __future__ import annotations

from typing import Any

from minigrad.compiler.trees import tensors_in
from minigrad.tape.node import Node, ancestors


def detach_spent(results: Any, start: int) -> None:
    """Take each result that was made since `start` off the tape, if a backward pass has used up its part of it."""
    recorded = [tensor for tensor in tensors_in(results) if tensor._born > start and not tensor.is_leaf]
    spent: set[Node] = set()
    for node in ancestors([tensor._edge for tensor in recorded], newer_than=start):
        if node.parents and _is_spent(node, spent, start):
            spent.add(node)
    for tensor in recorded:
        if tensor.grad_fn in spent:
            tensor.detach_()


def _is_spent(node: Node, spent: set[Node], start: int) -> bool:
    """Whether nothing is left of a node that a later backward pass could want. `spent` has the older ones."""
    parents = [parent for parent, _ in filter(None, node.parents)]
    if not node.was_walked:  # As in `2 * loss`. In `loss + penalty`, the penalty may still need its gradient.
        return spent.issuperset(parents)
    is_first_op = all(parent.order < start or not parent.parents for parent in parents)
    return node.is_freed or is_first_op or not spent.isdisjoint(parents)
