"""Schedules whose rates both rise and fall."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from minigrad.graph.trace import prevent_replay
from minigrad.optim.lr_scheduler.base import LRScheduler, per_group
from minigrad.optim.optimizer import Optimizer

PerGroup = float | Sequence[float]


def _along_cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


class OneCycleLR(LRScheduler):
    """Raises the rates from max_lr / div_factor to `max_lr`, and lowers them far below the start (Smith, 2017).

    Step it after every batch. `pct_start` is the share of the steps that rise. With `three_phase`, as many lead back
    to the start. With `cycle_momentum`, the momentum, or Adam's first beta, falls while the rates rise.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        op = "OneCycleLR"
        counts = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        if not all(isinstance(count, int) and count > 0 for count in counts):
            raise ValueError(f"{op}: give total_steps, or both epochs and steps_per_epoch, as whole numbers above 0")
        if not 0 <= pct_start <= 1 or anneal_strategy not in ("cos", "linear"):
            raise ValueError(f'{op}: got {pct_start} and {anneal_strategy!r}: give 0 to 1, and "cos" or "linear"')
        if cycle_momentum and not optimizer.defaults.keys() & {"momentum", "betas"}:
            raise ValueError(f"{op}: {type(optimizer).__name__} has no momentum: pass cycle_momentum=False")
        self.total_steps = math.prod(count or 0 for count in counts)
        self.cycle_momentum = cycle_momentum
        self.use_beta1 = "betas" in optimizer.defaults
        self._anneal_func_type = anneal_strategy
        self._schedule_phases = _phases(self.total_steps, pct_start, three_phase)

        options = {"max_lr": max_lr}
        if cycle_momentum:
            options |= {"max_momentum": max_momentum, "base_momentum": base_momentum}
        listed = {name: per_group(op, name, given, optimizer) for name, given in options.items()}
        if last_epoch == -1:
            for number, group in enumerate(optimizer.param_groups):
                group.update({name: values[number] for name, values in listed.items()})
                group["initial_lr"] = group["max_lr"] / div_factor
                group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def step(self, epoch: float | None = None) -> None:
        """Move on by one batch, or go to the batch `epoch`, and set the rates."""
        if self.cycle_momentum:
            prevent_replay("OneCycleLR changes the momentum at each step: pass cycle_momentum=False")
        super().step(epoch)

    def get_lr(self) -> list[float]:
        """The rates for `last_epoch`. It sets the momentum too."""
        if self.last_epoch > self.total_steps:
            raise ValueError(f"OneCycleLR: this is step {self.last_epoch} of {self.total_steps}: raise total_steps")
        start = 0.0
        for phase in self._schedule_phases:
            if self.last_epoch <= phase["end_step"] or phase is self._schedule_phases[-1]:
                break
            start = phase["end_step"]
        share = (self.last_epoch - start) / (phase["end_step"] - start) if phase["end_step"] != start else 1.0

        def now(group: dict[str, Any], option: str) -> float:
            first, last = group[phase[f"start_{option}"]], group[phase[f"end_{option}"]]
            return (
                _along_cosine(first, last, share)
                if self._anneal_func_type == "cos"
                else float(first + (last - first) * share)
            )

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            if self.use_beta1:
                group["betas"] = (now(group, "momentum"), *group["betas"][1:])
            else:
                group["momentum"] = now(group, "momentum")
        return [now(group, "lr") for group in self.optimizer.param_groups]


def _phases(total: int, rising_share: float, has_three: bool) -> list[dict[str, Any]]:
    """The last step of each phase, and the entries of a group between which it moves, as PyTorch saves them."""
    peak = rising_share * total - 1.0
    rows = [(peak, "initial_lr", "max_lr", "max_momentum", "base_momentum")]
    if has_three:
        rows.append((2 * peak, "max_lr", "initial_lr", "base_momentum", "max_momentum"))
        rows.append((total - 1, "initial_lr", "min_lr", "max_momentum", "max_momentum"))
    else:
        rows.append((total - 1, "max_lr", "min_lr", "base_momentum", "max_momentum"))
    columns = "end_step", "start_lr", "end_lr", "start_momentum", "end_momentum"
    return [dict(zip(columns, row, strict=True)) for row in rows]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lowers the rates along half a cosine wave of `T_0` epochs, and starts again, each time `T_mult` times slower."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,  # noqa: N803
        T_mult: int = 1,  # noqa: N803
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        if not all(isinstance(number, int) and number >= 1 for number in (T_0, T_mult)):
            raise ValueError(f"CosineAnnealingWarmRestarts: got T_0={T_0} and T_mult={T_mult}: give integers from 1")
        self.T_0 = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        self.T_i = T_0  # The length of the current wave,
        self.T_cur: float = last_epoch  # and how far along it the schedule is.
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """The rates for `T_cur`."""
        return [_along_cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def _next_rates(self) -> list[float]:
        self.T_cur = 0 if self.last_epoch == -1 else self.T_cur + 1
        self._restart_if_due()
        return super()._next_rates()

    def _jump_to(self, epoch: float) -> list[float]:
        if epoch < 0:
            raise ValueError(f"CosineAnnealingWarmRestarts: epoch is {epoch}: give 0 or more")
        self.T_cur, self.T_i = epoch, self.T_0
        self._restart_if_due()
        return super()._jump_to(math.floor(epoch))

    def _restart_if_due(self) -> None:
        while self.T_cur >= self.T_i:
            self.T_cur -= self.T_i
            self.T_i *= self.T_mult
