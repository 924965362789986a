"""Checks on the numbers in a tensor: at once while they are on the host, otherwise by a shader that reports."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import Array, int64
from minigrad.core.value import Value
from minigrad.declare import shader
from minigrad.gl import faults
from minigrad.gl.codegen.schedule import Schedule
from minigrad.gl.codegen.text import shader_file

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

Complaint = tuple[type[Exception], str]


def _launch(gl: Schedule, out: Value, x: Value, *, low: int, size: int, ignore: int | None, error: Complaint) -> None:
    bindings = {"x": gl.contiguous(x), "result": out, "report": faults.REPORT, "code": faults.code_for(*error)}
    bindings |= {"low": low, "size": size, "can_ignore": ignore is not None}
    gl.launch(
        shader_file(__file__, "check_range"),
        out.size,
        bindings | {"ignore": np.array([ignore or 0], int64).view(np.uint32)},
    )


def _raise_if_outside(x: Array, low: int, size: int, ignore: int | None, error: Complaint) -> bool:
    """Tell whether the numbers are all from 0 up to `size` as they stand."""
    if not x.size or (x.min() >= 0 and x.max() < size and (ignore is None or not 0 <= ignore < size)):
        return True
    outside = ((x < low) | (x >= size)) & (x != ignore)
    if outside.any():
        raise error[0](error[1].format(value=x[outside][0], size=size))
    return False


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


def _checked(x: Tensor, **attrs: Any) -> Tensor:
    value = x._value
    return x if value.data.host is not None and _raise_if_outside(value.array(), **attrs) else check_range(x, **attrs)


def checked_index(
    op: str, index: Tensor, size: int, wrap: bool = False, ignore: int | None = None, what: str = "index"
) -> Tensor:
    """`index` as int64 from 0 up to `size`. With `wrap`, negative ones count from the end."""
    if index.dtype.kind not in "iu":
        raise TypeError(f"{op}: each {what} must be an integer, not {index.dtype}: convert with long()")
    error = IndexError, f"{op}: {what} {{value}} is out of range for a dimension of size {{size}}"
    return _checked(index.long(), low=-size if wrap else 0, size=size, ignore=ignore, error=error)


def forbid(condition: Tensor, message: str) -> None:
    """Raise RuntimeError if any element of `condition` is true, without waiting for the GPU."""
    _checked(condition.long(), low=0, size=1, ignore=None, error=(RuntimeError, message))
