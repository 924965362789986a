"""What a tensor is made of: a cell of data, a layout and a tape node. `Tensor` adds the methods."""

from __future__ import annotations

import math
import os
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeGuard, cast

from minigrad.core.device import device
from minigrad.core.dtypes import DType
from minigrad.core.layout import Layout
from minigrad.core.state import state
from minigrad.core.value import Data, Value
from minigrad.tape.node import Node

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


# Held from reading a cell to rebinding it, so that threads do not lose each other's writes.
write_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # The thread that held it does not exist in a child.
    os.register_at_fork(after_in_child=write_lock._at_fork_reinit)  # type: ignore[attr-defined]


class Cell:
    """The data that a tensor and all of its views see. Writing to any of them rebinds it."""

    __slots__ = ("data",)

    def __init__(self, data: Data) -> None:
        self.data = data


class Size(tuple[int, ...]):
    """The shape of a tensor."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements."""
        return math.prod(self)

    if not TYPE_CHECKING:  # The tuple's own types are right.

        def __getitem__(self, key):
            item = tuple.__getitem__(self, key)
            return Size(item) if isinstance(key, slice) else item


class TensorBase:
    """The state of a tensor."""

    public_class: ClassVar[type[Tensor]]
    # How a view gets a node again once its base has been written to. Set by the op that does it.
    view_of: ClassVar[Callable[[Tensor, Layout], Tensor]]

    _cell: Cell
    _layout: Layout
    _node: Node | None = None  # Set exactly when the tensor requires grad.
    _leaf: Node | None = None  # Outlives a spell without requires_grad, as do the graphs that lead to it.
    _grad: Tensor | None = None
    _base: Tensor | None = None  # For a view, the tensor that owns the history of the cell...
    _base_node: Node | None = None  # ...and its node when this one's was made.

    @property
    def _value(self) -> Value:
        trace = state.trace
        if trace is None:
            return Value(self._cell.data, self._layout)
        trace.touch(self)
        return Value(trace.current.get(self._cell, self._cell.data), self._layout)

    def _rebind(self, data: Data) -> None:
        trace = state.trace
        if trace is not None and self._cell in trace.current:
            trace.current[self._cell] = data
        else:
            self._cell.data = data

    def _history(self) -> Node | None:
        """The node for what this tensor holds now."""
        base = self._base
        if base is not None and base._node is not self._base_node and base._cell is self._cell:
            self._node = base._node and TensorBase.view_of(base, self._layout)._node
            self._base_node = base._node
        return self._node

    def _touch(self) -> None:
        if state.trace is not None:
            state.trace.touch(self)

    @property
    def shape(self) -> Size:
        """The size of each dimension."""
        return Size(self._layout.shape)

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self._layout.shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements, a NumPy dtype."""
        return self._cell.data.dtype

    @property
    def device(self) -> device:
        """Where ops on this tensor run."""
        return device(self._cell.data.device)

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this tensor are recorded on the tape."""
        return self._history() is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        self._touch()
        if bool(wanted) == self.requires_grad:
            return
        if not self.is_leaf:
            raise RuntimeError("requires_grad: only a leaf can stop requiring grad: use detach() on a result")
        if wanted and self.dtype.kind != "f":
            raise RuntimeError(f"requires_grad: {self.dtype} tensors have no gradients: convert with float()")
        self._base = self._node = None
        if wanted:
            self._node = self._leaf = self._leaf or Node(self._value)
            self._leaf.keeper = weakref.ref(cast("Tensor", self))

    @property
    def grad_fn(self) -> Node | None:
        """The tape entry that made this tensor, or None for a leaf."""
        node = self._history()
        return node if node is not None and node.parents else None

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded op made this tensor."""
        return self.grad_fn is None

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients from all backward passes so far."""
        if state.trace is not None and state.trace.touch(self):
            state.trace.grad_owners[id(self)] = self
        return self._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if grad is not None and not (is_tensor(grad) and (grad.shape, grad.dtype) == (self.shape, self.dtype)):
            got = f"{grad.dtype} {grad.shape}" if is_tensor(grad) else type(grad).__name__
            raise RuntimeError(f"grad: got {got}: assign None or a tensor of {self.dtype} {self.shape}")
        if state.trace is not None and state.trace.touch(self):
            state.trace.grad_owners[id(self)] = self
        self._grad = grad

    @property
    def data(self) -> Tensor:
        """The same numbers, off the tape. Assigning points this tensor at other numbers."""
        return self.detach()

    @data.setter
    def data(self, other: Tensor) -> None:
        if not is_tensor(other):
            raise TypeError(f"data: got {type(other).__name__}: assign a tensor")
        if self._node is not None and other.dtype.kind != "f":
            raise RuntimeError(f"data: a tensor that requires grad cannot hold {other.dtype}: convert with float()")
        self._touch()
        value = other._value
        self._cell, self._layout = other._cell, other._layout
        if self._leaf is not None:
            self._leaf.described = value.shape, value.dtype, value.data.device

    def detach(self) -> Tensor:
        """A tensor that shares these numbers, writes included, but is off the tape."""
        self._touch()
        return new_tensor(self._cell, self._layout)


def new_tensor(cell: Cell, layout: Layout) -> Tensor:
    """A tensor that looks at `cell`."""
    tensor = object.__new__(TensorBase.public_class)
    tensor._cell, tensor._layout = cell, layout
    if state.trace is not None:
        state.trace.made[id(tensor)] = tensor
    return tensor


def wrap(value: Value, node: Node | None = None) -> Tensor:
    """A tensor with a cell of its own."""
    tensor = new_tensor(Cell(value.data), value.layout)
    if node is not None:
        tensor._node = node
    return tensor


def is_tensor(thing: Any) -> TypeGuard[Tensor]:
    """Whether `thing` is a tensor."""
    return isinstance(thing, TensorBase)
