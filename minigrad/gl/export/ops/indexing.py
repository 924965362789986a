"""Calls that move elements. Where the positions are known that takes no statement, and otherwise a lookup."""

from __future__ import annotations

import math
from collections.abc import Iterable

from minigrad.core.dtypes import float32
from minigrad.core.layout import Layout, around
from minigrad.core.op import Call
from minigrad.core.value import Value
from minigrad.gl.export.literals import glsl_type
from minigrad.gl.export.writer import Writer


def write(writer: Writer, call: Call) -> None:
    """One part of a cat or a stack, or an assignment to a view."""
    x, source = call.inputs
    elements = writer.values.elements(x).flatten()
    elements.put(call.attrs["layout"].positions(), writer.values.elements(source))
    writer.values.define(call.out.data, elements)


def put_rows(writer: Writer, call: Call) -> None:
    """An assignment to rows whose numbers are constant."""
    x, index, source = call.inputs
    elements = writer.values.elements(x)
    elements[index.array().ravel()] = writer.values.elements(source).reshape(index.size, *x.shape[1:])
    writer.values.define(call.out.data, elements)


def take_rows(writer: Writer, call: Call) -> None:
    """x[index], which is behind embedding, gather, index_select and grid_sample."""
    x, index = call.inputs
    values, width = writer.values, math.prod(x.shape[1:])
    if not values.is_variable(index):
        values.define(call.out.data, values.elements(x)[index.array()])
        return
    is_in_vectors = x.dtype == float32 and not values.is_variable(x) and width % 2 == 0
    elements = []
    for number in values.elements(index).flat:
        if is_in_vectors:
            elements += _row_in_vectors(writer, x, number, width)
        else:
            elements += _look_up(writer, x, number, starts=range(width), stride=width)
    values.define(call.out.data, elements)


def pick(writer: Writer, call: Call) -> None:
    """One entry of each line."""
    x, index = call.inputs
    outer, depth, inner = around(x.shape, call.attrs["dim"])
    starts = Layout((outer, inner), (depth * inner, 1)).positions()
    elements = []
    for number, start in zip(writer.values.elements(index).flat, starts.flat, strict=True):
        elements += _look_up(writer, x, number, starts=[start], stride=inner)
    writer.values.define(call.out.data, elements)


def _look_up(writer: Writer, x: Value, number: str, starts: Iterable[int], stride: int) -> list[str]:
    """Element `start + stride * number` of x, for each start."""
    body, kind = writer.body, glsl_type(x.dtype)
    choice = body.variable("int", f"int({number}.x)")
    elements = []
    for start in starts:
        at = body.variable("int", f"{start} + max({choice}, 0) * {stride}")
        found = body.variable(kind, writer.values.element_at(x, at))
        # checked_index gives -1 for an ignored label, and -2 for an index that is out of range.
        elements.append(body.variable(kind, f"{choice} >= 0 ? {found} : {choice} == -1 ? {kind}(0) : missing({found})"))
    return elements


def _row_in_vectors(writer: Writer, x: Value, number: str, width: int) -> list[str]:
    """A row of a constant, read by twos or fours, which takes fewer reads of its table."""
    body, table = writer.body, writer.values.table(x)
    row = body.variable("int", f"int({number}.x)")
    elements = []
    for start in range(0, width, math.gcd(width, 4)):
        at = body.variable("int", f"{start} + max({row}, 0) * {width}")
        found = body.variable("vec4", table(f"({at} >> 2)"))
        four = body.variable("vec4", f"{row} >= 0 ? {found} : vec4(NAN)")
        if width % 4 == 0:
            elements += [f"{four}.{lane}" for lane in "xyzw"]
        else:
            two = body.variable("vec2", f"({at} & 2) == 0 ? {four}.xy : {four}.zw")
            elements += [f"{two}.x", f"{two}.y"]
    return elements
