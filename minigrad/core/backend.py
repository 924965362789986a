"""Backends, which hold data and run kernels."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.core.dtypes import Array, DType
from minigrad.core.op import Attrs, Call
from minigrad.core.value import Data, Value, frozen

# A prepared kernel. It gets its inputs, the attributes of each of its calls, and the placeholders to fill.
Runner = Callable[[Sequence[Value], Sequence[Attrs], Sequence[Data]], None]


class FusedCalls(NamedTuple):
    """Calls that are fused, as `Backend.prepare` takes them."""

    calls: Sequence[Call]
    inputs: list[Value]
    outputs: list[Data]
    scalars: set[Data]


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

    fuses = False  # Whether `can_fuse` is ever true, which makes it worth deferring kernels.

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

    def run(self, call: Call) -> None:
        """Compute a call, and fill its outputs."""
        inputs = [_uploaded(self, value) for value in call.inputs]
        result = call.op.kernels[self.name](*inputs, **call.attrs)
        for out, stored in zip(call.outputs, result if call.op.returns_tuple else [result], strict=True):
            out.data.remote, out.data.backend = stored, self

    def refuse_if_too_large(self, call: Call) -> None:
        """Raise now if `run` would refuse the tensors of a call that is about to be deferred."""

    def can_fuse(self, calls: Sequence[Call], buffers: int) -> bool:
        """Whether `prepare` can make one kernel of these calls, which read and write so many buffers."""
        return False

    def prepare(self, calls: Sequence[Call], inputs: list[Value], outputs: list[Data], scalars: set[Data]) -> Runner:
        """Make one kernel of `calls`, which read `inputs` and store `outputs`, under the present settings.

        It will be run on other data of the same description, at any offsets and with any attributes that give
        the same shapes. `scalars` are the inputs that will be numbers on the host.
        """
        (call,) = calls
        op, positions = call.op, [inputs.index(value) for value in call.inputs]

        def run(inputs: Sequence[Value], attrs: Sequence[Attrs], outputs: Sequence[Data]) -> None:
            self.run(Call(op, [inputs[position] for position in positions], attrs[0], list(map(Value, outputs))))

        return run

    def launch_kind(self, calls: Sequence[Call]) -> Hashable:
        """Equal for fused calls that had better run together than apart. None for those that run alone."""
        return None

    def prepare_together(self, kernels: Sequence[FusedCalls]) -> Runner:
        """Like `prepare`, for kernels that do not depend on each other. Their arguments come one after another."""
        raise NotImplementedError

    def source(self, calls: Sequence[Call], outputs: list[Data], scalars: set[Data]) -> str:
        """The code of the kernel that `prepare` would make, if there is any to show."""
        return ""

    def batch(self, work: Callable[[], Any]) -> Any:
        """Do `work`, which runs many kernels."""
        return work()


def _uploaded(backend: Backend, value: Value) -> Any:
    if value.is_whole and value.shape == value.data.shape:
        return backend.pin(value.data)
    return backend.upload(value.array())


BACKENDS: dict[str, Backend] = {}


def register_backend(backend: Backend) -> None:
    """Make `backend.name` a device. Its kernels are added with `register_kernel`."""
    if not isinstance(backend, Backend) or not hasattr(backend, "name"):
        raise TypeError(f"register_backend: expected an instance of a Backend subclass with a name, got {backend!r}")
    if backend.name in BACKENDS.keys() & {"gl", "cpu"}:
        raise ValueError(f"register_backend: {backend.name!r} is built in: choose another name")
    BACKENDS[backend.name] = backend
