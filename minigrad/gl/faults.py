"""Errors that only a shader can see, such as an index out of range. They are raised at the next read."""

from __future__ import annotations

import functools
import threading

import numpy as np

from minigrad.core.dtypes import int64
from minigrad.core.value import Data, Value
from minigrad.gl.codegen.glsl.names import rename
from minigrad.gl.codegen.glsl.tokens import tokenize
from minigrad.gl.codegen.schedule import Launch
from minigrad.gl.codegen.text import shader_file
from minigrad.gl.drivers.interface import Lease
from minigrad.gl.drivers.pool import download, upload

# Bind this to report a fault: its code, the offending number, and the bound that the number broke.
REPORT = Value(Data((3,), int64, "gl"))

_kinds: list[tuple[type[Exception], str]] = []  # The class and the message of each code, from 1.

# A buffer for each thread, from its first launch that may report until the next read.
_pending: dict[threading.Thread, Lease] = {}


def code_for(error: type[Exception], message: str) -> int:
    """The number by which a shader reports this error. `message` may hold {value} and {size}."""
    if (error, message) not in _kinds:
        _kinds.append((error, message))
    return _kinds.index((error, message)) + 1


def guard_loops(op: str, launch: Launch) -> Launch:
    """The launch, made to report if llvmpipe cuts one of its loops short."""
    message = f"{op}: its shader loops more than 65,535 times, where llvmpipe stops: split the work into launches"
    bindings = {"minigrad_report": REPORT, "minigrad_two": 2, "minigrad_code": code_for(RuntimeError, message)}
    return launch._replace(source=_guarded(launch.source), bindings=launch.bindings | bindings)


@functools.lru_cache(maxsize=1024)
def _guarded(source: str) -> str:
    return rename(tokenize(source), {"main": "minigrad_main"}).text() + shader_file(__file__, "loop_guard")


def expect() -> Lease:
    """The buffer behind REPORT. Use it on the driver."""
    thread = threading.current_thread()
    if thread not in _pending:
        _pending[thread] = upload(np.zeros(3, int64))
    elif not _pending[thread].buffer.is_on_gpu:
        _pending[thread] = upload(download(_pending[thread], int64, range(3)))
    return _pending[thread]


def forget() -> None:
    """Drop the reports that have not been read, because they are lost along with the results that they were about."""
    _pending.clear()


def raise_if_any() -> None:
    """Raise the first fault since the last call. Use it on the driver.

    A worker leaves other workers' faults to them. The main thread, which collects their results, hears of all.
    """
    if not _pending:
        return
    reader = threading.current_thread()
    for thread in list(_pending):
        if thread.is_alive() and reader not in (thread, threading.main_thread()):
            continue
        code, value, size = download(_pending.pop(thread), int64, range(3))
        if code:
            error, message = _kinds[code - 1]
            raise error(message.format(value=value, size=size) + " (found on the GPU, by an earlier call)")
