"""Giving each of llvmpipe's compute threads a core of its own.

They sleep between dispatches, and Linux often wakes two on one core while another is idle. That doubles a step's time.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from pathlib import Path

_TASKS = Path("/proc/self/task")


def native_threads() -> set[int]:
    """The ids of this process's threads that are not Python's. Empty where the system does not list them."""
    return {int(task.name) for task in _TASKS.glob("*")} - {thread.native_id for thread in threading.enumerate()}


def spread_over_cores(started: set[int]) -> None:
    """Pin the compute threads among those that the driver has just started, if there is exactly one for each core."""
    if sys.platform != "linux":
        return
    with contextlib.suppress(OSError):  # A thread may have ended, or a sandbox may forbid this. It is only for speed.
        # Mesa names all its other threads. These keep the name of the thread that started them.
        workers = [thread for thread in sorted(started) if _name(thread) == _name(threading.get_native_id())]
        cores = sorted(os.sched_getaffinity(0))
        if len(workers) == len(cores):
            for worker, core in zip(workers, cores, strict=True):
                os.sched_setaffinity(worker, {core})


def _name(thread: int) -> bytes:
    return (_TASKS / str(thread) / "comm").read_bytes()
