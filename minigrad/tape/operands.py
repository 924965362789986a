"""Turning Python and NumPy data into values and tensors."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.device import as_device
from minigrad.core.dtypes import Array, DType, Number, as_dtype, default_float, dtype_of_number, float64, int64, promote
from minigrad.core.value import Data, Value, from_array, frozen
from minigrad.graph.trace import Entries, live
from minigrad.tape.base import is_tensor, wrap

if TYPE_CHECKING:
    from collections.abc import Callable

    from minigrad.tensor import Tensor

NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_PLAIN = {float, int, bool}


def to_array(data: Any, dtype: Any = None) -> Array:
    """A clean copy of `data`: contiguous, native and of a supported dtype. Python floats become float32."""
    if "torch" in sys.modules:
        data = without_pytorch(data)
    try:
        array = _with_tensors_as_numbers(np.asarray(data), data)
    except ValueError as error:
        raise ValueError(f"tensor: the nested lists must have equal lengths ({error})") from None
    is_uint64_or_object = array.dtype.kind in "uO" and array.dtype.itemsize == 8  # As huge Python integers become.
    if is_uint64_or_object and all(isinstance(number, NUMBERS) for number in array.flat):
        wants_floats = dtype is not None and as_dtype(dtype).kind == "f"
        array = array.astype(float64) if wants_floats else _as_int64(array)
    found = as_dtype(array.dtype)
    if dtype is None:
        dtype = default_float() if found is float64 and not _holds_float64(data) else found
    wanted = as_dtype(dtype)
    if wanted is not found and wanted.kind in "iu" and isinstance(data, (list, tuple, int, float)):
        array = np.array(data, wanted).reshape(array.shape)  # From Python numbers, NumPy refuses what does not fit.
    with np.errstate(over="ignore"):
        return np.array(array, wanted, order="C").view(wanted)


def is_from_pytorch(thing: Any) -> bool:
    """Whether `thing` is a tensor of the real PyTorch."""
    return hasattr(type(thing), "__torch_function__") and not is_tensor(thing)


def without_pytorch(data: Any) -> Any:
    """`data`, with each tensor of the real PyTorch as an array."""
    if isinstance(data, (list, tuple)):
        return data if _PLAIN.issuperset(map(type, data)) else [without_pytorch(item) for item in data]
    if not is_from_pytorch(data):
        return data
    return (data.float() if str(data.dtype) == "torch.bfloat16" else data).numpy(force=True)


def _as_int64(array: Array) -> Array:
    try:
        return np.array(array.tolist(), int64).reshape(array.shape)
    except OverflowError:
        raise OverflowError("tensor: an integer does not fit in int64: pass dtype=float64 to round it") from None


def _holds_float64(data: Any) -> bool:
    """Whether any of the data is float64 on purpose, rather than a Python float."""
    if isinstance(data, Sequence):
        return not _PLAIN.issuperset(map(type, data)) and any(map(_holds_float64, data))
    return type(data) not in _PLAIN and as_dtype(getattr(data, "dtype", float64)) is float64


def _with_tensors_as_numbers(array: Array, data: Any) -> Array:
    """In a list, a tensor of one element is a number, whatever its shape."""
    depth = 0
    while isinstance(data, (list, tuple)) and data:
        data, depth = data[0], depth + 1
    if depth and is_tensor(data) and data.numel() == 1:
        return array.reshape(array.shape[:depth])
    return array


@functools.lru_cache(maxsize=256, typed=True)
def _as_array(number: Number, dtype: DType, is_negative_zero: bool) -> Array:
    try:
        with np.errstate(over="ignore"):
            return frozen(np.array(number.item() if isinstance(number, np.generic) else number, dtype))
    except (OverflowError, ValueError):
        raise OverflowError(
            f"the number {number} does not fit in {dtype}: convert the tensor to a wider dtype"
        ) from None


def scalar(number: Number, dtype: DType, device: str = "cpu") -> Value:
    """A 0-d value on the host. It reaches a shader as a uniform."""
    is_negative_zero = not number and math.copysign(1, number) < 0  # The cache would take it for 0.0.
    return Value(Data((), dtype, device, _as_array(number, dtype, is_negative_zero)).share())


def live_numbers(function: Callable[[], Sequence[float]], dtype: DType, *changes: Entries) -> Sequence[Value]:
    """Python numbers as 0-d values. A replay asks `function` for them again."""
    return live(lambda: _scalars(dtype, *function()), *changes)


@functools.lru_cache(maxsize=8)  # An optimizer asks for the same ones for each of its parameters.
def _scalars(dtype: DType, *numbers: float) -> list[Value]:
    return [scalar(number, dtype) for number in numbers]


def as_operand(op: str, thing: Any) -> Tensor:
    """A tensor as it is; a number or an array as a tensor."""
    if is_tensor(thing):
        return thing
    if isinstance(thing, NUMBERS):
        return wrap(scalar(thing, dtype_of_number(thing)))
    if isinstance(thing, np.ndarray):
        return wrap(from_array(to_array(thing), "cpu"))
    raise TypeError(f"{op}: expected a tensor or a real number, got {type(thing).__name__}: use minigrad.tensor()")


def are_constants(operands: Sequence[Any]) -> bool:
    """Whether these are all numbers, or 0-d tensors that follow the device of others."""
    return all(x._follows if is_tensor(x) else isinstance(x, NUMBERS) for x in operands)


def with_constants_moved(operands: Sequence[Any]) -> Sequence[Any]:
    """The operands, with the 0-d constants on "cpu" if all other tensors are there."""
    if not any([getattr(x, "_follows", False) for x in operands]):
        return operands
    devices = {x._cell.data.device for x in operands if is_tensor(x) and not x._follows}
    if devices != {"cpu"}:
        return operands
    return [x.cpu() if is_tensor(x) and x._follows else x for x in operands]


def common_dtype(op: str, operands: Sequence[Any]) -> DType:
    """The dtype that tensors and numbers are promoted to when they meet."""
    with_dimensions, zero_dimensional, numbers = [], [], []
    for operand in operands:
        if isinstance(operand, NUMBERS):
            numbers.append(dtype_of_number(operand))
            continue
        tensor = as_operand(op, operand)
        if tensor.ndim:
            with_dimensions.append(tensor.dtype)
        else:
            zero_dimensional.append(tensor.dtype)
    return promote(with_dimensions, zero_dimensional, numbers)


def as_operands(op: str, operands: Sequence[Any], dtypes: Sequence[DType]) -> list[Tensor]:
    """Tensors of the given dtypes. If none of the operands is a tensor, they go to the default device."""
    device = "cpu" if any(map(is_tensor, operands)) else as_device(None)
    tensors = []
    for operand, dtype in zip(operands, dtypes, strict=True):
        if is_tensor(operand):
            tensors.append(operand if operand.dtype is dtype else operand.to(dtype))
        elif isinstance(operand, NUMBERS):
            tensors.append(wrap(scalar(operand, dtype, device)))
        else:
            tensors.append(as_operand(op, operand).to(device, dtype))
    return tensors
