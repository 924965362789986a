"""The NumPy backend: the reference for every shader, and the fallback."""

from __future__ import annotations

import contextvars
from typing import Any

import numpy as np

from minigrad.core.backend import Backend, register_backend
from minigrad.core.op import Call, Op
from minigrad.core.value import Data

# Infinities and NaNs are results, as they are in a shader. This is np.errstate at a tenth of the cost.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


def _keep_freed_memory() -> None:
    """Free one large block, after which glibc stops giving smaller ones back to the system.

    Faulting those in again would take a third of a training step. The block is never touched, so it costs nothing.
    """
    np.empty(31 * 2**20, np.uint8)


_keep_freed_memory()


class CpuBackend(Backend):
    """Runs an op's NumPy body on read-only views of host data."""

    name = "cpu"

    def pin(self, data: Data) -> None:
        """Host data needs no upload."""

    def run(self, call: Call) -> None:
        """Compute a call, and fill its outputs."""
        op = call.op
        arrays = [value.array() for value in call.inputs]
        if op.in_place:
            arrays[0] = _writable(call.inputs[0].data, arrays[0])
        result = _QUIET.copy().run(op.kernels["cpu"], *arrays, **call.attrs)
        if not op.returns_tuple:
            _fill(op, call.outputs[0].data, result)
            return
        if not isinstance(result, (tuple, list)) or len(result) != len(call.outputs):
            raise RuntimeError(f"{op.name}: its NumPy body must return a tuple of {len(call.outputs)} arrays")
        for out, array in zip(call.outputs, result, strict=True):
            _fill(op, out.data, np.array(array))  # A copy, since outputs that share memory would share writes.


def _fill(op: Op, out: Data, result: Any) -> None:
    if isinstance(result, np.generic):  # What NumPy makes of 0-d arrays.
        result = np.asarray(result)
    if type(result) is not np.ndarray or result.shape != out.shape or result.dtype is not out.dtype:
        result = _QUIET.copy().run(op.conform, result, out.shape, out.dtype)
    # Only a view of an input is read-only, and that input may later be overwritten in place.
    if not result.flags.carray:
        result = result.copy()
    out.host = host = result.view()  # Only this view is read-only, so that a write can reuse the memory.
    host.setflags(False)  # By keyword it takes three times as long.


def _writable(data: Data, array: np.typing.NDArray[np.generic]) -> np.typing.NDArray[np.generic]:
    if data.host is None:
        return array.copy()
    own = data.host.view()
    try:
        own.setflags(write=True)
    except ValueError:  # The memory itself is read-only. The copy takes its place, so this happens only once.
        return array.copy()
    data.remote = data.backend = None  # A copy on a device would be stale.
    return own.reshape(array.shape)


cpu = CpuBackend()
register_backend(cpu)
