"""The kernel of the op `write`, which copies a tensor into a view of another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minigrad.core.layout import Layout
from minigrad.core.op import Attrs
from minigrad.core.value import Value
from minigrad.gl.codegen.schedule import Schedule, TakesMovingViews, copy


def _write(gl: Schedule, out: Value, x: Value, source: Value, *, layout: Layout, **_: Any) -> None:
    copy(gl, source, Value(out.data, layout))


# The view that it writes is given by an attribute. That view can move, just as an input can.
WRITE = TakesMovingViews(_write)


def written_view(inputs: Sequence[Value], attrs: Attrs) -> Value:
    """The view that a call of this kernel writes."""
    return Value(inputs[0].data, attrs["layout"])
