"""The OpenGL backend, and what it can share with a graphics application."""

from minigrad.gl import backend as _backend  # noqa: F401  (Registers the device.)
from minigrad.gl.context import attach, info, is_available, synchronize
from minigrad.gl.memory import empty_cache, memory_allocated, memory_cached
from minigrad.gl.schedule import Schedule
