"""Running a body on placeholders, to learn its steps."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from minigrad.core.cpu import cpu
from minigrad.core.dtypes import DType
from minigrad.core.layout import Layout, Shape
from minigrad.core.op import Attrs, Call
from minigrad.core.registry import get_op
from minigrad.core.state import Override
from minigrad.core.value import CaptureError, Data, Value
from minigrad.gl.codegen.key import hashable
from minigrad.graph.fusion import without_dead_calls
from minigrad.graph.listing import Graph
from minigrad.kernels.linking import link, numbers_are_fixed, plain_steps
from minigrad.kernels.outside import Captured
from minigrad.kernels.program import Program
from minigrad.kernels.spellings import respelled
from minigrad.tape.base import is_tensor, wrap
from minigrad.tape.node import ancestors, users_line

if TYPE_CHECKING:
    from minigrad.core.op import Op
    from minigrad.tensor import Tensor

# All that a body can tell of an input: its shape, dtype and device, and whether it requires grad. None is for None.
InputSpec: TypeAlias = tuple[Shape, DType, str, bool] | None


@dataclass
class Traced:
    """What a body does for inputs of one description, with one set of attributes."""

    program: Program
    sources: list[int | Value | Captured]  # For each input of the program: an argument's position, or a constant.
    attrs: Attrs  # Of the program.
    layouts: list[Layout]  # How the body sees each result of the program.
    container: type | None  # The kind of tuple that the body returns, if it does.
    leads_to: list[frozenset[int]]  # For each result, the positions of the arguments that its gradient reaches.
    captured: list[Captured]
    specs: Sequence[InputSpec]

    @property
    def returns_tuple(self) -> bool:
        """Whether the body returns several results."""
        return self.container is not None

    def as_returned(self, results: list[Tensor]) -> Any:
        """The results as the body returns them: one tensor, a named tuple or a plain one."""
        return results[0] if self.container is None else getattr(self.container, "_make", tuple)(results)

    def formula(self) -> Hashable:
        """Equal for traces that take the same steps with the same numbers, whatever the shapes of their inputs."""
        sources = [hashable(x.array()) if isinstance(x, Value) else getattr(x, "cell", x) for x in self.sources]
        return self.program.wiring(), hashable(self.attrs), *sources

    def inputs(self, arguments: Sequence[Any]) -> list[Value]:
        """The inputs of the program, from the values of the body's arguments."""
        inputs = []
        for source in self.sources:
            if isinstance(source, int):
                inputs.append(arguments[source])
            else:
                inputs.append(source.value if isinstance(source, Captured) else source)
        return inputs


class _Steps(Graph):
    """Lists calls, and computes at once those that only rework constants."""

    wants_plain_ops = True

    def add(self, call: Call) -> None:
        """List a call, or the steps of another kernel."""
        blocks = {x.data for x in call.inputs}
        is_constant = not any(data.is_placeholder for data in blocks)
        if is_constant and sum(out.size for out in call.outputs) <= sum(data.size for data in blocks):
            for data in blocks:
                Value(data).array()
            cpu.run(call)
        elif (result := respelled(call)) is not None:
            self.calls.append(Call(get_op("clone"), [result], {}, call.outputs))
        else:
            self.calls += plain_steps(call)


def trace(op: Op, body: Callable[..., Any], specs: Sequence[InputSpec], attrs: Attrs) -> Traced:
    """Run `body` on a placeholder for each input. It raises if the body is not a pure function of tensors."""
    graph = _Steps()
    with Override(queue=graph, trace=graph.trace, before_change=None):
        arguments = [None if spec is None else _placeholder(*spec) for spec in specs]
        present = {position: x for position, x in enumerate(arguments) if x is not None}
        positions = {x._cell.data: position for position, x in present.items()}
        leaves = {x._edge[0]: position for position, x in present.items() if x._edge is not None}
        returned = _run(op, body, arguments, attrs)
        results = _results(op, returned)
        if any(x._cell.data not in positions for x in present.values()):
            raise RuntimeError(f"{op.name}: a kernel cannot write to its inputs: return a new tensor instead")
        _refuse_side_effects(op, graph)
        leads_to = [_inputs_behind(op, result, leaves, graph) for result in results]
        values = _as_own_data(results, graph)

    steps = without_dead_calls(graph.kernels, {value.data for value in values})
    captured = [Captured(tensor) for tensor, _ in graph.trace.touched.values()]
    known: dict[Data, int | Value | Captured] = dict(positions)
    for (tensor, _), source in zip(graph.trace.touched.values(), captured, strict=True):
        known[graph.trace.initial[tensor._cell]] = source
    names = {data: op.inputs[position] for data, position in positions.items()}
    on_host = {x.data for step in steps for x in step.inputs if x.data.host is not None}
    on_host |= {data for cell, data in graph.trace.initial.items() if cell.data.host is not None}
    fixed = numbers_are_fixed(steps, attrs)
    program, blocks, own_attrs = link(op, steps, [value.data for value in values], names, on_host, fixed)
    sources = [known[data] if data in known else Value(data.share()) for data in blocks]
    layouts = [value.layout for value in values]
    container = None if is_tensor(returned) else type(returned)
    return Traced(program, sources, own_attrs, layouts, container, leads_to, captured, specs)


def _placeholder(shape: Shape, dtype: DType, device: str, requires_grad: bool) -> Tensor:
    x = wrap(Value(Data(shape, dtype, device).share()))
    x.requires_grad = requires_grad
    return x


def _run(op: Op, body: Callable[..., Any], arguments: Sequence[Tensor | None], attrs: Attrs) -> Any:
    try:
        return body(*arguments, **attrs)
    except CaptureError as error:
        line = users_line(traceback.extract_tb(error.__traceback__))
        advice = "choose between results with minigrad.where(condition, a, b), and use tensor ops, not NumPy or math"
        if numbers := [name for name, x in zip(op.inputs, arguments, strict=True) if x is not None and not x.ndim]:
            advice += f". To keep {' or '.join(numbers)} a Python number, make it an attribute: put it after a *"
        raise RuntimeError(
            f"{op.name}: a kernel cannot branch on a tensor or read its numbers, as it does at\n  {line}\n"
            f"One shader serves all elements: {advice}"
        ) from None


def _results(op: Op, returned: Any) -> list[Tensor]:
    results = list(returned) if isinstance(returned, (tuple, list)) else [returned]
    if not results or not all(map(is_tensor, results)):
        kinds = ", ".join(type(result).__name__ for result in results) or "nothing"
        raise TypeError(f"{op.name}: its body returned {kinds}: return a tensor, or a tuple of tensors")
    return results


def _refuse_side_effects(op: Op, graph: Graph) -> None:
    trace = graph.trace
    if trace.lives:
        raise RuntimeError(f"{op.name}: a kernel cannot draw random numbers: draw them outside, and pass them in")
    if trace.current != trace.initial or trace.grads_set:
        trace.roll_back()
        raise RuntimeError(f"{op.name}: a kernel cannot write to a tensor from outside: return the new value instead")


def _inputs_behind(op: Op, result: Tensor, leaves: dict[Any, int], graph: Graph) -> frozenset[int]:
    nodes = ancestors([result._history()])
    if any(node.order < graph.trace.start for node in nodes):
        raise RuntimeError(
            f"{op.name}: it uses a tensor from outside that requires grad, which would get no gradient: "
            "pass that tensor as an argument, or detach() it"
        )
    return frozenset(leaves[node] for node in nodes if node in leaves)


def _as_own_data(results: list[Tensor], graph: Graph) -> list[Value]:
    """Each result as all of a block that a step makes, and that is no other result's."""
    made = {out.data for step in graph.kernels for out in step.outputs}
    values = []
    for result in results:
        value = result._value
        if not value.is_whole or value.data not in made:
            copy = Value(Data(value.shape, value.dtype, value.data.device))
            graph.calls.append(Call(get_op("clone"), [value], {}, [copy]))
            value = copy
        made.discard(value.data)
        values.append(value)
    return values
