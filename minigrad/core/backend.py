"""Backends, which hold data and run kernels, and the devices named after them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import Array, DType
from minigrad.core.state import State, state
from minigrad.core.value import Data, Value, frozen

if TYPE_CHECKING:
    from minigrad.core.op import Op

Runner = Callable[[list[Data]], list[Data]]


@dataclass(slots=True, eq=False)
class Call:
    """One use of an op. `out` describes the result, and is a placeholder until a backend has run the call."""

    op: Op
    inputs: Sequence[Value]
    attrs: dict[str, Any]
    out: Value

    def on(self, blocks: Sequence[Data]) -> Call:
        """The same call on other data."""
        inputs = [Value(data, value.layout) for data, value in zip(blocks, self.inputs, strict=True)]
        return Call(self.op, inputs, self.attrs, Value(self.out.data.placeholder()))


class Backend:
    """A place for tensors. Subclass it with a `name`, `upload` and `download`, then call `register_backend`.

    A kernel is a function from uploaded inputs and attributes to an uploaded result. An op with no kernel here,
    or with a dtype outside `dtypes` (None allows all), runs its NumPy reference.
    """

    name: str
    dtypes: Collection[DType] | None = None

    def upload(self, array: Array) -> Any:
        """Copy an array to this backend."""
        raise NotImplementedError(f"backend {self.name!r} must define upload(array)")

    def download(self, stored: Any) -> Array:
        """Copy back what `upload` or a kernel returned."""
        raise NotImplementedError(f"backend {self.name!r} must define download(stored)")

    # The rest is how dispatch drives a backend. Only the built-in ones override it.

    def start(self) -> None:
        """Get ready for first use, or raise RuntimeError with the reason."""

    def pin(self, data: Data) -> Any:
        """Make `data` resident here, and return what holds it."""
        if data.backend is not self:
            data.host = frozen(Value(data).array())
            data.remote, data.backend = self.upload(data.host.reshape(data.shape)), self
        return data.remote

    def read(self, data: Data, extent: range) -> Array:
        """Download part of resident data."""
        return np.array(np.ravel(self.download(data.remote))[extent.start : extent.stop], data.dtype)

    def run(self, call: Call) -> Data:
        """Compute the result of a call."""
        inputs = [
            self.pin(x.data) if x.is_whole and x.shape == x.data.shape else self.upload(x.array()) for x in call.inputs
        ]
        out = call.out.data
        out.remote, out.backend = call.op.kernels[self.name](*inputs, **call.attrs), self
        return out

    def can_fuse(self, calls: Sequence[Call], buffers: int) -> bool:
        """Whether `prepare` can make one kernel of these calls, which read and write so many buffers."""
        return False

    def prepare(self, calls: Sequence[Call], inputs: list[Data], outputs: list[Data], scalars: set[Data]) -> Runner:
        """A function from data like `inputs` to data like `outputs`. `scalars` will be numbers on the host."""
        (call,) = calls
        positions = [inputs.index(value.data) for value in call.inputs]
        return lambda blocks: [self.run(call.on([blocks[position] for position in positions]))]

    def batch(self, work: Callable[[], Any]) -> Any:
        """Do `work`, which runs many kernels."""
        return work()


BACKENDS: dict[str, Backend] = {}


def register_backend(backend: Backend) -> None:
    """Make `backend.name` a device. Its kernels are added with `register_kernel`."""
    if not isinstance(backend, Backend) or not hasattr(backend, "name"):
        raise TypeError(f"register_backend: expected an instance of a Backend subclass with a name, got {backend!r}")
    if backend.name in BACKENDS.keys() & {"gl", "cpu"}:
        raise ValueError(f"register_backend: {backend.name!r} is built in: choose another name")
    BACKENDS[backend.name] = backend


class device(str):  # noqa: N801
    """Where a tensor lives: "gl", "cpu" or the name of a registered backend. It equals that string."""

    __slots__ = ()

    def __new__(cls, type: str) -> device:
        """Check the name."""
        if type not in BACKENDS:
            raise RuntimeError(f"device: there is no device {type!r}: choose from {sorted(BACKENDS)}")
        return super().__new__(cls, type)

    @property
    def type(self) -> str:
        """The name, as in PyTorch."""
        return str(self)

    def __repr__(self) -> str:
        return f"device(type={str(self)!r})"


def as_device(name: str | None) -> str:
    """The started device that `name` or the settings ask for."""
    name = state.device if name is None else name
    if name == "auto":
        try:
            return as_device("gl")
        except RuntimeError as error:
            if State.device == "auto":
                State.device = "cpu"
                warnings.warn(f"minigrad runs on the CPU. {error}", RuntimeWarning, stacklevel=2)
            return "cpu"
    backend = BACKENDS.get(name) or BACKENDS[device(name)]
    backend.start()
    return backend.name


def get_default_device() -> device:
    """The device of new tensors. Asking starts OpenGL, unless the default is "cpu"."""
    return device(as_device(None))


def set_default_device(name: str) -> None:
    """Put new tensors on this device, in every thread."""
    State.device = as_device(name)
