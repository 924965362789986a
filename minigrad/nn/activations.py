"""The activations, as modules."""

from __future__ import annotations

from typing_extensions import override

from minigrad.nn import functional as F
from minigrad.nn.module import Module
from minigrad.tensor import Tensor


class _InPlaceActivation(Module):
    """An activation that may write its result over its input."""

    _repr_attributes: tuple[str, ...] = ()

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    @override
    def extra_repr(self) -> str:
        if self.inplace:
            return self._format_settings(*self._repr_attributes, "inplace")
        return self._format_settings(*self._repr_attributes)


class ReLU(_InPlaceActivation):
    """max(x, 0)."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.relu(input, self.inplace)


class ReLU6(_InPlaceActivation):
    """x, kept between 0 and 6."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.relu6(input, self.inplace)


class SiLU(_InPlaceActivation):
    """x * sigmoid(x)."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.silu(input, self.inplace)


class ELU(_InPlaceActivation):
    """x if x >= 0, otherwise alpha * (exp(x) - 1)."""

    _repr_attributes = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.elu(input, self.alpha, self.inplace)


class LeakyReLU(_InPlaceActivation):
    """negative_slope * x if x < 0, otherwise x."""

    _repr_attributes = ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.leaky_relu(input, self.negative_slope, self.inplace)


class Sigmoid(Module):
    """1 / (1 + exp(-x))."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.sigmoid(input)


class LogSigmoid(Module):
    """log(sigmoid(x))."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.logsigmoid(input)


class Tanh(Module):
    """The hyperbolic tangent."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.tanh(input)


class GELU(Module):
    """x times the standard normal distribution function of x, or the "tanh" approximation of that."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.gelu(input, self.approximate)

    @override
    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


class Softplus(Module):
    """log(1 + exp(beta * x)) / beta."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta = beta
        self.threshold = threshold

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.softplus(input, self.beta, self.threshold)

    @override
    def extra_repr(self) -> str:
        return self._format_settings("beta", "threshold")


class _AlongDim(Module):
    """An activation that works along one dimension."""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    @override
    def extra_repr(self) -> str:
        return self._format_settings("dim")


class Softmax(_AlongDim):
    """exp(x), scaled to sum to 1 along `dim`."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.softmax(input, self.dim)


class LogSoftmax(_AlongDim):
    """The logarithm of softmax."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.log_softmax(input, self.dim)
