"""`unfold` and `fold`, as layers."""

from __future__ import annotations

from typing_extensions import override

from minigrad.nn import functional as F
from minigrad.nn.functional.geometry import Sizes
from minigrad.nn.module import Module
from minigrad.tensor import Tensor


class _Patches(Module):
    def __init__(self, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.dilation = dilation
        self.padding = padding
        self.stride = stride

    @override
    def extra_repr(self) -> str:
        return self._format_settings("kernel_size", "dilation", "padding", "stride")


class Unfold(_Patches):
    """From (batch, channels, height, width) to (batch, channels * taps, windows)."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(_Patches):
    """The reverse of Unfold, which adds up where windows overlap."""

    def __init__(
        self, output_size: Sizes, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
    ) -> None:
        super().__init__(kernel_size, dilation, padding, stride)
        self.output_size = output_size

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.fold(input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)

    @override
    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, {super().extra_repr()}"
