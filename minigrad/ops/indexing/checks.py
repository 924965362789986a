"""Checks on the numbers in a tensor: at once while they are on the host, otherwise by a shader that reports."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import Array, int64
from minigrad.core.tracebacks import shorten
from minigrad.core.value import Value
from minigrad.declare import shader
from minigrad.gl import faults
from minigrad.gl.codegen.schedule import Schedule
from minigrad.gl.codegen.split import by_lines
from minigrad.gl.codegen.text import shader_file

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

Complaint = tuple[type[Exception], str]


def _launch(gl: Schedule, out: Value, x: Value, *, low: int, size: int, ignore: int | None, error: Complaint) -> None:
    bindings = {
        "report": faults.REPORT,
        "code": faults.code_for(*error),
        "low": low,
        "size": size,
        "can_ignore": ignore is not None,
        "ignore": np.array([ignore or 0], int64).view(np.uint32),
    }
    for result, part in by_lines(gl, out, gl.reshape(x, (x.size, 1)), dim=1):
        gl.launch(shader_file(__file__, "check_range"), result.size, bindings | {"x": part, "result": result})


def _needs_no_change(x: Array, size: int, ignore: int | None) -> bool:
    """Whether the numbers are all from 0 up to `size`, and none of them can be the ignored one."""
    may_hold_ignored = ignore is not None and 0 <= ignore < size
    return not x.size or bool(x.min() >= 0 and x.max() < size and not may_hold_ignored)


def _raise_if_outside(x: Array, low: int, size: int, ignore: int | None, error: Complaint) -> None:
    if _needs_no_change(x, size, ignore):
        return
    outside = ((x < low) | (x >= size)) & (x != ignore)
    if outside.any():
        kind, message = error
        raise kind(message.format(value=x[outside][0], size=size))


def _check_on_host(x: Value, **attrs: Any) -> None:
    if x.data.host is not None:
        _raise_if_outside(x.array(), **attrs)


@shader(
    glsl=_launch,
    shape=lambda x, **_: x.shape,
    check=_check_on_host,
    examples=lambda rng: [(rng.integers(-5, 5, 9), {"low": -5, "size": 5, "ignore": 2, "error": (IndexError, "")})],
)
def check_range(x: Array, *, low: int, size: int, ignore: int | None, error: Complaint) -> Array:
    """Indices from 0 up to `size`: those from `low` up to 0 wrap, `ignore` becomes -1, and any other raises."""
    _raise_if_outside(x, low, size, ignore, error)
    return np.where(x == ignore, -1, np.where(x < 0, x + size, x))


def _checked(x: Tensor, *, low: int, size: int, ignore: int | None, error: Complaint) -> Tensor:
    value = x._value
    if value.data.host is not None and _needs_no_change(value.array(), size, ignore):
        return x
    return check_range(x, low=low, size=size, ignore=ignore, error=error)


def checked_index(
    op: str, index: Tensor, size: int, wrap: bool = False, ignore: int | None = None, what: str = "index"
) -> Tensor:
    """`index` as int64 from 0 up to `size`. With `wrap`, negative ones count from the end."""
    try:
        if index.dtype.kind not in "iu":
            raise TypeError(f"{op}: each {what} must be an integer, not {index.dtype}: convert with long()")
        error = IndexError, f"{op}: {what} {{value}} is out of range for a dimension of size {{size}}"
        return _checked(index.long(), low=-size if wrap else 0, size=size, ignore=ignore, error=error)
    except Exception as error:
        shorten(error)
        raise


def forbid(condition: Tensor, message: str, kind: type[Exception] = RuntimeError) -> None:
    """Raise if any element of `condition` is true, without waiting for the GPU."""
    _checked(condition.long(), low=0, size=1, ignore=None, error=(kind, message))
