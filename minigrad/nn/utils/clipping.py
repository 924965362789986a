"""Gradient clipping. Call it between `backward` and the optimizer's step."""

from __future__ import annotations

from collections.abc import Iterable

from minigrad.autograd.modes import no_grad
from minigrad.ops.creation import zeros
from minigrad.ops.indexing.checks import forbid
from minigrad.ops.shape.join import stack
from minigrad.tensor import Tensor

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    return [parameter.grad for parameter in listed if parameter.grad is not None]


@no_grad
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scale the gradients down until their norm, as one vector, is at most `max_norm`. Returns the norm before."""
    grads = _gradients(parameters)
    p = float(norm_type)
    if not grads:
        return zeros(())
    norms = [grad.norm(p).to(grads[0].device) for grad in grads]
    total = stack(norms).norm(p)
    if error_if_nonfinite:
        forbid(~total.isfinite(), "clip_grad_norm_: the norm of the gradients is non-finite, so it cannot be clipped")
    scale = (max_norm / (total + 1e-6)).clamp_max(1.0)
    for grad in grads:
        grad.mul_(scale.to(grad.device))
    return total


@no_grad
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Keep every element of the gradients between -clip_value and clip_value."""
    for grad in _gradients(parameters):
        grad.clamp_(-clip_value, clip_value)
