"""A schedule that follows a measurement, not the epoch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import SupportsFloat

from minigrad.graph.trace import prevent_replay
from minigrad.optim.lr_scheduler.base import LRScheduler, per_group
from minigrad.optim.optimizer import Optimizer


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rates by `factor` when a metric has not improved for more than `patience` epochs.

    To improve, it must fall, or for the mode "max" rise, by `threshold`: a share of the best ("rel") or an amount
    ("abs"). After a change it waits `cooldown` epochs. Changes of `eps` or less are left out.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        op = "ReduceLROnPlateau"
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{op}: got a {type(optimizer).__name__}: pass an optimizer")
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError(
                f'{op}: the modes are {mode!r} and {threshold_mode!r}: give "min" or "max", "rel" or "abs"'
            )
        if not factor < 1:
            raise ValueError(f"{op}: factor is {factor}: give a number below 1")
        self.optimizer = optimizer
        self.mode = mode
        self.factor = factor
        self.patience = patience
        self.threshold = threshold
        self.threshold_mode = threshold_mode
        self.cooldown = cooldown
        self.min_lrs = per_group(op, "min_lr", min_lr, optimizer)
        self.default_min_lr = None if isinstance(min_lr, Sequence) else min_lr
        self.eps = eps
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = 0
        self.cooldown_counter = 0
        self.last_epoch = 0
        self._last_lr = self._rates_times(1)

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
        """Take the metric of an epoch, and lower the rates if it is time."""
        prevent_replay("it steps a ReduceLROnPlateau: step that outside")
        metric = float(metrics)
        self.last_epoch += 1
        if self._is_better(metric):
            self.best, self.num_bad_epochs = metric, 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0

        rates = self._rates_times(1)
        if self.num_bad_epochs > self.patience:
            given = self.default_min_lr if len(rates) != len(self.min_lrs) else None  # A group was added since.
            self.min_lrs = per_group(
                "ReduceLROnPlateau", "min_lr", self.min_lrs if given is None else given, self.optimizer
            )
            lowered = [max(rate * self.factor, least) for rate, least in zip(rates, self.min_lrs, strict=True)]
            rates = [new if old - new > self.eps else old for old, new in zip(rates, lowered, strict=True)]
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._set_rates(rates)

    def _is_better(self, metric: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        goal = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return metric < goal if self.mode == "min" else metric > goal
