"""Calls that work along the lines of a tensor: reductions, argmax and argmin, and running totals."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from minigrad.core.dtypes import Array, DType
from minigrad.core.op import Call, Kernel
from minigrad.core.registry import get_op
from minigrad.core.value import Value
from minigrad.gl.codegen.glsl.names import definitions, rename
from minigrad.gl.codegen.glsl.tokens import tokenize
from minigrad.gl.codegen.reduce import ReductionKernel
from minigrad.gl.codegen.snippet import identifier
from minigrad.gl.export.literals import glsl_type, widened, wrapped
from minigrad.gl.export.writer import Writer


def reduction(writer: Writer, call: Call) -> None:
    """Combine the elements of each line, one after another."""
    (x,) = call.inputs
    body, kind = writer.body, glsl_type(x.dtype)
    op = _define_formulas(writer, call.op.name, call.op.kernels["gl"], x.dtype)
    results = []
    for line in _lines(writer, x, call.attrs["dim"]):
        total = body.variable(kind, f"{op}_identity()")
        for element in line:
            body.add(f"{total} = {op}_combine({total}, {op}_each({element}));")
        results.append(body.variable(kind, wrapped(f"{op}_finish({total}, {len(line)}.0)", x.dtype)))
    writer.values.define(call.out.data, results)


def arg_extreme(writer: Writer, call: Call) -> None:
    """Find the first largest or smallest entry of each line, or its first NaN."""
    (x,) = call.inputs
    body = writer.body
    results = []
    for first, *others in _lines(writer, x, [call.attrs["dim"]]):
        best = body.variable(glsl_type(x.dtype), first)
        place = body.variable("int", "0")
        for index, entry in enumerate(others, 1):
            order = f"{best}, {entry}" if call.attrs["largest"] else f"{entry}, {best}"
            is_better = body.variable("bool", f"!is_missing({best}) && (is_missing({entry}) || sorts_before({order}))")
            body.add(f"{best} = {is_better} ? {entry} : {best};")
            body.add(f"{place} = {is_better} ? {index} : {place};")
        results.append(body.variable("uvec2", f"int_to_int64({place})"))
    writer.values.define(call.out.data, results)


def scan(writer: Writer, call: Call) -> None:
    """A running sum or product."""
    (x,) = call.inputs
    name = "sum" if call.op is get_op("cumsum") else "prod"
    op = _define_formulas(writer, name, get_op(name)._declared_kernels["gl"], x.dtype)
    elements = writer.values.elements(x)
    lines = np.moveaxis(elements, call.attrs["dim"], -1)  # A view, so that the totals land in `elements`.
    for line in np.ndindex(lines.shape[:-1]):
        totals = lines[line]
        for index in range(1, len(totals)):
            total = wrapped(f"{op}_combine({totals[index - 1]}, {totals[index]})", x.dtype)
            totals[index] = writer.body.variable(glsl_type(x.dtype), total)
    writer.values.define(call.out.data, elements)


def _lines(writer: Writer, x: Value, dims: Sequence[int]) -> Array:
    """The elements as a matrix, whose rows run along `dims`."""
    kept = [dim for dim in range(len(x.shape)) if dim not in dims]
    count = math.prod(x.shape[dim] for dim in kept)
    return writer.values.elements(x).transpose(*kept, *dims).reshape(count, x.size // count)


def _define_formulas(writer: Writer, op: str, kernel: Kernel, dtype: DType) -> str:
    """Define a reduction's identity, each, combine and finish. Returns the prefix of their names."""
    assert isinstance(kernel, ReductionKernel)
    code = tokenize(kernel.functions(widened(dtype), op))
    prefix = f"reduce_{identifier(op)}"
    while True:
        source = rename(code, {name: f"{prefix}_{name}" for name in definitions(code)}).text()
        if writer.functions.sources.setdefault(prefix, source) == source:
            return prefix
        prefix += "_2"  # The same op has met another dtype, or another op has the same name.
