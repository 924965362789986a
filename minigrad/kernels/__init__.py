"""`kernel`: an op from a function of tensors. Its reference, its shader and its gradient all come from that body.

op.py is the op, tracing.py runs the body on placeholders, and program.py runs what that recorded.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

from minigrad.core.op import Op, Registry
from minigrad.core.registry import register
from minigrad.declare import Declaration, Examples
from minigrad.kernels.op import GradientOp, KernelOp

Domain = tuple[float, float] | Mapping[str, tuple[float, float]] | None


@overload
def kernel(function: Callable[..., Any], /) -> Op: ...
@overload
def kernel(*, domain: Domain = None, kinks: Sequence[float] = (), examples: Examples | None = None) -> Declaration: ...
def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    domain: Domain = None,
    kinks: Sequence[float] = (),
    examples: Examples | None = None,
) -> Op | Declaration:
    """Declare an op by a pure function of tensors, which returns a tensor or a tuple of them.

    Positional parameters are tensors, and keyword-only ones are attributes. The gradient kernel is an op too, whose
    name ends in `_grad`.

    domain, kinks: where `check_op` samples the inputs (a dict gives ranges by name), and the points it avoids.
    examples: gives `check_op` some tuples of inputs, each with an optional dict of attributes at its end.
    """

    def declare(function: Callable[..., Any]) -> Op:
        op = KernelOp(function)
        op.domain, op.kinks, op.examples = domain, kinks, examples
        register(op)
        if not op.name.endswith("_grad"):  # Higher derivatives are made when they are needed, and are not listed.
            _register_gradient(op.gradient_op(1))
        return op

    return declare if function is None else declare(function)


def _register_gradient(op: GradientOp) -> None:
    """List a gradient kernel, unless that would replace an op that the user wrote under its name."""
    namesake = Registry.ops.get(op.name)
    if namesake is None or isinstance(namesake, GradientOp) or namesake.__module__ != op.__module__:
        register(op)
