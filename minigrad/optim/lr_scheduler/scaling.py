"""Schedules that scale the rates by a function of the epoch."""

from __future__ import annotations

import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from minigrad.optim.lr_scheduler.base import LRScheduler
from minigrad.optim.optimizer import Optimizer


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

    def _get_closed_form_lr(self) -> list[float]:
        return self._first_rates_times(self.gamma ** (self.last_epoch // self.step_size))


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
        return self._rates_times(self.gamma ** Counter(self.milestones)[self.last_epoch])  # PyTorch saves a Counter.

    def _get_closed_form_lr(self) -> list[float]:
        return self._first_rates_times(
            self.gamma ** sum(each <= self.last_epoch for each in Counter(self.milestones).elements())
        )


class ExponentialLR(LRScheduler):
    """Multiplies the rates by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """The rates for `last_epoch`."""
        is_first_step = self._step_count <= 1  # The constructor takes that one.
        return self._rates_times(1 if is_first_step else self.gamma)

    def _get_closed_form_lr(self) -> list[float]:
        return self._first_rates_times(self.gamma**self.last_epoch)


class LinearLR(LRScheduler):
    """Scales the rates by a factor that goes from `start_factor` to `end_factor` in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(
                f"LinearLR: the factors are {start_factor} and {end_factor}: give up to 1, and start above 0"
            )
        self.start_factor = start_factor
        self.end_factor = end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """The rates for `last_epoch`."""
        if self.last_epoch == 0:
            return self._rates_times(self.start_factor)
        if self._step_count == 1 or self.last_epoch > self.total_iters:
            return self._rates_times(1)
        return self._rates_times(self._factor(self.last_epoch) / self._factor(self.last_epoch - 1))

    def _factor(self, epoch: int) -> float:
        return self.start_factor + (self.end_factor - self.start_factor) * epoch / self.total_iters

    def _get_closed_form_lr(self) -> list[float]:
        return self._first_rates_times(self._factor(min(self.last_epoch, self.total_iters)))


class ConstantLR(LRScheduler):
    """Scales the rates by `factor` for the first `total_iters` epochs."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        if not 0 < factor <= 1:
            raise ValueError(f"ConstantLR: factor is {factor}: give a number above 0, up to 1")
        self.factor = factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """The rates for `last_epoch`."""
        if self.last_epoch == 0:
            return self._rates_times(self.factor)
        is_due = self.last_epoch == self.total_iters and self._step_count > 1
        return self._rates_times(1 / self.factor if is_due else 1)

    def _get_closed_form_lr(self) -> list[float]:
        return self._first_rates_times(self.factor if self.last_epoch < self.total_iters else 1)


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

    def _get_closed_form_lr(self) -> list[float]:
        now = _cosine_factor(self.last_epoch, self.T_max)
        return [self.eta_min + (base - self.eta_min) * now for base in self.base_lrs]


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
