"""Adagrad (Duchi, Hazan and Singer, 2011)."""

from __future__ import annotations

from typing import Any

from minigrad.optim.kernels import optim_blend_square, optim_descend_scaled, update
from minigrad.optim.optimizer import Optimizer, Params, count_step, running, with_weight_decay
from minigrad.tape.operands import live_numbers
from minigrad.tensor import Tensor

__all__ = ["Adagrad"]


class Adagrad(Optimizer):
    """Steps against the gradient, divided by the root of the sum of all its squares so far."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        fused: bool | None = None,
    ) -> None:
        options = dict(lr=lr, lr_decay=lr_decay, eps=eps, weight_decay=weight_decay, maximize=maximize)
        super().__init__(params, dict(options, initial_accumulator_value=initial_accumulator_value))

    def _check_options(self, group: dict[str, Any]) -> None:
        self._forbid_negative(group, "lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps")

    def _update(self, param: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state, decay, epsilon = self.state[param], group["lr_decay"], group["eps"]

        def next_step() -> list[float]:
            earlier_steps = count_step(state) - 1
            return [float(group["lr"]) / (1 + earlier_steps * decay), epsilon]

        grad = with_weight_decay(grad, param, group)
        # As in PyTorch, a group cannot have an initial value of its own.
        total = running(state, "sum", param, self.defaults["initial_accumulator_value"])
        update(total, optim_blend_square, grad, keep=1.0, weight=1.0)
        rate, eps = live_numbers(next_step, param.dtype, state)
        update(param, optim_descend_scaled, grad, total, rate, eps)
