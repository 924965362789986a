"""The window system: which context is current on a thread, changing that, and finding raw GL functions."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from ctypes import c_int, c_void_p
from typing import Any, NamedTuple

_EGL_DRAW, _EGL_READ = 0x3059, 0x305A
_EGL_CONFIG_ID = 0x3028
_GLX_SCREEN = 0x800C


class Binding(NamedTuple):
    """A current context, as the arguments that make it current again."""

    system: WindowSystem
    handles: tuple[int | None, ...]

    def without_window(self) -> Binding:
        """The same context with no surface to draw on, which compute shaders do not need."""
        display, *surfaces, context = self.handles
        return Binding(self.system, (display, *[None] * len(surfaces), context))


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

    def try_to_bind(self, binding: Binding) -> bool:
        """Make a context current that its owner may have destroyed, and tell whether that worked."""
        return self.binder(binding)() != 0

    def exists(self, binding: Binding) -> bool:
        """Whether a context that cannot be made current is known to be alive."""
        return False

    def display_watcher(self, binding: Binding) -> Callable[[], bool]:
        """A function that tells whether the binding's display, which is open now, may still be passed to any call."""
        return lambda: True

    def function(self, name: str, returns: Any = None) -> Any:
        """A GL function that takes ints and pointers."""
        # The library first: it has the functions of OpenGL 1.1, for which WGL may return junk instead of null.
        exported = ctypes.cast(getattr(self._library, name, c_void_p()), c_void_p).value
        # The library's own kind of function has its calling convention, and takes any number of arguments.
        function = type(self._get_address)(exported or self._get_address(name.encode()))
        function.restype = returns
        return function


class _Egl(WindowSystem):
    """EGL checks every handle that it is given."""

    def exists(self, binding: Binding) -> bool:
        display, *_, context = map(c_void_p, binding.handles)
        return bool(self._library.eglQueryContext(display, context, _EGL_CONFIG_ID, ctypes.byref(c_int())))


class _Glx(WindowSystem):
    """In GLX a closed display is a dangling pointer, and any other bad handle is an X error that ends the process."""

    def try_to_bind(self, binding: Binding) -> bool:
        return _without_x_errors(binding, self.binder(binding)) != 0

    def exists(self, binding: Binding) -> bool:
        display, *_, context = map(c_void_p, binding.handles)
        query = functools.partial(self._library.glXQueryContext, display, context, _GLX_SCREEN, ctypes.byref(c_int()))
        return _without_x_errors(binding, query) == 0

    def display_watcher(self, binding: Binding) -> Callable[[], bool]:
        # Closing a display closes its socket. A new socket may get the same number, but not the same inode.
        socket = _xlib().XConnectionNumber(c_void_p(binding.handles[0]))
        opened = os.fstat(socket)

        def is_open() -> bool:
            try:
                return os.path.samestat(os.fstat(socket), opened)
            except OSError:
                return False

        return is_open


@functools.cache
def _xlib() -> Any:
    library = ctypes.PyDLL("libX11.so.6")
    library.XSetErrorHandler.restype = c_void_p
    return library


_IGNORE_X_ERROR = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)(lambda display, event: 0)


def _without_x_errors(binding: Binding, call: Callable[[], int]) -> int:
    """The result of a GLX call, whose errors do not reach the application's handler."""
    xlib = _xlib()
    handler = xlib.XSetErrorHandler(_IGNORE_X_ERROR)
    try:
        result = call()
        if not result:  # Errors may still be on their way.
            xlib.XSync(c_void_p(binding.handles[0]), False)
        return result
    finally:
        xlib.XSetErrorHandler(c_void_p(handler))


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
    return _Egl(library, "eglMakeCurrent", "eglGetProcAddress", getters)


def _glx() -> WindowSystem:
    library = ctypes.PyDLL("libGL.so.1")
    getters = [_getter(library, f"glXGetCurrent{part}") for part in ("Display", "Drawable", "ReadDrawable", "Context")]
    return _Glx(library, "glXMakeContextCurrent", "glXGetProcAddress", getters)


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
    """Change this thread's context, and tell whether that worked. If it did not, the thread has none."""
    if old is not None and new is not None and new.system is old.system and new.system.try_to_bind(new):
        return True
    # EGL refuses a thread on which GLX is current, and the reverse.
    if old is not None:
        old.system.releaser(old)()
    return new is None or new.system.try_to_bind(new)
