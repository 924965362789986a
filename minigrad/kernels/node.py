"""The tape's entry for a kernel. It gets the gradients of all inputs from one call of the gradient kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minigrad.core.dtypes import float32
from minigrad.core.op import Attrs
from minigrad.core.state import Override, state
from minigrad.core.value import Value
from minigrad.kernels.tracing import Traced, trace
from minigrad.tape.apply import OpNode
from minigrad.tape.node import Edge
from minigrad.tape.operands import scalar

if TYPE_CHECKING:
    from minigrad.kernels.op import KernelOp
    from minigrad.tensor import Tensor

_NOTHING = scalar(0, float32)  # Stands for an input that is None.


class KernelNode(OpNode):
    """Inputs whose rules the user has replaced are handled as for any op."""

    def __init__(
        self,
        op: KernelOp,
        traced: Traced,
        inputs: list[Any],
        attrs: Attrs,
        outputs: Sequence[Value],
        parents: Sequence[Edge | None],
    ) -> None:
        self._kernel = op
        self._traced = traced
        self._variables = op.variables()
        self._settings = {"device": state.device, "in_float64": state.in_float64}
        self._absent = {name for name, x in zip(op.inputs, inputs, strict=True) if x is None}
        super().__init__(op, [_NOTHING if x is None else x for x in inputs], attrs, outputs, parents)
        self.returns_tuple = traced.returns_tuple
        assert self.saved is not None
        for number, captured in enumerate(traced.captured):
            self.saved[f"captured {number}"] = Value(captured.value.data.share())

    def backward(self, grads: Sequence[Tensor | None], wanted: Sequence[bool]) -> list[Tensor | None]:
        """One call for all derived rules, and then each of the others."""
        op = self._kernel
        is_derived = [want and op.has_derived_rule(name) for name, want in zip(op.inputs, wanted, strict=True)]
        has_own_rule = [want and not derived for want, derived in zip(wanted, is_derived, strict=True)]
        gradients: list[Tensor | None] = [None] * len(wanted)
        if any(has_own_rule):
            gradients = super().backward(grads, has_own_rule)

        used = [behind for behind, grad in zip(self._traced.leads_to, grads, strict=True) if grad is not None]
        positions = sorted(position for position in frozenset().union(*used) if is_derived[position])
        if positions:
            self._refuse_changes()
            inputs = [self._argument(name) for name in op.inputs]
            wrt = tuple(op.inputs[position] for position in positions)
            found = op.gradient_op(len(grads)).for_inputs(wrt, [*grads, *inputs], self.attrs)
            for position, gradient in zip(positions, found, strict=True):
                gradients[position] = gradient
        return gradients

    def _refuse_changes(self) -> None:
        """The gradient kernel runs the body again, so what that uses must be as it was."""
        saved = [self._saved(f"captured {number}").data for number in range(len(self._traced.captured))]
        now = [captured.value.data for captured in self._traced.captured]
        if saved != now or not self._body_does_the_same():
            raise RuntimeError(
                f"{self.name}: a tensor or a variable that it uses has changed since the forward pass: "
                "pass that as an argument, or call backward() before you change it"
            )

    def _body_does_the_same(self) -> bool:
        op, before = self._kernel, self._traced
        variables = op.variables()
        if variables is self._variables and variables.cover(self.attrs):
            return True
        with Override(grad_enabled=True, **self._settings):
            now = trace(op, op.body, before.specs, self.attrs)
        variables.forget_changed()
        return now.formula() == before.formula() and now.program.geometry() == before.program.geometry()

    def _argument(self, name: str) -> Any:
        return None if name in self._absent else super()._argument(name)
