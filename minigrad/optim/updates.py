"""Writing an optimizer's results over its tensors, below the tape. For a small model this is a third of a step."""

from __future__ import annotations

from minigrad.core.dispatch import execute
from minigrad.core.op import Attrs, Op
from minigrad.tape.base import wrap
from minigrad.tensor import Tensor

Update = tuple[Tensor, Op, list[Tensor], Attrs]


def update(*updates: Update) -> None:
    """For each (target, op, others, attrs) in turn: `target.copy_(op(target, *others, **attrs))`."""
    for target, op, others, attrs in updates:
        old = target._value
        new = execute(op, [old, *[x._value for x in others]], attrs)
        if (
            new.layout is old.layout is old.data.layout
            and new.dtype is old.dtype
            and new.data.device == old.data.device
        ):
            target._rebind(new.data)
        else:
            target.copy_(wrap(new))
