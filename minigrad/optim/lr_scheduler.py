"""Schedules that change an optimizer's learning rates. Call their `step` after the optimizer's."""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from minigrad.core.value import Value
from minigrad.graph.trace import live, prevent_replay
from minigrad.optim.optimizer import Optimizer

__all__ = ["CosineAnnealingLR", "ExponentialLR", "LRScheduler", "LambdaLR", "MultiStepLR", "StepLR"]


class LRScheduler:
    """The base of all schedules. A subclass defines `get_lr`, from `last_epoch` and `base_lrs` or the current rates."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        name = type(self).__name__
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{name}: got a {type(optimizer).__name__}: pass an optimizer")
        if last_epoch != -1 and not all("initial_lr" in group for group in optimizer.param_groups):
            raise KeyError(f"{name}: resuming needs 'initial_lr' in every group: load the optimizer's state first")
        self.optimizer = optimizer
        self.last_epoch = last_epoch
        self.base_lrs = [float(group.setdefault("initial_lr", group["lr"])) for group in optimizer.param_groups]
        self._step_count = 0
        self.step()

    def get_lr(self) -> list[float]:
        """Compute the rate of each group for `last_epoch`. To see the rates in use, call `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__}: a scheduler must define get_lr()")

    def get_last_lr(self) -> list[float]:
        """The rate that the last `step` gave each group."""
        return list(self._last_lr)

    def step(self) -> None:
        """Move on by one epoch, and set the rates."""

        def advance() -> list[Value]:
            self._step_count += 1
            self.last_epoch += 1
            self._last_lr: list[float] = list(self.get_lr())
            if len(self._last_lr) != len(self.optimizer.param_groups):
                raise ValueError(f"{type(self).__name__}: not every group has a rate: add groups before the scheduler")
            for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=True):
                group["lr"] = rate
            return []

        live(advance, vars(self), *self.optimizer.param_groups, statement="scheduler.step()")

    def state_dict(self) -> dict[str, Any]:
        """All the attributes except the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resume from what `state_dict` returned. The current rates are restored with the optimizer's state."""
        prevent_replay("it loads the state of a scheduler: load it outside")
        vars(self).update(copy.deepcopy(dict(state_dict)))

    def _rates_times(self, factor: float) -> list[float]:
        """The current rates times `factor`. Starting from these lets schedules combine, and keeps a manual change."""
        return [group["lr"] * factor for group in self.optimizer.param_groups]


class StepLR(LRScheduler):
    """Multiplies the rates by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        if step_size < 1:
            raise ValueError(f"StepLR: step_size is {step_size}: give a number of epochs, 1 or more")
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """The rates for `last_epoch`."""
        is_due = self.last_epoch != 0 and self.last_epoch % self.step_size == 0
        return self._rates_times(self.gamma if is_due else 1)


class MultiStepLR(LRScheduler):
    """Multiplies the rates by `gamma` at each epoch in `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones = list(milestones)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """The rates for `last_epoch`."""
        return self._rates_times(self.gamma ** self.milestones.count(self.last_epoch))


class ExponentialLR(LRScheduler):
    """Multiplies the rates by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """The rates for `last_epoch`."""
        is_first_step = self._step_count <= 1  # The constructor takes that one.
        return self._rates_times(1 if is_first_step else self.gamma)


class CosineAnnealingLR(LRScheduler):
    """Lowers the rates to `eta_min` along half a cosine wave of `T_max` epochs. After that they rise again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:  # noqa: N803
        if T_max <= 0:
            raise ValueError(f"CosineAnnealingLR: T_max is {T_max}: give a number of epochs, 1 or more")
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """The rates for `last_epoch`."""
        rates = self._rates_times(1)
        if self._step_count == 1:
            return rates
        before = _cosine_factor(self.last_epoch - 1, self.T_max)
        now = _cosine_factor(self.last_epoch, self.T_max)
        if before == 0:  # At the bottom of the wave there is nothing left to scale.
            return [rate + (base - self.eta_min) * now for rate, base in zip(rates, self.base_lrs, strict=False)]
        return [self.eta_min + (rate - self.eta_min) * now / before for rate in rates]


def _cosine_factor(epoch: int, half_period: int) -> float:
    """A wave that falls from 1 at epoch 0, to 0 at `half_period`."""
    return (1 + math.cos(math.pi * epoch / half_period)) / 2


class LambdaLR(LRScheduler):
    """Sets each rate to its first value times `lr_lambda(epoch)`. A list gives each group its own function."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        count = len(optimizer.param_groups)
        self.lr_lambdas = list(lr_lambda) if isinstance(lr_lambda, Sequence) else [lr_lambda] * count
        if len(self.lr_lambdas) != count:
            raise ValueError(f"LambdaLR: got {len(self.lr_lambdas)} functions for {count} groups: give one for each")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """The rates for `last_epoch`."""
        return [base * factor(self.last_epoch) for base, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        """Functions are not saved, but the attributes of callable objects are."""
        attributes = [
            None if inspect.isroutine(function) else dict(getattr(function, "__dict__", {}))
            for function in self.lr_lambdas
        ]
        return super().state_dict() | {"lr_lambdas": attributes}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resume from what `state_dict` returned, with the functions that this scheduler was given."""
        for function, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            if attributes:
                vars(function).update(attributes)
        super().load_state_dict({name: value for name, value in state_dict.items() if name != "lr_lambdas"})
