"""`apply`, the one place that records on the tape, and the node that it records."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minigrad.core.dispatch import execute
from minigrad.core.layout import expands_to
from minigrad.core.op import Attrs, Op
from minigrad.core.state import state
from minigrad.core.value import Value
from minigrad.tape.base import is_tensor, new_tensor, wrap
from minigrad.tape.node import Node

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


def apply(op: Op, tensors: Sequence[Tensor], attrs: Attrs, donate: bool = False) -> Tensor:
    """Run `op` on tensors, and give the result a node if a gradient can flow through it."""
    inputs = [tensor._value for tensor in tensors]
    parents = [tensor._history() for tensor in tensors] if state.grad_enabled else ()
    out = execute(op, inputs, attrs, donate)
    if op.is_view:
        (viewed,) = tensors
        result = new_tensor(viewed._cell, out.layout)
        base = viewed._base
        result._base = base if base is not None and base._cell is viewed._cell else viewed
        result._base_node = result._base._node
    else:
        result = wrap(out)
    if any(parents) and out.dtype.kind == "f":
        result._node = OpNode(op, inputs, attrs, out, parents)
    return result


class OpNode(Node):
    """One recorded op, with just the values that its gradient rules ask for."""

    def __init__(self, op: Op, inputs: list[Value], attrs: Attrs, out: Value, parents: Sequence[Node | None]) -> None:
        Node.__init__(self, out)
        self.name, self.op, self.attrs, self.parents = op.name, op, attrs, parents
        self.shapes = [value.shape for value in inputs]
        self.saved = {}
        for input, parent in zip(op.inputs, parents, strict=True):
            if parent is not None and input in op.rules:
                for name in op.rules[input].saves:
                    value = self.saved[name] = out if name == "out" else inputs[op.inputs.index(name)]
                    value.data.shared = True

    def backward(self, grad: Tensor, wanted: Sequence[bool]) -> list[Tensor | None]:
        """Run the rule of each wanted input."""
        return [self._gradient(position, grad) if want else None for position, want in enumerate(wanted)]

    def _gradient(self, position: int, grad: Tensor) -> Tensor:
        op, input, shape = self.op, self.op.inputs[position], self.shapes[position]
        if input not in op.rules:
            raise NotImplementedError(
                f"{op.name}: no gradient is declared for input {input!r}: "
                f"add a rule with @{op.__name__}.gradient({input!r}), or detach that input"
            )
        rule = op.rules[input]
        arguments = {name: grad if name == "grad" else self._argument(name) for name in rule.asks}
        result = op.pull(rule, arguments, self.shapes, self.attrs)
        if not is_tensor(result):
            raise TypeError(f"{op.name}: the rule for {input!r} returned {type(result).__name__}: return a tensor")
        got = result._layout.shape
        if got != shape and not (got == grad._layout.shape and expands_to(shape, got)):
            raise RuntimeError(f"{op.name}: the rule for {input!r} returned shape {got}: that input has shape {shape}")
        return result

    def _argument(self, name: str) -> Any:
        if name in self.attrs:
            return self.attrs[name]
        if name != "out" and name not in self.op.inputs:
            return self.shapes[self.op.inputs.index(name.removesuffix("_shape"))]
        if not self.saved or name not in self.saved:
            raise RuntimeError(f"{self.name}: its rule was declared after the forward pass: run that again")
        # Back on the tape, so that the rule's own ops can be differentiated.
        return wrap(self.saved[name], self if name == "out" else self.parents[self.op.inputs.index(name)])
