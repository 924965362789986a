"""The thread that owns a context's hidden window, on Windows.

Windows destroys a window when its thread ends, and a program that broadcasts a message waits for every window to take
it. So each gets a thread that takes messages for as long as the process lives.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


def on_window_thread(create: Callable[[], Result]) -> Result:
    """Call a function that makes a window, on a new thread that then serves it."""
    future: Future[Result] = Future()

    def serve() -> None:
        try:
            future.set_result(create())
        except BaseException as error:
            future.set_exception(error)
        else:
            pump_messages()

    try:
        # Python ends all other threads before it calls the `atexit` handlers, which may still use tensors.
        threading.Thread(target=serve, name="minigrad-window", daemon=True).start()
    except RuntimeError:  # It is calling those handlers now, and this thread will be the last.
        return create()
    return future.result()


def pump_messages() -> None:
    """Hand this thread's messages to its windows, for good."""
    from ctypes.wintypes import MSG

    user32 = getattr(ctypes, "WinDLL")("user32")  # noqa: B009
    message = ctypes.byref(MSG())
    while user32.GetMessageW(message, None, 0, 0) > 0:
        user32.DispatchMessageW(message)
