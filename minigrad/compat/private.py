"""Names that are private in `torch.nn.modules`, but that many scripts import from there."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from minigrad.nn.convolution import _Convolution as _ConvNd
from minigrad.nn.losses import _Loss, _WeightedLoss
from minigrad.nn.normalization import _BatchNorm

__all__ = ["_BatchNorm", "_ConvNd", "_Loss", "_WeightedLoss", "_ntuple", "_pair", "_single", "_triple"]


def _ntuple(count: int) -> Callable[[Any], tuple[Any, ...]]:
    return lambda sizes: tuple(sizes) if isinstance(sizes, Iterable) else (sizes,) * count


_single, _pair, _triple = _ntuple(1), _ntuple(2), _ntuple(3)
