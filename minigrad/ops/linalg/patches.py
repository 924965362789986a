"""Sliding windows over images. A convolution is `unfold` and a matmul; pooling is `unfold` and a reduction."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.core.layout import Shape
from minigrad.core.value import Value
from minigrad.declare import shader
from minigrad.gl.codegen.operand import divider
from minigrad.gl.codegen.schedule import Schedule, fits, halves, part
from minigrad.gl.codegen.text import shader_file
from minigrad.ops.common import sample

CHUNK = 256


class Windows(NamedTuple):
    """The geometry of sliding windows. Each field is (vertical, horizontal)."""

    size: Shape  # Of the image.
    places: Shape  # How many windows there are.
    kernel: Shape
    stride: Shape
    padding: Shape  # Before the image. After it, there is as much as the windows need.
    dilation: Shape

    def taps(self) -> Iterator[tuple[int, Any, Any]]:
        """For each tap: its number, the places at which it is inside the image, and the pixels that it reads there."""
        for tap, offsets in enumerate(np.ndindex(self.kernel)):
            places, pixels = [], []
            for offset, size, count, _, stride, padding, dilation in zip(offsets, *self, strict=True):
                start = offset * dilation - padding
                first = max(-(start // stride), 0)
                stop = max(min(-((start - size) // stride), count), first)
                places.append(slice(first, stop))
                pixels.append(slice(start + first * stride, start + stop * stride, stride))
            yield tap, tuple(places), tuple(pixels)


_EXAMPLES = (
    Windows((5, 6), (3, 2), (3, 2), (2, 3), (1, 0), (1, 2)),
    Windows((4, 4), (2, 2), (2, 2), (2, 2), (0, 0), (1, 1)),
)


def _fold_uniforms(windows: Windows) -> dict[str, Any]:
    """The step, count and stride of places and of taps along each axis. The one with the longer step is coarse."""
    area = math.prod(windows.places)
    places = zip(windows.stride, windows.places, (windows.places[1], 1), strict=True)
    taps = zip(windows.dilation, windows.kernel, (windows.kernel[1] * area, area), strict=True)
    down, across = (sorted(pair) for pair in zip(places, taps, strict=True))
    uniforms: dict[str, Any] = {}
    for name, *axes in zip(("fine", "coarse"), down, across, strict=True):
        steps, uniforms[f"{name}_count"], uniforms[f"{name}_stride"] = zip(*axes, strict=True)
        _, multipliers, shifts = zip(*map(divider, steps), strict=True)
        uniforms |= {f"{name}_step": steps, f"{name}_divider": multipliers + shifts}
    return uniforms


def _launch(gl: Schedule, name: str, out: Value, x: Value, windows: Windows, **more: Any) -> None:
    """Launch on as many images, or channels of one, at a time as can be bound."""
    dim = 0 if x.shape[0] > 1 else 1
    if x.shape[dim] > 1 and not fits(max(x.size, out.size), x.dtype):
        for span in halves(x.shape[dim], 1):
            piece = gl.call(name, part(x, dim, span), windows=windows, **more)
            gl.call("clone", piece, out=part(out, dim, span))
        return
    bindings = {"x": gl.contiguous(x), "result": out, **windows._asdict(), **more}
    if name == "fold":
        gl.launch(
            shader_file(__file__, name), out.size, bindings | _fold_uniforms(windows), work=math.prod(windows.kernel)
        )
    else:
        pieces = -(-windows.places[1] // CHUNK)
        threads, work = out.size // windows.places[1] * pieces, min(windows.places[1], CHUNK)
        gl.launch(shader_file(__file__, name, CHUNK=CHUNK), threads, bindings | {"pieces": pieces}, work)


@shader(
    glsl=lambda gl, out, x, **attrs: _launch(gl, "unfold", out, x, **attrs),
    shape=lambda x, windows, fill: (*x.shape[:2], math.prod(windows.kernel), *windows.places),
    examples=lambda rng: [(sample(rng, 2, 2, *windows.size), {"windows": windows}) for windows in _EXAMPLES],
)
def unfold(x: Array, *, windows: Windows, fill: float = 0.0) -> Array:
    """From (batch, channels, height, width) to (batch, channels, taps, rows, columns). Padding reads `fill`."""
    patches = np.full((*x.shape[:2], math.prod(windows.kernel), *windows.places), fill, x.dtype)
    for tap, places, pixels in windows.taps():
        patches[:, :, tap, places[0], places[1]] = x[:, :, pixels[0], pixels[1]]
    return patches


@shader(
    glsl=lambda gl, out, x, **attrs: _launch(gl, "fold", out, x, **attrs),
    shape=lambda x, windows: (*x.shape[:2], *windows.size),
    examples=lambda rng: [(sample(rng, 2, 2, math.prod(w.kernel), *w.places), {"windows": w}) for w in _EXAMPLES],
)
def fold(x: Array, *, windows: Windows) -> Array:
    """The reverse of unfold, which sums where windows overlap."""
    images = np.zeros((*x.shape[:2], *windows.size), x.dtype)
    for tap, places, pixels in windows.taps():
        images[:, :, pixels[0], pixels[1]] += x[:, :, tap, places[0], places[1]]
    return images


unfold.gradient("x")(lambda grad, windows: fold(grad, windows=windows))
fold.gradient("x")(lambda grad, windows: unfold(grad, windows=windows))
