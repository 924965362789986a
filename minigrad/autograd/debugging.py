"""Seeing the tape: where a NaN came from, and the graph as a picture."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from minigrad.core.dispatch import Work, hooks
from minigrad.core.state import Override, flush, state
from minigrad.core.value import Data, Value
from minigrad.tape.backward import AnomalyError, as_tuple
from minigrad.tape.node import ancestors, users_line
from minigrad.tensor import Tensor


def _look_for_nan(kernel: str, backend: str, work: Work) -> list[Data]:
    results = work()
    if state.detect_anomaly and any(data.dtype.kind == "f" and np.isnan(Value(data).array()).any() for data in results):
        raise AnomalyError(f"{kernel} returned NaN on {backend}, at\n  {users_line(traceback.extract_stack())}")
    return results


@contextlib.contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise RuntimeError at the first kernel that returns NaN, naming it and the forward line behind it.

    Every result is read back, so it is slow. Compiled functions run eagerly meanwhile.
    """
    flush()
    hooks.append(_look_for_nan)
    try:
        # Under a trace nothing can run, so there the queue stays.
        with Override(detect_anomaly=True, queue=state.queue if state.trace else None):
            yield
    finally:
        hooks.remove(_look_for_nan)


def graph(outputs: Any, names: Mapping[str, Tensor] | None = None) -> Any:
    """The tape behind one or more tensors, as a `graphviz.Digraph`, which Jupyter shows inline.

    `names` labels the leaves: pass `dict(model.named_parameters())`. It needs the graphviz package.
    """
    try:
        import graphviz
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "graph: it needs the graphviz package: pip install graphviz", name="graphviz"
        ) from None

    roots = [output._history() for output in as_tuple(outputs)]
    if not any(roots):
        raise RuntimeError("graph: nothing was recorded: compute the tensor from one that requires grad")
    labels = {tensor._history(): name for name, tensor in dict(names or {}).items()}
    numbers = {node: str(number) for number, node in enumerate(ancestors(roots))}
    dot = graphviz.Digraph(node_attr={"shape": "box", "style": "rounded,filled", "fontname": "sans-serif"})
    for node, number in numbers.items():
        given = [labels[node, position] for position in range(len(node.specs)) if (node, position) in labels]
        shapes = dict.fromkeys(str(shape) for shape, _, _ in node.specs)
        label = f"{', '.join(map(str, given)) or node.name}\n{', '.join(shapes)}"
        dot.node(number, graphviz.escape(label), fillcolor="white" if node.parents else "lightblue")
        for parent, _ in filter(None, node.parents):
            dot.edge(numbers[parent], number)
    return dot
