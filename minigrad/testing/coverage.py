"""What a check covered, in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from minigrad.core.op import Op
from minigrad.declare import Shader
from minigrad.testing.cases import Case


class Checked(int):
    """How many orders of derivative were checked. `coverage` says what else was."""

    coverage: str


def describe(op: Op, device: str, cases: Sequence[Case], derivatives: str) -> str:
    """A few lines on the kernels, shapes, numbers and attributes of some cases."""
    kernels = "the kernel"
    if device == "gl" and "gl" in op.kernels:
        kernels = "packed and scalar shaders" + (", with every index checked" if isinstance(op, Shader) else "")
    shapes = dict.fromkeys(" ".join(str(x.shape) for x in case.arrays) for case in cases)
    lines = [
        f"values: {kernels} against the reference in float64",
        f"shapes: {'; '.join(shapes)}",
        *_inputs(op, cases),
        *_attributes(op, cases),
        f"derivatives: {derivatives}",
    ]
    return "\n  ".join([f"{op.name} on {device}, in {len(cases)} cases", *lines])


def _inputs(op: Op, cases: Sequence[Case]) -> Iterator[str]:
    for position, name in enumerate(op.inputs[: len(cases[0].arrays)]):
        for dtype in dict.fromkeys(case.arrays[position].dtype for case in cases):
            own = [case for case in cases if case.arrays[position].dtype == dtype]
            numbers = np.unique(np.concatenate([case.arrays[position].ravel() for case in own]))
            line = f"{name}: {len(numbers):,} {dtype} values"
            if len(numbers) and dtype.kind != "b":
                line += f" from {numbers[0]:.7g} to {numbers[-1]:.7g}, {'with' if 0 in numbers else 'without'} 0"
            if dtype.kind == "f" and numbers.any():
                line += f", as small as {np.abs(numbers[numbers != 0]).min():.2g}"
            if dtype.kind == "f" and own[0].domains and (kinks := own[0].domains[position].kinks):
                line += f", at and around the kinks {kinks}"
            yield line


def _attributes(op: Op, cases: Sequence[Case]) -> Iterator[str]:
    for name in op.attributes:
        values = [case.attrs.get(name, op.defaults.get(name)) for case in cases]
        texts = dict.fromkeys(f"{value:g}" if isinstance(value, float) else repr(value) for value in values)
        yield f"{name}: {', '.join(texts)}"
