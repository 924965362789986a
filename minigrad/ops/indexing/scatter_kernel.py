"""The GL kernel of `add_rows`, which rows.py declares. Both of its ways give the same bits every time.

Narrow rows of floats are added as integers, with atomics. All others are sorted by their index, and added in segments.
"""

from __future__ import annotations

import numpy as np

from minigrad.core.dtypes import float32, int64
from minigrad.core.value import Data, Value, from_array
from minigrad.gl.codegen.schedule import Schedule, TakesMovingViews, copy
from minigrad.gl.codegen.split import Cut, narrow, split
from minigrad.gl.codegen.text import TYPES, shader_file
from minigrad.ops.indexing.search import search_sorted

FAN = 128  # How many rows are summed at each level.
WIDE = 16  # From here on, sorting an index costs less than atomics on each element of its row.
FEW = 2**17  # Up to this many elements, the many launches of a sort cost more than any atomics.


def sorted_with_order(gl: Schedule, index: Value) -> tuple[Value, Value]:
    """The indices in rising order, and where each came from."""
    flat = gl.contiguous(gl.reshape(index, (index.size,)))
    order = gl.call("argsort", flat, dim=0, descending=False)
    return gl.call("take_rows", flat, order), order


@TakesMovingViews
def launch_add_rows(gl: Schedule, out: Value, x: Value, index: Value, source: Value) -> None:
    """Add the launches for as many rows of `source` at a time as can be bound."""
    if not source.size:
        copy(gl, x, out)
        return
    count, width = index.size, source.size // index.size
    index = gl.reshape(index, (count,))
    out = gl.reshape(out, (out.shape[0], width))
    total = gl.reshape(gl.contiguous(x), out.shape)
    suits_atomics = out.dtype == float32 and (width < WIDE or out.size + source.size <= FEW)
    add = _add_in_fixed_point if suits_atomics and gl.target.limits.fits(2 * out.size, int64) else _add_sorted
    source = gl.reshape(source, (count, width))
    cuts = Cut(index, ("rows",), is_copied=True), Cut(source, ("rows", None), is_copied=True)
    for spans, (some_index, rows) in split(gl, *cuts):
        result = out if spans["rows"].stop == count else gl.new(out.shape, out.dtype)
        add(gl, result, total, some_index, rows)
        total = result


def _add_in_fixed_point(gl: Schedule, out: Value, total: Value, index: Value, rows: Value) -> None:
    count, width = rows.shape
    top = 62 - count.bit_length()  # So that no total needs more than 63 bits, even if all rows go to one place.
    tallies = gl.new((out.size, 2), int64)
    gl.launch(shader_file(__file__, "fixed_point_clear"), out.size, {"tallies": tallies})
    terms = {"source": gl.contiguous(rows), "index": gl.contiguous(index), "tallies": tallies}
    for finds_largest in (1, 0):
        source = shader_file(__file__, "fixed_point_add", FINDS_LARGEST=finds_largest)
        gl.launch(source, rows.size, terms | {"width": width, "top": top}, work=16)
    bindings = {"total": total, "tallies": tallies, "result": out, "unit": 2.0**-top}
    gl.launch(shader_file(__file__, "fixed_point_finish"), out.size, bindings, work=4)


def _add_sorted(gl: Schedule, out: Value, total: Value, index: Value, rows: Value) -> None:
    keys, order = sorted_with_order(gl, index)
    levels = [gl.call("take_rows", rows, order)]
    while (count := levels[-1].shape[0]) > FAN:
        grouped = gl.reshape(narrow(levels[-1], 0, range(count - count % FAN)), (count // FAN, FAN, rows.shape[1]))
        levels.append(gl.call("sum", grouped, dim=(1,)))

    # The bounds of a part are one more int64 than it has rows, and must fit too.
    room_for_bounds = Value(Data((out.shape[0], 2), int64, "gl"))
    cuts = [Cut(x, ("places", None), is_copied=True) for x in (out, total, room_for_bounds)]
    for spans, (out_part, total_part, _) in split(gl, *cuts):
        places = from_array(np.arange(spans["places"].start, spans["places"].stop + 1, dtype=int64), "gl")
        result = out_part if out_part.is_whole else gl.new(out_part.shape, out.dtype)
        _add_segments(gl, result, gl.contiguous(total_part), gl.call(search_sorted, keys, places), levels)
        if result is not out_part:
            copy(gl, result, out_part)


def _add_segments(gl: Schedule, out: Value, total: Value, bounds: Value, levels: list[Value]) -> None:
    """Add the blocks of each level to `total`, as segment_add.glsl explains."""
    width, element = out.shape[1], TYPES[out.dtype]
    lanes = 4 if out.dtype == float32 and width % 4 == 0 else 1
    source = shader_file(__file__, "segment_add", T="vec4" if lanes == 4 else element, ELEMENT=element, FAN=FAN)
    for level, blocks in enumerate(levels):
        is_last = blocks is levels[-1]
        result = out if is_last else gl.new(out.shape, out.dtype)
        buffers = {"total": total, "bounds": bounds, "blocks": blocks, "result": result}
        uniforms = {"width": width // lanes, "span": FAN**level, "is_last": is_last}
        gl.launch(source, out.size // lanes, {**buffers, **uniforms}, work=FAN)
        total = result
