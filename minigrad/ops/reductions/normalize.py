"""The kernels of layer norm and RMS norm. Each treats the last `dims` dimensions as one row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.kernels import kernel
from minigrad.ops.common import as_floats, at_least_float32, sample

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


def _examples(weights: int) -> Callable[[np.random.Generator], Sequence[tuple[Any, ...]]]:
    def examples(rng: np.random.Generator) -> Sequence[tuple[Any, ...]]:
        cases = ((3, 8), 1), ((2, 3, 25), 2)
        return [
            (sample(rng, *shape), *sample(rng, weights, *shape[-dims:]), {"dims": dims, "eps": 0.01})
            for shape, dims in cases
        ]

    return examples


@kernel(examples=_examples(2))
def layer_norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, *, dims: int, eps: float) -> Tensor:
    """Rows of mean 0 and variance 1, then scaled and shifted."""
    x = as_floats("layer_norm", x)
    wide = at_least_float32(x)
    # The shorter mean(x²) - mean(x)² would lose the variance to rounding when the mean is large.
    centered = wide - wide.mean(tuple(range(-dims, 0)), keepdim=True)
    result = _scaled(_over_its_rms(centered, dims, eps).to(x.dtype), weight)
    return result if bias is None else result + bias


@kernel(examples=_examples(1))
def rms_norm(x: Tensor, weight: Tensor | None = None, *, dims: int, eps: float) -> Tensor:
    """Rows whose mean square is 1, then scaled."""
    x = as_floats("rms_norm", x)
    return _scaled(_over_its_rms(at_least_float32(x), dims, eps).to(x.dtype), weight)


def _over_its_rms(x: Tensor, dims: int, eps: float) -> Tensor:
    return x * (x.square().mean(tuple(range(-dims, 0)), keepdim=True) + eps).rsqrt()


def _scaled(x: Tensor, weight: Tensor | None) -> Tensor:
    return x if weight is None else x * weight
