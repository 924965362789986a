"""GPU memory: a pool of buffers by size class, and copies to and from the host."""

from __future__ import annotations

import collections
import functools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core.dtypes import Array, DType, bool_
from minigrad.core.state import flush
from minigrad.gl.codegen.limits import WIDTHS, padded_bytes, refuse_huge, size_class
from minigrad.gl.drivers.current import driver, on_driver
from minigrad.gl.drivers.evicted import EvictedBuffer
from minigrad.gl.drivers.interface import Buffer, Lease

MAX_CACHED_BYTES = 512 * 2**20  # Idle, unless the program has shown that it needs more.


class _Entry:
    """A buffer in the pool, whether idle or leased."""

    __slots__ = ("buffer", "capacity", "last_used", "on_return", "watcher")

    def __init__(self, buffer: Buffer, capacity: int, shelf: dict[_Entry, Any]) -> None:
        self.buffer = buffer
        self.capacity = capacity
        self.last_used = 0
        # It runs as a lease dies, on any thread. Python code there, as in a __del__, would swallow a Ctrl-C.
        self.on_return: Callable[[Any], None] = functools.partial(shelf.__setitem__, self)
        self.watcher: weakref.ref[Lease] | None = None


class Pool:
    """All buffers. Use it on the driver.

    Before it makes a buffer, it frees those that have been idle longest, down to its allowance. That is twice the most
    that was in use at once. It also grows by each buffer that is freed and then wanted again, so any loop settles.
    """

    def __init__(self) -> None:
        self.total_bytes = 0
        self.uploaded_bytes = 0
        self.downloaded_bytes = 0
        self._entries: set[_Entry] = set()
        self._leases = 0  # How many have been given out.
        self._peak_bytes = self._missed_bytes = 0
        self._trimmed: collections.Counter[int] = collections.Counter()  # By capacity.
        # The idle entries of each capacity, as keys. The last to come back is the first to go out again.
        self._shelves: dict[int, dict[_Entry, Any]] = collections.defaultdict(dict)

    @property
    def idle_bytes(self) -> int:
        """The size of the buffers that nobody has a lease on."""
        return sum([capacity * len(shelf) for capacity, shelf in self._shelves.items()])

    def allocate(self, nbytes: int) -> Lease:
        """A buffer of at least this size, with anything in it."""
        capacity = size_class(nbytes)
        shelf = self._shelves[capacity]
        entry = shelf.popitem()[0] if shelf else self._new_entry(capacity)
        self._leases = entry.last_used = self._leases + 1
        lease = Lease()
        lease.buffer = entry.buffer
        entry.watcher = weakref.ref(lease, entry.on_return)
        return lease

    def _new_entry(self, capacity: int) -> _Entry:
        if self._trimmed[capacity]:
            self._trimmed[capacity] -= 1
            self._missed_bytes += capacity
        self._peak_bytes = max(self._peak_bytes, self.total_bytes - self.idle_bytes + capacity)
        self._trim(max(MAX_CACHED_BYTES, 2 * self._peak_bytes) + self._missed_bytes)
        try:
            buffer = driver().new_buffer(capacity)
        except MemoryError:
            self.empty()
            buffer = driver().new_buffer(capacity)
        entry = _Entry(buffer, capacity, self._shelves[capacity])
        self._entries.add(entry)
        self.total_bytes += capacity
        return entry

    def _trim(self, allowance: int) -> None:
        excess = self.idle_bytes - allowance
        for entry in sorted(self._idle(), key=lambda entry: entry.last_used) if excess > 0 else ():
            self._trimmed[entry.capacity] += 1
            self._free(entry)
            excess -= entry.capacity
            if excess <= 0:
                return

    def empty(self) -> None:
        """Free all idle buffers, and forget how many were needed."""
        for entry in self._idle():
            self._free(entry)
        self._peak_bytes = self._missed_bytes = 0
        self._trimmed.clear()
        driver().reclaim()

    def _idle(self) -> list[_Entry]:
        return [entry for shelf in self._shelves.values() for entry in list(shelf)]

    def _free(self, entry: _Entry) -> None:
        del self._shelves[entry.capacity][entry]
        self._entries.remove(entry)
        self.total_bytes -= entry.capacity
        entry.buffer.free()

    def evict(self) -> None:
        """Give each lease a copy of its bytes on the host in place of its buffer, and free all buffers."""
        for entry, lease in self._leased():
            contents = np.empty(entry.capacity, np.uint8)
            entry.buffer.read_into(contents, 0)
            self.downloaded_bytes += entry.capacity
            lease.buffer = EvictedBuffer(contents)
            entry.watcher = None
            entry.on_return(None)
        self.empty()

    def abandon(self) -> bool:
        """Forget all buffers without a call to the driver, which is gone. Returns whether any was in use."""
        leased = self._leased()
        for entry, lease in leased:
            lease.buffer = EvictedBuffer(None)
            entry.watcher = None
        self._shelves.clear()
        self._entries.clear()
        self.total_bytes = 0
        return bool(leased)

    def _leased(self) -> list[tuple[_Entry, Lease]]:
        watched = [(entry, entry.watcher()) for entry in self._entries if entry.watcher is not None]
        return [(entry, lease) for entry, lease in watched if lease is not None]


pool = Pool()


@on_driver
def upload(flat: Array) -> Lease:
    """Copy a flat array to a new buffer."""
    refuse_huge("upload", flat.size, flat.dtype)
    lease = pool.allocate(padded_bytes(flat.size, flat.dtype))
    if flat.size:
        words = flat.astype(np.uint32) if flat.dtype == bool_ else flat
        lease.buffer.write(words)
        pool.uploaded_bytes += words.nbytes
    return lease


@on_driver
def download(lease: Lease, dtype: DType, extent: range) -> Array:
    """Copy part of a buffer to a new array."""
    words = np.empty(len(extent), np.uint32 if dtype == bool_ else dtype)
    lease.buffer.read_into(words, extent.start * WIDTHS[dtype])
    pool.downloaded_bytes += words.nbytes
    return words.astype(dtype, copy=False)


@on_driver
def _idle_bytes() -> int:
    return pool.idle_bytes


def memory_allocated() -> int:
    """The bytes of GPU memory that tensors hold."""
    idle = memory_cached()
    return pool.total_bytes - idle


def memory_cached() -> int:
    """The bytes of GPU memory that are kept idle, for reuse."""
    flush()
    return _idle_bytes() if pool.total_bytes else 0


def empty_cache() -> None:
    """Give idle GPU memory back to the driver."""
    if memory_cached():
        on_driver(pool.empty)()
