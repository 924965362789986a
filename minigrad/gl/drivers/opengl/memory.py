"""GL buffers: a pool by size class, and copies to and from the host."""

from __future__ import annotations

import collections
import ctypes
import functools
import weakref

import numpy as np

from minigrad.core.dtypes import Array, DType, bool_
from minigrad.gl.codegen.limits import WIDTHS, padded_bytes, refuse_huge
from minigrad.gl.codegen.text import shader_file
from minigrad.gl.drivers.opengl.context import Context, driver, on_context, release
from minigrad.gl.drivers.opengl.program import program_for

MAX_CACHED_BYTES = 512 * 2**20
TEXTURE_BUFFER = 0x8C2A
_TEXEL_FORMATS = {1: 0x8236, 2: 0x823C, 4: 0x8D70}  # R32UI, RG32UI, RGBA32UI


@functools.lru_cache(maxsize=1024)
def size_class(nbytes: int) -> int:
    """The capacity that serves a request: four classes for each doubling, so at most a quarter is wasted."""
    step = 1 << max(nbytes.bit_length() - 3, 8)
    # Never a power of two: llvmpipe would compile each program again for textures of such a size.
    return -(-nbytes // step) * step + 64


class Buffer:
    """A GL buffer, and the buffer textures through which it may be read."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.textures: dict[int, int] = {}
        self.gl = driver().ctx.buffer(reserve=capacity)
        try:
            driver().check(f"allocating {capacity:,} bytes")
        except BaseException:
            release(self.gl)
            raise

    def new_texture(self, words: int) -> int:
        """A view with this many words to a texel, left bound to the active unit."""
        gl, name = driver(), ctypes.c_uint()
        gl.gen_textures(1, ctypes.byref(name))
        gl.bind_texture(TEXTURE_BUFFER, name.value)
        gl.tex_buffer(TEXTURE_BUFFER, _TEXEL_FORMATS[words], self.gl.glo)
        self.textures[words] = name.value
        return name.value

    def free(self) -> None:
        """Give the memory back to the driver."""
        for name in self.textures.values():
            driver().delete_textures(1, ctypes.byref(ctypes.c_uint(name)))
        release(self.gl)


class Lease:
    """The right to a buffer. When the last reference goes, on whichever thread, the buffer returns to the pool."""

    __slots__ = ("__weakref__", "buffer")

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer


class Pool:
    """Idle buffers, by capacity. Use it on the context."""

    def __init__(self) -> None:
        self.idle: dict[int, list[Buffer]] = collections.defaultdict(list)
        self.leased: dict[weakref.ref[Lease], Buffer] = {}
        self.ended: collections.deque[weakref.ref[Lease]] = collections.deque()
        self.total_bytes = self.idle_bytes = 0
        self.uploaded_bytes = self.downloaded_bytes = 0

    def allocate(self, nbytes: int) -> Lease:
        """A buffer of at least this size, with anything in it."""
        if self.ended:
            self.collect()
        capacity = size_class(nbytes)
        if self.idle[capacity]:
            self.idle_bytes -= capacity
            buffer = self.idle[capacity].pop()
        else:
            try:
                buffer = Buffer(capacity)
            except MemoryError:
                self.empty()
                buffer = Buffer(capacity)
            self.total_bytes += capacity
        lease = Lease(buffer)
        # Not a __del__: Python code that runs as an object dies would swallow a Ctrl-C.
        self.leased[weakref.ref(lease, self.ended.append)] = buffer
        return lease

    def collect(self) -> None:
        """Take back the buffers whose leases have ended."""
        while self.ended:
            buffer = self.leased.pop(self.ended.popleft())
            self.idle[buffer.capacity].append(buffer)
            self.idle_bytes += buffer.capacity
        if self.idle_bytes > MAX_CACHED_BYTES:
            self.empty()

    def empty(self) -> None:
        """Free all idle buffers."""
        for buffers in self.idle.values():
            while buffers:
                buffer = buffers.pop()
                self.total_bytes -= buffer.capacity
                buffer.free()
        self.idle_bytes = 0
        if driver().is_software:
            program_for(shader_file(__file__, "let_go"), True).gl.run()
        driver().ctx.finish()  # A GPU frees a buffer only once the work on it is done.


pool = Pool()


@on_context
def upload(flat: Array) -> Lease:
    """Copy a flat array to a new buffer."""
    refuse_huge("upload", flat.size, flat.dtype)
    lease = pool.allocate(padded_bytes(flat.size, flat.dtype))
    if flat.size:
        words = flat.astype(np.uint32) if flat.dtype == bool_ else flat
        lease.buffer.gl.write(words)
        driver().check("upload")
        pool.uploaded_bytes += words.nbytes
    return lease


@on_context
def download(lease: Lease, dtype: DType, extent: range) -> Array:
    """Copy part of a buffer to a new array."""
    words = np.empty(len(extent), np.uint32 if dtype == bool_ else dtype)
    try:
        lease.buffer.gl.read_into(words, words.nbytes, extent.start * WIDTHS[dtype])
    finally:
        driver().check("download")  # If moderngl cannot map the buffer, only GL knows why.
    pool.downloaded_bytes += words.nbytes
    return words.astype(dtype, copy=False)


def _collect() -> None:
    if Context.used:
        on_context(pool.collect)()


def memory_allocated() -> int:
    """The bytes of GPU memory that tensors hold."""
    _collect()
    return pool.total_bytes - pool.idle_bytes


def memory_cached() -> int:
    """The bytes of GPU memory that are kept idle, for reuse."""
    _collect()
    return pool.idle_bytes


def empty_cache() -> None:
    """Give idle GPU memory back to the driver."""
    _collect()
    if pool.idle_bytes:
        on_context(pool.empty)()
