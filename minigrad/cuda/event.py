"""Timing the GPU's work as scripts for CUDA do."""

from __future__ import annotations

import time

from minigrad import gl
from minigrad.core.device import as_device


class Event:
    """A moment in the GPU's work. Unlike CUDA's, it waits for the GPU when it is recorded, and reads the wall clock."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._enable_timing = enable_timing
        self._seconds: float | None = None

    def record(self) -> None:
        """Wait until the GPU has finished all work so far, and note the time."""
        as_device("cuda")
        gl.synchronize()
        self._seconds = time.perf_counter()

    def synchronize(self) -> None:
        """Does nothing, since `record` has waited."""

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to `end_event`."""
        if not (self._enable_timing and end_event._enable_timing):
            raise ValueError("elapsed_time: an event does not keep its time: make both with enable_timing=True")
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("elapsed_time: an event has not happened: call record() on both first")
        return (end_event._seconds - self._seconds) * 1000
