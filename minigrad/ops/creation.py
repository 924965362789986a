"""New tensors. Each function takes `dtype`, `device` and `requires_grad`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from typing_extensions import Unpack

from minigrad.core.device import as_device
from minigrad.core.dtypes import Array, DType, as_dtype, default_float, dtype_of_number, int64
from minigrad.core.layout import Shape, as_ints
from minigrad.core.tracebacks import shorten
from minigrad.core.value import from_array
from minigrad.ops.common import public
from minigrad.ops.convert import MemoryFormat, clone, pinned, to
from minigrad.ops.shape.views import expand
from minigrad.tape.base import Size, is_tensor, wrap
from minigrad.tape.operands import NUMBERS, scalar, to_array

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


class Options(TypedDict, total=False):
    """What every constructor takes."""

    dtype: Any
    device: str | None
    requires_grad: bool
    memory_format: MemoryFormat | None
    pin_memory: bool


def construct(
    build: Callable[[DType, str], Tensor],
    like: Tensor | DType,
    /,
    dtype: Any = None,
    device: str | None = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat | None = None,
    pin_memory: bool = False,
) -> Tensor:
    """Call `build(dtype, device)`, and apply the options to the new tensor.

    `like` gives the defaults: it is a tensor whose dtype and device to take, or just a dtype. The last two options
    only tune the speed of PyTorch.
    """
    try:
        if dtype is None:
            dtype = like if isinstance(like, np.dtype) else like.dtype
        target_device = like._cell.data.device if device is None and is_tensor(like) else as_device(device)
        result = build(as_dtype(dtype), target_device)
        if requires_grad:
            result.requires_grad = True
        elif not result.ndim and device is None and not is_tensor(like) and target_device != "cpu":
            result._follows = True
        return result if device is None else pinned(result)
    except Exception as error:
        shorten(error)
        raise


def as_shape(op: str, sizes: Sequence[Any], size: Sequence[int] | None = None) -> Shape:
    """A shape given size by size, as one sequence, or as the keyword `size`."""
    shape = as_ints(op, sizes if size is None else (*sizes, size))
    if min(shape, default=0) < 0:
        raise RuntimeError(f"{op}: shape {shape} has a negative size")
    return shape


def _from_host(array: Array, like: Tensor | DType, options: Options) -> Tensor:
    def build(dtype: DType, device: str) -> Tensor:
        return wrap(from_array(array.astype(dtype, copy=False), device))

    return construct(build, like, **options)


def tensor(data: Any, dtype: Any = None, device: str | None = None, requires_grad: bool = False) -> Tensor:
    """A copy of a number, nested lists, an array or a tensor. Python floats become float32; arrays keep their dtype."""
    if is_tensor(data):
        source = data.detach()

        def build(dtype: DType, device: str) -> Tensor:
            return clone(to(source, device, dtype))

        return construct(build, data, dtype, device, requires_grad)
    array = to_array(data, dtype)
    return _from_host(array, as_dtype(array.dtype), {"device": device, "requires_grad": requires_grad})


def as_tensor(data: Any, dtype: Any = None, device: str | None = None) -> Tensor:
    """Like `tensor`, but a tensor is only converted, and stays on the tape."""
    return to(data, device=device, dtype=dtype) if is_tensor(data) else tensor(data, dtype, device)


def from_numpy(ndarray: Array) -> Tensor:
    """A copy of an array."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected an array, got {type(ndarray).__name__}: use tensor()")
    return tensor(ndarray)


class Constructor:
    """A constructor for one dtype, such as `FloatTensor`. Call it with data, or with sizes."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def __call__(self, *data: Any, device: str | None = None) -> Tensor:
        """A copy of the data, or zeros of the given sizes."""
        if len(data) == 1 and not isinstance(data[0], (int, np.integer, Size)):
            return tensor(data[0], self.dtype, device)
        sizes = data if data else (0,)
        return zeros(*sizes, dtype=self.dtype, device=device)

    def __instancecheck__(self, thing: Any) -> bool:
        return is_tensor(thing) and thing.dtype == self.dtype and not thing.is_cuda


def _filled(shape: Shape, number: Any, like: Tensor | DType, options: Options) -> Tensor:
    number = number.item() if is_tensor(number) else number
    if not isinstance(number, NUMBERS):
        raise TypeError(f"full: fill_value is a {type(number).__name__}: give a real number")

    def build(dtype: DType, device: str) -> Tensor:
        element = wrap(scalar(number, dtype, device))
        return clone(expand(element, shape)) if shape else element

    return construct(build, like, **options)


def full(size: Sequence[int], fill_value: Any, **options: Unpack[Options]) -> Tensor:
    """A tensor filled with one number."""
    fill_value = fill_value.item() if is_tensor(fill_value) else fill_value
    return _filled(as_shape("full", [size]), fill_value, dtype_of_number(fill_value), options)


def zeros(*sizes: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of zeros."""
    return _filled(as_shape("zeros", sizes, size), 0, default_float(), options)


def ones(*sizes: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of ones."""
    return _filled(as_shape("ones", sizes, size), 1, default_float(), options)


@public
def full_like(input: Tensor, fill_value: Any, **options: Unpack[Options]) -> Tensor:
    """`full`, with the shape, dtype and device of `input`."""
    return _filled(input._layout.shape, fill_value, input, options)


@public
def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """`zeros`, with the shape, dtype and device of `input`."""
    return full_like(input, 0, **options)


@public
def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """`ones`, with the shape, dtype and device of `input`."""
    return full_like(input, 1, **options)


def new_full(self: Tensor, size: Sequence[int], fill_value: Any, **options: Unpack[Options]) -> Tensor:
    """`full`, with this tensor's dtype and device."""
    return _filled(as_shape("new_full", [size]), fill_value, self, options)


def new_zeros(self: Tensor, *sizes: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """`zeros`, with this tensor's dtype and device."""
    return _filled(as_shape("new_zeros", sizes, size), 0, self, options)


def new_ones(self: Tensor, *sizes: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """`ones`, with this tensor's dtype and device."""
    return _filled(as_shape("new_ones", sizes, size), 1, self, options)


def new_tensor(self: Tensor, data: Any, **options: Unpack[Options]) -> Tensor:
    """`tensor`, with this tensor's dtype and device."""
    dtype = options.get("dtype") or self.dtype
    return _from_host(to_array(data, dtype), self, options)


def positions(like: Tensor, count: int, trailing: int = 0) -> Tensor:
    """0 up to `count`, followed by `trailing` dimensions of size 1, on the device of `like`."""
    shape = (count,) + (1,) * trailing
    array = np.arange(count, dtype=int64).reshape(shape)
    return wrap(from_array(array, like._cell.data.device))


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """An identity matrix."""
    rows, columns = as_shape("eye", (n, n if m is None else m))
    return _from_host(np.eye(rows, columns, dtype=bool), default_float(), options)


def tril_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows and the columns of the lower triangle of a matrix, as (2, count)."""
    rows, columns = as_shape("tril_indices", (row, col))
    return _from_host(np.array(np.tril_indices(rows, offset, columns)), int64, options)


def triu_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows and the columns of the upper triangle of a matrix, as (2, count)."""
    rows, columns = as_shape("triu_indices", (row, col))
    return _from_host(np.array(np.triu_indices(rows, offset, columns)), int64, options)


def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Unpack[Options]) -> Tensor:
    """The numbers from `start` up to but not including `end`. One argument is the end.

    For an integer dtype, `start` and `step` lose their fractions first. For int64 so does `end`, as in PyTorch.
    """
    if end is None:
        start, end = 0, start
    start, end, step = (number.item() if hasattr(number, "item") else number for number in (start, end, step))
    if not step or not math.isfinite(end - start) or (end - start) * step < 0:
        raise RuntimeError(f"arange: steps of {step} do not lead from {start} to {end}")
    wanted = _integer_dtype(options)
    if wanted is not None and int(step) == 0:
        raise RuntimeError(f"arange: a step of {step} is 0 in {wanted}: give a whole step, or convert a float range")
    if wanted is int64 or all(isinstance(number, int) for number in (start, end, step)):
        count = len(range(int(start), int(end), int(step)))
    else:
        count = math.ceil((end - start) / step)
        if wanted is None:
            return _from_host(start + np.arange(count) * step, default_float(), options)
    return _from_host(int(start) + np.arange(count, dtype=int64) * int(step), int64, options)


def _integer_dtype(options: Options) -> DType | None:
    """The dtype that was asked for, if it is one of integers."""
    dtype = options.get("dtype")
    return as_dtype(dtype) if dtype is not None and as_dtype(dtype).kind in "iu" else None


def _evenly_spaced(op: str, start: Any, end: Any, steps: int, options: Options) -> Array:
    """Float64 numbers from `start` to `end`, which are first converted to the dtype if it is one of integers."""
    (steps,) = as_shape(op, [steps])
    start, end = float(start), float(end)
    if steps <= 1:
        return np.full(steps, start)
    wanted = _integer_dtype(options)
    if wanted is not None:
        start, end = (float(to_array(bound, wanted)) for bound in (start, end))
    # Each half is measured from its own end, so that both ends are exact.
    offsets: Array = np.arange(steps) * ((end - start) / (steps - 1))
    half = steps // 2
    return np.concatenate([start + offsets[:half], end - offsets[::-1][half:]])


def linspace(start: Any, end: Any, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`. For an integer dtype, those lose their fractions first."""
    return _from_host(_evenly_spaced("linspace", start, end, steps, options), default_float(), options)


def logspace(start: Any, end: Any, steps: int, base: float = 10.0, **options: Unpack[Options]) -> Tensor:
    """`base` to the powers of `linspace`."""
    exponents = _evenly_spaced("logspace", start, end, steps, options)
    return _from_host(np.power(base, exponents), default_float(), options)


def meshgrid(*tensors: Any, indexing: str = "ij") -> tuple[Tensor, ...]:
    """Coordinate grids from vectors. "xy" swaps the first two dimensions."""
    is_one_sequence = len(tensors) == 1 and not is_tensor(tensors[0])
    vectors = list(tensors[0] if is_one_sequence else tensors)
    if indexing not in ("ij", "xy") or not all(is_tensor(vector) and vector.ndim <= 1 for vector in vectors):
        raise RuntimeError(f'meshgrid: give vectors, and indexing "ij" or "xy" (got {indexing!r})')
    shape = [vector.numel() for vector in vectors]
    grids = []
    for dim, vector in enumerate(vectors):
        trailing_ones = (1,) * (len(shape) - dim - 1)
        grids.append(vector.reshape(shape[dim], *trailing_ones).expand(shape))
    if indexing == "xy" and len(shape) > 1:
        grids = [grid.transpose(0, 1) for grid in grids]
    return tuple(grids)
