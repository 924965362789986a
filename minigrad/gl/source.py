"""Showing the GLSL that an op or a function runs."""

from __future__ import annotations

import contextlib
import functools
import inspect
import traceback
from collections.abc import Callable
from typing import Any

from minigrad.core.dispatch import backend_for
from minigrad.core.display import Code
from minigrad.core.op import Call, Op
from minigrad.core.registry import get_op
from minigrad.core.state import state
from minigrad.core.value import NEEDS_NUMBERS, CaptureError, from_array
from minigrad.gl.backend import backend
from minigrad.tape.base import wrap
from minigrad.tape.node import users_line
from minigrad.tape.operands import to_array
from minigrad.tape.rehearsal import rehearse

_NEEDS_NUMBERS = (
    "it needs the numbers in a tensor (for item(), printing, a branch or a data-dependent shape), and nothing is "
    "computed: return the tensor instead, or choose with where()"
)


def source(op: str | Callable[..., Any], *inputs: Any, **attrs: Any) -> str:
    """The compute shaders that `op(*inputs, **attrs)` would run, one after another. Nothing is computed or changed.

    It may run a backward pass and an optimizer. Without inputs, a declared op is shown for a simple example.
    """
    if isinstance(op, str) or (not inputs and _stands_for_an_op(op, attrs)):
        op = get_op(op)
    if isinstance(op, Op) and not inputs:
        arrays, attrs = op.simple_example(attrs)
        inputs = tuple(wrap(from_array(to_array(x), "gl")) for x in arrays)
    sections = []
    for call in _kernels(functools.partial(op, *inputs, **attrs)):
        if backend_for(call) is backend:
            scalars = {value.data for value in call.inputs if value.data.is_number}
            sections.append((call.op.name, backend.source([call], [out.data for out in call.outputs], scalars)))
    return Code.from_sections(sections) or Code("// It runs no shader.\n")


def _stands_for_an_op(function: Callable[..., Any], attrs: dict[str, Any]) -> bool:
    """Whether a function that is given no inputs is to be looked up by its name, and not called."""
    try:
        inspect.signature(function).bind(**attrs)
    except TypeError:
        return True
    return isinstance(function, Op)


def _kernels(function: Callable[[], object]) -> list[Call]:
    """Some ops add kernels that only their gradients need, so the tape is off unless the function fails without it."""
    with contextlib.suppress(Exception):
        return rehearse(function, grad_enabled=False)
    try:
        return rehearse(function, grad_enabled=state.grad_enabled)
    except CaptureError as error:
        cause = _NEEDS_NUMBERS if str(error) == NEEDS_NUMBERS else error
        line = users_line(traceback.extract_tb(error.__traceback__))
        raise CaptureError(f"source: cannot follow\n  {line}\nbecause {cause}") from None
