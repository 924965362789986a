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
        follows_spent = any(parent in spent for parent, _ in filter(None, node.parents))
        if node.is_freed or follows_spent or (node.was_root and node.parents):
            spent.add(node)
    for tensor in recorded:
        if tensor.grad_fn in spent:
            tensor.detach_()
