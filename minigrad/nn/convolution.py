"""Convolutional layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from typing_extensions import override

from minigrad.core.layout import Shape
from minigrad.nn import functional as F
from minigrad.nn import init
from minigrad.nn.functional.convolution import Margin, convolve, convolve_transposed, margins, transposed_size
from minigrad.nn.functional.geometry import Sizes, per_axis
from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.ops.creation import zeros
from minigrad.tensor import Tensor

PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _Convolution(Module):
    _rank: ClassVar[int]  # The number of axes that the filters slide along.
    _is_transposed: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        rank = self._rank
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"{name}: {in_channels} and {out_channels} channels cannot be split into {groups} groups")
        if padding_mode not in PADDING_MODES:
            raise ValueError(f"{name}: padding_mode is {padding_mode!r}: give one of {PADDING_MODES}")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.groups = groups
        self.kernel_size = per_axis(name, "kernel_size", kernel_size, rank)
        self.stride = per_axis(name, "stride", stride, rank)
        self.dilation = per_axis(name, "dilation", dilation, rank)
        self.padding: Any = padding if isinstance(padding, str) else per_axis(name, "padding", padding, rank, least=0)
        self.padding_mode = padding_mode
        self.output_padding = (0,) * rank
        self._margins()  # Raises for a wrong padding now, and not only at the first call.

        if self._is_transposed:
            weight_shape = (in_channels, out_channels // groups, *self.kernel_size)
        else:
            weight_shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = Parameter(zeros(weight_shape, device=device, dtype=dtype))
        self.bias: Parameter | None
        self.register_parameter("bias", Parameter(zeros(out_channels, device=device, dtype=dtype)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and bias afresh."""
        init.reset_affine(self.weight, self.bias)

    def _margins(self) -> list[Margin]:
        return margins(type(self).__name__, self.padding, self.kernel_size, self.stride, self.dilation)

    @override
    def forward(self, input: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            amounts = []
            for margin in reversed(self._margins()):  # F.pad starts from the last dimension.
                amounts += [margin.before, margin.after]
            input = F.pad(input, amounts, self.padding_mode)
            padding = 0
        return convolve(self._rank, input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)

    @override
    def extra_repr(self) -> str:
        no_padding = (0,) * self._rank
        defaults = {"padding": no_padding, "dilation": (1,) * self._rank, "output_padding": no_padding, "groups": 1}
        changed = [name for name, default in defaults.items() if getattr(self, name) != default]
        text = f"{self.in_channels}, {self.out_channels}, {self._format_settings('kernel_size', 'stride', *changed)}"
        if self.bias is None:
            text += ", bias=False"
        if self.padding_mode != "zeros":
            text += f", padding_mode={self.padding_mode}"
        return text


class Conv1d(_Convolution):
    """Learned filters that slide along signals of shape (batch, channels, length)."""

    _rank = 1


class Conv2d(_Convolution):
    """Learned filters that slide over images of shape (batch, channels, height, width)."""

    _rank = 2


class _TransposedConvolution(_Convolution):
    _is_transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: str | None = None,
        dtype: Any = None,
    ) -> None:
        name = type(self).__name__
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError(f'{name}: got padding {padding!r} of {padding_mode!r}: give integers and "zeros"')
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, "zeros", device, dtype
        )
        self.output_padding = per_axis(name, "output_padding", output_padding, self._rank, least=0)

    @override
    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """Enlarge the input. `output_size` chooses among the sizes that a stride allows."""
        if output_size is None:
            output_padding = self.output_padding
        else:
            output_padding = self._output_padding_for(input, tuple(output_size)[-self._rank :])
        return convolve_transposed(
            self._rank,
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            output_padding,
            self.groups,
            self.dilation,
        )

    def _output_padding_for(self, input: Tensor, size: Shape) -> Shape:
        smallest = transposed_size(
            input.shape[-self._rank :], self.kernel_size, self.stride, self.padding, self.dilation
        )
        output_padding = tuple(wanted - least for wanted, least in zip(size, smallest, strict=True))
        if not all(0 <= extra < step for extra, step in zip(output_padding, self.stride, strict=True)):
            raise ValueError(
                f"{type(self).__name__}: output_size {size} must be {smallest}, or more by less than the stride"
            )
        return output_padding


class ConvTranspose1d(_TransposedConvolution):
    """The transpose of Conv1d, whose stride lengthens the signal. `output_padding` adds entries at the end."""

    _rank = 1


class ConvTranspose2d(_TransposedConvolution):
    """The transpose of Conv2d, whose stride enlarges the image. `output_padding` adds rows and columns at the end."""

    _rank = 2
