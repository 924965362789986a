"""Exchanging tensors with other libraries through DLPack. Both ways it is a copy, in the host's memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad.ops.creation import tensor
from minigrad.tape.operands import without_pytorch
from minigrad.tensor import Tensor

__all__ = ["from_dlpack", "to_dlpack"]


class _Capsule:
    """NumPy takes a capsule only from an object that offers it."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule


def from_dlpack(ext_tensor: Any, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A copy of an array of another library, or of what a DLPack capsule holds."""
    if copy is False:
        raise BufferError("from_dlpack: a tensor cannot share memory with another library: leave out copy=False")
    source = _Capsule(ext_tensor) if type(ext_tensor).__name__ == "PyCapsule" else without_pytorch(ext_tensor)
    if not hasattr(source, "__dlpack__"):
        raise TypeError(f"from_dlpack: a {type(ext_tensor).__name__} does not support DLPack: use tensor()")
    return tensor(np.from_dlpack(source), device=device)


def to_dlpack(tensor: Tensor) -> Any:
    """A DLPack capsule with a copy of the numbers. Most libraries also take the tensor itself."""
    return tensor.__dlpack__()
