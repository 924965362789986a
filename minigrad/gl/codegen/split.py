"""Splitting work whose tensors are too large to bind. A shader sees only one storage block of each buffer.

A kernel names the axes of its work, as einsum does, and says along which of them each tensor's dimensions run.
`split` shortens axes until a part of every tensor fits, and the kernel then handles each part as usual.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from minigrad.core.layout import around, ceil_div, contiguous
from minigrad.core.value import Value
from minigrad.gl.codegen.schedule import Schedule, can_bind, copy

Axis: TypeAlias = str | int


class Cut(NamedTuple):
    """A tensor, and how it may be cut."""

    x: Value
    axes: Sequence[Axis | None]  # One for each dimension. None is for a dimension that must stay whole.
    is_copied: bool = False  # The kernel copies a part that has gaps, so the gaps take no room.

    def part(self, spans: Mapping[Axis, range]) -> Value:
        """The entries of the tensor within a span of each axis."""
        x = self.x
        for dim, axis in enumerate(self.axes):
            if axis is not None:
                x = narrow(x, dim, spans[axis])
        return x


class Part(NamedTuple):
    """A share of the work: its span of each axis, and its part of each tensor."""

    spans: dict[Axis, range]
    values: list[Value]


def split(gl: Schedule, *cuts: Cut, multiples: Mapping[Axis, int] | None = None) -> list[Part]:
    """The parts of the work, in row-major order. If everything fits there is just one.

    An axis in `multiples` is cut only at multiples of its number. A tensor that no cut can make fit is left too
    large, for `gl.launch` to refuse.
    """
    multiples = multiples or {}
    lengths: dict[Axis, int] = {}
    for cut in cuts:
        lengths |= {axis: length for axis, length in zip(cut.axes, cut.x.shape, strict=True) if axis is not None}

    whole = {axis: range(length) for axis, length in lengths.items()}
    first = dict(whole)  # The spans of the first part. No other part is larger.
    for cut in cuts:
        x = cut.x
        while not _fits(gl, cut, x):
            axis = _widest_axis(cut, x, multiples)
            if axis is None:
                break
            first[axis] = range(_half(len(first[axis]), multiples.get(axis)))
            x = cut.part(first)
    if first == whole:
        return [Part(whole, [cut.x for cut in cuts])]

    parts = []
    for choice in itertools.product(*[_spans(lengths[axis], len(first[axis])) for axis in lengths]):
        spans = dict(zip(lengths, choice, strict=True))
        parts.append(Part(spans, [cut.part(spans) for cut in cuts]))
    return parts


def by_lines(gl: Schedule, out: Value, x: Value, *others: Value, dim: int) -> Iterator[list[Value]]:
    """The parts of work that treats each line along `dim` of `x` on its own: the result to fill, and then the inputs.

    Each is contiguous, with the shape (outer, depth, inner). A tensor that lacks the dimension has a depth of 1.
    """
    outer, _, inner = around(x.shape, dim)
    values = [gl.reshape(value, (outer, value.size // (outer * inner), inner)) for value in (out, x, *others)]
    cuts = [Cut(value, ("outer", None, "inner"), is_copied=True) for value in values]
    for _, (out_part, *inputs) in split(gl, *cuts):
        result = out_part if out_part.is_whole else gl.new(out_part.shape, out.dtype)
        yield [result, *map(gl.contiguous, inputs)]
        if result is not out_part:
            copy(gl, result, out_part)


def narrow(x: Value, dim: int, span: range) -> Value:
    """Some of the entries of `x` along `dim`."""
    return Value(x.data, x.layout.slice(dim, span.start, len(span)))


def _fits(gl: Schedule, cut: Cut, x: Value) -> bool:
    return gl.target.limits.fits(x.size, x.dtype) if cut.is_copied else can_bind(gl, x)


def _widest_axis(cut: Cut, x: Value, multiples: Mapping[Axis, int]) -> Axis | None:
    """Of the axes that can still be cut, the one along which `x` spans the most memory."""
    layout = contiguous(x.shape) if cut.is_copied else x.layout
    widths = {
        axis: (length - 1) * abs(stride)
        for axis, length, stride in zip(cut.axes, layout.shape, layout.strides, strict=True)
        if axis is not None and stride != 0 and length > multiples.get(axis, 1)
    }
    return max(widths, key=lambda axis: widths[axis], default=None)


def _half(length: int, multiple: int | None) -> int:
    """About half of `length`. Multiples of four are preferred, since they keep the parts aligned for vec4."""
    if multiple is None:
        multiple = 4 if length > 4 else 1
    return ceil_div(length, 2 * multiple) * multiple


def _spans(length: int, step: int) -> list[range]:
    if length == 0:
        return [range(0)]
    return [range(start, min(start + step, length)) for start in range(0, length, step)]
