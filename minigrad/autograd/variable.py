"""`Variable`, from the days when PyTorch's tensors had no gradients."""

from __future__ import annotations

import warnings
from typing import Any

from minigrad.tape.base import is_tensor


class _AnyTensor(type):
    def __instancecheck__(cls, thing: Any) -> bool:
        return is_tensor(thing)


class Variable(metaclass=_AnyTensor):
    """Gives a leaf tensor that shares the numbers of `data`. Every tensor counts as an instance."""

    def __new__(cls, data: Any, requires_grad: bool = False, volatile: bool = False) -> Any:
        """The tensor."""
        if not is_tensor(data):
            raise TypeError(f"Variable: expected a tensor, got {type(data).__name__}: use minigrad.tensor()")
        if volatile:
            warnings.warn("Variable: volatile has no effect, as in PyTorch: use no_grad()", stacklevel=2)
        return data.detach().requires_grad_(requires_grad)
