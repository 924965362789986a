"""Writing an optimizer's results over its tensors, below the tape. For a small model this is a third of a step."""

from __future__ import annotations

import functools

from minigrad.core.dispatch import execute, hooks, observed
from minigrad.core.dtypes import float32
from minigrad.core.op import Attrs, Call, Op
from minigrad.core.state import state
from minigrad.core.value import Data, Value
from minigrad.gl.backend import backend
from minigrad.tape.base import wrap
from minigrad.tensor import Tensor

Update = tuple[Tensor, Op, list[Tensor], Attrs]


def update(*updates: Update) -> None:
    """For each (target, op, others, attrs) in turn: `target.copy_(op(target, *others, **attrs))`."""
    if len(updates) > 1 and updates[0][0]._cell.data.device == "gl" and _in_one_launch(updates):
        return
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


def _in_one_launch(updates: tuple[Update, ...]) -> bool:
    """Try that for plain float32 tensors of one shape. A capture fuses by itself."""
    if state.trace is not None:
        return False
    latest = {x: x._value for target, _, others, _ in updates for x in (target, *others)}
    like = latest[updates[0][0]]
    targets = [latest[target] for target, *_ in updates]
    if not like.size or any(x.dtype is not float32 for x in latest.values()):
        return False
    if any(x.layout is not like.layout or not x.is_whole or x.data.device != "gl" for x in targets):
        return False
    calls = []
    for target, op, others, attrs in updates:
        calls.append(Call(op, [latest[x] for x in (target, *others)], attrs, Value(Data(like.shape, float32, "gl"))))
        latest[target] = calls[-1].out
    work = functools.partial(backend.run_fused, calls)
    results = observed("+".join(call.op.name for call in calls), "gl", work) if hooks else work()
    for (target, *_), data in zip(updates, results, strict=False):
        target._rebind(data)
    return bool(results)
