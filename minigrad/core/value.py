"""Data, a flat block of numbers on the host or a device, and Value, a view of one."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from minigrad.core.dtypes import Array, DType, int64
from minigrad.core.layout import Layout, Shape, contiguous

if TYPE_CHECKING:
    from minigrad.core.backend import Backend
    from minigrad.graph.queue import Batch

Spec: TypeAlias = tuple[Shape, DType, str]  # A shape, a dtype and a device.

MAX_KEPT_INTEGERS = 1024  # Indices are often read one by one, so up to this many are downloaded together and kept.


class CaptureError(RuntimeError):
    """A function did something that cannot be recorded for a replay or an export."""


class Data:
    """A block of numbers: in `host`, in a backend's `remote` object, or in both.

    With neither it is a placeholder, which a kernel has yet to fill. The numbers never change while anything else
    can see them: whoever keeps a second reference calls `share`, and only unshared data is overwritten in place.
    """

    __slots__ = (
        "__weakref__",
        "backend",
        "batch",
        "device",
        "dtype",
        "host",
        "is_shared",
        "layout",
        "readers",
        "remote",
        "shape",
        "size",
        "slot",
        "was_read",
    )

    slot: int  # Its number in `batch`.

    def __init__(self, shape: Shape, dtype: DType, device: str, host: Array | None = None) -> None:
        self.shape = shape
        self.layout = contiguous(shape)
        self.size = math.prod(shape)
        self.dtype = dtype
        self.device = device
        self.host = host
        self.remote: Any = None
        self.backend: Backend | None = None  # Whose object `remote` is.
        self.is_shared = False
        self.was_read = False  # It holds a few integers that Python has asked for, and is likely to compute with.
        self.batch: Batch | None = None  # The deferred calls, one of which will fill it.
        self.readers = 0  # How many batches of deferred calls have yet to read it.

    @property
    def is_placeholder(self) -> bool:
        """Whether the numbers are yet to be computed."""
        return self.host is None and self.remote is None

    @property
    def is_number(self) -> bool:
        """Whether this is one number on the host, which can reach a shader as a uniform."""
        return not self.shape and self.host is not None

    def placeholder(self) -> Data:
        """A block of the same description, without the numbers."""
        return Data(self.shape, self.dtype, self.device)

    def share(self) -> Data:
        """Note that a second owner keeps these numbers, so that a write must copy them first."""
        self.is_shared = True
        return self

    def take_numbers(self, other: Data) -> None:
        """Fill this placeholder with what `other` holds, without a copy."""
        self.host, self.remote, self.backend = other.host, other.remote, other.backend

    def compute(self) -> None:
        """If the kernel that fills this data was deferred, run it now."""
        batch = self.batch
        if batch is None:
            return
        batch.flush()
        if self.is_placeholder:
            raise RuntimeError(f"this tensor was never computed, because {batch.failure}: compute it again")


class Value:
    """What kernels read and the tape saves: data seen through a layout. It has a `shape` and a `dtype`."""

    __slots__ = ("data", "dtype", "layout", "shape")

    def __init__(self, data: Data, layout: Layout | None = None) -> None:
        self.data = data
        self.layout = layout = layout or data.layout
        self.shape = layout.shape
        self.dtype = data.dtype

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether this is all of its data, in order."""
        return self.layout is self.data.layout or (self.size == self.data.size and self.layout.is_contiguous)

    def array(self) -> Array:
        """The elements as a read-only array, computed and downloaded if need be."""
        data, layout = self.data, self.layout
        if data.host is None:
            data.compute()
        host = data.host
        if host is not None and layout is data.layout:
            return host if host.shape == self.shape else host.reshape(self.shape)
        if not self.size:
            return np.empty(self.shape, self.dtype)
        start = 0
        if host is None:
            if data.backend is None:
                raise CaptureError(NEEDS_NUMBERS)
            if data.dtype is int64 and data.size <= MAX_KEPT_INTEGERS:
                host = data.host = frozen(data.backend.read(data, range(data.size)))
                data.was_read = True
            else:
                host = frozen(data.backend.read(data, layout.extent))
                start = layout.extent.start
        width = self.dtype.itemsize
        strides = [stride * width for stride in layout.strides]
        return np.ndarray(self.shape, self.dtype, host, (layout.offset - start) * width, strides)


NEEDS_NUMBERS = (
    "the numbers in a tensor are needed (by item(), numpy(), a branch or a data-dependent shape), but nothing is "
    "computed during a capture: return the tensor and read it outside, choose with where(), or leave out replay=True"
)


def frozen(array: Array) -> Array:
    """A contiguous, read-only view of an array that nobody else holds."""
    view = array.view() if array.flags.c_contiguous else array.ravel()
    view.setflags(write=False)
    return view


def from_array(array: Array, device: str) -> Value:
    """A value that takes over `array`, which has a supported dtype."""
    return Value(Data(array.shape, array.dtype, device, frozen(array)))
