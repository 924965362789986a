"""The errors that `check_op` raises: the two numbers that differ, and then where."""

from __future__ import annotations

import numpy as np

from minigrad.core.op import Op
from minigrad.core.state import state
from minigrad.declare import Shader
from minigrad.testing.cases import Case


def failure(op: Op, case: Case, numbers: str, place: str, advice: str = "") -> AssertionError:
    """The error for one case."""
    attrs = ", ".join(f"{name}={value!r}" for name, value in case.attrs.items())
    packing = ("packed, " if state.pack else "scalar, ") if state.device == "gl" else ""
    lines = [
        f"{op.name}: {numbers}, {place}{f', with {attrs}' if attrs else ''}",
        f"On {state.device}, {packing}with inputs of shapes {[x.shape for x in case.arrays]}.",
        advice,
    ]
    if case.is_ordinary is not None:
        lines.append("If the op is not meant for such numbers, say so in its `domain` or its `kinks`.")
    elif case.domains and isinstance(op, Shader) and case.orders:
        lines.append("If the op is not meant for these attributes, pass the ones to check it with.")
    return AssertionError("\n".join(filter(None, lines)))


def inputs_at(op: Op, case: Case, index: tuple[int, ...]) -> str:
    """The inputs behind one element of a result."""
    arrays = case.arrays
    if case.is_elementwise:
        arrays = [x[index] for x in np.broadcast_arrays(*arrays)]
    elif case.is_ordinary is not None:  # The sweep of a reduction has a row for each result.
        arrays = [x[index] for x in arrays]
    with np.printoptions(threshold=30):
        return "for " + ", ".join(f"{name}={x!s}" for name, x in zip(op.inputs, arrays, strict=False))
