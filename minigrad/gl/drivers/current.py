"""The one driver of this process: opened at first use, and used by one thread at a time."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from threading import get_ident
from typing import Any, cast

from minigrad.core.state import Function, flush
from minigrad.gl.drivers.absent import AbsentDriver
from minigrad.gl.drivers.interface import Driver, Result
from minigrad.gl.drivers.opengl import startup
from minigrad.gl.drivers.opengl.driver import open_driver
from minigrad.gl.drivers.webgpu import startup as webgpu


class _Process:
    """State that all threads share, guarded by `lock`."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.driver: Driver | None = None
        self.failure = ""  # Why there is no driver. Opening is tried once.
        self.local_rank = 0  # This process's number among those that share the machine's GPUs.
        self.is_forked = False
        self.thread_inside: int | None = None  # The thread that is within `Driver.enter`.


process = _Process()


def driver() -> Driver:
    """The driver, opened if need be. Raises RuntimeError with the cause and the remedy if there is none."""
    if process.driver is None:
        refuse_fork()
        with process.lock:
            if process.driver is None and not process.failure:
                try:
                    process.driver = open_own_driver()
                except RuntimeError as error:
                    process.failure = str(error)
    if process.driver is None:
        raise RuntimeError(process.failure)
    return process.driver


def open_own_driver() -> Driver:
    """A new driver, on the GPU that this process should use."""
    name, gpu = os.environ.get("MINIGRAD_DRIVER", ""), os.environ.get("MINIGRAD_GPU", "")
    if name not in ("", "opengl", "webgpu"):
        raise ValueError(f"MINIGRAD_DRIVER is {name!r}: give opengl or webgpu, or leave it unset")
    if name == "webgpu":
        return webgpu.open_driver(gpu, process.local_rank, allow_software=True)
    try:
        return open_driver(gpu, process.local_rank)
    except RuntimeError as without_opengl:
        if name == "opengl":
            raise
        try:
            return webgpu.open_driver(gpu, process.local_rank, allow_software=False)
        except RuntimeError as without_webgpu:
            raise RuntimeError(f"{without_opengl} {without_webgpu}") from None


def on_driver(function: Function) -> Function:
    """Run `function` with the driver entered and other threads kept out.

    It is a decorator rather than a context manager because only try/finally cannot be split by Ctrl-C.
    """

    @functools.wraps(function)
    def entered(*args: Any) -> Any:
        thread = get_ident()
        if process.thread_inside == thread:
            return function(*args)
        with process.lock:
            if process.is_forked:
                refuse_fork()
            opened = process.driver or driver()
            try:
                process.thread_inside = thread
                return opened.enter(function, args)
            finally:
                process.thread_inside = None

    return cast(Function, entered)


def is_available() -> bool:
    """Whether there is OpenGL 4.3 or WebGPU. With MINIGRAD_DEVICE=cpu it does not look, and says no."""
    if process.is_forked or (process.driver is None and os.environ.get("MINIGRAD_DEVICE") == "cpu"):
        return False
    try:
        return not isinstance(driver(), AbsentDriver)
    except RuntimeError:
        return False


def info() -> dict[str, Any]:
    """The driver, its renderer and version, whether it is software, its limits, and what MINIGRAD_GPU can name."""
    opened = driver()
    return {
        "driver": opened.name,
        "renderer": opened.renderer,
        "version": opened.version,
        "software": opened.limits.is_software,
        "max_block_bytes": opened.limits.max_block_bytes,
        "max_blocks": opened.limits.max_blocks,
        "max_workgroups": opened.limits.max_groups,
        "gpus": list(opened.gpus),
    }


def synchronize() -> None:
    """Wait until the GPU has finished all work so far, deferred kernels included."""
    flush()
    on_driver(driver().synchronize)()


@on_driver
def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    """The result of `work`, and the seconds that the GPU spent on it."""
    return driver().timed(work)


def refuse_fork() -> None:
    """Raise in the child of a process that had used OpenGL."""
    if process.is_forked:
        raise RuntimeError(
            "the GPU cannot be used after fork(): start the process with multiprocessing.get_context('spawn')"
        )


def _after_fork() -> None:
    process.lock = threading.RLock()
    process.thread_inside = None
    # The driver's threads are gone, so even a new context would hang, whoever opened the parent's.
    process.is_forked = process.driver is not None or startup.has_opened_a_context()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
