"""The few calls that moderngl lacks: which context is current on a thread, and raw GL functions."""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import c_int, c_void_p
from typing import Any, NamedTuple

_Function = getattr(ctypes, "WINFUNCTYPE", ctypes.PYFUNCTYPE)


class Binding(NamedTuple):
    """A current context, as the arguments that make it current again."""

    system: WindowSystem
    handles: tuple[int | None, ...]


class WindowSystem:
    """EGL, GLX or WGL. Each has a "make current" that takes a display first and a context last."""

    def __init__(self, library: Any, make_current: str, get_address: str, getters: list[tuple[Any, ...]]) -> None:
        self._library = library
        self._make_current = _declare(library, make_current, c_int, *[c_void_p] * len(getters))
        self._get_address = _declare(library, get_address, c_void_p, ctypes.c_char_p)
        self._getters = [functools.partial(_declare(library, name, c_void_p), *args) for name, *args in getters]

    def current(self) -> Binding | None:
        """The context that is current on this thread."""
        return Binding(self, tuple(get() for get in self._getters)) if self._getters[-1]() else None

    def bind(self, binding: Binding) -> bool:
        """Make a context current, and tell whether that worked."""
        return bool(self._make_current(*binding.handles))

    def release(self, binding: Binding) -> None:
        """Leave this thread with no context, so that another thread can take this one."""
        self._make_current(binding.handles[0], *[None] * (len(binding.handles) - 1))

    def function(self, name: str, *argtypes: Any) -> Any:
        """A GL function that returns nothing."""
        # The library first: it has the functions of OpenGL 1.1, for which WGL may return junk instead of null.
        exported = ctypes.cast(getattr(self._library, name, c_void_p()), c_void_p).value
        address = exported or self._get_address(name.encode())
        return _Function(None, *argtypes)(address)


def _declare(library: Any, name: str, restype: Any, *argtypes: Any) -> Any:
    function = library[name]
    function.restype, function.argtypes = restype, argtypes or None
    return function


def _egl() -> WindowSystem:
    draw, read = 0x3059, 0x305A
    getters: list[tuple[Any, ...]] = [("eglGetCurrentDisplay",), ("eglGetCurrentSurface", draw)]
    getters += [("eglGetCurrentSurface", read), ("eglGetCurrentContext",)]
    return WindowSystem(ctypes.PyDLL("libEGL.so.1"), "eglMakeCurrent", "eglGetProcAddress", getters)


def _glx() -> WindowSystem:
    getters = [(f"glXGetCurrent{part}",) for part in ("Display", "Drawable", "ReadDrawable", "Context")]
    return WindowSystem(ctypes.PyDLL("libGL.so.1"), "glXMakeContextCurrent", "glXGetProcAddress", getters)


def _wgl() -> WindowSystem:
    library = getattr(ctypes, "windll").opengl32  # noqa: B009
    return WindowSystem(
        library, "wglMakeCurrent", "wglGetProcAddress", [("wglGetCurrentDC",), ("wglGetCurrentContext",)]
    )


@functools.cache
def _systems() -> list[WindowSystem]:
    found = []
    for load in [_wgl] if sys.platform == "win32" else [_egl, _glx]:
        try:
            found.append(load())
        except OSError:
            continue  # Without its library, it can have no current context either.
    return found


def current() -> Binding | None:
    """The context that is current on this thread, whoever made it."""
    for system in _systems():
        if binding := system.current():
            return binding
    return None


def switch(old: Binding | None, new: Binding | None) -> bool:
    """Change this thread's context, and tell whether that worked."""
    # EGL refuses a thread on which GLX is current, and the reverse.
    if old is not None and (new is None or new.system is not old.system):
        old.system.release(old)
    return new is None or new.system.bind(new)
