"""Several schedules, one after another."""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence
from typing import Any

from minigrad.core.value import Value
from minigrad.graph.trace import live, prevent_replay
from minigrad.optim.lr_scheduler.base import LRScheduler
from minigrad.optim.lr_scheduler.cycles import OneCycleLR
from minigrad.optim.lr_scheduler.plateau import ReduceLROnPlateau
from minigrad.optim.optimizer import Optimizer


class SequentialLR(LRScheduler):
    """Follows each schedule until the next epoch in `milestones`. Each starts from the first rates."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(f"SequentialLR: got {len(milestones)} milestones for {len(schedulers)}: give one fewer")
        for scheduler in schedulers:
            if isinstance(scheduler, ReduceLROnPlateau) or scheduler.optimizer is not optimizer:
                raise ValueError("SequentialLR: give schedules of this optimizer, and no ReduceLROnPlateau")
        self.optimizer = optimizer
        self._schedulers = list(schedulers)
        self._milestones = list(milestones)
        self.last_epoch = last_epoch + 1
        for scheduler in schedulers:  # Each took a step when it was made.
            scheduler.last_epoch -= 1
        first = self._current()  # With a milestone of 0, that is not the first in the list.
        self._start(first, first.last_epoch)

    def _current(self) -> LRScheduler:
        return self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]

    def _start(self, scheduler: LRScheduler, last_epoch: int) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = group["initial_lr"]
        scheduler.last_epoch, scheduler._step_count = last_epoch, 0
        if isinstance(scheduler, SequentialLR):
            scheduler.last_epoch += 1
            scheduler._start(scheduler._current(), last_epoch)
        else:
            scheduler.step()
        self._last_lr = scheduler.get_last_lr()

    def step(self) -> None:  # type: ignore[override]
        """Move on by one epoch, and set the rates."""
        schedulers = self._all_below()
        if any(isinstance(scheduler, OneCycleLR) and scheduler.cycle_momentum for scheduler in schedulers):
            prevent_replay("OneCycleLR changes the momentum at each step: pass cycle_momentum=False")
        changes = *map(vars, schedulers), *self.optimizer.param_groups
        live(self._step_current, vars(self), *changes, statement="scheduler.step()")

    def _step_current(self) -> list[Value]:
        self.last_epoch += 1
        scheduler = self._current()
        if self.last_epoch in self._milestones:
            self._start(scheduler, -1)
        else:
            scheduler.step()
            self._last_lr = scheduler.get_last_lr()
        return []

    def _all_below(self) -> list[LRScheduler]:
        nested = [each._all_below() for each in self._schedulers if isinstance(each, SequentialLR)]
        return self._schedulers + [scheduler for schedulers in nested for scheduler in schedulers]

    def state_dict(self) -> dict[str, Any]:
        """The state of this schedule, and of each in it."""
        return super().state_dict() | {"_schedulers": [scheduler.state_dict() for scheduler in self._schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resume from what `state_dict` returned."""
        for scheduler, state in list(zip(self._schedulers, state_dict["_schedulers"], strict=True)):
            scheduler.load_state_dict(state)
        super().load_state_dict({name: value for name, value in state_dict.items() if name != "_schedulers"})
