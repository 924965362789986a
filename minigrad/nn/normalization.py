"""Layers that bring activations to mean 0 and variance 1, and then learn a scale and a shift."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from typing_extensions import override

from minigrad.core.dtypes import int64
from minigrad.core.layout import Shape, as_ints
from minigrad.nn import functional as F
from minigrad.nn import init
from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.ops.creation import ones, zeros
from minigrad.tensor import Tensor


class _Norm(Module):
    """Holds the learned scale and shift, which a layer has only if it is `affine`."""

    weight: Parameter | None
    bias: Parameter | None

    def __init__(self, shape: Shape, affine: bool, bias: bool, device: str | None, dtype: Any) -> None:
        super().__init__()
        scale = Parameter(ones(shape, device=device, dtype=dtype)) if affine else None
        shift = Parameter(zeros(shape, device=device, dtype=dtype)) if affine and bias else None
        self.register_parameter("weight", scale)
        self.register_parameter("bias", shift)

    def reset_parameters(self) -> None:
        """Go back to a scale of 1 and a shift of 0."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class LayerNorm(_Norm):
    """Normalise each sample over its last dimensions, whose sizes are `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: str | None = None,
        dtype: Any = None,
    ) -> None:
        shape = as_ints("LayerNorm", [normalized_shape])
        super().__init__(shape, elementwise_affine, bias, device, dtype)
        self.normalized_shape = shape
        self.eps = eps
        self.elementwise_affine = elementwise_affine

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    @override
    def extra_repr(self) -> str:
        settings = self._format_settings("eps", "elementwise_affine")
        return f"{self.normalized_shape}, {settings}, bias={self.bias is not None}"


class RMSNorm(_Norm):
    """Divide each sample by its root mean square over the last dimensions, whose sizes are `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: str | None = None,
        dtype: Any = None,
    ) -> None:
        shape = as_ints("RMSNorm", [normalized_shape])
        super().__init__(shape, elementwise_affine, False, device, dtype)
        self.normalized_shape = shape
        self.eps = eps
        self.elementwise_affine = elementwise_affine

    @override
    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)

    @override
    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {self._format_settings('eps', 'elementwise_affine')}"


class _RunningNorm(_Norm):
    """A norm of channels, which may keep running statistics for `eval()`."""

    _optional_state = ("num_batches_tracked",)  # Old files lack it, and so do weights from other frameworks.
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: str | None = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__((num_features,), affine, bias, device, dtype)
        self.eps = eps
        self.num_features = num_features
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        if track_running_stats:
            self.register_buffer("running_mean", zeros(num_features, device=device, dtype=dtype))
            self.register_buffer("running_var", ones(num_features, device=device, dtype=dtype))
            self.register_buffer("num_batches_tracked", zeros((), device=device, dtype=int64))
        else:
            self.register_buffer("running_mean", None)
            self.register_buffer("running_var", None)
            self.register_buffer("num_batches_tracked", None)

    def reset_running_stats(self) -> None:
        """Forget the batches so far."""
        if self.running_mean is not None:
            self.running_mean.fill_(0)
        if self.running_var is not None:
            self.running_var.fill_(1)
        if self.num_batches_tracked is not None:
            self.num_batches_tracked.fill_(0)

    def reset_parameters(self) -> None:
        """Go back to the state of a new layer."""
        super().reset_parameters()
        self.reset_running_stats()

    @override
    def extra_repr(self) -> str:
        settings = f"{self._format_settings('eps', 'momentum', 'affine')}, bias={self.bias is not None}"
        return f"{self.num_features}, {settings}, {self._format_settings('track_running_stats')}"


class _BatchNorm(_RunningNorm):
    _ranks: ClassVar[tuple[int, ...]]  # How many dimensions an input may have.

    @override
    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ValueError(f"{type(self).__name__}: the input is {input.shape}: give {ranks} dimensions")
        mean, variance = self.running_mean, self.running_var
        if not self.training:
            has_no_statistics = mean is None and variance is None
            return F.batch_norm(input, mean, variance, self.weight, self.bias, has_no_statistics, eps=self.eps)
        if not self.track_running_stats:
            return F.batch_norm(input, None, None, self.weight, self.bias, training=True, eps=self.eps)
        result = F.batch_norm(input, mean, variance, self.weight, self.bias, True, self._share_of_batch(), self.eps)
        if self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
        return result

    def _share_of_batch(self) -> float | Tensor:
        """How far the running statistics move. A momentum of None asks for the plain average of all batches."""
        if self.momentum is not None:
            return self.momentum
        return 0.0 if self.num_batches_tracked is None else 1 / (self.num_batches_tracked + 1)


class BatchNorm1d(_BatchNorm):
    """Normalise each channel of (batch, channels) or (batch, channels, length). `eval()` uses running statistics."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalise each channel of (batch, channels, height, width). `eval()` uses running statistics."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Normalise each channel of (batch, channels, depth, height, width). `eval()` uses running statistics."""

    _ranks = (5,)
