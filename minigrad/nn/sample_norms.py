"""Layers that normalise the channels of each sample on their own, so that the batch size does not matter."""

from __future__ import annotations

from typing import Any, ClassVar

from typing_extensions import override

from minigrad.nn import functional as F
from minigrad.nn.normalization import _Norm, _RunningNorm
from minigrad.tensor import Tensor


class GroupNorm(_Norm):
    """Normalise each of `num_groups` groups of channels of (batch, channels, ...)."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: str | None = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"GroupNorm: {num_channels} channels cannot be split into {num_groups} groups")
        super().__init__((num_channels,), affine, bias, device, dtype)
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.eps = eps
        self.affine = affine

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    @override
    def extra_repr(self) -> str:
        settings = self._format_settings("eps", "affine")
        return f"{self.num_groups}, {self.num_channels}, {settings}, bias={self.bias is not None}"


class _InstanceNorm(_RunningNorm):
    _rank: ClassVar[int]  # The number of axes after the channels.

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: str | None = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    @override
    def forward(self, input: Tensor) -> Tensor:
        if input.ndim == self._rank + 1:
            return self.forward(input.unsqueeze(0)).squeeze(0)
        if input.ndim != self._rank + 2:
            raise ValueError(f"{type(self).__name__}: the input is {input.shape}: give channels and {self._rank} axes")
        use_input_stats = self.training or not self.track_running_stats
        mean, variance = self.running_mean, self.running_var
        return F.instance_norm(
            input, mean, variance, self.weight, self.bias, use_input_stats, self.momentum or 0, self.eps
        )


class InstanceNorm1d(_InstanceNorm):
    """Normalise each channel of each signal."""

    _rank = 1


class InstanceNorm2d(_InstanceNorm):
    """Normalise each channel of each image."""

    _rank = 2


class InstanceNorm3d(_InstanceNorm):
    """Normalise each channel of each volume."""

    _rank = 3
