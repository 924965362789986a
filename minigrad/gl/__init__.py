"""The OpenGL backend, and what it can share with a graphics application."""

from minigrad.gl.codegen.schedule import Schedule
from minigrad.gl.drivers.current import info, is_available, synchronize
from minigrad.gl.drivers.pool import empty_cache, memory_allocated, memory_cached
from minigrad.gl.export import to_glsl, to_glsl_and_texture
from minigrad.gl.interop import from_buffer, from_texture, to_buffer, to_texture
from minigrad.gl.sharing import attach, detach
from minigrad.gl.source import source

__all__ = [
    "Schedule",
    "attach",
    "detach",
    "empty_cache",
    "from_buffer",
    "from_texture",
    "info",
    "is_available",
    "memory_allocated",
    "memory_cached",
    "source",
    "synchronize",
    "to_buffer",
    "to_glsl",
    "to_glsl_and_texture",
    "to_texture",
]
