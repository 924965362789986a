"""What all schedules share."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from minigrad.core.value import Value
from minigrad.graph.trace import live, prevent_replay
from minigrad.optim.optimizer import Optimizer


class LRScheduler:
    """The base of all schedules. A subclass defines `get_lr`, from `last_epoch` and `base_lrs` or the current rates."""

    _get_lr_called_within_step = True  # Schedules that were copied from PyTorch's read this.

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

    def step(self, epoch: float | None = None) -> None:
        """Move on by one epoch, or go to `epoch`, and set the rates."""

        def advance() -> list[Value]:
            self._step_count += 1
            self._set_rates(self._next_rates() if epoch is None else self._jump_to(epoch))
            return []

        if epoch is not None:
            prevent_replay("it gives a scheduler the epoch: call step(epoch) outside")
        live(advance, vars(self), *self.optimizer.param_groups, statement="scheduler.step()")

    def _next_rates(self) -> list[float]:
        self.last_epoch += 1
        return self.get_lr()

    def _jump_to(self, epoch: Any) -> list[float]:
        self.last_epoch = epoch
        return self._get_closed_form_lr()

    def _get_closed_form_lr(self) -> list[float]:
        """The rates from `last_epoch` alone. A schedule whose `get_lr` builds on the current rates defines this."""
        return self.get_lr()

    def _first_rates_times(self, factor: float) -> list[float]:
        return [base * factor for base in self.base_lrs]

    def _set_rates(self, rates: Iterable[float]) -> None:
        self._last_lr: list[float] = list(rates)
        if len(self._last_lr) != len(self.optimizer.param_groups):
            raise ValueError(f"{type(self).__name__}: not every group has a rate: add groups before the scheduler")
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = rate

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


def per_group(op: str, name: str, given: Any, optimizer: Optimizer) -> list[Any]:
    """An option for each group, from a list of them or from one for all."""
    count = len(optimizer.param_groups)
    listed = list(given) if isinstance(given, (list, tuple)) else [given] * count
    if len(listed) != count:
        raise ValueError(f"{op}: {name} has {len(listed)} entries for {count} groups: give one for each")
    return listed
