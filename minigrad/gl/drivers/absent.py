"""What stands in for a driver when tensors have left a host's context, and no other can be opened."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from minigrad.gl.codegen.limits import Limits
from minigrad.gl.drivers.interface import DispatchPlan, Driver, Program, Result


class AbsentDriver(Driver):
    """It lets evicted buffers be read, and refuses all work on a GPU with the `reason` why there is none."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.name = self.renderer = self.version = "none"
        self.gpus = []
        self.limits = Limits()

    def enter(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        """There is no context to make current."""
        return function(*args)

    def synchronize(self) -> None:
        """There is no work to wait for."""

    def reclaim(self) -> None:
        """There is no memory to wait for."""

    def new_buffer(self, capacity: int) -> NoReturn:
        """Refuse."""
        raise RuntimeError(self.reason)

    def compile(self, source: str, use_textures: bool) -> NoReturn:
        """Refuse."""
        raise RuntimeError(self.reason)

    def prepare(self, program: Program, plan: DispatchPlan) -> NoReturn:
        """Refuse."""
        raise RuntimeError(self.reason)

    def timed(self, work: Callable[[], Result]) -> NoReturn:
        """Refuse."""
        raise RuntimeError(self.reason)
