"""GL buffers, and the buffer textures through which they may be read."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.gl.drivers.batch import MAX_WAITING_UPLOAD
from minigrad.gl.drivers.interface import STAGING_BYTES, Buffer
from minigrad.gl.drivers.opengl.functions import R32UI, RG32UI, RGBA32UI, TEXTURE_BUFFER

if TYPE_CHECKING:
    from minigrad.gl.drivers.opengl.driver import GlDriver

_TEXEL_FORMATS = {1: R32UI, 2: RG32UI, 4: RGBA32UI}


class GlBuffer(Buffer):
    """A moderngl buffer, in `storage`."""

    def __init__(self, driver: GlDriver, capacity: int) -> None:
        self._driver = driver
        self.textures: dict[int, int] = {}  # By the words in a texel.
        self._partial_textures: dict[int, int] = {}  # By unit, since one shader may read several parts.
        self.storage = driver.own(driver.ctx.buffer(reserve=capacity))
        try:
            driver.check(f"allocating {capacity:,} bytes")
        except BaseException:
            driver.release(self.storage)
            raise

    def write(self, words: Array) -> None:
        """Upload, with the batch if it is little."""
        driver = self._driver
        if words.nbytes <= MAX_WAITING_UPLOAD and not driver.is_current:
            driver.batch.add(functools.partial(self._write, words.copy()), (), [self])
        else:
            driver.batch.before_discard(self)
            driver.in_context(self._write, words)

    def _write(self, words: Array) -> None:
        self.storage.write(words)
        self._driver.check("upload")

    def read_into(self, words: Array, offset: int) -> None:
        """Download."""
        self._driver.in_context(self._read_into, words.view(np.uint8), offset)

    def _read_into(self, target: Array, offset: int) -> None:
        driver = self._driver
        driver.batch.before_read(self)
        for start in range(0, target.size, STAGING_BYTES):
            part = target[start : start + STAGING_BYTES]
            driver.ctx.copy_buffer(driver.staging, self.storage, part.size, read_offset=offset + start)
            driver.check("download")
            try:
                driver.staging.read_into(part, part.size)
            finally:
                driver.check("download")  # If moderngl cannot map the buffer, only GL knows why.

    def new_texture(self, words: int) -> int:
        """A view with this many words to a texel, left bound to the active unit."""
        raw = self._driver.raw
        name = raw.new_texture()
        raw.bind_texture(TEXTURE_BUFFER, name)
        raw.tex_buffer(TEXTURE_BUFFER, _TEXEL_FORMATS[words], self.storage.glo)
        self.textures[words] = name
        return name

    def bind_part(self, unit: int, words: int, offset: int, nbytes: int) -> None:
        """Bind a view of some of the bytes to `unit`, which is active."""
        raw = self._driver.raw
        if unit not in self._partial_textures:
            self._partial_textures[unit] = raw.new_texture()
        raw.bind_texture(TEXTURE_BUFFER, self._partial_textures[unit])
        raw.tex_buffer_range(_TEXEL_FORMATS[words], self.storage.glo, offset, nbytes)

    def free(self) -> None:
        """Delete the buffer and its textures."""
        self._driver.batch.before_discard(self)
        self._driver.in_context(self._free)

    def _free(self) -> None:
        for name in (*self.textures.values(), *self._partial_textures.values()):
            self._driver.raw.delete_texture(name)
        self._driver.release(self.storage)
