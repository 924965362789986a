"""The backward pass: one loop over the tape, newest node first."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from minigrad.core.dispatch import in_one_batch
from minigrad.core.layout import contiguous
from minigrad.core.state import Override, state
from minigrad.core.value import CaptureError, Value
from minigrad.tape.base import is_tensor, wrap, write_lock
from minigrad.tape.node import Node, reachable
from minigrad.tape.operands import scalar

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

    Tensors = Tensor | Sequence[Tensor]
    Seeds = Tensor | Sequence[Tensor | None] | None


class AnomalyError(RuntimeError):
    """A kernel returned NaN under `detect_anomaly`."""


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient of `tensors` to the `grad` of every leaf behind them, or only of `inputs`."""
    chosen = None if inputs is None else {_node_of("backward", "input", x): x for x in as_tuple(inputs)}

    @Override(grad_enabled=create_graph)
    def run() -> None:
        # Leaves change only after the whole pass, so one that fails leaves every `grad` as it was.
        found = _propagate(_seeds("backward", tensors, grad_tensors), chosen, retain_graph, create_graph)
        for node, gradient in found.items():
            keeper = chosen[node] if chosen else node.keeper() if node.keeper else None
            if keeper is not None and keeper.requires_grad:
                with write_lock:
                    _accumulate(keeper, gradient)

    run()


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of `outputs` with respect to each of `inputs`. With `create_graph` it can be differentiated."""
    if not only_inputs:
        raise ValueError("grad: only_inputs=False is not supported: call backward() to fill the grad of other leaves")
    inputs = as_tuple(inputs)
    nodes = [_node_of("grad", "input", x) for x in inputs]

    @Override(grad_enabled=create_graph)
    def run() -> tuple[Tensor | None, ...]:
        found = _propagate(_seeds("grad", outputs, grad_outputs), set(nodes), retain_graph, create_graph)
        for position, node in enumerate(nodes):
            if node not in found and materialize_grads:
                found[node] = inputs[position].new_zeros(inputs[position].shape)
            elif node not in found and not allow_unused:
                raise RuntimeError(f"grad: input {position} was not used: pass allow_unused=True to get None for it")
        return tuple(_own_copy(found[node]) if node in found else None for node in nodes)

    return run()


def _propagate(seeds: list[tuple[Node, Tensor]], targets: Any, retain: bool | None, create: bool) -> dict[Node, Tensor]:
    """The gradients of `targets`, or of all nodes that have a keeper."""
    nodes = reachable([node for node, _ in seeds])
    useful = set(nodes) if targets is None else _leading_to(targets, nodes)
    grads: dict[Node, Any] = {}
    for node, seed in seeds:
        _add(grads, node, seed)
    walk = functools.partial(_walk, nodes, grads, useful, targets, create if retain is None else retain)
    if not seeds or any(node.hooks or node.described is None for node in nodes):  # Hooks and Functions may do anything.
        return walk()
    return in_one_batch(seeds[0][1]._cell.data.device, walk)


def _walk(
    nodes: list[Node], grads: dict[Node, Any], useful: set[Node], targets: Any, retain: bool
) -> dict[Node, Tensor]:
    found = {}
    while nodes:
        node = nodes.pop()
        if node not in grads:
            continue
        gradient = _through_hooks(node, grads.pop(node)) if node.hooks else grads.pop(node)
        if node.keeper if targets is None else node in targets:
            found[node] = gradient
        wanted = [parent in useful for parent in node.parents]
        if any(wanted):
            for parent, want, part in zip(node.parents, wanted, _step(node, gradient, wanted), strict=True):
                if want and parent is not None and part is not None:
                    _add(grads, parent, part)
            if node.saved and not retain:
                node.saved, node.is_freed = None, True
    return found


def _step(node: Node, gradient: Tensor, wanted: list[bool]) -> Sequence[Any]:
    if node.is_freed:
        raise RuntimeError(
            f"backward: an earlier pass freed what {node.name} had saved: give that pass retain_graph=True, "
            "or detach() what you carry over from one step to the next"
        )
    if state.trace is not None and node.order < state.trace.start:
        raise CaptureError(f"backward reaches a {node.name} from before the call: move that inside, or detach it")
    try:
        return node.backward(gradient, wanted)
    except AnomalyError as error:
        raise AnomalyError(f"{error.args[0]}\nin the gradient of {node.name}, recorded at\n  {node.origin}") from None


def _leading_to(targets: Any, nodes: list[Node]) -> set[Node]:
    useful = set(targets)
    for node in nodes:
        if not useful.isdisjoint(node.parents):
            useful.add(node)
    return useful


def _add(grads: dict[Node, Any], node: Node, part: Any) -> None:
    """Undo broadcasting, promotion and placement, which no rule has to think about, and add."""
    if node.described is not None:
        shape, dtype, device = node.described
        if part._layout.shape != shape:
            part = part.sum_to_size(shape)
        if part.dtype is not dtype or part._cell.data.device != device:
            part = part.to(device, dtype)
    grads[node] = grads[node] + part if node in grads else part


def _through_hooks(node: Node, gradient: Tensor) -> Tensor:
    gradient = _own_copy(gradient)
    for hook in list((node.hooks or {}).values()):
        changed = hook(gradient)
        described = gradient.dtype, gradient.shape
        if changed is not None and not (is_tensor(changed) and (changed.dtype, changed.shape) == described):
            raise RuntimeError("register_hook: a hook must return None or a tensor of {} {}".format(*described))
        gradient = gradient if changed is None else changed
    return gradient


def _own_copy(gradient: Tensor) -> Tensor:
    """Rules may return the same tensor twice, or an expanded one, and users write to their gradients."""
    value = gradient._value
    if not value.is_whole:
        return gradient.clone()
    value.data.shared = True
    return wrap(value, gradient._history() if state.grad_enabled else None)


def _accumulate(tensor: Tensor, gradient: Tensor) -> None:
    earlier = tensor.grad
    if earlier is None:
        tensor._grad = _own_copy(gradient)
    elif state.grad_enabled:
        tensor._grad = earlier + gradient
    else:
        earlier.add_(gradient)


def _seeds(caller: str, outputs: Tensors, seeds: Seeds) -> list[tuple[Node, Tensor]]:
    outputs = as_tuple(outputs)
    given = (None,) * len(outputs) if seeds is None else as_tuple(seeds)
    if len(given) != len(outputs):
        raise RuntimeError(f"{caller}: got {len(given)} gradients for {len(outputs)} outputs: give one for each")
    pairs = []
    for output, seed in zip(outputs, given, strict=True):
        node = _node_of(caller, "output", output)
        if seed is None and output.numel() != 1:
            raise RuntimeError(f"{caller}: the output has shape {output.shape}: sum() it, or pass a gradient like it")
        if seed is not None and not (is_tensor(seed) and seed.shape == output.shape):
            raise RuntimeError(f"{caller}: the gradient must be a tensor of the output's shape, {output.shape}")
        pairs.append((node, _one_like(output) if seed is None else seed))
    return pairs


def _one_like(output: Tensor) -> Tensor:
    data = output._cell.data
    return wrap(Value(scalar(1, data.dtype, data.device).data, contiguous(output._layout.shape)))


def _node_of(caller: str, role: str, tensor: Tensor) -> Node:
    if not is_tensor(tensor):
        raise TypeError(f"{caller}: each {role} must be a tensor, not {type(tensor).__name__}")
    tensor._touch()
    node = tensor._history()
    if node is None:
        raise RuntimeError(f"{caller}: an {role} does not require grad: set requires_grad=True, outside no_grad()")
    return node


def as_tuple(things: Any) -> tuple[Any, ...]:
    """One thing, or several, as a tuple."""
    is_one = is_tensor(things) or not isinstance(things, Iterable) or hasattr(things, "dtype")
    return (things,) if is_one else tuple(things)
