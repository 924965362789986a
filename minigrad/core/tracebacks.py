"""Short tracebacks: a user's mistake is shown in the user's own frames, without minigrad's.

The functions that most calls enter through end with `except Exception as error: shorten(error); raise`. A decorator
would read better, but it would cost a call each time, and this costs nothing until something is raised.
"""

from __future__ import annotations

import opcode
import os
import sys
from types import TracebackType

_LIBRARIES = {"minigrad", "moderngl", "numpy", "safetensors", *sys.stdlib_module_names}
_WAS_RAISED_ON_PURPOSE = "_minigrad_raised_on_purpose"


def shorten(error: BaseException) -> None:
    """Take minigrad's frames out of the traceback of an error that is being handled.

    An error that minigrad did not raise on purpose may be a bug, so it keeps all frames below the user's last one.
    """
    first = error.__traceback__
    if first is None or isinstance(error, RecursionError) or os.environ.get("MINIGRAD_TRACEBACK") == "full":
        return
    entries = [first]
    while entries[-1].tb_next is not None:
        entries.append(entries[-1].tb_next)

    if _is_our_raise(entries[-1]) and not isinstance(error, AssertionError):
        vars(error)[_WAS_RAISED_ON_PURPOSE] = True  # For the callers further out, which will not see that frame.
    suspects: list[TracebackType] = []
    if _WAS_RAISED_ON_PURPOSE not in vars(error):
        while entries and _package(entries[-1]) in _LIBRARIES:
            suspects.insert(0, entries.pop())
    elif error.__cause__ is not None and error.__cause__ is not error:
        shorten(error.__cause__)
    kept = [entry for entry in entries if _package(entry) != "minigrad"] + suspects

    below: TracebackType | None = None
    for entry in reversed(kept):
        entry.tb_next = below
        below = entry
    if below is not first:
        first.tb_next = below  # Python 3.10 raises again from `first`, whatever the error holds.
    error.with_traceback(below)


def _package(entry: TracebackType) -> str:
    return str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0]


def _is_our_raise(entry: TracebackType) -> bool:
    """Whether a frame stopped at one of minigrad's own `raise` statements."""
    instruction = entry.tb_frame.f_code.co_code[entry.tb_lasti]
    return _package(entry) == "minigrad" and opcode.opname[instruction] == "RAISE_VARARGS"
