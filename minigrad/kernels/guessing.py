"""Finding inputs that a kernel's body takes, so that `check_op` and `gl.source` need no examples."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from minigrad.core.dtypes import float32
from minigrad.core.layout import Shape
from minigrad.core.op import Attrs
from minigrad.core.value import Data, Value

if TYPE_CHECKING:
    from minigrad.kernels.op import KernelOp
    from minigrad.kernels.tracing import Traced

ROWS = 5
LENGTHS = 8, 3, 2, 4
MAX_TRIES = 125  # For each length.


def fitting_shapes(op: KernelOp, attrs: Attrs) -> Iterator[list[Shape]]:
    """Shapes for all inputs, up to two sets for each length of row. The others may be weights, or one for each row."""
    for length in LENGTHS:
        choices = [(ROWS, length), (length,), (ROWS, 1), (ROWS,), (length, length)]
        others = itertools.islice(itertools.product(choices, repeat=len(op.inputs) - 1), MAX_TRIES)
        tries = ([(ROWS, length), *shapes] for shapes in others)
        yield from itertools.islice((shapes for shapes in tries if traced_on(op, shapes, attrs)), 2)


def is_elementwise(op: KernelOp, attrs: Attrs) -> bool:
    """Whether each element of every result comes from just the inputs' elements at its place."""
    shape = (7,)
    traced = traced_on(op, [shape] * len(op.inputs), attrs)
    if traced is None or not traced.program.is_elementwise:
        return False
    constants = [x for x in traced.inputs([None] * len(op.inputs)) if x is not None]
    return all(x.size == 1 for x in constants) and all(layout.shape == shape for layout in traced.layouts)


def traced_on(op: KernelOp, shapes: Sequence[Shape], attrs: Attrs) -> Traced | None:
    """The trace for float32 inputs of some shapes, or None if the body refuses them."""
    inputs = [Value(Data(shape, float32, "cpu")) for shape in shapes]
    try:
        return op.traced(inputs, op.bind(tuple(inputs), attrs)[1])
    except Exception:
        return None
