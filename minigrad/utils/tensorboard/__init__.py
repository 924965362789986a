"""Logging for TensorBoard. It needs tensorboardX."""

from minigrad.utils.tensorboard.writer import SummaryWriter

__all__ = ["SummaryWriter"]
