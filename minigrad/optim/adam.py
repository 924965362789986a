"""Adam (Kingma and Ba, 2015) and AdamW (Loshchilov and Hutter, 2019)."""

from __future__ import annotations

import math
from typing import Any

from minigrad.optim.kernels import optim_blend, optim_blend_square, optim_descend, optim_descend_scaled, update
from minigrad.optim.optimizer import Optimizer, Params, count_step, running, with_weight_decay
from minigrad.tape.operands import live_numbers
from minigrad.tensor import Tensor

__all__ = ["Adam", "AdamW"]


def check_adam_options(self: Optimizer, group: dict[str, Any]) -> None:
    """Raise if the options of Adam or one of its relatives make no sense."""
    self._forbid_negative(group, "lr", "eps", "weight_decay")
    if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
        raise ValueError(f"{type(self).__name__}: betas is {group['betas']}: give two numbers from 0 up to 1")


class Adam(Optimizer):
    """Steps against a moving average of the gradient, divided by the root of a moving average of its square.

    With `amsgrad`, the divisor comes from the largest such average so far.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        options = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize)
        super().__init__(params, dict(options, decoupled_weight_decay=decoupled_weight_decay))

    _check_options = check_adam_options

    def _update(self, param: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state = self.state[param]
        beta1, beta2 = group["betas"]
        epsilon = group["eps"]

        def next_step() -> list[float]:
            # Both averages start at zero, which biases them. The rate and eps carry the corrections.
            step = count_step(state)
            root = math.sqrt(1 - beta2**step)
            return [float(group["lr"]) * root / (1 - beta1**step), epsilon * root]

        if not group["decoupled_weight_decay"]:
            grad = with_weight_decay(grad, param, group)
        elif group["weight_decay"]:
            decay = group["weight_decay"]
            (shrinkage,) = live_numbers(lambda: [float(group["lr"]) * decay], param.dtype)
            update(param, optim_descend, param, shrinkage)

        mean = running(state, "exp_avg", param)
        update(mean, optim_blend, grad, keep=beta1, weight=1 - beta1)
        square = running(state, "exp_avg_sq", param)
        update(square, optim_blend_square, grad, keep=beta2, weight=1 - beta2)
        if group["amsgrad"]:
            largest = running(state, "max_exp_avg_sq", param)
            square = largest.copy_(largest.maximum(square))
        rate, eps = live_numbers(next_step, param.dtype, state)
        update(param, optim_descend_scaled, mean, square, rate, eps)


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters directly, instead of joining the gradient."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, decoupled_weight_decay=True)
