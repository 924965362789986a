"""Pooling layers. The stride is the kernel size unless given."""

from __future__ import annotations

from typing import Any, ClassVar

from typing_extensions import override

from minigrad.nn import functional as F
from minigrad.nn.functional.geometry import Sizes
from minigrad.nn.functional.pooling import max_pool
from minigrad.nn.module import Module
from minigrad.tensor import Tensor


class _Pool(Module):
    def __init__(self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, ceil_mode: bool) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.ceil_mode = ceil_mode

    @override
    def extra_repr(self) -> str:
        return self._format_settings("kernel_size", "stride", "padding")


class _MaxPool(_Pool):
    _rank: ClassVar[int]  # The number of axes that the window slides along.

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation = dilation
        self.return_indices = return_indices

    @override
    def forward(self, input: Tensor) -> Tensor | Any:
        return max_pool(
            self._rank,
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )

    @override
    def extra_repr(self) -> str:
        return self._format_settings("kernel_size", "stride", "padding", "dilation", "ceil_mode")


class MaxPool1d(_MaxPool):
    """The largest element of each window of (batch, channels, length)."""

    _rank = 1


class MaxPool2d(_MaxPool):
    """The largest element of each window of (batch, channels, height, width)."""

    _rank = 2


def _as_sequence(size: Sizes) -> Sizes:
    return (size,) if isinstance(size, int) else size


class AvgPool1d(_Pool):
    """The mean of each window of (batch, channels, length)."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        if stride is None:
            stride = kernel_size
        # PyTorch keeps and prints the sizes of this layer as tuples.
        super().__init__(_as_sequence(kernel_size), _as_sequence(stride), _as_sequence(padding), ceil_mode)
        self.count_include_pad = count_include_pad

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.avg_pool1d(input, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad)


class AvgPool2d(_Pool):
    """The mean of each window of (batch, channels, height, width)."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = count_include_pad
        self.divisor_override = divisor_override

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.avg_pool2d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )


class _AdaptivePool(Module):
    def __init__(self, output_size: Any) -> None:
        super().__init__()
        self.output_size = output_size

    @override
    def extra_repr(self) -> str:
        return self._format_settings("output_size")


class AdaptiveAvgPool1d(_AdaptivePool):
    """Average (batch, channels, length) down to a given length."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """Average (batch, channels, height, width) down to a given size."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(input, self.output_size)


class _AdaptiveMaxPool(_AdaptivePool):
    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """The largest element of each of so many bins of (batch, channels, length)."""

    @override
    def forward(self, input: Tensor) -> Tensor | Any:
        return F.adaptive_max_pool1d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """The largest element of each of so many bins of (batch, channels, height, width)."""

    @override
    def forward(self, input: Tensor) -> Tensor | Any:
        return F.adaptive_max_pool2d(input, self.output_size, self.return_indices)
