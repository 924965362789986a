"""Errors that only a shader can see, such as an index out of range. They are raised at the next read."""

from __future__ import annotations

import numpy as np

from minigrad.core.dtypes import int64
from minigrad.core.value import Data, Value
from minigrad.gl.memory import Lease, download, upload

# Bind this to report a fault: its code, the offending number, and the bound that the number broke.
REPORT = Value(Data((3,), int64, "gl"))

_kinds: list[tuple[type[Exception], str]] = []


class _Pending:
    lease: Lease | None = None  # Held from the first launch that may report, until the next read.


def code_for(error: type[Exception], message: str) -> int:
    """The number by which a shader reports this error. `message` may hold {value} and {size}."""
    if (error, message) not in _kinds:
        _kinds.append((error, message))
    return _kinds.index((error, message)) + 1


def expect() -> Lease:
    """The buffer behind REPORT. Use it on the context."""
    if _Pending.lease is None:
        _Pending.lease = upload(np.zeros(3, int64))
    return _Pending.lease


def raise_if_any() -> None:
    """Raise the first fault since the last call. Use it on the context."""
    lease, _Pending.lease = _Pending.lease, None
    if lease is not None:
        code, value, size = download(lease, int64, range(3))
        if code:
            error, message = _kinds[code - 1]
            raise error(message.format(value=value, size=size) + " (found on the GPU, by an earlier call)")
