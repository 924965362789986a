"""Writing in place. A write computes new data and rebinds the cell, so nothing that was saved can change."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import KIND_ORDER, Array, as_dtype
from minigrad.core.layout import Layout, Shape, expands_to
from minigrad.core.state import Override, lock, state
from minigrad.core.tracebacks import shorten
from minigrad.core.value import CaptureError, Value
from minigrad.declare import shader
from minigrad.gl.codegen.write import WRITE
from minigrad.ops.common import sample
from minigrad.ops.convert import clone, convert, pinned
from minigrad.ops.shape.views import contiguous, expand, reshape, strided
from minigrad.tape.apply import apply
from minigrad.tape.base import Cell, TensorBase, is_tensor, wrap
from minigrad.tape.node import grad_owner, set_grad_owner
from minigrad.tape.operands import NUMBERS, as_operand, scalar

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


@shader(
    glsl=WRITE,
    shape=lambda x, source, **_: x.shape,
    in_place=True,
    examples=lambda rng: [
        (sample(rng, 5, 8), sample(rng, *layout.shape), {"layout": layout, "was_blank": False})
        for layout in (Layout((2, 4), (8, 1), 4), Layout((5,), (8,), 3), Layout((7,), (1,), 8))
    ],
)
def write(x: Array, source: Array, *, layout: Layout, was_blank: bool = False) -> Array:
    """`x` with the elements at `layout` replaced. `was_blank` promises that no gradient flows through those."""
    strides = [stride * x.itemsize for stride in layout.strides]
    if source.size:
        np.ndarray(layout.shape, x.dtype, x, layout.offset * x.itemsize, strides)[...] = source
    return x


write.handoff = True
write.gradient("source")(lambda grad, layout: strided(contiguous(grad), layout=layout))


@write.gradient("x")
def _(grad: Tensor, layout: Layout, was_blank: bool) -> Tensor:
    if was_blank:
        return grad
    return write(grad, grad.new_zeros(()).expand(layout.shape), layout=layout)


def _storage(root: Tensor) -> Tensor:
    """All of the data in a tensor's cell, with the tensor's history."""
    value = root._value
    if value.is_whole:
        return root
    everything = wrap(Value(value.data))
    if state.grad_enabled and root.requires_grad:
        return write(everything, root, layout=root._layout)
    return everything


@Override(grad_enabled=True)
def _view_of(base: Tensor, layout: Layout) -> Tensor:
    return strided(_storage(base), layout=layout)


TensorBase.view_of = staticmethod(_view_of)


class ViewCopy(Cell):
    """The cell of `x[t]` under a trace, which cannot read `t` and so takes a copy. A write to it would be lost."""

    __slots__ = ()


def writable_root(op: str, target: Tensor) -> Tensor:
    """The tensor whose history a write to `target` changes. Raises if the write is not allowed."""
    base = target._base
    root = base if base is not None and base._cell is target._cell else target
    if state.grad_enabled and root.requires_grad and root.is_leaf:
        raise RuntimeError(f"{op}: a leaf that requires grad cannot be changed in place: do it under no_grad()")
    if type(target._cell) is ViewCopy:
        raise CaptureError(f"{op}: a write through x[t], for a 0-d tensor t, cannot be captured: assign x[t] = ...")
    shape, strides, _ = target._layout
    if 0 in strides and _repeats_elements(shape, strides):
        raise RuntimeError(f"{op}: several elements of an expanded tensor are the same number: clone() it first")
    if state.before_change is not None:
        state.before_change(root)
    return root


def _repeats_elements(shape: Shape, strides: tuple[int, ...]) -> bool:
    return 0 not in shape and any(size > 1 and stride == 0 for size, stride in zip(shape, strides, strict=True))


def converted_for(target: Tensor, source: Tensor) -> Tensor:
    """`source` on the device and in the dtype of `target`."""
    data = target._cell.data
    # Under a gradient check as_dtype gives float64, so that what is being differentiated is not rounded.
    return convert(source, data.device, as_dtype(data.dtype) if source.requires_grad else data.dtype)


def assign(op: str, target: Tensor, source: Any, is_temporary: bool = False) -> Tensor:
    """Write `source` over `target`. The data of a temporary may be taken over."""
    root = writable_root(op, target)
    source = _like(op, target, source)
    if 0 in target._layout.shape:
        return target
    recording = state.grad_enabled and (root.requires_grad or source.requires_grad)
    if source._cell is target._cell and source._layout == target._layout and not recording:
        return target  # The second half of `x[i] += 1`.

    with lock:
        if target._value.is_whole and (not recording or source.requires_grad):
            result = _replacement(target, source, is_temporary)
        else:
            if source._cell is target._cell:  # Copy the row that is read, rather than all that is written to.
                source = clone(source)
            result = apply(write, [_storage(root), source], {"layout": target._layout, "was_blank": False}, donate=True)
        root._touch()
        target._rebind(result._value.data)
        if recording and root._value.is_whole:
            _replace_history(root, reshape(result, root.shape))
        elif recording:
            _replace_history(root, strided(result, layout=root._layout))
    return target


def _like(op: str, target: Tensor, source: Any) -> Tensor:
    """A number, an array or a tensor, as a tensor with the shape, dtype and device of `target`."""
    data, shape = target._cell.data, target._layout.shape
    if isinstance(source, NUMBERS):
        source = wrap(scalar(source, data.dtype, data.device))
    tensor = converted_for(target, as_operand(op, source))
    if tensor._layout.shape == shape:
        return tensor
    if not expands_to(tensor._layout.shape, shape):
        raise RuntimeError(f"{op}: cannot write shape {tensor.shape} into {shape}: it must broadcast to that")
    return expand(tensor, shape)


def _replacement(target: Tensor, source: Tensor, is_temporary: bool) -> Tensor:
    """A tensor whose data can take the place of all of the target's. Most often that needs no copy."""
    if not source._value.is_whole:
        source = clone(source)
    elif not is_temporary:
        source._value.data.share()
    return source if target._cell.data.remote is None else pinned(source)  # What is on a device stays there.


def _replace_history(root: Tensor, new: Tensor) -> None:
    old, root._edge = root._edge, new._edge
    if old is not None and new._edge is not None:  # retain_grad follows the tensor.
        set_grad_owner(new._edge, grad_owner(old))
        set_grad_owner(old, None)


def in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The underscore form of a function: it writes the result over its first argument."""
    name = f"{function.__name__.strip('_')}_"

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        try:
            with lock:
                result = function(self, *args, **kwargs)
                is_wider = KIND_ORDER[result.dtype.kind] > KIND_ORDER[self.dtype.kind]
                if is_wider or result._layout.shape != self._layout.shape:
                    raise RuntimeError(
                        f"{name}: the result is {result.dtype} {result.shape}, which does not fit in "
                        f"{self.dtype} {self.shape}: use the form that returns a new tensor"
                    )
                is_new = not any(is_tensor(x) and x._cell is result._cell for x in (self, *args, *kwargs.values()))
                return assign(name, self, result, is_new)
        except Exception as error:
            shorten(error)
            raise

    method.__name__, method.__doc__ = name, f"`{name[:-1]}`, in place."
    return method


def view_in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The underscore form of a view: its first argument takes the new layout."""
    name = f"{function.__name__}_"

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.requires_grad and self.is_leaf:
            raise RuntimeError(f"{name}: a leaf that requires grad cannot change its shape: drop the underscore")
        old = self.detach()
        old._edge = self._history()
        with Override(grad_enabled=True):
            new = function(old, *args, **kwargs)
        self._layout, self._leaf = new._layout, None
        _replace_history(self, new)
        return self

    method.__name__, method.__doc__ = name, f"`{name[:-1]}`, in place."
    return method


def copy_(self: Tensor, src: Any, non_blocking: bool = False) -> Tensor:
    """Overwrite the elements with those of `src`, which is broadcast and converted."""
    return assign("copy_", self, src)


def fill_(self: Tensor, value: Any) -> Tensor:
    """Overwrite the elements with one number."""
    if getattr(value, "ndim", 0):
        raise RuntimeError(f"fill_: value has shape {value.shape}: give one number, or use copy_()")
    return assign("fill_", self, value)


def zero_(self: Tensor) -> Tensor:
    """Overwrite the elements with zero."""
    return assign("zero_", self, 0)


def fill_diagonal_(self: Tensor, fill_value: Any) -> Tensor:
    """Overwrite the diagonal of a matrix with one number."""
    if self.ndim != 2:
        raise RuntimeError(f"fill_diagonal_: shape {self.shape} is not a matrix: use diagonal(...).fill_()")
    fill_(self.diagonal(), fill_value)
    return self
