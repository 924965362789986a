"""Sliding windows over images, and the ops that lay them out side by side and add them up again."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from minigrad.core.dtypes import Array
from minigrad.core.layout import Shape, ceil_div
from minigrad.core.value import Value
from minigrad.declare import shader
from minigrad.gl.codegen.operand import divider
from minigrad.gl.codegen.schedule import Schedule, copy
from minigrad.gl.codegen.split import Cut, split
from minigrad.gl.codegen.text import shader_file
from minigrad.ops.common import sample

CHUNK = 256  # How many places along a row one invocation of unfold copies.


class Windows(NamedTuple):
    """The geometry of sliding windows. Each field is (vertical, horizontal)."""

    size: Shape  # Of the image.
    places: Shape  # How many windows there are.
    kernel: Shape
    stride: Shape
    padding: Shape  # Before the image. After it, there is as much as the windows need.
    dilation: Shape

    @property
    def spans(self) -> Shape:
        """How far a window reaches."""
        return tuple((taps - 1) * gap + 1 for taps, gap in zip(self.kernel, self.dilation, strict=True))

    @property
    def are_single_pixels(self) -> bool:
        """Whether each pixel is a window, and there are no others."""
        return self.kernel == self.stride == (1, 1) and self.size == self.places and not any(self.padding)

    @property
    def padded_size(self) -> Shape:
        """The size of the image with its padding."""
        axes = zip(self.size, self.padding, self.places, self.stride, self.spans, strict=True)
        return tuple(max(before + size, (places - 1) * step + span) for size, before, places, step, span in axes)

    def without_padding(self, padded: Array) -> Array:
        """A view of the images within padded ones."""
        (top, left), (height, width) = self.padding, self.size
        return padded[:, :, top : top + height, left : left + width]

    def over(self, padded: Array) -> Array:
        """A view of padded images as (batch, channels, kernel rows, kernel columns, rows, columns)."""
        steps = np.multiply([self.dilation, self.stride], padded.strides[2:]).flat
        return as_strided(padded, (*padded.shape[:2], *self.kernel, *self.places), (*padded.strides[:2], *steps))


def unfolded(x: Array, windows: Windows, fill: float = 0.0) -> Array:
    """`unfold`, for arrays."""
    if windows.padded_size != windows.size:
        padded = np.full((*x.shape[:2], *windows.padded_size), fill, x.dtype)
        windows.without_padding(padded)[...] = x
        x = padded
    return np.ascontiguousarray(windows.over(x)).reshape(*x.shape[:2], math.prod(windows.kernel), *windows.places)


def folded(patches: Array, windows: Windows) -> Array:
    """`fold`, for an array whose taps are two dimensions."""
    padded = np.zeros((*patches.shape[:2], *windows.padded_size), patches.dtype)
    view = windows.over(padded)
    # Taps that are less than a stride apart never meet in a pixel, so one addition can take them all.
    down, across = map(ceil_div, windows.stride, windows.dilation)
    for row, column in itertools.product(range(0, windows.kernel[0], down), range(0, windows.kernel[1], across)):
        taps = np.s_[:, :, row : row + down, column : column + across]
        view[taps] += patches[taps]
    return windows.without_padding(padded)


_EXAMPLES = (
    Windows((5, 6), (3, 2), (3, 2), (2, 3), (1, 0), (1, 2)),
    Windows((4, 4), (2, 2), (2, 2), (2, 2), (0, 0), (1, 1)),
)


def _by_planes(gl: Schedule, out: Value, x: Value, launch: Callable[[Value, Value], None]) -> None:
    """Call `launch(out, x)` on as many images, or channels of one, at a time as can be bound."""

    def cut(tensor: Value) -> Cut:
        within_a_plane = [None] * (len(tensor.shape) - 2)
        return Cut(tensor, ("images", "channels", *within_a_plane), is_copied=True)

    for part in split(gl, cut(out), cut(x)):
        out_part, x_part = part.values
        result = out_part if out_part.is_whole else gl.new(out_part.shape, out.dtype)
        launch(result, gl.contiguous(x_part))
        if result is not out_part:
            copy(gl, result, out_part)


def _launch_unfold(gl: Schedule, out: Value, x: Value, *, windows: Windows, fill: float) -> None:
    row_length = windows.places[1]
    run = CHUNK if gl.target.software_tuning else 1  # On a GPU, neighbours should write neighbouring words.
    pieces = ceil_div(row_length, run)

    def launch(patches: Value, images: Value) -> None:
        bindings = {"x": images, "result": patches, "fill": fill, "pieces": pieces, **windows._asdict()}
        threads = patches.size // row_length * pieces
        gl.launch(shader_file(__file__, "unfold", CHUNK=run), threads, bindings, work=min(row_length, run))

    _by_planes(gl, out, x, launch)


def _launch_fold(gl: Schedule, out: Value, x: Value, *, windows: Windows) -> None:
    uniforms = windows._asdict() | _fold_uniforms(windows)
    # Usually the stride or the dilation is 1, and then the inner loop needs no division.
    source = shader_file(__file__, "fold", FINE_STEP_IS_ONE="true" if uniforms["fine_step"] == (1, 1) else "false")

    def launch(images: Value, patches: Value) -> None:
        bindings = {"x": patches, "result": images, **uniforms}
        gl.launch(source, images.size, bindings, work=math.prod(windows.kernel))

    _by_planes(gl, out, x, launch)


class _Walk(NamedTuple):
    """The places, or the taps, along one axis of the image."""

    step: int  # From one to the next, in pixels.
    length: int
    stride: int  # From one to the next, in elements of the patches.


def _fold_uniforms(windows: Windows) -> dict[str, Any]:
    """Along each axis, fold.glsl calls the walk with the longer step coarse, and the other one fine."""
    area = math.prod(windows.places)
    places_down = _Walk(windows.stride[0], windows.places[0], stride=windows.places[1])
    places_across = _Walk(windows.stride[1], windows.places[1], stride=1)
    taps_down = _Walk(windows.dilation[0], windows.kernel[0], stride=windows.kernel[1] * area)
    taps_across = _Walk(windows.dilation[1], windows.kernel[1], stride=area)
    fine = _walk_uniforms("fine", min(places_down, taps_down), min(places_across, taps_across))
    coarse = _walk_uniforms("coarse", max(places_down, taps_down), max(places_across, taps_across))
    return fine | coarse


def _walk_uniforms(name: str, down: _Walk, across: _Walk) -> dict[str, Any]:
    vertical = divider(down.step)
    horizontal = divider(across.step)
    return {
        f"{name}_step": (down.step, across.step),
        f"{name}_count": (down.length, across.length),
        f"{name}_stride": (down.stride, across.stride),
        f"{name}_divider": (vertical.multiplier, horizontal.multiplier, vertical.shift, horizontal.shift),
    }


@shader(
    glsl=_launch_unfold,
    shape=lambda x, windows, fill: (*x.shape[:2], math.prod(windows.kernel), *windows.places),
    examples=lambda rng: [(sample(rng, 2, 2, *windows.size), {"windows": windows}) for windows in _EXAMPLES],
)
def unfold(x: Array, *, windows: Windows, fill: float = 0.0) -> Array:
    """From (batch, channels, height, width) to (batch, channels, taps, rows, columns). Padding reads `fill`."""
    return unfolded(x, windows, fill)


@shader(
    glsl=_launch_fold,
    shape=lambda x, windows: (*x.shape[:2], *windows.size),
    examples=lambda rng: [(sample(rng, 2, 2, math.prod(w.kernel), *w.places), {"windows": w}) for w in _EXAMPLES],
)
def fold(x: Array, *, windows: Windows) -> Array:
    """The reverse of unfold, which sums where windows overlap."""
    return folded(x.reshape(*x.shape[:2], *windows.kernel, *windows.places), windows)


unfold.gradient("x")(lambda grad, windows: fold(grad, windows=windows))
fold.gradient("x")(lambda grad, windows: unfold(grad, windows=windows))
