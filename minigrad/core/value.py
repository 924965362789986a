"""Data, a flat block of numbers on the host or a device, and Value, a view of one."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import Array, DType
from minigrad.core.layout import Layout, Shape, contiguous

if TYPE_CHECKING:
    from minigrad.core.backend import Backend


class CaptureError(RuntimeError):
    """A function did something that cannot be captured."""


class Data:
    """A block of numbers: in `host`, in a backend's `remote` object, or in both.

    With neither it is a placeholder for a result to come. The numbers never change while anything can see
    them: whoever keeps a second reference sets `shared`, and only unshared data is overwritten in place.
    """

    __slots__ = ("backend", "device", "dtype", "host", "layout", "remote", "shape", "shared", "size")

    def __init__(self, shape: Shape, dtype: DType, device: str, host: Array | None = None) -> None:
        self.shape = shape
        self.layout = contiguous(shape)
        self.size = math.prod(shape)
        self.dtype = dtype
        self.device = device
        self.host = host
        self.remote: Any = None
        self.backend: Backend | None = None
        self.shared = False

    @property
    def is_placeholder(self) -> bool:
        """Whether the numbers are yet to be computed."""
        return self.host is None and self.remote is None

    def placeholder(self) -> Data:
        """A block of the same description, without the numbers."""
        return Data(self.shape, self.dtype, self.device)

    @property
    def is_number(self) -> bool:
        """Whether this is one number on the host, which can reach a shader as a uniform."""
        return not self.shape and self.host is not None

    def take_numbers(self, other: Data) -> None:
        """Fill this placeholder with what `other` holds, without a copy."""
        self.host, self.remote, self.backend = other.host, other.remote, other.backend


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
        """The elements as a read-only array, downloaded if they are not on the host."""
        data, layout = self.data, self.layout
        host, start = data.host, 0
        if host is not None and layout is data.layout:
            return host if host.shape == self.shape else host.reshape(self.shape)
        if not self.size:
            return np.empty(self.shape, self.dtype)
        if host is None:
            if data.backend is None:
                raise CaptureError(
                    "the numbers in a tensor are needed (by item(), numpy(), a branch or a data-dependent shape), "
                    "but nothing is computed during a capture: return the tensor and read it outside, "
                    "or choose with where()"
                )
            host, start = frozen(data.backend.read(data, layout.extent)), layout.extent.start
        width = self.dtype.itemsize
        strides = [stride * width for stride in layout.strides]
        return np.ndarray(self.shape, self.dtype, host, (layout.offset - start) * width, strides)


def frozen(array: Array) -> Array:
    """A contiguous, read-only view of an array that nobody else holds."""
    view = array.view() if array.flags.c_contiguous else array.ravel()
    view.setflags(write=False)
    return view


def from_array(array: Array, device: str) -> Value:
    """A value that takes over `array`, which has a supported dtype."""
    return Value(Data(array.shape, array.dtype, device, frozen(array)))
