"""Other spellings for ops that are whole shaders. They are made of steps that can share a kernel's one shader."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import float32, int64
from minigrad.core.op import Call
from minigrad.core.registry import get_op
from minigrad.core.state import Override
from minigrad.core.value import Value
from minigrad.tape.base import wrap

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

SHORT = 16  # A list of indices or a running total is written out up to this length.
EXACT = 2**24  # float32 counts exactly up to here.


def respelled(call: Call) -> Value | None:
    """The result of a call, from other ops. None if it has no other spelling."""
    op, name = call.op, call.op.name
    if name not in _SPELLINGS or op is not get_op(name) or op.kernels != op._declared_kernels:
        return None
    if call.out.data.device != "gl" or call.inputs[0].dtype != float32 or not all(x.size for x in call.inputs):
        return None
    with Override(grad_enabled=False):
        result = _SPELLINGS[name](*map(wrap, call.inputs), **call.attrs)
    return None if result is None else result._value


def _places(x: Tensor, dim: int, dtype: Any) -> Tensor:
    """0, 1, 2 and so on along a dimension of x."""
    return x.new_tensor(np.arange(x.shape[dim]), dtype=dtype).view(-1, *[1] * (x.ndim - dim - 1))


def _known(index: Tensor) -> list[int] | None:
    """The numbers in an index that is a short, constant list."""
    value = index._value
    is_known = not value.data.is_placeholder and index.ndim == 1 and value.size <= SHORT
    return value.array().tolist() if is_known else None


def _arg_extreme(x: Tensor, *, dim: int, largest: bool) -> Tensor | None:
    if x.shape[dim] > EXACT:
        return None
    best = x.amax(dim, keepdim=True) if largest else x.amin(dim, keepdim=True)
    is_best = (x == best) | x.isnan()  # If there is a NaN, it is the best, and equals nothing.
    return _places(x, dim, float32).where(is_best, np.inf).amin(dim).long()


def _pick(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    return x.where(index.unsqueeze(dim) == _places(x, dim, int64), 0).sum(dim)


def _take_rows(x: Tensor, index: Tensor) -> Tensor | None:
    if (rows := _known(index)) is None:
        return None
    taken = x.new_zeros(*x.shape[1:], len(rows))  # The index runs along the last dimension, as in a swizzle.
    for place, row in enumerate(rows):
        taken[..., place] = x[row]
    return taken.movedim(-1, 0)


def _add_rows(x: Tensor, index: Tensor, source: Tensor) -> Tensor | None:
    if (rows := _known(index)) is None or len(x) > SHORT:
        return None
    total = x.movedim(0, -1).clone()
    for place, row in enumerate(rows):
        total[..., row] = total[..., row] + source[place]
    return total.movedim(-1, 0)


def _running(combine: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor | None]:
    def scan(x: Tensor, *, dim: int) -> Tensor | None:
        if x.shape[dim] > SHORT:
            return None
        totals = x.clone()
        for place in range(1, x.shape[dim]):
            totals.select(dim, place).copy_(combine(totals.select(dim, place - 1), x.select(dim, place)))
        return totals

    return scan


_SPELLINGS: dict[str, Callable[..., Tensor | None]] = {
    "add_rows": _add_rows,
    "arg_extreme": _arg_extreme,
    "cumprod": _running(operator.mul),
    "cumsum": _running(operator.add),
    "pick": _pick,
    "take_rows": _take_rows,
}
