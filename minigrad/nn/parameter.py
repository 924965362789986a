"""The kind of tensor that a module trains."""

from __future__ import annotations

import weakref
from collections.abc import Iterable

from minigrad.tape.base import is_tensor
from minigrad.tape.node import Node, grad_owner
from minigrad.tensor import Tensor

_leaves: weakref.WeakSet[Node] = weakref.WeakSet()  # Those of parameters. They may outlive the parameter itself.


class Parameter(Tensor):
    """A tensor that a module lists in `parameters()`. It is a leaf that shares the numbers of `data`."""

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        if data is not None and not is_tensor(data):
            raise TypeError(f"Parameter: expected a tensor, got {type(data).__name__}: use minigrad.tensor()")
        self._become(Tensor() if data is None else data.detach())
        self.requires_grad = requires_grad
        if self._edge is not None:
            _leaves.add(self._edge[0])

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def is_stray_copy(tensor: Tensor, own: Iterable[Parameter]) -> bool:
    """Whether a tensor is a converted copy of a parameter that is not among `own`."""
    edge = tensor._history()
    while edge is not None and edge[0].name == "transfer":
        edge = edge[0].parents[0]
    if edge is None or edge[0] not in _leaves:
        return False
    source = grad_owner(edge)
    return not any(source is parameter for parameter in own)
