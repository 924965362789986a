"""Element types, which are NumPy's, and PyTorch's rules for mixing them."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from minigrad.core.state import state

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Number: TypeAlias = float | np.floating[Any] | np.integer[Any] | np.bool_

bool_: DType = np.dtype("bool")
uint8: DType = np.dtype("uint8")
int8: DType = np.dtype("int8")
int16: DType = np.dtype("int16")
int32: DType = np.dtype("int32")
int64: DType = np.dtype("int64")
float16: DType = np.dtype("float16")
float32: DType = np.dtype("float32")
float64: DType = np.dtype("float64")

_ALL = (bool_, uint8, int8, int16, int32, int64, float16, float32, float64)
_SUPPORTED = {(dtype.kind, dtype.itemsize): dtype for dtype in _ALL}
_SUPPORTED |= {("u", 2): int32, ("u", 4): int64}  # uint16 and uint32 are widened without loss.
KIND_ORDER = {"b": 0, "u": 1, "i": 1, "f": 2}  # By NumPy's letter for each kind: bools, then integers, then floats.


def as_dtype(dtype: Any) -> DType:
    """The supported dtype that `dtype` names, in native byte order."""
    given = np.dtype(dtype)
    found = _SUPPORTED.get((given.kind, given.itemsize))
    if found is None:
        raise TypeError(f"tensor: {given} data is not supported: give real numbers, as float32, int64 or bool")
    return float64 if state.in_float64 and found.kind == "f" else found


def same_dtype(a: DType, b: DType) -> bool:
    """Whether a kernel can take these two as one. Under a gradient check, dispatch widens float32 to match."""
    return a is b or as_dtype(a) is as_dtype(b)


def default_float() -> DType:
    """The dtype that Python floats become."""
    return float64 if state.in_float64 else state.float_dtype


def dtype_of_number(number: Number) -> DType:
    """The dtype of a tensor made from one Python or NumPy number."""
    if isinstance(number, (bool, np.bool_)):
        return bool_
    return int64 if isinstance(number, (int, np.integer)) else default_float()


def _kind_order(dtype: DType) -> int:
    return KIND_ORDER[dtype.kind]


def _promote_pair(a: DType, b: DType) -> DType:
    if a is b:
        return a
    if KIND_ORDER[a.kind] != KIND_ORDER[b.kind]:
        return max(a, b, key=_kind_order)
    return as_dtype(np.promote_types(a, b))


def promote(*tiers: Iterable[DType]) -> DType:
    """The dtype of an operation on mixed dtypes.

    The operands come in tiers: tensors with dimensions, then 0-d tensors, then numbers. A later tier counts only if
    it is of a higher kind. So int8 + 1 is int8, but int8 + 1.0 is float32.
    """
    candidates = []
    for tier in tiers:
        dtypes = list(tier)
        if dtypes:
            candidates.append(functools.reduce(_promote_pair, dtypes))
    result = max(candidates, key=_kind_order)  # Among equals, max takes the first.
    return float64 if result is float32 and state.in_float64 else result
