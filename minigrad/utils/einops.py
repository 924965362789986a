"""einops for minigrad's tensors, and its layers. It is imported as soon as both libraries are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from einops._backends import AbstractBackend
from einops.layers import RearrangeMixin, ReduceMixin

from minigrad.nn import Module
from minigrad.ops.creation import arange, from_numpy
from minigrad.ops.linalg.einsum import einsum
from minigrad.ops.shape.join import cat, stack
from minigrad.tensor import Tensor

__all__ = ["Rearrange", "Reduce"]


class Rearrange(RearrangeMixin, Module):
    """`einops.rearrange`, as a layer."""

    def forward(self, input: Tensor) -> Any:
        """Apply the pattern."""
        return self._apply_recipe(input)  # type: ignore[no-untyped-call]


class Reduce(ReduceMixin, Module):
    """`einops.reduce`, as a layer."""

    def forward(self, input: Tensor) -> Any:
        """Apply the pattern."""
        return self._apply_recipe(input)  # type: ignore[no-untyped-call]


class _Backend(AbstractBackend):
    """einops finds its backends by looking for subclasses."""

    framework_name = "minigrad"

    def is_appropriate_type(self, tensor: Any) -> bool:
        return isinstance(tensor, Tensor)

    def is_float_type(self, x: Tensor) -> bool:
        return x.is_floating_point()

    def from_numpy(self, x: Any) -> Tensor:
        return from_numpy(x)

    def to_numpy(self, x: Tensor) -> Any:
        return x.numpy()

    def arange(self, start: int, stop: int) -> Tensor:
        return arange(start, stop)

    def transpose(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return x.permute(axes)

    def reduce(self, x: Tensor, operation: str, axes: Sequence[int]) -> Any:
        return getattr(x, {"min": "amin", "max": "amax"}.get(operation, operation))(axes)

    def add_axis(self, x: Tensor, new_position: int) -> Tensor:
        return x.unsqueeze(new_position)

    def tile(self, x: Tensor, repeats: Sequence[int]) -> Tensor:
        return x.repeat(repeats)

    def stack_on_zeroth_dimension(self, tensors: Sequence[Tensor]) -> Tensor:
        return stack(tensors)

    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return cat(tensors, axis)

    def einsum(self, pattern: str, *x: Tensor) -> Tensor:
        return einsum(pattern, *x)
