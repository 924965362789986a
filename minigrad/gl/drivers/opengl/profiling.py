"""Timing GL work."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any

import moderngl

from minigrad.gl.drivers.opengl.context import Driver, driver, on_context


@functools.cache
def _timer(gl: Driver) -> moderngl.Query:
    return gl.ctx.query(time=True)  # Only one, because moderngl cannot release a query.


@on_context
def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result of `work`, and the seconds that the GPU spent on it."""
    gl, start = driver(), time.perf_counter()
    with _timer(gl):
        result = work()
    seconds = _timer(gl).elapsed * 1e-9  # This waits for the GPU.
    # llvmpipe's timer ignores compute shaders, but there the host's clock has seen all the work.
    return result, time.perf_counter() - start if gl.is_software else seconds
