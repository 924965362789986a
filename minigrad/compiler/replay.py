"""`replay=True`: record a call once, and then do what it did without running its Python."""

from __future__ import annotations

import collections
import traceback
import warnings
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from minigrad.compiler.capture import Capture
from minigrad.compiler.proxies import OverlapError, Proxies
from minigrad.compiler.recording import Recording
from minigrad.compiler.safety_net import Listing, refuse_difference
from minigrad.compiler.trees import outline
from minigrad.compiler.watching import watching_attributes
from minigrad.core.op import Registry
from minigrad.core.state import Override, lock, state
from minigrad.core.value import CaptureError
from minigrad.graph.plan import Plan
from minigrad.graph.queue import HeldQueue
from minigrad.graph.trace import Trace
from minigrad.tape.base import Cell
from minigrad.tape.node import users_line
from minigrad.tensor import Tensor

Outcome = tuple[Any, list[Plan]]  # What a call returned, and the plans that it ran.

MAX_RECORDINGS = 32
SETUP_CALLS = 2  # The first calls may be setting things up, as an optimizer does, and are no cause for a warning.


class Match(NamedTuple):
    """A recording that holds for a call, and the tensors that it would run on."""

    recording: Recording
    sources: list[Any]

    @property
    def cells(self) -> list[Cell | None]:
        """The cell of each source."""
        return [None if source is None else source._cell for source in self.sources]


class Replayer:
    """The recordings of one function. `run_python` calls it without any."""

    def __init__(self, function: Callable[..., Any], check: bool, run_python: Callable[..., Outcome]) -> None:
        self._function = function
        self._check = check
        self._run_python = run_python
        self._recordings: collections.deque[tuple[Hashable, Recording]] = collections.deque(maxlen=MAX_RECORDINGS)
        self._calls = 0
        self._misses_in_a_row = 0
        self._obstacles_in_a_row = 0
        self._can_copy_slices = True
        self._used_last: Mapping[int, Tensor] = {}  # The tensors of the latest capture that are still alive, by id.

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Outcome:
        """Replay a recording that holds for these arguments, or run the Python and make one."""
        given: list[Tensor] = []
        modes = state.grad_enabled, state.pack, state.tuning, state.device, Registry.version
        key = outline((args, kwargs), given), modes
        proxies = Proxies(given)
        if proxies.has_copies and not self._can_copy_slices:
            return self._run_python(args, kwargs)
        try:
            result, recording = self._replay_or_record(key, args, kwargs, proxies)
        except OverlapError as error:
            self._can_copy_slices = False
            self._warn(f"runs its Python at every call, because {error}")
            return self._run_python(args, kwargs)
        result = proxies.hand_back(result)
        self._obstacles_in_a_row = self._obstacles_in_a_row + 1 if recording.obstacle else 0
        if self._obstacles_in_a_row == SETUP_CALLS + 1:
            self._warn(f"runs its Python at every call, because {recording.obstacle}")
        elif self._misses_in_a_row == MAX_RECORDINGS and not recording.obstacle:
            self._warn("is captured anew at every call, as a shape or a number keeps changing: leave out replay=True")
        return result, [recording.plan]

    def _replay_or_record(
        self, key: Hashable, args: tuple[Any, ...], kwargs: dict[str, Any], proxies: Proxies
    ) -> tuple[Any, Recording]:
        with lock:
            self._calls += 1
            call_number = self._calls
            match = self._find(key, proxies.tensors)
            if match is not None and call_number < match.recording.next_check and not self._check:
                if proxies.has_copies:
                    proxies.refuse_overlap(match.cells, match.recording.slots)
                return match.recording.replay(match.sources), match.recording

        result, recording = self._record(args, kwargs, proxies, match, call_number)
        with lock:
            if match is not None and (key, match.recording) in self._recordings:
                self._recordings.remove((key, match.recording))
            if not recording.obstacle:
                self._recordings.appendleft((key, recording))
        return result, recording

    def _find(self, key: Hashable, arguments: list[Tensor]) -> Match | None:
        """Look for a recording that holds now, and put it first. The one that was used longest ago drops out."""
        for position, (its_key, recording) in enumerate(self._recordings):
            sources = recording.guard.sources(arguments) if its_key == key else None
            if sources is not None:
                del self._recordings[position]
                self._recordings.appendleft((key, recording))
                self._misses_in_a_row = 0
                return Match(recording, sources)
        self._misses_in_a_row += 1
        return None

    def _record(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], proxies: Proxies, match: Match | None, call_number: int
    ) -> tuple[Any, Recording]:
        """Run the Python on placeholders, and then its kernels. If anything raises, minigrad's state is as it was."""
        expected = None if match is None else Listing(match.recording, match.cells)
        queue, trace = HeldQueue(), Trace()
        batch = queue.batch
        try:
            with Override(queue=queue, trace=trace), watching_attributes():
                result = proxies.call(self._function, args, kwargs)
            capture = Capture(trace, batch, proxies.tensors, result, call_number, self._used_last)
            recording = capture.recording
            proxies.refuse_overlap(capture.cells, recording.slots)
            if expected is not None:
                refuse_difference(expected, Listing(recording, capture.cells), with_results=self._check)
            capture.finish(self._check)
        except BaseException as error:
            batch.abandon(error)
            trace.roll_back()
            if isinstance(error, CaptureError):
                line = users_line(traceback.extract_tb(error.__traceback__))
                raise RuntimeError(f"compile: cannot capture\n  {line}\nbecause {error}") from error
            raise
        self._used_last = weakref.WeakValueDictionary({key: x for key, (x, _) in trace.touched.items()})
        return result, recording

    def _warn(self, text: str) -> None:
        name = getattr(self._function, "__name__", "the function")
        warnings.warn(f"compile: {name} {text}", RuntimeWarning, stacklevel=4)
