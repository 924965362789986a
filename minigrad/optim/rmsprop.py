"""RMSprop (Tieleman and Hinton, 2012)."""

from __future__ import annotations

from typing import Any

from minigrad.optim.kernels import optim_blend, optim_blend_square, optim_descend, optim_descend_scaled, update
from minigrad.optim.optimizer import Optimizer, Params, count_step, running, with_weight_decay
from minigrad.tape.base import wrap
from minigrad.tape.operands import live_numbers
from minigrad.tensor import Tensor

__all__ = ["RMSprop"]


class RMSprop(Optimizer):
    """Steps against the gradient, divided by the root of a moving average of its square.

    If `centered`, the divisor is the gradient's standard deviation instead.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        options = dict(lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum, centered=centered)
        super().__init__(params, dict(options, maximize=maximize))

    def _check_options(self, group: dict[str, Any]) -> None:
        self._forbid_negative(group, "lr", "alpha", "eps", "weight_decay", "momentum")

    def _update(self, param: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state, alpha = self.state[param], group["alpha"]

        def next_step() -> list[float]:
            count_step(state)
            return [float(group["lr"]), group["eps"]]

        grad = with_weight_decay(grad, param, group)
        square = running(state, "square_avg", param)
        update(square, optim_blend_square, grad, keep=alpha, weight=1 - alpha)
        if group["centered"]:
            mean = running(state, "grad_avg", param)
            update(mean, optim_blend, grad, keep=alpha, weight=1 - alpha)
            square = optim_blend_square(square, mean, keep=1.0, weight=-1.0)
        velocity = running(state, "momentum_buffer", param) if group["momentum"] else None
        rate, eps = live_numbers(next_step, param.dtype, state)
        if velocity is None:
            update(param, optim_descend_scaled, grad, square, rate, eps)
        else:
            update(velocity, optim_blend, grad / (square.sqrt() + wrap(eps)), keep=group["momentum"], weight=1.0)
            update(param, optim_descend, velocity, rate)
