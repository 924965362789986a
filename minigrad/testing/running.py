"""Running an op on arrays: its kernel as it is, or its reference in float64."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core.dtypes import Array, float64
from minigrad.core.op import Attrs, Op
from minigrad.core.state import Override
from minigrad.ops.creation import tensor
from minigrad.tensor import Tensor


def results_of(returned: Any) -> list[Tensor]:
    """The one result of an op, or all of them."""
    return list(returned) if isinstance(returned, tuple) else [returned]


def run_kernel(op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> list[Array]:
    """The results of the op on the inputs' device."""
    return [result.numpy() for result in results_of(op(*inputs, **attrs))]


@Override(in_float64=True, device="cpu")
def run_reference(op: Op, arrays: Sequence[Array], attrs: Attrs) -> list[Array]:
    """The results of the op's NumPy body, in float64."""
    return run_kernel(op, [tensor(x.astype(float64) if x.dtype.kind == "f" else x) for x in arrays], attrs)


def accepts(op: Op, arrays: Sequence[Array], attrs: Attrs) -> bool:
    """Whether the shape rule and the reference take these arguments, and give some number for them."""
    try:
        return any(np.isfinite(result).any() for result in run_reference(op, arrays, attrs))
    except Exception:
        return False
