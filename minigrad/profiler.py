"""The profiler: a hook on dispatch that times each kernel and counts the bytes that cross to and from the GPU."""

from __future__ import annotations

import json
import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from typing_extensions import Self

from minigrad.core.dispatch import Work, hooks
from minigrad.core.state import flush
from minigrad.core.value import Data
from minigrad.gl.drivers.opengl.memory import pool
from minigrad.gl.drivers.opengl.profiling import timed


@dataclass
class Event:
    """One run of a kernel. Times are in seconds, and `start` counts from the start of the profile."""

    kernel: str
    backend: str
    start: float
    seconds: float
    uploaded: int
    downloaded: int
    thread: int


class profile:  # noqa: N801
    """Record every kernel in a `with` block, as `events`. Print the profile for a table.

    Copies outside any kernel, as by `item()`, are listed under "(host copy)".
    """

    def __init__(self) -> None:
        self.events: list[Event] = []

    def __enter__(self) -> Self:
        flush()  # Kernels that were deferred before the block are not its own.
        self._origin = time.perf_counter()
        self._counted = pool.uploaded_bytes, pool.downloaded_bytes
        hooks.append(self._observe)
        return self

    def __exit__(self, *_: object) -> None:
        try:
            flush()
        finally:
            hooks.remove(self._observe)
        self._note_copies()

    def _note(self, kernel: str, backend: str, start: float, seconds: float) -> None:
        (up, down), self._counted = self._counted, (pool.uploaded_bytes, pool.downloaded_bytes)
        moved = self._counted[0] - up, self._counted[1] - down
        self.events.append(Event(kernel, backend, start - self._origin, seconds, *moved, threading.get_ident()))

    def _note_copies(self) -> None:
        if self._counted != (pool.uploaded_bytes, pool.downloaded_bytes):
            self._note("(host copy)", "gl", time.perf_counter(), 0.0)

    def _observe(self, kernel: str, backend: str, work: Work) -> list[Data]:
        self._note_copies()
        start = time.perf_counter()
        results: list[Data]
        # Only the innermost of nested profiles may use the GL timer.
        is_innermost = (
            next(hook for hook in hooks if isinstance(getattr(hook, "__self__", None), profile)) == self._observe
        )
        results, seconds = timed(work) if backend == "gl" and is_innermost else (work(), time.perf_counter() - start)
        self._note(kernel, backend, start, seconds)
        return results

    def table(self) -> str:
        """A row for each kernel and backend, the slowest first."""
        rows: dict[tuple[str, str], list[Event]] = {}
        for event in self.events:
            rows.setdefault((event.kernel, event.backend), []).append(event)
        lines = [f"{'calls':>7} {'ms':>10} {'bytes up':>12} {'bytes down':>12}  {'backend':8} kernel"]
        for (kernel, backend), events in sorted(rows.items(), key=lambda row: -sum(e.seconds for e in row[1])):
            seconds, up, down = (sum(getattr(e, key) for e in events) for key in ("seconds", "uploaded", "downloaded"))
            lines.append(f"{len(events):7} {1000 * seconds:10.3f} {up:12,} {down:12,}  {backend:8} {kernel}")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.table()

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events as JSON that Perfetto and chrome://tracing open."""
        events = [
            {"name": e.kernel, "cat": e.backend, "ph": "X", "ts": e.start * 1e6, "dur": e.seconds * 1e6, "pid": 0}
            | {"tid": e.thread, "args": {"uploaded": e.uploaded, "downloaded": e.downloaded}}
            for e in self.events
        ]
        Path(path).write_text(json.dumps({"traceEvents": events}), encoding="utf-8")
