"""Finding where a NaN came from."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator

import numpy as np

from minigrad.core.dispatch import Work, hooks
from minigrad.core.state import Override, flush, state
from minigrad.core.value import Data, Value
from minigrad.tape.backward import AnomalyError
from minigrad.tape.node import users_line


def _look_for_nan(kernel: str, backend: str, work: Work) -> list[Data]:
    results = work()
    if state.detect_anomaly and any(data.dtype.kind == "f" and np.isnan(Value(data).array()).any() for data in results):
        raise AnomalyError(f"{kernel} returned NaN on {backend}, at\n  {users_line(traceback.extract_stack())}")
    return results


@contextlib.contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise RuntimeError at the first kernel that returns NaN, naming it and the forward line behind it.

    Every result is read back, so it is slow. Compiled functions run eagerly meanwhile.
    """
    flush()
    hooks.append(_look_for_nan)
    try:
        # Under a trace nothing can run, so there the queue stays.
        with Override(detect_anomaly=True, queue=state.queue if state.trace else None):
            yield
    finally:
        if _look_for_nan in hooks:  # The block may have called set_detect_anomaly(False).
            hooks.remove(_look_for_nan)


class set_detect_anomaly:  # noqa: N801
    """Turn `detect_anomaly` on or off for this thread: from now on, or for a `with` block."""

    def __init__(self, mode: bool) -> None:
        self._before = state.detect_anomaly
        self._switch(bool(mode))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._switch(self._before)

    def _switch(self, is_on: bool) -> None:
        if is_on == state.detect_anomaly:
            return
        flush()
        state.detect_anomaly = is_on
        if is_on:
            hooks.append(_look_for_nan)
        elif _look_for_nan in hooks:
            hooks.remove(_look_for_nan)
