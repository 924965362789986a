"""Finding a GPU and opening a context on it, with advice when that fails."""

from __future__ import annotations

import os
import sys
import threading
import warnings
from typing import Any, NamedTuple

import moderngl

from minigrad.gl.drivers.choice import Gpu, Kind, kind_by_name
from minigrad.gl.drivers.opengl import native, window

_STORE = moderngl._store  # type: ignore[attr-defined]  # Where moderngl notes the latest context.
_MAX_DEVICES = 64

_has_opened = threading.Event()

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

    @property
    def gpu(self) -> Gpu:
        """What it is chosen by."""
        return Gpu(self.renderer, kind_by_name(self.renderer))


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
            if _is_past_the_last(str(error)):
                break
    return found


def _open_with_window(failures: list[str]) -> list[Candidate]:
    """A context on the one GPU that GLX or WGL offers, if that has OpenGL 4.3."""
    try:
        if sys.platform != "win32":
            return [_create(libgl="libGL.so.1", libx11="libX11.so.6")]
        return [window.on_window_thread(_create)]
    except Exception as error:
        failures.append(str(error))
        return []


def open_gpus() -> list[Candidate]:
    """Contexts on all usable GPUs, hardware before software."""
    if sys.platform == "darwin":
        raise RuntimeError("macOS stops at OpenGL 4.1, which has no compute shaders.")
    # On a software device, Zink 25.0 compiles uniforms into a shader, and then runs it with those of an earlier call.
    os.environ.setdefault("ZINK_INLINE_UNIFORMS", "false")
    failures: list[str] = []
    found = [] if sys.platform == "win32" else _open_with_egl(failures)
    if not found and (sys.platform == "win32" or os.environ.get("DISPLAY")):
        found = _open_with_window(failures)
    if not found:
        raise RuntimeError(f"No OpenGL 4.3 context {_with_advice(failures[0])}")
    # Beside NVIDIA's driver, Mesa lists the same card again and cannot open it. That is no loss.
    broken = [failure for failure in failures if not _is_past_the_last(failure)]
    if broken and all(candidate.gpu.kind != Kind.DISCRETE for candidate in found):
        warnings.warn(
            f"minigrad cannot use one GPU {_with_advice(broken[0])} It may still work with MINIGRAD_DRIVER=webgpu. "
            f"OpenGL has only {', '.join(candidate.renderer for candidate in found)}.",
            RuntimeWarning,
            stacklevel=2,
        )
    return sorted(found, key=lambda candidate: candidate.gpu.kind == Kind.SOFTWARE)


def _is_past_the_last(failure: str) -> bool:
    return any(sign in failure for sign in _NO_MORE_DEVICES)


def _with_advice(failure: str) -> str:
    advice = next((text for sign, text in _ADVICE.items() if sign in failure), "Update the GPU's driver.")
    return f"({failure}). {advice}"
