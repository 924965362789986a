"""The window system: which context is current on a thread, changing that, and finding raw GL functions."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from ctypes import c_int, c_void_p
from typing import Any, NamedTuple

_Function = getattr(ctypes, "WINFUNCTYPE", ctypes.PYFUNCTYPE)
_EGL_DRAW, _EGL_READ = 0x3059, 0x305A


class Binding(NamedTuple):
    """A current context, as the arguments that make it current again."""

    system: WindowSystem
    handles: tuple[int | None, ...]


class WindowSystem:
    """EGL, GLX or WGL. Each has a "make current" that takes a display first and a context last.

    `getters` give the present value of each of those arguments.
    """

    def __init__(self, library: Any, make_current: str, get_address: str, getters: list[Callable[[], Any]]) -> None:
        self._make_current = _declare(library, make_current, c_int, *[c_void_p] * len(getters))
        self.current_context = getters[-1]
        self._library = library
        self._get_address = _declare(library, get_address, c_void_p, ctypes.c_char_p)
        self._getters = getters

    def current(self) -> Binding | None:
        """The context that is current on this thread."""
        return Binding(self, tuple([get() for get in self._getters])) if self.current_context() else None

    def binder(self, binding: Binding) -> Callable[[], int]:
        """A function that makes a context current, and tells whether that worked."""
        return functools.partial(self._make_current, *map(c_void_p, binding.handles))

    def releaser(self, binding: Binding) -> Callable[[], int]:
        """A function that leaves this thread with no context, so that another thread can take this one."""
        display, *rest = binding.handles
        return functools.partial(self._make_current, c_void_p(display), *[None] * len(rest))

    def function(self, name: str) -> Any:
        """A GL function that takes ints and pointers, and returns nothing."""
        # The library first: it has the functions of OpenGL 1.1, for which WGL may return junk instead of null.
        exported = ctypes.cast(getattr(self._library, name, c_void_p()), c_void_p).value
        function = _Function(None)(exported or self._get_address(name.encode()))
        function.argtypes = None
        return function


def _declare(library: Any, name: str, restype: Any, *argtypes: Any) -> Any:
    function = library[name]
    function.restype = restype
    function.argtypes = argtypes or None
    return function


def _getter(library: Any, name: str, *args: int) -> Callable[[], Any]:
    return functools.partial(_declare(library, name, c_void_p), *args)


def _egl() -> WindowSystem:
    library = ctypes.PyDLL("libEGL.so.1")
    getters = [
        _getter(library, "eglGetCurrentDisplay"),
        _getter(library, "eglGetCurrentSurface", _EGL_DRAW),
        _getter(library, "eglGetCurrentSurface", _EGL_READ),
        _getter(library, "eglGetCurrentContext"),
    ]
    return WindowSystem(library, "eglMakeCurrent", "eglGetProcAddress", getters)


def _glx() -> WindowSystem:
    library = ctypes.PyDLL("libGL.so.1")
    getters = [_getter(library, f"glXGetCurrent{part}") for part in ("Display", "Drawable", "ReadDrawable", "Context")]
    return WindowSystem(library, "glXMakeContextCurrent", "glXGetProcAddress", getters)


def _wgl() -> WindowSystem:
    library = getattr(ctypes, "windll").opengl32  # noqa: B009
    getters = [_getter(library, "wglGetCurrentDC"), _getter(library, "wglGetCurrentContext")]
    return WindowSystem(library, "wglMakeCurrent", "wglGetProcAddress", getters)


@functools.cache
def systems() -> list[WindowSystem]:
    """The window systems that this machine has."""
    found = []
    for load in [_wgl] if sys.platform == "win32" else [_egl, _glx]:
        try:
            found.append(load())
        except OSError:
            continue  # Without its library, it can have no current context either.
    return found


def current() -> Binding | None:
    """The context that is current on this thread, whoever made it."""
    for system in systems():
        if binding := system.current():
            return binding
    return None


def switch(old: Binding | None, new: Binding | None) -> bool:
    """Change this thread's context, and tell whether that worked."""
    # EGL refuses a thread on which GLX is current, and the reverse.
    if old is not None and (new is None or new.system is not old.system):
        old.system.releaser(old)()
    return new is None or new.system.binder(new)() != 0
