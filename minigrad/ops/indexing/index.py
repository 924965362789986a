"""`x[key]` and `x[key] = value`."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

import numpy as np

from minigrad.core.dtypes import bool_, int64
from minigrad.core.layout import Shape, broadcast, expands_to
from minigrad.core.state import lock, state
from minigrad.core.tracebacks import shorten
from minigrad.core.value import from_array
from minigrad.ops.common import public
from minigrad.ops.convert import convert
from minigrad.ops.indexing.checks import checked_index
from minigrad.ops.indexing.rows import advance, put_rows, take_rows
from minigrad.ops.pointwise.logic import where
from minigrad.ops.shape.views import subscript
from minigrad.ops.shape.write import ViewCopy, assign, converted_for, writable_root
from minigrad.tape.apply import apply
from minigrad.tape.base import is_tensor, wrap
from minigrad.tape.operands import NUMBERS, to_array

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


@overload
def nonzero(input: Tensor, *, as_tuple: Literal[False] = False) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
@public
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The coordinates of the elements that are not zero. The shape depends on the data, so this reads it back."""
    found = np.argwhere(np.atleast_1d(input._value.array()) if as_tuple else input._value.array())
    coordinates = wrap(from_array(to_array(found, int64), input._cell.data.device))
    return coordinates.unbind(1) if as_tuple else coordinates


def _item(item: Any) -> Any:
    """An int, a slice, None, Ellipsis, or a tensor of integers or bools."""
    if item is None or item is Ellipsis:
        return item
    if isinstance(item, slice):  # A bound may be a tensor, which could change before the backward pass.
        return slice(*[None if n is None else operator.index(n) for n in (item.start, item.stop, item.step)])
    if isinstance(item, (int, np.integer)) and not isinstance(item, bool):
        return operator.index(item)
    if isinstance(item, (list, tuple, range, np.ndarray, bool, np.bool_)):
        array = to_array(item)
        if not array.size and array.dtype != bool_:  # An empty list would be floats.
            array = array.astype(int64)
        item = wrap(from_array(array, "cpu"))
    if not is_tensor(item) or item.dtype.kind not in "ib":
        kind = item.dtype if is_tensor(item) else type(item).__name__
        raise IndexError(f"index: cannot index with {kind}: use integers, slices, None, ... or long or bool tensors")
    # A 0-d integer is read back, so that it selects a view as an int does, and a write through that works.
    is_one_integer = not item.ndim and item.dtype != bool_
    can_be_read = state.trace is None or not item._value.data.is_placeholder
    return item.item() if is_one_integer and can_be_read else item


def _width(item: Any) -> int:
    """How many dimensions an item indexes."""
    if item is None or item is Ellipsis:
        return 0
    return item.ndim if is_tensor(item) and item.dtype == bool_ else 1


def _split_key(x: Tensor, key: Any) -> tuple[Tensor, dict[int, Tensor]]:
    """The view that the plain part of a key selects, and the tensors in the key by their dimension in that view."""
    items = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    spare = x.ndim - sum(map(_width, items))
    if spare < 0 or sum(item is Ellipsis for item in items) > 1:
        raise IndexError(f"index: too many indices for shape {x.shape}")
    plain: list[Any] = []
    tensors = {}
    for item in items:
        if is_tensor(item):
            dim = sum(not isinstance(earlier, int) for earlier in plain)  # An integer drops its dimension.
            is_one_bool = _width(item) == 0  # That adds a dimension of size 1, and masks it.
            tensors[dim] = item.reshape(1) if is_one_bool else item
            plain += [None] if is_one_bool else [slice(None)] * _width(item)
        elif item is Ellipsis:
            plain += [slice(None)] * spare
        else:
            plain.append(item)
    view = subscript(x, key=tuple(plain))
    for dim, mask in tensors.items():
        if mask.dtype == bool_ and mask.shape != view.shape[dim : dim + mask.ndim]:
            raise IndexError(f"index: a mask of shape {mask.shape} does not match {view.shape[dim : dim + mask.ndim]}")
    return view, tensors


class _Rows(NamedTuple):
    """Indexing by tensors, as a choice of rows."""

    front: Tensor  # The view, with the indexed dimensions first.
    shape: Shape  # Its shape with those merged into one.
    numbers: Tensor  # Of the chosen rows.
    place: int  # Where the dimensions of `numbers` stand in the result.

    @property
    def dims_in_front(self) -> range:
        """The dimensions of `numbers` in the rows as they are taken."""
        return range(self.numbers.ndim)

    @property
    def dims_in_result(self) -> range:
        """The same dimensions in the result."""
        return range(self.place, self.place + self.numbers.ndim)


def _as_rows(view: Tensor, tensors: dict[int, Tensor]) -> _Rows:
    indices: dict[int, Tensor] = {}
    for dim, tensor in tensors.items():
        coordinates = nonzero(tensor, as_tuple=True) if tensor.dtype == bool_ else [tensor]
        indices.update(enumerate(coordinates, start=dim))
    dims = list(indices)
    try:
        broadcast("index", *[index._layout.shape for index in indices.values()])
    except RuntimeError as error:
        raise IndexError(*error.args) from None
    flat, stride = None, 1
    for dim in reversed(dims):
        index = checked_index("index", indices[dim], view.shape[dim], wrap=True)
        flat = index if flat is None else advance(flat, index, stride=stride)
        stride *= view.shape[dim]
    assert flat is not None
    front = view.movedim(dims, range(len(dims)))
    # Neighbouring indices keep their place, and others go first. A 0-d one counts as an integer.
    places = {dim - position for position, dim in enumerate(dims) if indices[dim].ndim}
    place = places.pop() if len(places) == 1 else 0
    return _Rows(front, (stride, *front.shape[len(dims) :]), flat, place)


def getitem(x: Tensor, key: Any) -> Tensor:
    """A view for integers, slices, None and `...`; a copy if the key holds tensors, lists or masks."""
    try:
        if type(key) in (int, slice) and x.ndim:  # The usual keys in a loop, at half the cost.
            return apply(subscript, [x], {"key": (_item(key),)})
        view, tensors = _split_key(x, key)
        if not tensors:
            return view
        rows = _as_rows(view, tensors)
        taken = take_rows(rows.front.reshape(rows.shape), rows.numbers)
        if not rows.numbers.ndim:
            taken._cell = ViewCopy(taken._cell.data)
        return taken.movedim(rows.dims_in_front, rows.dims_in_result).contiguous() if rows.place else taken
    except Exception as error:
        shorten(error)
        raise


def setitem(x: Tensor, key: Any, value: Any) -> None:
    """Write a number, or anything that broadcasts, to what the key selects."""
    try:
        view, tensors = _split_key(x, key)
        if not is_tensor(value):
            value = x.new_full((), value) if isinstance(value, NUMBERS) else x.new_tensor(value)
        if tensors:
            _put(x, view, tensors, converted_for(x, value))
        else:
            assign("index", view, _without_spare_ones(value, view.ndim))
    except Exception as error:
        shorten(error)
        raise


def _put(x: Tensor, view: Tensor, tensors: dict[int, Tensor], value: Tensor) -> None:
    """Write to the elements of a view of `x` that index tensors select."""
    writable_root("index", view)
    (dim, first), *others = tensors.items()
    with lock:
        if not others and first.dtype == bool_ and math.prod(value.shape) == 1:  # Needs no read-back.
            mask = first.reshape(*first.shape, *[1] * (view.ndim - dim - first.ndim))
            assign("index", view, where(mask, value.reshape(()), view), is_temporary=True)
            return
        rows = _as_rows(view, tensors)
        rest = rows.shape[1:]
        shape = (*rest[: rows.place], *rows.numbers.shape, *rest[rows.place :])
        value = _without_spare_ones(value, len(shape))
        if not expands_to(value.shape, shape):
            raise RuntimeError(f"index: cannot write shape {value.shape} into {shape}: it must broadcast to that")
        value = value.clone() if value._cell is x._cell else value  # So that x can be overwritten, not copied.
        source = value.expand(shape).movedim(rows.dims_in_result, rows.dims_in_front)
        index = convert(rows.numbers, x._cell.data.device) if x.device == "cpu" else rows.numbers
        written = apply(put_rows, [rows.front.reshape(rows.shape), index, source], {}, donate=True)
        assign("index", rows.front, written.reshape(rows.front.shape), is_temporary=True)


def _without_spare_ones(value: Tensor, rank: int) -> Tensor:
    spare = value.ndim - rank
    if spare > 0 and set(value.shape[:spare]) == {1}:
        return value.reshape(value.shape[spare:])
    return value


@public
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements at which a mask is true, as a vector. Its length depends on the mask, so this reads it back."""
    if mask.dtype != bool_:
        raise TypeError(f"masked_select: the mask is {mask.dtype}: give a bool tensor, such as x > 0")
    shape = broadcast("masked_select", input._layout.shape, mask._layout.shape)
    return getitem(input.expand(shape), mask.expand(shape))
