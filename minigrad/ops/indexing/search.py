"""Binary search in sorted lines."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core.dtypes import Array, int64
from minigrad.core.layout import Shape
from minigrad.core.value import Value
from minigrad.declare import shader
from minigrad.gl.codegen.schedule import Schedule
from minigrad.gl.codegen.split import by_lines
from minigrad.gl.codegen.text import TYPES, shader_file


def _shape(lines: Value, values: Value) -> Shape:
    if not lines.shape or not values.shape or lines.shape[:-1] != values.shape[:-1] or lines.dtype != values.dtype:
        raise RuntimeError(
            f"search_sorted: got {lines.dtype} {lines.shape} and {values.dtype} {values.shape}: "
            "only their last dimensions may differ"
        )
    return values.shape


def _launch(gl: Schedule, out: Value, lines: Value, values: Value) -> None:
    source = shader_file(__file__, "search_sorted", T=TYPES[lines.dtype])
    depth, count = lines.shape[-1], values.shape[-1]
    for result, some_lines, some_values in by_lines(gl, out, lines, values, dim=len(lines.shape) - 1):
        bindings = {"lines": some_lines, "values": some_values, "result": result, "depth": depth, "count": count}
        gl.launch(source, result.size, bindings, work=depth.bit_length())


def _examples(rng: np.random.Generator) -> Sequence[tuple[Any, ...]]:
    return [(np.sort(rng.integers(-9, 9, (*batch, 11))), rng.integers(-12, 12, (*batch, 7))) for batch in ((), (3,))]


@shader(glsl=_launch, shape=_shape, returns=int64, examples=_examples)
def search_sorted(lines: Array, values: Array) -> Array:
    """For each value, how many entries of its line are smaller. The lines rise along the last dimension."""
    found = np.empty(values.shape, int64)
    for line in np.ndindex(lines.shape[:-1]):
        found[line] = np.searchsorted(lines[line], values[line])
    return found
