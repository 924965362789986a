"""Adamax (Kingma and Ba, 2015)."""

from __future__ import annotations

from typing import Any

from minigrad.optim.adam import check_adam_options
from minigrad.optim.kernels import optim_blend, optim_descend, update
from minigrad.optim.optimizer import Optimizer, Params, count_step, running, with_weight_decay
from minigrad.tape.operands import live_numbers
from minigrad.tensor import Tensor

__all__ = ["Adamax"]


class Adamax(Optimizer):
    """Adam, with a decaying maximum of the gradient's size as the divisor."""

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, maximize=maximize))

    _check_options = check_adam_options

    def _update(self, param: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state = self.state[param]
        beta1, beta2 = group["betas"]

        grad = with_weight_decay(grad, param, group)
        mean = running(state, "exp_avg", param)
        update(mean, optim_blend, grad, keep=beta1, weight=1 - beta1)
        largest = running(state, "exp_inf", param)
        largest.copy_((largest * beta2).maximum(grad.abs() + group["eps"]))
        (rate,) = live_numbers(lambda: [float(group["lr"]) / (1 - beta1 ** count_step(state))], param.dtype, state)
        update(param, optim_descend, mean / largest, rate)
