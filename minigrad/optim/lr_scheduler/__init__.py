"""Schedules that change an optimizer's learning rates. Call their `step` after the optimizer's."""

from typing import TYPE_CHECKING

from minigrad.lazy import load_on_first_use
from minigrad.optim.lr_scheduler.base import LRScheduler
from minigrad.optim.lr_scheduler.scaling import (
    ConstantLR,
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiStepLR,
    StepLR,
)

if TYPE_CHECKING:
    from minigrad.optim.lr_scheduler.cycles import CosineAnnealingWarmRestarts, OneCycleLR
    from minigrad.optim.lr_scheduler.plateau import ReduceLROnPlateau
    from minigrad.optim.lr_scheduler.sequence import SequentialLR

__all__ = [
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

_LRScheduler = LRScheduler  # Its name before PyTorch 2, under which many scripts subclass it.

load_on_first_use(__name__, "cycles", "plateau", "sequence")
