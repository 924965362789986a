"""Checking an op: its shader against its reference, and its gradients against finite differences."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.core.device import as_device
from minigrad.core.op import Attrs, Op
from minigrad.core.registry import get_op
from minigrad.core.state import Override, flush
from minigrad.declare import Shader
from minigrad.testing.cases import Case, cases_for, longer_case
from minigrad.testing.coverage import Checked, describe
from minigrad.testing.derivatives import check_derivatives, differentiable_inputs
from minigrad.testing.values import check_values

__all__ = ["check_forward", "check_op"]


def check_op(op: Op | str | Callable[..., Any], *inputs: Any, device: str | None = None, **attrs: Any) -> Checked:
    """Check an op on the default device, or on `device`, and return how many orders of derivative it has, up to 2.

    Packed and scalar shaders are compared with the reference, and derivatives with finite differences. A mismatch
    raises AssertionError. An op from `shader` needs example `inputs`, unless it declares some. The number that is
    returned has an attribute `coverage`, which says what was tried.
    """
    return _check(get_op(op), inputs, attrs, as_device(device), with_derivatives=True)


def check_forward(op: Op | str | Callable[..., Any], *inputs: Any, device: str | None = None, **attrs: Any) -> Checked:
    """Like `check_op`, without the derivatives: for an op whose rule is not its slope, as a straight-through one."""
    return _check(get_op(op), inputs, attrs, as_device(device), with_derivatives=False)


def _check(op: Op, inputs: Sequence[Any], attrs: Attrs, device: str, with_derivatives: bool) -> Checked:
    flush()
    with Override(device=device, cpu_handoff=0, queue=None), np.errstate(all="ignore"):
        cases = cases_for(op, inputs, attrs)
        _check_all_values(op, cases, device)
        if inputs and isinstance(op, Shader):
            cases += _try_longer_inputs(op, cases[0])
        orders, words = _check_all_derivatives(op, cases) if with_derivatives else (0, "not checked")
        checked = Checked(orders)
        checked.coverage = describe(op, device, cases, words)
    return checked


def _check_all_values(op: Op, cases: list[Case], device: str) -> None:
    modes = [Override(strict=True, pack=True)]
    if device == "gl":
        modes.append(Override(strict=True, pack=False))
        if isinstance(op, Shader):  # Checking its indices rewrites it, so it also runs as it is written.
            modes += [Override(pack=True), Override(pack=False)]
    for mode in modes:
        with mode:
            for case in cases:
                check_values(op, case)


@Override(strict=True)
def _try_longer_inputs(op: Op, case: Case) -> list[Case]:
    """One size can hide a missing guard. A shader may be meant for that size alone, so a fault is only a warning."""
    longer = longer_case(op, case)
    if longer is None:
        return []
    try:
        check_values(op, longer)
    except (AssertionError, TypeError) as error:
        advice = "If the op is not meant for other sizes, make its shape rule refuse them."
        warnings.warn(f"check_op: on longer inputs, {error}\n{advice}", RuntimeWarning, stacklevel=5)
        return []
    return [longer]


@Override(strict=True)
def _check_all_derivatives(op: Op, cases: list[Case]) -> tuple[int, str]:
    """The number of orders, and what to say of them."""
    outcomes = []
    checked: set[str] = set()
    for case in cases:
        if case.orders and (names := differentiable_inputs(op, case)):
            checked.update(names)
            orders, is_decided = check_derivatives(op, case, names)
            outcomes.append((orders, is_decided or case.orders == 1))  # Those are odd rows, such as all zeros.
    orders = min((orders for orders, _ in outcomes), default=0)
    if not orders:
        return 0, "none checked" if op.rules else "none, since the op has no rules"

    words = f"{'first and second' if orders == 2 else 'first'}, by {', '.join(n for n in op.inputs if n in checked)}"
    if others := [name for name in op.inputs if name not in checked]:
        words += f" and not by {', '.join(others)}"
    undecided = sum(not is_decided for _, is_decided in outcomes)
    if undecided:
        words += f"; finite differences could not settle all of {undecided} cases"
    if 2 * undecided >= len(outcomes):
        message = f"check_op is inconclusive: finite differences cannot settle the derivatives of {op.name}"
        warnings.warn(f"{message}. Try inputs that are clear of its kinks", RuntimeWarning, stacklevel=5)
    return orders, words
