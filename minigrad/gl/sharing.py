"""`attach` and `detach`: moving into a host application's context and out again, with every tensor.

A move copies each buffer that is in use to the host. A tensor goes to the new context when a kernel next needs it.
"""

from __future__ import annotations

import os
import warnings

from minigrad.core.state import lock, state
from minigrad.core.value import CaptureError
from minigrad.gl import faults
from minigrad.gl.backend import backend
from minigrad.gl.drivers.absent import AbsentDriver
from minigrad.gl.drivers.current import on_driver, open_own_driver, process, refuse_fork
from minigrad.gl.drivers.interface import Driver
from minigrad.gl.drivers.opengl import host
from minigrad.gl.drivers.opengl.attached import AttachedDriver
from minigrad.gl.drivers.pool import pool


def attach(ctx: host.Context) -> None:
    """Use an application's moderngl context, so that tensors can be copied to and from its buffers and textures.

    Call it on the thread that draws. Tensors that exist already come along. Call `detach` before the window closes.
    """
    with lock, process.lock:
        refuse_fork()
        if (process.driver.name if process.driver else os.environ.get("MINIGRAD_DRIVER")) == "webgpu":
            raise RuntimeError("attach: WebGPU cannot share an OpenGL context: set MINIGRAD_DRIVER=opengl")
        if host.is_in_use(ctx) and process.driver is not None and not process.driver.is_gone():
            return
        attached = host.driver_for(ctx)
        lost_tensors = _vacate("attach")
        _settle_on(attached)
    if lost_tensors:
        _warn_of_loss("attach")


def detach() -> None:
    """Leave the attached context, if there is one, and keep every tensor's numbers. Call it before the window closes.

    Work goes on in a context of minigrad's own, or in NumPy if there can be none.
    """
    with lock, process.lock:
        if not isinstance(process.driver, AttachedDriver):
            return
        refuse_fork()
        lost_tensors = _vacate("detach")
        try:
            own: Driver = open_own_driver()
        except (RuntimeError, ValueError) as error:
            own = AbsentDriver(str(error))
        _settle_on(own)
    if lost_tensors:
        _warn_of_loss("detach")
    if isinstance(own, AbsentDriver):
        warnings.warn(f"minigrad runs on the CPU. {own.reason}", RuntimeWarning, stacklevel=2)


def _vacate(op: str) -> bool:
    """Take all tensors off the driver, which stays usable. Returns whether it was too late for some."""
    if state.trace is not None:
        raise CaptureError(f"{op} changes the context at once: call it outside the replayed function")
    if process.driver is None:
        return False
    if process.driver.is_gone():
        faults.forget()
        return pool.abandon()
    on_driver(pool.evict)()
    return False


def _settle_on(driver: Driver) -> None:
    previous = process.driver
    backend.forget_kernels(has_shaders=not isinstance(driver, AbsentDriver))
    process.driver = driver
    if previous is not None:
        previous.close()


def _warn_of_loss(op: str) -> None:
    warnings.warn(
        f"{op}: the context that was attached is already gone, so the tensors that were computed in it are lost, "
        "and raise when they are used: call minigrad.gl.detach() before closing the window",
        RuntimeWarning,
        stacklevel=3,
    )
