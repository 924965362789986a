"""Cutting work on sliding windows into pieces that can be bound: fewer images, then fewer rows, then fewer columns."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from minigrad.core.layout import ceil_div
from minigrad.core.op import Call
from minigrad.core.value import Value, from_array
from minigrad.gl.codegen.fusion import schedule_epilogue
from minigrad.gl.codegen.schedule import Epilogue, Fusible, Schedule, copy
from minigrad.gl.codegen.split import narrow
from minigrad.ops.linalg.patches import Windows

MAX_WORDS = 2**25  # Of one tensor in a piece, however much the driver could bind.

# What the last two dimensions of a tensor run over.
Role = Literal["pixels", "places", "taps"]


class Piece(NamedTuple):
    """Some places of some images, the pixels that the windows cover there, and those windows on their own."""

    images: range
    places: Sequence[range]
    pixels: Sequence[range]
    windows: Windows

    def of(self, x: Value, role: Role) -> Value:
        """The part of a tensor that the piece needs."""
        if role == "taps":
            return x
        rows, columns = self.pixels if role == "pixels" else self.places
        return narrow(narrow(narrow(x, 0, self.images), 2, rows), 3, columns)


def pieces_of(gl: Schedule, images: Value, windows: Windows, words_per_place: int) -> list[Piece]:
    """As few pieces as keep both the pixels and the places of each within a storage block."""
    room = min(gl.target.limits.max_block_bytes // 4 - 4, MAX_WORDS)
    batch, channels = images.shape[:2]

    def words(count: int, *places: int) -> int:
        pixels = [min(windows.size[axis], _reach(windows, axis, places[axis])) for axis in (0, 1)]
        return count * max(channels * math.prod(pixels), words_per_place * math.prod(places))

    lengths = batch, *windows.places
    steps = list(lengths)
    for axis in range(3):
        while steps[axis] > 1 and words(*steps) > room:
            steps[axis] = ceil_div(steps[axis], 2)
    spans = [
        [range(start, min(start + step, length)) for start in range(0, length, step)] if length else [range(0)]
        for length, step in zip(lengths, steps, strict=True)
    ]
    return [_piece(windows, some_images, places) for some_images, *places in itertools.product(*spans)]


def _reach(windows: Windows, axis: int, places: int) -> int:
    """How many pixels a run of places spans. A run of all of them also takes the pixels that no window covers."""
    if places == windows.places[axis]:
        return windows.padding[axis] + windows.size[axis]
    return (places - 1) * windows.stride[axis] + windows.spans[axis]


def _piece(windows: Windows, images: range, places: Sequence[range]) -> Piece:
    pixels, padding = [], []
    for axis, span in enumerate(places):
        first = span.start * windows.stride[axis] - windows.padding[axis]
        pixels.append(range(windows.size[axis])[max(first, 0) : max(first + _reach(windows, axis, len(span)), 0)])
        padding.append(max(-first, 0))
    own = windows._replace(size=tuple(map(len, pixels)), places=tuple(map(len, places)), padding=tuple(padding))
    return Piece(images, places, pixels, own)


@dataclass(frozen=True, eq=False)
class WindowKernel(Fusible):
    """The kernel of an op with the attribute `windows`. `launch` gets calls that fit, and whose result is whole."""

    launch: Callable[[Schedule, Call, Epilogue], None]
    roles: tuple[Role, ...]  # Of the inputs, and then of the result.
    words_per_place: Callable[[Schedule, Call], int]  # In the largest tensor that `launch` has for places.

    def schedule(self, gl: Schedule, call: Call, epilogue: Epilogue) -> None:
        """Add the launches of each piece."""
        values = [*call.inputs, call.out]
        images = values[self.roles.index("pixels")]
        pieces = pieces_of(gl, images, call.attrs["windows"], self.words_per_place(gl, call))
        if len(pieces) == 1 and call.out.is_whole:
            self.launch(gl, call, epilogue)
            return
        is_summed = self.roles[-1] != "places"  # Pieces share pixels and taps.
        if is_summed:
            zero = from_array(np.zeros(1, call.out.dtype), "gl")
            copy(gl, Value(zero.data, zero.layout.expand(call.out.shape)), call.out)
        for piece in pieces:
            *inputs, out = map(piece.of, values, self.roles)
            if out.size:
                result = gl.new(out.shape, out.dtype)
                attrs = call.attrs | {"windows": piece.windows}
                self.launch(gl, Call(call.op, inputs, attrs, [result]), Epilogue.store(result))
                copy(gl, gl.call("add", out, result) if is_summed else result, out)
        schedule_epilogue(gl, call.out, epilogue)
