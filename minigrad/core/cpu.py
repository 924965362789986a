"""The NumPy backend: the reference for every shader, and the fallback."""

from __future__ import annotations

import contextvars

import numpy as np

from minigrad.core.backend import Backend, register_backend
from minigrad.core.op import Call
from minigrad.core.value import Data, frozen

# Infinities and NaNs are results, as they are in a shader. This is np.errstate at a tenth of the cost.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


class CpuBackend(Backend):
    """Runs an op's NumPy body on read-only views of host data."""

    name = "cpu"

    def pin(self, data: Data) -> None:
        """Host data needs no upload."""

    def run(self, call: Call) -> Data:
        """Compute the result of a call."""
        op, out = call.op, call.out.data
        arrays = [value.array() for value in call.inputs]
        if op.in_place:
            out = call.inputs[0].data
            arrays[0] = _writable(out, arrays[0])
        result = _QUIET.copy().run(op.kernels["cpu"], *arrays, **call.attrs)
        if op.in_place:
            out.host, out.remote, out.backend = frozen(result), None, None
            return out
        if type(result) is not np.ndarray or result.shape != out.shape or result.dtype is not out.dtype:
            result = _QUIET.copy().run(op.conform, result, out.shape, out.dtype)
        # Only a view of an input is read-only, and that input may later be overwritten in place.
        out.host = host = result.view() if result.flags.carray else result.copy()
        host.setflags(False)  # Read-only. By keyword it takes three times as long.
        return out


def _writable(data: Data, array: np.typing.NDArray[np.generic]) -> np.typing.NDArray[np.generic]:
    if data.host is None:
        return array.copy()
    own = data.host.view()
    own.setflags(write=True)
    return own.reshape(array.shape)


cpu = CpuBackend()
register_backend(cpu)
