"""Elementwise calls. Each op becomes a GLSL function, from the same expression that its kernel has."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from minigrad.core.dtypes import int64
from minigrad.core.op import Call
from minigrad.core.registry import get_op
from minigrad.core.value import Data, Value
from minigrad.gl.codegen.elementwise import ElementwiseKernel, kernel_of
from minigrad.gl.export.literals import glsl_type, literal, widened, wrapped
from minigrad.gl.export.writer import Writer


def elementwise(writer: Writer, call: Call) -> None:
    """Call the op's function for each element."""
    inputs, outputs = [_widened(x) for x in call.inputs], [_widened(call.out)]
    function = writer.functions.name_for(Call(call.op, inputs, call.attrs, outputs), _kernel(writer, call))
    _map(writer, call, function, [literal(attribute) for attribute in call.attrs.values()])


def clone(writer: Writer, call: Call) -> None:
    """A copy needs no statement, unless it is to another type of integer."""
    (x,) = call.inputs
    if call.out.dtype in (x.dtype, int64):
        writer.values.define(call.out.data, writer.values.elements(x))
    else:
        elementwise(writer, call)


def check_range(writer: Writer, call: Call) -> None:
    """A shader cannot raise, so an index that is out of range is marked, and then looks up NaN."""
    low, size, ignore = call.attrs["low"], call.attrs["size"], call.attrs["ignore"]
    attributes = [low, size, ignore is not None, np.int64(ignore or 0)]
    _map(writer, call, "checked_index", [literal(attribute) for attribute in attributes])


def _map(writer: Writer, call: Call, function: str, attributes: list[str]) -> None:
    """Call a function for each element. If its variables come from a loop that has just ended, do so in that loop."""
    values, out, kind = writer.values, call.out, glsl_type(call.out.dtype)
    inputs = [Value(x.data, x.layout.expand(out.shape)) for x in call.inputs]

    def result(arguments: Iterable[str]) -> str:
        return wrapped(f"{function}({', '.join([*arguments, *attributes])})", out.dtype)

    if all(values.is_from_last_loop(x) for x in inputs if values.is_variable(x)):
        element = result(values.element_in_loop(x) for x in inputs)
        values.define_array(out.data, writer.body.array_in_loop(kind, element))
    else:
        by_element = zip(*(values.elements(x).flat for x in inputs), strict=True)
        values.define(out.data, [writer.body.variable(kind, result(arguments)) for arguments in by_element])


def _kernel(writer: Writer, call: Call) -> ElementwiseKernel:
    """The op's kernel, or a quicker one for the remainder by a constant with which a hash ends."""
    kernel, divisor = kernel_of(call), call.inputs[-1]
    if call.op is not get_op("remainder") or divisor.dtype.kind == "f" or writer.values.is_variable(divisor):
        return kernel
    numbers = divisor.array().astype(int64)
    if np.all((numbers > 0) & (np.bitwise_count(numbers) == 1)):  # Powers of two.
        return replace(kernel, expressions={int64: "a & sub64(b, uvec2(1u, 0u))"})
    if np.all((numbers > 0) & (numbers < 2**24)):
        return replace(kernel, expressions={int64: "short_remainder(a, b.x)"})
    return kernel


def _widened(x: Value) -> Value:
    return Value(Data(x.shape, widened(x.dtype), x.data.device))
