"""The driver for a host application's context, which the host may destroy at any time without a word."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

import moderngl

from minigrad.gl.drivers.interface import ContextGoneError, Result
from minigrad.gl.drivers.opengl import native
from minigrad.gl.drivers.opengl.driver import GlDriver
from minigrad.gl.drivers.opengl.functions import ACTIVE_TEXTURE, CURRENT_PROGRAM, Functions

_GONE = (
    "the attached OpenGL context is gone, because its window was closed or it was released, and so are the tensors "
    "in it: call minigrad.gl.detach() before closing the window. To go on without those tensors, call it now"
)
_TAKEN = "the attached OpenGL context cannot be made current, because another thread has it: release it there first"


class HostContext:
    """A native context that is not ours. Make it while that is current.

    A later context may have the same address, and buffers of the same names. So this one is known by a marker in it:
    an object with a random label.
    """

    def __init__(self, binding: native.Binding) -> None:
        self.binding = binding
        self._system = binding.system
        self._handle = binding.handles[-1]
        self._display_is_open = binding.system.display_watcher(binding)
        self._has_marker = Functions(binding.system).new_marker(f"minigrad {os.urandom(8).hex()}")

    def is_current(self) -> bool:
        """Whether it is this thread's context. This is safe to ask whatever has become of it."""
        return self._system.current_context() == self._handle and self._has_marker()

    def while_current(self, work: Callable[[], Result]) -> Result:
        """Make it current for `work`, and then put back the context that was. Raises ContextGoneError if it is gone."""
        if self.is_current():
            return work()
        if not self._display_is_open():
            raise ContextGoneError(_GONE)
        outer = native.current()
        binding = self.binding.without_window()  # The window may be gone although the context is not.
        try:
            if not native.switch(outer, binding) and self._system.exists(binding):
                raise RuntimeError(_TAKEN)
            if not self.is_current():
                raise ContextGoneError(_GONE)
            return work()
        finally:
            native.switch(native.current(), outer)

    def is_gone(self) -> bool:
        """Whether it has been destroyed. One that another thread is using has not."""
        try:
            return self.while_current(lambda: False)
        except RuntimeError as error:
            return isinstance(error, ContextGoneError)


_attached_before: weakref.WeakKeyDictionary[moderngl.Context, HostContext] = weakref.WeakKeyDictionary()


def is_released(thing: Any) -> bool:
    """Whether `release` has been called on a moderngl object."""
    return isinstance(thing.mglo, moderngl.InvalidObject)


def find_context(ctx: moderngl.Context) -> HostContext:
    """The native context behind `ctx`."""
    known = _attached_before.get(ctx)
    if known is not None and not known.is_gone():
        return known
    outer = native.current()
    try:
        # Entering is the only way to learn which context this is, but would crash on a dead one. moderngl.get_context
        # gives the same object for a later window, so then it stands for the context that is current.
        if known is None:
            ctx.mglo.__enter__()
        binding = native.current()
        if binding is None:
            raise RuntimeError(
                "attach: the context cannot be made current: attach while its window is open, on the thread that draws"
            )
        found = _attached_before[ctx] = HostContext(binding)
        return found
    finally:
        if native.current() != outer:
            native.switch(native.current(), outer)


class AttachedDriver(GlDriver):
    """A host application's context. Make it on the thread that draws, while the context is current."""

    def __init__(self, ctx: moderngl.Context, host: HostContext) -> None:
        super().__init__(ctx, host.binding, gpus=[])
        self._host = host
        self._thread = threading.current_thread()

    def enter(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        """Make the context current if it is not, and leave the host's state as it was."""
        if threading.get_ident() != self._thread.ident and self._thread.is_alive():
            raise RuntimeError(
                "an attached context belongs to its application's thread: use tensors, and call detach, from there"
            )
        if is_released(self.ctx):
            raise ContextGoneError(_GONE)
        return self._host.while_current(lambda: self._as_guest(function, args))

    def _as_guest(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        self.clear_errors()  # They are the host's, and would be taken for ours.
        program = self.raw.integer(CURRENT_PROGRAM)
        unit = self.raw.integer(ACTIVE_TEXTURE)
        try:
            self.is_current = True  # So nothing waits in a batch: the host may draw with a result at once.
            return function(*args)
        finally:
            self.is_current = False
            self.raw.use_program(program)
            self.raw.active_texture(unit)

    def is_gone(self) -> bool:
        """Whether the host has destroyed or released the context."""
        try:
            return self.enter(lambda: False, ())
        except ContextGoneError:
            return True
        except RuntimeError:  # Another thread has it. One that ends while the context is current keeps it for good.
            return not self._thread.is_alive()

    def close(self) -> None:
        """Free what minigrad has made in the context, which stays the host's."""
        if self.is_gone():
            for thing in list(self._owned):
                self._forget(thing)
        else:
            self.enter(self._release_all, ())

    def _release_all(self) -> None:
        for thing in list(self._owned):
            self.release(thing)
