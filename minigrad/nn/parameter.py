"""The kind of tensor that a module trains."""

from __future__ import annotations

from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor


class Parameter(Tensor):
    """A tensor that a module lists in `parameters()`. It is a leaf that shares the numbers of `data`."""

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        if data is not None and not is_tensor(data):
            raise TypeError(f"Parameter: expected a tensor, got {type(data).__name__}: use minigrad.tensor()")
        self._become(Tensor() if data is None else data.detach())
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
