"""Showing the GLSL that an op or a function runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core.dispatch import backend_for
from minigrad.core.dtypes import bool_, float32
from minigrad.core.op import Op
from minigrad.core.registry import get_op
from minigrad.core.value import from_array
from minigrad.gl.backend import backend
from minigrad.graph.listing import Graph
from minigrad.tape.base import wrap
from minigrad.tape.operands import to_array


def source(op: str | Callable[..., Any], *inputs: Any, **attrs: Any) -> str:
    """The compute shaders that `op(*inputs, **attrs)` would run, one after another. Nothing is computed.

    Without inputs, a declared op is shown for a simple example.
    """
    function = get_op(op) if isinstance(op, str) or not inputs else op
    if not inputs:
        *arrays, own = _example(get_op(op))
        inputs, attrs = tuple(wrap(from_array(to_array(x), "gl")) for x in arrays), own | attrs
    graph = Graph()
    with graph.recording():
        function(*inputs, **attrs)
    sources = []
    for call in graph.kernels:
        if backend_for(call) is backend:
            scalars = {value.data for value in call.inputs if value.data.is_number}
            sources.append(backend.source([call], [out.data for out in call.outputs], scalars))
    return "\n".join(sources) or "// It runs no shader.\n"


def _example(op: Op) -> tuple[Any, ...]:
    if op.examples is not None:
        example = op.examples(np.random.default_rng(0))[0]
        return example if isinstance(example[-1], dict) else (*example, {})
    dtype, masks = next(iter(getattr(op, "dtypes", [float32]))), getattr(op, "masks", 0)
    required = {name: 1 for name in getattr(op, "attribute_types", ()) if name not in op.defaults}
    arrays = [np.ones(8, bool_ if position < masks else dtype) for position in range(len(op.inputs))]
    return *arrays, required
