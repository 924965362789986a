"""Matrix products, as sums of dot products of vec4s."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.core.layout import ceil_div
from minigrad.core.op import Call
from minigrad.core.value import Value
from minigrad.gl.codegen.products import operands, transposed
from minigrad.gl.export.literals import vec4
from minigrad.gl.export.writer import Writer

MAX_TERMS = 32  # In one chain of additions. Browsers refuse an expression that is nested 256 deep.


def matmul(writer: Writer, call: Call) -> None:
    """Multiply each row of a variable by each unit, which is a row of the other operand."""
    a, b = operands(call)
    b = transposed(b)  # Now the depth runs along the rows of both.
    is_swapped = not writer.values.is_variable(a)
    x, weight = (b, a) if is_swapped else (a, b)
    rows = _in_vectors(writer, x)
    rows = np.broadcast_to(rows, call.out.shape[:-2] + rows.shape[-2:])
    if writer.values.is_in_texture(weight):
        results = _in_loops(writer, rows, weight, call.out)
    else:
        results = _written_out(writer, rows, weight)
    writer.values.define(call.out.data, results.mT if is_swapped else results)


def _written_out(writer: Writer, rows: Array, weight: Value) -> Array:
    """A statement for each result. Weights that stand in the text run much faster than a loop over an array."""
    units = _in_vectors(writer, weight)
    units = np.broadcast_to(units, rows.shape[:-2] + units.shape[-2:])
    results = np.empty((*rows.shape[:-1], weight.shape[-2]), object)
    for *matrix, row, unit in np.ndindex(results.shape):
        total = _dot(units[(*matrix, unit)], rows[(*matrix, row)])
        results[(*matrix, row, unit)] = writer.body.variable("float", total)
    return results


def _in_loops(writer: Writer, rows: Array, weight: Value, out: Value) -> Array:
    """For each row, a loop with one pass for each unit. So neither the text nor the passes grow with the weights."""
    *batch, units, _ = weight.shape
    depth = rows.shape[-1]  # In vec4s.
    table = writer.values.table(weight, row_length=4 * depth)
    matrix_numbers = np.arange(math.prod(batch)).reshape(*batch, 1)
    starts = np.broadcast_to(matrix_numbers * units * depth, rows.shape[:-1])
    results = np.empty((*rows.shape[:-1], units), object)
    for row in np.ndindex(rows.shape[:-1]):
        unit = [table(f"i * {depth} + {starts[row] + n}") for n in range(depth)]
        writer.body.start_loop(units)
        array = writer.body.array_in_loop("float", _dot(unit, rows[row]))
        results[row] = [f"{array}[{index}]" for index in range(units)]
        if units == out.size:  # This row is the whole result, so the elementwise ops that follow can join its loop.
            writer.values.define_array(out.data, array)
    return results


def _in_vectors(writer: Writer, x: Value) -> Array:
    """The rows of some matrices, in vec4s."""
    elements = writer.values.elements(x)
    vectors = np.empty((*x.shape[:-1], ceil_div(x.shape[-1], 4)), object)
    for *row, n in np.ndindex(vectors.shape):
        vector = vec4(elements[tuple(row)][4 * n : 4 * n + 4])
        vectors[(*row, n)] = writer.body.variable("vec4", vector) if writer.values.is_variable(x) else vector
    return vectors


def _dot(left: Iterable[str], right: Iterable[str]) -> str:
    terms = [f"dot({a}, {b})" for a, b in zip(left, right, strict=True)]
    while len(terms) > MAX_TERMS:
        terms = [f"({' + '.join(terms[start : start + MAX_TERMS])})" for start in range(0, len(terms), MAX_TERMS)]
    return " + ".join(terms) or "0.0"
