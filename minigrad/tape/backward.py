"""The backward pass: one loop over the tape, newest node first."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from minigrad.core.backend import BACKENDS
from minigrad.core.layout import contiguous
from minigrad.core.state import lock, state
from minigrad.core.tracebacks import shorten
from minigrad.core.value import CaptureError, Value
from minigrad.graph.queue import fusing
from minigrad.tape.apply import OpNode, apply
from minigrad.tape.base import is_tensor, wrap
from minigrad.tape.kept import keep_gradients
from minigrad.tape.node import Edge, GradientHooks, Node, ancestors, grad_owner
from minigrad.tape.operands import scalar

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

    Tensors = Tensor | Sequence[Tensor]
    Seeds = Tensor | Sequence[Tensor | None] | None

Result = TypeVar("Result")

MANY_SLICES = 8  # For a tensor in fewer slices than this, whole sums are faster, since they fuse.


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
    chosen = None if inputs is None else {_edge_of("backward", "input", x): x for x in as_tuple(inputs)}

    def accumulate(found: dict[Edge, Tensor]) -> None:
        # This comes after the whole pass, so one that fails leaves every `grad` as it was.
        with lock:
            for edge, gradient in found.items():
                owner = grad_owner(edge) if chosen is None else chosen[edge]
                if owner is not None and owner.requires_grad:
                    _accumulate(owner, gradient)

    seeds = _seeds("backward", tensors, grad_tensors)
    try:
        BackwardPass(seeds, chosen, retain_graph, create_graph).run(accumulate)
    except Exception as error:
        shorten(error)
        raise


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
    edges = [_edge_of("grad", "input", x) for x in inputs]

    def collect(found: dict[Edge, Tensor]) -> tuple[Tensor | None, ...]:
        gradients: list[Tensor | None] = []
        for position, (x, edge) in enumerate(zip(inputs, edges, strict=True)):
            if edge in found:
                gradients.append(_own_copy(found[edge]))
            elif materialize_grads:
                gradients.append(x.new_zeros(x.shape))
            elif allow_unused:
                gradients.append(None)
            else:
                raise RuntimeError(f"grad: input {position} was not used: pass allow_unused=True to get None for it")
        return tuple(gradients)

    seeds = _seeds("grad", outputs, grad_outputs)
    try:
        return BackwardPass(seeds, set(edges), retain_graph, create_graph).run(collect)
    except Exception as error:
        shorten(error)
        raise


class BackwardPass:
    """Finds the gradients along `targets`, or along every edge that has a grad owner."""

    def __init__(
        self, seeds: list[tuple[Edge, Tensor]], targets: Collection[Edge] | None, retain: bool | None, create: bool
    ) -> None:
        self.seeds = seeds
        self.targets = targets
        self.create_graph = create
        self.retain_graph = create if retain is None else retain
        self.nodes = ancestors([edge for edge, _ in seeds])
        self.useful = None if targets is None else _leading_to(targets, self.nodes)
        self.grads: dict[Node, list[Tensor | None]] = {}  # The sums so far, for each output of each node.
        self._own_sums: set[Edge] = set()  # Where the sum is a tensor that nothing else holds.

    def run(self, finish: Callable[[dict[Edge, Tensor]], Result]) -> Result:
        """Walk the tape, and pass the gradients that were found to `finish`."""

        def work() -> Result:
            was_enabled = state.grad_enabled
            try:
                state.grad_enabled = self.create_graph  # Recording the rules' own ops makes them differentiable.
                return finish(self._walk())
            finally:
                state.grad_enabled = was_enabled

        device = self.seeds[0][1]._cell.data.device if self.seeds else "cpu"
        if device == "cpu" or state.queue is not None:
            return work()
        may_do_anything = False
        for node in self.nodes:
            if node.is_compiled:
                return fusing(device, work)
            if node.hooks or node.runs_any_code:
                may_do_anything = True
        if may_do_anything:  # A hook or a Function may wait for another thread, which needs the GL context.
            return work()
        with lock:  # Always taken before a backend's own lock.
            result: Result = BACKENDS[device].batch(work)  # Enters the GL context once, not for each kernel.
        return result

    def _walk(self) -> dict[Edge, Tensor]:
        for edge, seed in self.seeds:
            self._add(edge, seed)
        found: dict[Edge, Tensor] = {}
        for_picture = keep_gradients(self.seeds)
        while self.nodes:
            node = self.nodes.pop()
            grads = self.grads.pop(node, None)
            if grads is None:
                continue
            if node.hooks:
                grads = [_through_hooks(node.hooks.get(position), grad) for position, grad in enumerate(grads)]
            if for_picture is not None:
                for_picture.note(node, grads)
            if node.grad_owners or self.targets is not None:
                found.update(self._targets_among(node, grads))
            if node.parents:
                self._pass_on(node, grads)
        return found

    def _pass_on(self, node: Node, grads: list[Tensor | None]) -> None:
        """Run the node's rules, and add their results to the gradients of its parents."""
        useful = self.useful
        wanted = [parent is not None and (useful is None or parent in useful) for parent in node.parents]
        if not any(wanted):
            return
        if node.is_freed or state.trace is not None:
            _refuse_if_gone(node)
        try:
            parts = [None] if self._added_to_slice(node, grads[0]) else node.backward(grads, wanted)
        except AnomalyError as error:
            raise AnomalyError(f"{error}\nin the gradient of {node.name}, recorded at\n  {node.origin}") from None
        for parent, is_wanted, part in zip(node.parents, wanted, parts, strict=True):
            if is_wanted and parent is not None and part is not None:
                self._add(parent, part)
        if not self.retain_graph:
            node.was_walked = True
            if node.saved:
                node.saved, node.is_freed = None, True

    def _added_to_slice(self, node: Node, grad: Tensor | None) -> bool:
        """Add the gradient of a small slice in place, if its tensor has a sum already.

        The rule would pad it with zeros to the whole size, which makes a loop over `x[t]` quadratic.
        """
        if type(node) is not OpNode or not node.op.is_slice or self.create_graph or grad is None:
            return False
        (edge,) = node.parents
        assert edge is not None
        parent, position = edge
        total = self.grads[parent][position] if parent in self.grads else None
        if total is None or grad.numel() * MANY_SLICES > total.numel():
            return False
        if edge not in self._own_sums:  # A rule may have given the same tensor to others.
            total = self.grads[parent][position] = total.clone()
            self._own_sums.add(edge)
        apply(node.op, [total], node.attrs).add_(grad)
        return True

    def _add(self, edge: Edge, part: Tensor) -> None:
        """Add to the gradient along an edge. This undoes broadcasting, promotion and placement, so no rule has to."""
        node, position = edge
        shape, dtype, device = node.specs[position]
        if part._layout.shape != shape:
            part = part.sum_to_size(shape)
        data = part._cell.data
        if data.dtype is not dtype or data.device != device:
            part = part.to(device, dtype)
        sums = self.grads.get(node)
        if sums is None:
            sums = self.grads[node] = [None] * len(node.specs)
        earlier = sums[position]
        sums[position] = part if earlier is None else earlier + part

    def _targets_among(self, node: Node, grads: list[Tensor | None]) -> Iterable[tuple[Edge, Tensor]]:
        for position, gradient in enumerate(grads):
            edge = node, position
            is_target = position in (node.grad_owners or ()) if self.targets is None else edge in self.targets
            if is_target and gradient is not None:
                yield edge, gradient


def _refuse_if_gone(node: Node) -> None:
    if node.is_freed:
        raise RuntimeError(
            f"backward: an earlier pass freed what {node.name} had saved: give that pass retain_graph=True, "
            "or detach() what you carry over from one step to the next"
        )
    if state.trace is not None and node.order < state.trace.start and not state.trace.is_rehearsal:
        raise CaptureError("backward reaches a result from before the call: compute it inside, or detach it")


def _leading_to(targets: Collection[Edge], nodes: list[Node]) -> set[Edge]:
    """The edges along which a gradient can reach a target."""
    useful = set(targets)
    for node in nodes:
        if not useful.isdisjoint(node.parents):
            useful.update((node, position) for position in range(len(node.specs)))
    return useful


def _through_hooks(hooks: GradientHooks | None, gradient: Tensor | None) -> Tensor | None:
    if not hooks or gradient is None:
        return gradient
    gradient = _own_copy(gradient)
    for hook in list(hooks.values()):
        changed = hook(gradient)
        if changed is None:
            continue
        if not is_tensor(changed) or (changed.dtype, changed.shape) != (gradient.dtype, gradient.shape):
            raise RuntimeError(
                f"register_hook: a hook must return None or a tensor of {gradient.dtype} {gradient.shape}"
            )
        gradient = changed
    return gradient


def _own_copy(gradient: Tensor) -> Tensor:
    """A gradient that the user may write to. Rules may return the same tensor twice, or an expanded one."""
    value = gradient._value
    if not value.is_whole:
        return gradient.clone()
    value.data.share()
    return wrap(value, gradient._history() if state.grad_enabled else None)


def _accumulate(tensor: Tensor, gradient: Tensor) -> None:
    earlier = tensor.grad
    if earlier is None:
        tensor._grad = _own_copy(gradient)
    elif state.grad_enabled:
        tensor._grad = earlier + gradient
    else:
        earlier.add_(gradient)


def _seeds(caller: str, outputs: Tensors, seeds: Seeds) -> list[tuple[Edge, Tensor]]:
    """Where the pass begins, and with which gradients."""
    outputs = as_tuple(outputs)
    given = (None,) * len(outputs) if seeds is None else as_tuple(seeds)
    if len(given) != len(outputs):
        raise RuntimeError(f"{caller}: got {len(given)} gradients for {len(outputs)} outputs: give one for each")
    pairs = []
    for output, seed in zip(outputs, given, strict=True):
        edge = _edge_of(caller, "output", output)
        if seed is None and output.numel() != 1:
            raise RuntimeError(f"{caller}: the output has shape {output.shape}: sum() it, or pass a gradient like it")
        if seed is not None and not (is_tensor(seed) and seed.shape == output.shape):
            raise RuntimeError(f"{caller}: the gradient must be a tensor of the output's shape, {output.shape}")
        pairs.append((edge, _one_like(output) if seed is None else seed))
    return pairs


def _one_like(output: Tensor) -> Tensor:
    data = output._cell.data
    return wrap(Value(scalar(1, data.dtype, data.device).data, contiguous(output._layout.shape)))


def _edge_of(caller: str, role: str, tensor: Tensor) -> Edge:
    if not is_tensor(tensor):
        raise TypeError(f"{caller}: each {role} must be a tensor, not {type(tensor).__name__}")
    tensor._touch()
    edge = tensor._history()
    if edge is None:
        raise RuntimeError(f"{caller}: an {role} does not require grad: set requires_grad=True, outside no_grad()")
    return edge


def as_tuple(things: Any) -> tuple[Any, ...]:
    """One thing, or several, as a tuple."""
    is_one = is_tensor(things) or not isinstance(things, Iterable) or hasattr(things, "dtype")
    return (things,) if is_one else tuple(things)
