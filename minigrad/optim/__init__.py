"""Optimizers, and schedules for their learning rates."""

from typing import TYPE_CHECKING

from minigrad.lazy import load_on_first_use
from minigrad.optim import lr_scheduler
from minigrad.optim.adam import Adam, AdamW
from minigrad.optim.optimizer import Optimizer
from minigrad.optim.rmsprop import RMSprop
from minigrad.optim.sgd import SGD

if TYPE_CHECKING:
    from minigrad.optim.adadelta import Adadelta
    from minigrad.optim.adagrad import Adagrad
    from minigrad.optim.adamax import Adamax
    from minigrad.optim.lbfgs import LBFGS

__all__ = ["LBFGS", "SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "Optimizer", "RMSprop", "lr_scheduler"]

load_on_first_use(__name__, "adadelta", "adagrad", "adamax", "lbfgs")
