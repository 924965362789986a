"""Work that waits to be submitted together, because a submission costs a GPU far more than a small dispatch does."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from minigrad.gl.drivers.interface import Buffer

MAX_TASKS = 32  # Few enough that the GPU works while Python goes on.
MAX_WAITING_UPLOAD = 2**16  # Bytes. A waiting upload needs a copy of its own, so a larger one goes at once.

Task = TypeVar("Task")


class Batch(Generic[Task]):
    """A driver's waiting dispatches and uploads. `carry_out` submits a list of them, in order."""

    def __init__(self, carry_out: Callable[[list[Task]], None]) -> None:
        self.is_idle = True  # Nothing waits and nothing has failed, so work need not pass through here.
        self._carry_out = carry_out
        self._tasks: list[Task] = []
        self._read: set[Buffer] = set()
        self._written: set[Buffer] = set()
        self._spoiled: dict[Buffer, str] = {}  # What a failed submission was to write, and why it failed.

    def add(self, task: Task, reads: Sequence[Buffer], writes: Sequence[Buffer]) -> None:
        """Let a task wait. A buffer that it both reads and writes is in both lists."""
        if self._spoiled:
            for buffer in reads:
                self._refuse_spoiled(buffer)
            for buffer in writes:
                self._spoiled.pop(buffer, None)
        self.is_idle = False
        self._read.update(reads)
        self._written.update(writes)
        self._tasks.append(task)
        if len(self._tasks) >= MAX_TASKS:
            self.submit()

    def before_read(self, buffer: Buffer) -> None:
        """Make sure that the buffer holds what it should."""
        self.submit()
        self._refuse_spoiled(buffer)

    def before_discard(self, buffer: Buffer) -> None:
        """Get ready for the buffer to be freed, or overwritten by something that does not wait."""
        if buffer in self._read or buffer in self._written:
            self.submit()
        self._spoiled.pop(buffer, None)

    def submit(self) -> None:
        """Hand over all that waits. Its ops have returned, so a Ctrl-C must not stop any of them."""
        if self._tasks:
            without_interruption(self._submit)

    def _submit(self) -> None:
        tasks, written = self._tasks, self._written
        self._tasks, self._read, self._written = [], set(), set()
        try:
            self._carry_out(tasks)
        except BaseException as error:
            self._spoiled |= dict.fromkeys(written, str(error) or type(error).__name__)
            raise
        finally:
            self.is_idle = not self._spoiled

    def _refuse_spoiled(self, buffer: Buffer) -> None:
        if buffer in self._spoiled:
            raise RuntimeError(f"this tensor was never computed ({self._spoiled[buffer]}): compute it again")


def without_interruption(work: Callable[[], None]) -> None:
    """Hold a Ctrl-C back until `work` is done."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        work()
        return
    held = []
    try:
        signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
        work()
    finally:
        signal.signal(signal.SIGINT, handler)
    if held:
        handler(*held[0])
