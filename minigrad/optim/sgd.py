"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from minigrad.graph.queue import on_failure
from minigrad.optim.kernels import optim_blend, optim_descend, update
from minigrad.optim.optimizer import Optimizer, Params, with_weight_decay
from minigrad.tape.operands import live_numbers
from minigrad.tensor import Tensor

__all__ = ["SGD"]


class SGD(Optimizer):
    """Steps against the gradient or, with `momentum`, against a decaying sum of the gradients so far."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        options = dict(lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay, nesterov=nesterov)
        super().__init__(params, dict(options, maximize=maximize))

    def _check_options(self, group: dict[str, Any]) -> None:
        self._forbid_negative(group, "lr", "momentum", "weight_decay")
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("SGD: nesterov needs a momentum above 0 and no dampening")

    def _update(self, param: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        direction = grad = with_weight_decay(grad, param, group)
        momentum = group["momentum"]
        if momentum:
            state = self.state[param]
            velocity = state.get("momentum_buffer")
            if velocity is None:
                velocity = state["momentum_buffer"] = grad.clone()
                on_failure(lambda: state.pop("momentum_buffer", None))  # That copy is deferred, and may never be made.
            else:
                update(velocity, optim_blend, grad, keep=momentum, weight=1 - group["dampening"])
            direction = optim_blend(velocity, grad, keep=momentum, weight=1.0) if group["nesterov"] else velocity
        (rate,) = live_numbers(lambda: [float(group["lr"])], param.dtype)
        update(param, optim_descend, direction, rate)
