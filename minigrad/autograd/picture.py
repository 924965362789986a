"""The tape as a picture, with the small values and gradients that `keep_values` kept."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.core.state import Function, Override, state
from minigrad.core.value import Value
from minigrad.tape.backward import as_tuple
from minigrad.tape.base import is_tensor
from minigrad.tape.kept import Gradients, Operand
from minigrad.tape.node import Edge, Node, ancestors
from minigrad.tensor import Tensor


class keep_values(Override):  # noqa: N801
    """Make the tape keep values of up to 16 elements, and their gradients, for `graph` to show.

    Like `set_grad_enabled`, it holds from now on, or for a block or a decorated function.
    """

    def __init__(self, mode: bool = True) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"keep_values: mode is {mode!r}: give True or False, or decorate with @keep_values()")
        super().__init__(keep_values=mode)
        # A plain call takes effect at once. Use in a `with` or as a decorator undoes that first.
        self._before = state.keep_values
        state.keep_values = mode

    def __enter__(self) -> None:
        state.keep_values = self._before
        super().__enter__()

    def __call__(self, function: Function) -> Function:
        """Apply the mode only during each call of `function`."""
        state.keep_values = self._before
        return super().__call__(function)

    def __repr__(self) -> str:
        return f"keep_values({self._changes['keep_values']})"


def graph(outputs: Any, names: Mapping[str, Tensor] | None = None) -> Any:
    """The tape behind one or more tensors, as a `graphviz.Digraph`, which Jupyter shows inline.

    `names` labels tensors: pass `dict(model.named_parameters())`, say. What was computed under `keep_values` is shown
    with its numbers, and after a backward pass with its gradients. It needs the graphviz package.
    """
    try:
        import graphviz
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "graph: it needs the graphviz package: pip install graphviz", name="graphviz"
        ) from None

    outputs, names = as_tuple(outputs), dict(names or {})
    for thing in *outputs, *names.values():
        if not is_tensor(thing):
            raise TypeError(f"graph: got {type(thing).__name__}: give tensors, and a dict from names to tensors")
    roots = [output._history() for output in outputs]
    if not any(roots):
        raise RuntimeError("graph: nothing was recorded: compute the tensor from one that requires grad")

    nodes = ancestors(roots)
    labels = _Labels(nodes, names)
    dot = graphviz.Digraph(
        graph_attr={"ordering": "in"},  # Operands stand in their order, from left to right.
        node_attr={"shape": "box", "style": "rounded,filled", "fontname": "monospace", "fontsize": "11"},
    )
    boxes: dict[Node | tuple[Any, ...], str] = {}

    def box(thing: Node | tuple[Any, ...], lines: list[str], color: str) -> str:
        if thing not in boxes:
            boxes[thing] = str(len(boxes))
            dot.node(boxes[thing], _as_label(lines), fillcolor=color)
        return boxes[thing]

    for node in nodes:
        target = box(node, labels.of_node(node), "white" if node.parents else "lightblue")
        for parent, operand in _inputs(node):
            if parent is not None:
                dot.edge(boxes[parent[0]], target)
            elif operand is not None:
                constant = id(operand.data), operand.layout  # A weak reference to data that is gone has no hash.
                dot.edge(box(constant, labels.of_constant(operand), "gray90"), target)
    return dot


class _Labels:
    """The lines of text in each box."""

    def __init__(self, nodes: Sequence[Node], names: Mapping[str, Tensor]) -> None:
        self._names = names
        self._edge_names = {tensor._history(): str(name) for name, tensor in names.items()}
        self._gradients = _latest_gradients(nodes)
        # A leaf's numbers are those that its users saw. It may have been written to since, or between them.
        self._seen: dict[Edge, list[Value]] = {}
        for node in nodes:
            outputs = [((node, position), x) for position, x in enumerate(node.kept.outputs if node.kept else ())]
            for edge, operand in *outputs, *_inputs(node):
                if edge is not None and operand is not None and operand.value is not None:
                    self._seen.setdefault(edge, []).append(operand.value)

    def of_node(self, node: Node) -> list[str]:
        """The op or the leaf, and each of its outputs that has something to show."""
        edges = [(node, position) for position in range(len(node.specs))]
        names = ", ".join(self._edge_names[edge] for edge in edges if edge in self._edge_names)
        title = f"{names} = {node.name}" if names and node.parents else names or node.name
        shapes = dict.fromkeys(str(shape) for shape, _, _ in node.specs)
        lines = []
        for edge in edges:
            numbers = self._numbers(edge)
            if numbers and len(edges) > 1:
                lines.append(self._edge_names.get(edge, f"output {edge[1]}"))
            lines += numbers
        return [title, *lines] if lines and [*shapes] == ["()"] else [title, ", ".join(shapes), *lines]

    def of_constant(self, operand: Operand) -> list[str]:
        """An input that does not require grad."""
        lines = [
            str(name)
            for name, x in self._names.items()
            if x._cell.data is operand.data() and x._layout == operand.layout and x._history() is None
        ]
        if operand.layout.shape:
            lines.append(str(operand.layout.shape))
        if operand.value is not None:
            lines += _rows("data", operand.value.array())
        return lines

    def _numbers(self, edge: Edge) -> list[str]:
        node, position = edge
        arrays = [value.array() for value in self._seen.get(edge, ())]
        versions = {(array.shape, array.tobytes()): array for array in arrays}
        lines = []
        for number, array in enumerate(versions.values()):
            lines += _rows("then" if number else "data", array)
        if self._gradients is not None and (node.order, position) in self._gradients.values:
            lines += _rows("grad", self._gradients.values[node.order, position].array())
        return lines


def _inputs(node: Node) -> list[tuple[Edge | None, Operand | None]]:
    """For each input of a node, where it came from if it requires grad, and what was kept of it."""
    if node.kept is None:
        return [(parent, None) for parent in node.parents]
    return list(zip(node.parents, node.kept.inputs, strict=True))


def _latest_gradients(nodes: Sequence[Node]) -> Gradients | None:
    """What the latest backward pass that began in the picture found. Others were about another loss, or step."""
    orders = {node.order for node in nodes}
    passes = [node.kept.gradients for node in nodes if node.kept is not None and node.kept.gradients is not None]
    from_here = [found for found in passes if all(order in orders for order, _ in found.roots)]
    return max(from_here, key=lambda found: found.order, default=None)


def _rows(title: str, array: Array) -> list[str]:
    """The numbers after a title, to five digits and in columns."""

    def as_text(number: Any) -> str:
        return f"{number:.5g}" if array.dtype.kind == "f" else str(number)

    width = max((len(as_text(number)) for number in array.flat), default=0)
    text = np.array2string(
        array, 60, separator=" ", prefix=f"{title} ", formatter={"all": lambda x: as_text(x).rjust(width)}
    )
    return [line for line in f"{title} {text}".splitlines() if line]


def _as_label(lines: Sequence[str]) -> str:
    """Lines that Graphviz aligns to the left and shows as they are, whatever markup, escapes or entities they hold."""
    label = ""
    for line in lines:
        printable = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in line)
        label += printable.replace("\\", "\\\\").replace("&", "&amp;") + "\\l"
    return label
