"""Settings and modes: defaults from the environment, overridden per thread for a block of code."""

from __future__ import annotations

import functools
import itertools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

if TYPE_CHECKING:
    from minigrad.graph.queue import Queue
    from minigrad.graph.trace import Trace

Function = TypeVar("Function", bound=Callable[..., Any])

TUNINGS = ("auto", "software", "hardware")


def _from_environment(name: str, default: str, choices: tuple[str, ...] = ()) -> str:
    text = os.environ.get(name) or default
    is_valid = text in choices if choices else text.isdecimal()
    if not is_valid:
        raise ValueError(f"{name} is {text!r}: set it to {' or '.join(choices) or 'a whole number, 0 or more'}")
    return text


class State(threading.local):
    """Class attributes hold for the whole process; an instance attribute overrides one for its thread."""

    device = os.environ.get("MINIGRAD_DEVICE") or "auto"
    pack = _from_environment("MINIGRAD_PACK", "1", ("0", "1")) == "1"
    cpu_handoff = int(_from_environment("MINIGRAD_CPU_HANDOFF", "128"))
    tuning = _from_environment("MINIGRAD_TUNING", "auto", TUNINGS)
    float_dtype: np.dtype[Any] = np.dtype("float32")

    grad_enabled = True
    detect_anomaly = False
    keep_values = False  # Nodes keep their small operands, for the picture of the tape.
    in_float64 = False  # Gradient checks run the user's float32 code in float64.
    before_change: Callable[[Any], None] | None = None  # Tells them of a module that is called, or a tensor written.
    strict = False  # check_op has shaders check their indices, and new buffers filled with NaN.
    queue: Queue | None = None  # Where kernels wait, while they are deferred.
    trace: Trace | None = None  # What notes the rest, while a function is captured for a replay or an export.


state = State()

clock = itertools.count()  # Orders tensors and tape nodes, and tells which are older than a trace.

# Held from reading a cell to rebinding it, and while a queue changes or runs, so that threads lose no writes.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # The thread that held it does not exist in a child.
    os.register_at_fork(after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]


def flush() -> None:
    """Run the kernels that this thread has deferred, before something that must come after them."""
    if state.queue is not None:
        state.queue.flush()


class Override:
    """Changes attributes of this thread's state, in a `with` block or around a decorated function."""

    def __init__(self, **changes: Any) -> None:
        self._changes = changes
        self._outer: dict[int, list[dict[str, Any]]] = {}  # By thread: one object may be entered by several.

    def __enter__(self) -> None:
        self._outer.setdefault(threading.get_ident(), []).append(vars(state).copy())
        vars(state).update(self._changes)

    def __exit__(self, *_: object) -> None:
        self._restore(self._outer[threading.get_ident()].pop())

    def __call__(self, function: Function) -> Function:
        """Apply the changes during each call of `function`."""

        @functools.wraps(function)
        def overridden(*args: Any, **kwargs: Any) -> Any:
            outer = vars(state).copy()
            try:
                vars(state).update(self._changes)
                return function(*args, **kwargs)
            finally:
                self._restore(outer)

        return cast(Function, overridden)

    def _restore(self, outer: dict[str, Any]) -> None:
        for name in self._changes:
            if name in outer:
                setattr(state, name, outer[name])
            else:
                vars(state).pop(name, None)


def settings(
    *, device: str | None = None, pack: bool | None = None, cpu_handoff: int | None = None, tuning: str | None = None
) -> Override:
    """Change settings for this thread, in a `with` block or around a decorated function.

    `device` is the default device. `pack` chooses vec4 programs over scalar ones. Cheap ops on host tensors of
    fewer than `cpu_handoff` elements run in NumPy. `tuning` chooses the kernels that suit a "software" or a
    "hardware" driver; "auto" asks the driver. Each has an environment variable, such as `MINIGRAD_PACK`.
    """
    if cpu_handoff is not None and not (isinstance(cpu_handoff, int) and cpu_handoff >= 0):
        raise ValueError(f"settings: cpu_handoff is {cpu_handoff!r}: give a number of elements, or 0 for off")
    if pack not in (None, True, False):
        raise ValueError(f"settings: pack is {pack!r}: give True or False")
    if tuning not in (None, *TUNINGS):
        raise ValueError(f"settings: tuning is {tuning!r}: give one of {TUNINGS}")
    given = {"device": device, "pack": pack, "cpu_handoff": cpu_handoff, "tuning": tuning}
    return Override(**{name: value for name, value in given.items() if value is not None})
