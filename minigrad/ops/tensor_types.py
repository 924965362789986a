"""PyTorch's older ways to make and convert tensors: `type()`, `new()`, `cuda()`, `resize_()`, and the defaults."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from minigrad.absent import lacks
from minigrad.core import dtypes
from minigrad.core.device import ALIASES, as_device, device, set_default_device
from minigrad.core.dtypes import DType, as_dtype, default_float
from minigrad.core.op import Registry
from minigrad.core.state import State
from minigrad.gl.drivers.current import is_available
from minigrad.ops.convert import to
from minigrad.ops.creation import Constructor, as_shape
from minigrad.ops.shape.join import cat
from minigrad.tape.base import is_tensor

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

NAMES = {
    dtypes.bool_: "BoolTensor",
    dtypes.uint8: "ByteTensor",
    dtypes.int8: "CharTensor",
    dtypes.int16: "ShortTensor",
    dtypes.int32: "IntTensor",
    dtypes.int64: "LongTensor",
    dtypes.float16: "HalfTensor",
    dtypes.float32: "FloatTensor",
    dtypes.float64: "DoubleTensor",
}


class CudaConstructor(Constructor):
    """A constructor such as `cuda.FloatTensor`."""

    def __call__(self, *data: Any, device: str | None = None) -> Tensor:
        """A copy of the data, or zeros of the given sizes."""
        return super().__call__(*data, device="cuda" if device is None else device)

    def __instancecheck__(self, thing: Any) -> bool:
        return is_tensor(thing) and thing.dtype == self.dtype and is_cuda(thing)


def dtype_and_device(op: str, kind: Any) -> tuple[DType, str | None]:
    """What a dtype, a constructor or a name such as "torch.cuda.FloatTensor" asks for."""
    host = "cpu" if ALIASES else None  # Only in the place of PyTorch does FloatTensor name a device.
    if isinstance(kind, Constructor):
        return kind.dtype, "cuda" if isinstance(kind, CudaConstructor) else host
    if isinstance(kind, str) and kind.endswith("Tensor"):
        for dtype, name in NAMES.items():
            if kind in (f"torch.{name}", f"torch.cuda.{name}"):
                return dtype, "cuda" if ".cuda." in kind else host
        raise ValueError(f'{op}: there is no type {kind!r}: give a dtype, or a name such as "torch.FloatTensor"')
    is_the_tensor_class = getattr(kind, "public_class", None) is kind
    return default_float() if is_the_tensor_class else as_dtype(kind), None


def get_default_dtype() -> DType:
    """The dtype of Python floats, and of new layers."""
    return default_float()


def set_default_dtype(d: Any, /) -> None:
    """Give Python floats and new layers this dtype, in every thread. Only float32 has shaders."""
    if d is None or as_dtype(d).kind != "f":
        raise TypeError(f"set_default_dtype: got {d}: give float32, float64 or float16")
    if as_dtype(d) is not State.float_dtype:
        State.float_dtype = as_dtype(d)
        Registry.version += 1  # Traces and replays have made constants of the old dtype.


def set_default_tensor_type(t: Any, /) -> None:
    """Set the default dtype from a type such as `DoubleTensor`. One from `cuda` sets the default device too."""
    dtype, on_device = dtype_and_device("set_default_tensor_type", t)
    target = None if on_device is None else as_device(on_device)
    set_default_dtype(dtype)
    if target is not None:
        set_default_device(target)


def device_to_restore(saved: str | None) -> str | None:
    """Where to load a tensor that was saved from this device. None is the default, so it opens without a GPU too."""
    if saved in (None, "cpu"):
        return saved
    return "gl" if ALIASES and is_available() else None  # In the place of PyTorch, the default is "cpu".


def is_cuda(self: Tensor) -> bool:
    """Whether it is on the device that "cuda" names. Unless minigrad stands in for PyTorch, there is none."""
    return self._cell.data.device == ALIASES.get("cuda")


def as_cuda_device(index_or_name: int | str | None) -> str:
    """The device that the argument of `cuda()` names."""
    return device("cuda" if index_or_name is None else index_or_name)


def cuda(self: Tensor, device: int | str | None = None, non_blocking: bool = False) -> Tensor:
    """`to("cuda")`."""
    return to(self, as_cuda_device(device))


def get_device(self: Tensor) -> int:
    """-1 on "cpu", otherwise 0."""
    return -1 if self.device == "cpu" else 0


def type(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """This tensor in a dtype, or in that of FloatTensor and the like. With no argument, the name of its type."""
    if dtype is None:
        return f"torch.cuda.{NAMES[self.dtype]}" if is_cuda(self) else f"torch.{NAMES[self.dtype]}"
    wanted, on_device = dtype_and_device("type", dtype)
    return to(self, device=on_device, dtype=wanted)


def type_as(self: Tensor, other: Tensor) -> Tensor:
    """This tensor in the dtype of another. While minigrad stands in for PyTorch, on its device too."""
    return to(self, other if ALIASES else other.dtype)


def new(self: Tensor, *data: Any, device: str | None = None) -> Tensor:
    """A copy of the data, or zeros of the given sizes, with this tensor's dtype and device."""
    if len(data) == 1 and is_tensor(data[0]):
        return to(data[0], device or self.device, self.dtype)
    return Constructor(self.dtype)(*data, device=device or self.device)


def resize_(self: Tensor, *sizes: Any) -> Tensor:
    """Take another shape, and keep as many elements as fit, in order. New ones are 0."""
    shape = as_shape("resize_", sizes)
    if shape == self.shape:
        return self
    if self.requires_grad:
        raise RuntimeError("resize_: a tensor that requires grad cannot change its shape: use reshape()")
    count = math.prod(shape)
    kept = self.reshape(-1)[:count]
    self.data = (kept if len(kept) == count else cat([kept, self.new_zeros(count - len(kept))])).reshape(shape)
    return self


def resize_as_(self: Tensor, the_template: Tensor) -> Tensor:
    """`resize_`, to the shape of another tensor."""
    return resize_(self, the_template.shape)


def pin_memory(self: Tensor) -> Tensor:
    """This tensor. In PyTorch, pinning only speeds up the copy to a GPU."""
    return self


def share_memory_(self: object) -> Any:
    """Raise, because another process would get a copy and train that."""
    raise NotImplementedError(lacks("shared memory", "each process has its own copy of a tensor, so use threads"))
