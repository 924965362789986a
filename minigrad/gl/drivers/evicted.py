"""What a lease holds once minigrad has left the context that its buffer was in."""

from __future__ import annotations

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.gl.drivers.interface import Buffer


class EvictedBuffer(Buffer):
    """The bytes of a buffer, on the host. They are None if the context had gone before they could be copied."""

    is_on_gpu = False

    def __init__(self, contents: Array | None) -> None:
        self._contents = contents

    def read_into(self, words: Array, offset: int) -> None:
        """Copy some of the bytes."""
        if self._contents is None:
            raise RuntimeError(
                "this tensor's numbers were lost when the attached OpenGL context was destroyed: "
                "call minigrad.gl.detach() before closing the window, and for now compute or load it again"
            )
        words[...] = np.frombuffer(self._contents, words.dtype, words.size, offset)

    def write(self, words: Array) -> None:
        """Only new buffers are written to."""
        raise NotImplementedError

    def free(self) -> None:
        """The bytes go with the lease."""
