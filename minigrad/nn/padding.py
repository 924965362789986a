"""Padding layers. `padding` is one amount, or an amount before and after each axis, starting with the last."""

from __future__ import annotations

from typing import ClassVar

from typing_extensions import override

from minigrad.core.layout import as_ints
from minigrad.nn import functional as F
from minigrad.nn.functional.geometry import Sizes
from minigrad.nn.module import Module
from minigrad.tensor import Tensor


class _Pad(Module):
    _mode: ClassVar[str] = "constant"
    _rank: ClassVar[int]  # The number of axes that one amount is for.
    value: float = 0.0

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        amounts = as_ints(type(self).__name__, [padding])
        self.padding = amounts if isinstance(padding, (tuple, list)) else amounts * (2 * self._rank)

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode, self.value)

    @override
    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPad(_Pad):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    @override
    def extra_repr(self) -> str:
        return self._format_settings("padding", "value")


class ZeroPad1d(_Pad):
    """Pad a signal with zeros."""

    _rank = 1


class ZeroPad2d(_Pad):
    """Pad an image with zeros."""

    _rank = 2


class ZeroPad3d(_Pad):
    """Pad a volume with zeros."""

    _rank = 3


class ConstantPad1d(_ConstantPad):
    """Pad a signal with `value`."""

    _rank = 1


class ConstantPad2d(_ConstantPad):
    """Pad an image with `value`."""

    _rank = 2


class ConstantPad3d(_ConstantPad):
    """Pad a volume with `value`."""

    _rank = 3


class ReflectionPad1d(_Pad):
    """Pad a signal by mirroring it about its edges."""

    _mode = "reflect"
    _rank = 1


class ReflectionPad2d(_Pad):
    """Pad an image by mirroring it about its edges."""

    _mode = "reflect"
    _rank = 2


class ReflectionPad3d(_Pad):
    """Pad a volume by mirroring it about its edges."""

    _mode = "reflect"
    _rank = 3


class ReplicationPad1d(_Pad):
    """Pad a signal by repeating its edges."""

    _mode = "replicate"
    _rank = 1


class ReplicationPad2d(_Pad):
    """Pad an image by repeating its edges."""

    _mode = "replicate"
    _rank = 2


class ReplicationPad3d(_Pad):
    """Pad a volume by repeating its edges."""

    _mode = "replicate"
    _rank = 3


class CircularPad1d(_Pad):
    """Pad a signal by wrapping around."""

    _mode = "circular"
    _rank = 1


class CircularPad2d(_Pad):
    """Pad an image by wrapping around."""

    _mode = "circular"
    _rank = 2


class CircularPad3d(_Pad):
    """Pad a volume by wrapping around."""

    _mode = "circular"
    _rank = 3
