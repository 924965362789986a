"""Finding a GPU and opening a context on it, with advice when that fails."""

from __future__ import annotations

import itertools
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import moderngl

from minigrad.gl.drivers.opengl import native

STORE = moderngl._store  # type: ignore[attr-defined]  # Where moderngl notes the latest context.

# Windows destroys a context's hidden window when the thread that made it ends. This one lasts as long as the process.
_lasting_thread = ThreadPoolExecutor(1, "minigrad-window")

_SOFTWARE = ("llvmpipe", "softpipe", "swiftshader", "swrast", "basic render", "gdi generic")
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


def _create(**options: Any) -> Candidate:
    """Open a context, leaving the thread's own current, and moderngl's default, as they were."""
    outer, default = native.current(), STORE.default_context
    native.switch(outer, None)
    try:
        ctx = moderngl.create_context(require=430, standalone=True, **options)
        binding = native.current()
        if binding is None:
            raise RuntimeError("the new context did not become current")
        return Candidate(ctx, binding, ctx.info["GL_RENDERER"])
    finally:
        STORE.default_context = default
        native.switch(native.current(), outer)


def _attempts(failures: list[str]) -> Iterator[Candidate]:
    """A context on each GPU that has OpenGL 4.3."""
    if sys.platform == "darwin":
        raise RuntimeError("macOS stops at OpenGL 4.1, which has no compute shaders. Set MINIGRAD_DEVICE=cpu.")
    if sys.platform != "win32":
        found = False
        # The versioned names, because only -dev packages ship the others. libEGL can supply the GL functions too.
        for index in range(1) if os.environ.get("GLCONTEXT_DEVICE_INDEX") else itertools.count():
            try:
                yield _create(backend="egl", device_index=index, libegl="libEGL.so.1", libgl="libEGL.so.1")
                found = True
            except Exception as error:  # glcontext raises nothing more specific.
                failures.append(str(error))
                if any(sign in str(error) for sign in ("not loaded", "found", "QueryDevices")) or index >= 64:
                    break
        if found or not os.environ.get("DISPLAY"):
            return
    try:
        if sys.platform != "win32":
            yield _create(libgl="libGL.so.1", libx11="libX11.so.6")
        elif threading.current_thread() is threading.main_thread():
            yield _create()
        else:
            yield _lasting_thread.submit(_create).result()
    except Exception as error:
        failures.append(str(error))


def open_gpus() -> list[Candidate]:
    """Contexts on all usable GPUs, hardware before software."""
    failures: list[str] = []
    found = sorted(_attempts(failures), key=lambda candidate: is_software(candidate.renderer))
    if not found:
        advice = next((text for sign, text in _ADVICE.items() if sign in failures[0]), "Update the GPU's driver.")
        raise RuntimeError(f"No OpenGL 4.3 context ({failures[0]}). {advice}")
    return found


def choose(renderers: list[str], wanted: str, share: int = 0) -> int:
    """The position that MINIGRAD_GPU asks for; without it, the hardware GPU for process number `share`."""
    if not wanted:
        return share % max(1, sum(not is_software(name) for name in renderers))
    for position, name in enumerate(renderers):
        if wanted == str(position) or (not wanted.isdecimal() and wanted.lower() in name.lower()):
            return position
    raise ValueError(f"MINIGRAD_GPU is {wanted!r}: give a number or part of a name from {dict(enumerate(renderers))}")
