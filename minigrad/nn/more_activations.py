"""The less common activations, as modules."""

from __future__ import annotations

from typing import Any

from typing_extensions import override

from minigrad.nn import functional as F
from minigrad.nn import init
from minigrad.nn.activations import _AlongDim, _InPlaceActivation
from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.ops.creation import zeros
from minigrad.tensor import Tensor


class PReLU(Module):
    """LeakyReLU, with one learned slope, or with one for each channel."""

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.num_parameters = num_parameters
        self.init = init
        self.weight = Parameter(zeros(num_parameters, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Go back to the first slope."""
        init.constant_(self.weight, self.init)

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)

    @override
    def extra_repr(self) -> str:
        return self._format_settings("num_parameters")


class SELU(_InPlaceActivation):
    """ELU, scaled so that a deep network normalises itself."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.selu(input, self.inplace)


class CELU(_InPlaceActivation):
    """x if x > 0, otherwise alpha * (exp(x / alpha) - 1)."""

    _repr_attributes = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.celu(input, self.alpha, self.inplace)


class Mish(_InPlaceActivation):
    """x * tanh(softplus(x))."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.mish(input, self.inplace)


class Hardsigmoid(_InPlaceActivation):
    """A straight line from 0 at x = -3 to 1 at x = 3."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.hardsigmoid(input, self.inplace)


class Hardswish(_InPlaceActivation):
    """x * hardsigmoid(x)."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.hardswish(input, self.inplace)


class Hardtanh(_InPlaceActivation):
    """x, kept between two bounds."""

    _repr_attributes = ("min_val", "max_val")

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.min_val = min_val
        self.max_val = max_val

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.hardtanh(input, self.min_val, self.max_val, self.inplace)


class Threshold(_InPlaceActivation):
    """`value` up to the threshold, and x above it."""

    _repr_attributes = ("threshold", "value")

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.threshold = threshold
        self.value = value

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.threshold(input, self.threshold, self.value, self.inplace)


class Softsign(Module):
    """x / (1 + |x|)."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.softsign(input)


class Tanhshrink(Module):
    """x - tanh(x)."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.tanhshrink(input)


class _Shrink(Module):
    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    @override
    def extra_repr(self) -> str:
        return str(self.lambd)


class Hardshrink(_Shrink):
    """0 within `lambd` of 0, and x elsewhere."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.hardshrink(input, self.lambd)


class Softshrink(_Shrink):
    """x, moved towards 0 by `lambd`, but not past it."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.softshrink(input, self.lambd)


class GLU(_AlongDim):
    """The first half along `dim`, times the sigmoid of the second."""

    dim: int

    def __init__(self, dim: int = -1) -> None:
        super().__init__(dim)

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.glu(input, self.dim)


class Softmin(_AlongDim):
    """The softmax of -x."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.softmin(input, self.dim)
