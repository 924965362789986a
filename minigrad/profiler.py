"""The profiler: a hook on dispatch that times each kernel and counts the bytes that cross to and from the GPU."""

from __future__ import annotations

import json
import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from typing_extensions import Self

from minigrad.core.dispatch import Work, hooks
from minigrad.core.display import html_table
from minigrad.core.state import flush
from minigrad.core.value import Data
from minigrad.gl.drivers.current import timed
from minigrad.gl.drivers.pool import pool

_HEADINGS = "calls", "ms", "bytes up", "bytes down", "backend", "kernel"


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


def _total_seconds(events: list[Event]) -> float:
    return sum(event.seconds for event in events)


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
        uploaded_before, downloaded_before = self._counted
        self._counted = pool.uploaded_bytes, pool.downloaded_bytes
        uploaded = pool.uploaded_bytes - uploaded_before
        downloaded = pool.downloaded_bytes - downloaded_before
        thread = threading.get_ident()
        self.events.append(Event(kernel, backend, start - self._origin, seconds, uploaded, downloaded, thread))

    def _note_copies(self) -> None:
        if self._counted != (pool.uploaded_bytes, pool.downloaded_bytes):
            self._note("(host copy)", "gl", time.perf_counter(), 0.0)

    def _observe(self, kernel: str, backend: str, work: Work) -> list[Data]:
        self._note_copies()
        start = time.perf_counter()
        results: list[Data]
        profiles = [hook for hook in hooks if isinstance(getattr(hook, "__self__", None), profile)]
        if backend == "gl" and profiles[:1] == [self._observe]:  # Of nested profiles, only one may use the GL timer.
            results, seconds = timed(work)
        else:
            results = work()
            seconds = time.perf_counter() - start
        self._note(kernel, backend, start, seconds)
        return results

    def _rows(self) -> list[tuple[str, ...]]:
        groups: dict[tuple[str, str], list[Event]] = {}
        for event in self.events:
            groups.setdefault((event.kernel, event.backend), []).append(event)
        rows: list[tuple[str, ...]] = []
        for events in sorted(groups.values(), key=_total_seconds, reverse=True):
            milliseconds = 1000 * _total_seconds(events)
            up = sum(event.uploaded for event in events)
            down = sum(event.downloaded for event in events)
            first = events[0]
            rows.append((str(len(events)), f"{milliseconds:.3f}", f"{up:,}", f"{down:,}", first.backend, first.kernel))
        return rows

    def table(self) -> str:
        """A row for each kernel and backend, the slowest first."""
        return "\n".join("{:>7} {:>10} {:>12} {:>12}  {:8} {}".format(*row) for row in [_HEADINGS, *self._rows()])

    def __str__(self) -> str:
        return self.table()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.table())

    def _repr_html_(self) -> str:
        caption = f"{len(self.events)} calls in {1000 * _total_seconds(self.events):.3f} ms"
        return html_table(caption, _HEADINGS, self._rows(), number_columns=4)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events as JSON that Perfetto and chrome://tracing open."""
        events = [
            {
                "name": event.kernel,
                "cat": event.backend,
                "ph": "X",  # A complete event, with a duration.
                "ts": event.start * 1e6,
                "dur": event.seconds * 1e6,
                "pid": 0,
                "tid": event.thread,
                "args": {"uploaded": event.uploaded, "downloaded": event.downloaded},
            }
            for event in self.events
        ]
        Path(path).write_text(json.dumps({"traceEvents": events}), encoding="utf-8")
