"""Adadelta (Zeiler, 2012)."""

from __future__ import annotations

from typing import Any

from minigrad.optim.kernels import optim_blend_square, optim_descend, update
from minigrad.optim.optimizer import Optimizer, Params, count_step, running, with_weight_decay
from minigrad.tape.operands import live_numbers
from minigrad.tensor import Tensor

__all__ = ["Adadelta"]


class Adadelta(Optimizer):
    """Scales the gradient by the recent size of the steps over the recent size of the gradients."""

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, dict(lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize))

    def _check_options(self, group: dict[str, Any]) -> None:
        self._forbid_negative(group, "lr", "eps", "weight_decay")
        if not 0 <= group["rho"] <= 1:
            raise ValueError(f"Adadelta: rho is {group['rho']}: give a number from 0 to 1")

    def _update(self, param: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state, rho, eps = self.state[param], group["rho"], group["eps"]

        def next_step() -> list[float]:
            count_step(state)
            return [float(group["lr"])]

        grad = with_weight_decay(grad, param, group)
        grad_square = running(state, "square_avg", param)
        update(grad_square, optim_blend_square, grad, keep=rho, weight=1 - rho)
        step_square = running(state, "acc_delta", param)
        direction = (step_square + eps).sqrt() / (grad_square + eps).sqrt() * grad
        update(step_square, optim_blend_square, direction, keep=rho, weight=1 - rho)
        (rate,) = live_numbers(next_step, param.dtype, state)
        update(param, optim_descend, direction, rate)
