"""`apply`, the one place that records on the tape, and the node that it records."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minigrad.core.dispatch import execute
from minigrad.core.dtypes import DType
from minigrad.core.layout import Shape, expands_to
from minigrad.core.op import Attrs, Op
from minigrad.core.state import state
from minigrad.core.value import Value
from minigrad.tape.base import is_tensor, new_view, wrap
from minigrad.tape.kept import keep_call
from minigrad.tape.node import Edge, Node

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


def apply(op: Op, tensors: Sequence[Tensor], attrs: Attrs, donate: bool = False) -> Tensor:
    """Run `op` on tensors, and record a node if a gradient can flow through it.

    An op with several outputs gives a tuple of tensors. With `donate`, it may overwrite its first input.
    """
    inputs = [tensor._value for tensor in tensors]
    parents = [tensor._history() for tensor in tensors] if state.grad_enabled else ()
    outputs = execute(op, inputs, attrs, donate)

    node = None
    results = []
    for position, out in enumerate(outputs):
        result = new_view(tensors[0], out.layout) if op.is_view else wrap(out)
        if out.dtype.kind == "f" and any(parents):
            node = node or OpNode(op, inputs, attrs, outputs, parents)
            result._edge = node, position
        if not op.returns_tuple:
            return result
        results.append(result)
    return tuple(results)  # type: ignore[return-value]


class OpNode(Node):
    """One recorded op, with just the values that its gradient rules ask for."""

    def __init__(
        self, op: Op, inputs: list[Value], attrs: Attrs, outputs: Sequence[Value], parents: Sequence[Edge | None]
    ) -> None:
        Node.__init__(self, outputs)
        self.name = op.name
        self.op = op
        self.returns_tuple = op.returns_tuple
        self.attrs = attrs
        self.parents = parents
        self.input_shapes = [value.shape for value in inputs]
        self.is_compiled = state.queue is not None
        if state.keep_values:
            self.kept = keep_call(op, inputs, outputs)

        # An input is saved under its name, and an output under its position.
        saved: dict[str | int, Value] = {}
        for input, parent in zip(op.inputs, parents, strict=False):
            if parent is None or input not in op.rules:
                continue
            for name in op.rules[input].saves:
                if name == "out":
                    saved.update(enumerate(outputs))
                else:
                    saved[name] = inputs[op.inputs.index(name)]
        for value in saved.values():
            value.data.share()
        self.saved = saved

    def backward(self, grads: Sequence[Tensor | None], wanted: Sequence[bool]) -> list[Tensor | None]:
        """Run the rule of each wanted input."""
        grad = self._with_zeros(grads) if self.returns_tuple else grads[0]
        return [self._gradient(position, grad) if want else None for position, want in enumerate(wanted)]

    def _with_zeros(self, grads: Sequence[Tensor | None]) -> tuple[Tensor | None, ...]:
        """Zeros for each output that was not used. A view may have very many outputs, so its rule gets None."""
        if self.op.is_view:
            return tuple(grads)
        like = next(grad for grad in grads if grad is not None)

        def zeros(shape: Shape, dtype: DType) -> Tensor:
            if dtype.kind == "f":
                return like.new_zeros(shape, dtype=dtype)
            return like.new_zeros((), dtype=dtype).expand(shape)  # Integers never get a gradient, so spend no kernel.

        return tuple(zeros(*spec[:2]) if grad is None else grad for grad, spec in zip(grads, self.specs, strict=True))

    def _gradient(self, position: int, grad: Any) -> Tensor:
        op, input = self.op, self.op.inputs[position]
        if input not in op.rules:
            raise NotImplementedError(
                f"{op.name}: no gradient is declared for input {input!r}: "
                f"add a rule with @{op.__name__}.gradient({input!r}), or detach that input"
            )
        rule = op.rules[input]
        arguments = {name: grad if name == "grad" else self._argument(name) for name in rule.asks}
        result = op.pull(rule, arguments, self.input_shapes, self.attrs)
        if not is_tensor(result):
            raise TypeError(f"{op.name}: the rule for {input!r} returned {type(result).__name__}: return a tensor")
        got, shape = result._layout.shape, self.input_shapes[position]
        if got != shape and not (expands_to(shape, got) and any(got == spec[0] for spec in self.specs)):
            raise RuntimeError(f"{op.name}: the rule for {input!r} returned shape {got}: that input has shape {shape}")
        return result

    def _argument(self, name: str) -> Any:
        """What a rule gets for a name. A saved value goes back on the tape, so that the rule can be differentiated."""
        op = self.op
        if name in self.attrs:
            return self.attrs[name]
        if name in op.inputs:
            return wrap(self._saved(name), self.parents[op.inputs.index(name)])
        if name != "out":
            return self.input_shapes[op.inputs.index(name.removesuffix("_shape"))]
        if not self.returns_tuple:
            return wrap(self._saved(0), (self, 0))
        outputs = [self._saved(position) for position in range(len(self.specs))]
        return tuple(wrap(out, (self, n) if out.dtype.kind == "f" else None) for n, out in enumerate(outputs))

    def _saved(self, key: str | int) -> Value:
        if not self.saved or key not in self.saved:
            raise RuntimeError(f"{self.name}: its rule was declared after the forward pass: run that again")
        return self.saved[key]
