"""Finding a GPU and opening a context on it, with advice when that fails."""

from __future__ import annotations

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import moderngl

from minigrad.gl.drivers.opengl import native

_STORE = moderngl._store  # type: ignore[attr-defined]  # Where moderngl notes the latest context.
_MAX_DEVICES = 64

_has_opened = threading.Event()

# Windows destroys a context's hidden window when the thread that made it ends. This one lasts as long as the process.
_lasting_thread = ThreadPoolExecutor(1, "minigrad-window")

_SOFTWARE = ("llvmpipe", "softpipe", "swiftshader", "swrast", "basic render", "gdi generic")
_NO_MORE_DEVICES = ("not loaded", "found", "QueryDevices")
_INSTALL = "On Debian or Ubuntu: apt install libegl1 libgl1 libgl1-mesa-dri."
_OLD = "The driver is older than OpenGL 4.3: update it, and unset MESA_GL_VERSION_OVERRIDE if that is set."
_NO_DRIVER = f"No EGL driver is installed. Install your GPU's driver. {_INSTALL}"
_ADVICE = {
    "opengl32": "Install your GPU vendor's driver.",
    "not loaded": f"The OpenGL libraries are missing. {_INSTALL}",
    "found 0 devices": _NO_DRIVER,
    "eglQueryDevicesEXT": _NO_DRIVER,
    "eglInitialize": f"The driver did not start: check its installation, and your access to /dev/dri. {_INSTALL}",
    "eglCreateContext": _OLD,
    "Requested OpenGL version": _OLD,
    "wglCreateContextAttribsARB failed": _OLD,
    "wgl": "Install your GPU vendor's driver. Remote Desktop may hide it: start Python from a local login.",
}


class Candidate(NamedTuple):
    """An open context that is current on no thread."""

    ctx: moderngl.Context
    binding: native.Binding
    renderer: str


def is_software(renderer: str) -> bool:
    """Whether a renderer of this name runs shaders on the CPU."""
    return any(name in renderer.lower() for name in _SOFTWARE)


def has_opened_a_context() -> bool:
    """Whether minigrad, or anyone else through moderngl, has had a context in this process."""
    return _has_opened.is_set() or _STORE.default_context is not None


def _create(**options: Any) -> Candidate:
    """Open a context, leaving the thread's own current, and moderngl's default, as they were."""
    outer = native.current()
    default = _STORE.default_context
    native.switch(outer, None)
    try:
        ctx = moderngl.create_context(require=430, standalone=True, **options)
        _has_opened.set()
        binding = native.current()
        if binding is None:
            raise RuntimeError("the new context did not become current")
        return Candidate(ctx, binding, ctx.info["GL_RENDERER"])
    finally:
        _STORE.default_context = default
        native.switch(native.current(), outer)


def _open_with_egl(failures: list[str]) -> list[Candidate]:
    """A context on each GPU that has OpenGL 4.3. EGL needs no display."""
    found = []
    # With this variable, glcontext opens the same device whichever is asked for.
    for index in range(1 if os.environ.get("GLCONTEXT_DEVICE_INDEX") else _MAX_DEVICES):
        try:
            # The versioned names, because only -dev packages ship the others. libEGL can supply the GL functions too.
            found.append(_create(backend="egl", device_index=index, libegl="libEGL.so.1", libgl="libEGL.so.1"))
        except Exception as error:  # glcontext raises nothing more specific.
            failures.append(str(error))
            if any(sign in str(error) for sign in _NO_MORE_DEVICES):
                break
    return found


def _open_with_window(failures: list[str]) -> list[Candidate]:
    """A context on the one GPU that GLX or WGL offers, if that has OpenGL 4.3."""
    try:
        if sys.platform != "win32":
            return [_create(libgl="libGL.so.1", libx11="libX11.so.6")]
        if threading.current_thread() is threading.main_thread():
            return [_create()]
        return [_lasting_thread.submit(_create).result()]
    except Exception as error:
        failures.append(str(error))
        return []


def open_gpus() -> list[Candidate]:
    """Contexts on all usable GPUs, hardware before software."""
    if sys.platform == "darwin":
        raise RuntimeError("macOS stops at OpenGL 4.1, which has no compute shaders. Set MINIGRAD_DEVICE=cpu.")
    failures: list[str] = []
    found = [] if sys.platform == "win32" else _open_with_egl(failures)
    if not found and (sys.platform == "win32" or os.environ.get("DISPLAY")):
        found = _open_with_window(failures)
    if not found:
        advice = next((text for sign, text in _ADVICE.items() if sign in failures[0]), "Update the GPU's driver.")
        raise RuntimeError(f"No OpenGL 4.3 context ({failures[0]}). {advice}")
    return sorted(found, key=lambda candidate: is_software(candidate.renderer))


def choose(renderers: list[str], wanted: str, local_rank: int = 0) -> int:
    """The position that MINIGRAD_GPU asks for; without it, the hardware GPUs are dealt out by `local_rank`."""
    if not wanted:
        hardware = [name for name in renderers if not is_software(name)]
        return local_rank % len(hardware) if hardware else 0
    for position, name in enumerate(renderers):
        if wanted == str(position) or (not wanted.isdecimal() and wanted.lower() in name.lower()):
            return position
    raise ValueError(f"MINIGRAD_GPU is {wanted!r}: give a number or part of a name from {dict(enumerate(renderers))}")
