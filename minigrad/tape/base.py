"""What a tensor is made of: a cell of data, a layout and an edge of the tape. `Tensor` adds the methods."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, TypeGuard, cast

from minigrad.core.device import device, device_of
from minigrad.core.dtypes import DType
from minigrad.core.layout import Layout
from minigrad.core.state import clock, state
from minigrad.core.value import Data, Value
from minigrad.graph.queue import on_failure
from minigrad.tape.node import Edge, Node, set_grad_owner

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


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

        def __add__(self, other):
            return _joined(self, other) if isinstance(other, tuple) else NotImplemented

        def __radd__(self, other):
            return _joined(other, self) if isinstance(other, tuple) else NotImplemented

        def __mul__(self, count):
            return Size(tuple.__mul__(self, count)) if isinstance(count, Integral) else NotImplemented

        __rmul__ = __mul__


def _joined(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """Two tuples as one, which is a Size unless it holds something other than integers."""
    items = (*first, *second)
    return Size(items) if all(hasattr(item, "__index__") for item in items) else items


class TensorBase:
    """The state of a tensor."""

    public_class: ClassVar[type[Tensor]]
    # Gives a view a new place on the tape after a write to its base. It needs ops, so ops/shape/write.py sets it.
    view_of: ClassVar[Callable[[Tensor, Layout], Tensor]]

    _cell: Cell
    _layout: Layout
    _born: int  # By the same clock as the tape's nodes.
    _edge: Edge | None = None  # Where it came from on the tape. Set exactly when it requires grad.
    _leaf: Edge | None = None  # Kept while requires_grad is off, so that older graphs still find this leaf.
    _grad: Tensor | None = None
    _base: Tensor | None = None  # For a view, the tensor that owns the history of the cell.
    _base_edge: Edge | None = None  # The edge that the base had when this view got its own.
    _follows = False  # It is a 0-d constant whose device nobody chose, so it joins operands that are on "cpu".

    @property
    def _value(self) -> Value:
        trace = state.trace
        return Value(self._cell.data if trace is None else trace.data_of(self), self._layout)

    def _rebind(self, data: Data) -> None:
        """Give the cell, and so every view of it, other data."""
        cell, trace = self._cell, state.trace
        if trace is not None and cell in trace.current:
            trace.current[cell] = data
            return
        if state.queue is not None and cell.data.batch is None:  # The old numbers come back if a kernel fails.
            state.queue.batch.rebound.setdefault(cell, cell.data)
        cell.data = data

    def _history(self) -> Edge | None:
        """The edge for what this tensor holds now."""
        base = self._base
        if base is not None and base._edge is not self._base_edge and base._cell is self._cell:
            self._edge = None if base._edge is None else TensorBase.view_of(base, self._layout)._edge
            self._base_edge = base._edge
        return self._edge

    def _touch(self) -> None:
        """Tell a trace that this tensor is used in some other way than through `_value`."""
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
        return device_of(self._cell.data.device)

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this tensor are recorded on the tape."""
        if state.trace is not None:
            state.trace.touch(self)
        return self._history() is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if bool(wanted) == self.requires_grad:
            return
        if not self.is_leaf:
            raise RuntimeError("requires_grad: only a leaf can stop requiring grad: use detach() on a result")
        if wanted and self.dtype.kind != "f":
            raise RuntimeError(f"requires_grad: {self.dtype} tensors have no gradients: convert with float()")
        self._base = self._edge = None
        if wanted:
            self._edge = self._leaf = self._leaf or (Node([self._value]), 0)
            set_grad_owner(self._leaf, cast("Tensor", self))

    @property
    def grad_fn(self) -> Node | None:
        """The tape entry that made this tensor, or None for a leaf."""
        edge = self._history()
        if edge is None:
            return None
        node, _ = edge
        return node if node.parents else None

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded op made this tensor."""
        return self.grad_fn is None

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients from all backward passes so far."""
        if state.trace is not None:
            state.trace.touch_grad(self, is_write=False)
        return self._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if grad is not None and not (is_tensor(grad) and (grad.shape, grad.dtype) == (self.shape, self.dtype)):
            got = f"{grad.dtype} {grad.shape}" if is_tensor(grad) else type(grad).__name__
            raise RuntimeError(f"grad: got {got}: assign None or a tensor of {self.dtype} {self.shape}")
        if state.trace is not None:
            state.trace.touch_grad(self, is_write=True)
        self._grad = grad

    @property
    def data(self) -> Tensor:
        """The same numbers, off the tape. Assigning points this tensor at other numbers."""
        return self.detach()

    @data.setter
    def data(self, other: Tensor) -> None:
        if not is_tensor(other):
            raise TypeError(f"data: got {type(other).__name__}: assign a tensor")
        if self._edge is not None and other.dtype.kind != "f":
            raise RuntimeError(f"data: a tensor that requires grad cannot hold {other.dtype}: convert with float()")
        self._touch()
        value = other._value
        if state.queue is not None and state.trace is None:  # The old numbers come back if a kernel fails.
            on_failure(functools.partial(setattr, self, "data", self.detach()))
        self._cell, self._layout = other._cell, other._layout
        self._follows = other._follows
        if self._leaf is not None:
            leaf, _ = self._leaf
            leaf.specs = [(value.shape, value.dtype, value.data.device)]

    def detach(self) -> Tensor:
        """A tensor that shares these numbers, writes included, but is off the tape."""
        self._touch()
        detached = new_tensor(self._cell, self._layout)
        if self._follows:
            detached._follows = True
        return detached


def new_tensor(cell: Cell, layout: Layout) -> Tensor:
    """A tensor that looks at `cell`."""
    tensor = object.__new__(TensorBase.public_class)
    tensor._cell = cell
    tensor._layout = layout
    tensor._born = next(clock)
    return tensor


def new_view(viewed: Tensor, layout: Layout) -> Tensor:
    """A tensor that shares the cell of `viewed`, and follows the history of its base."""
    view = new_tensor(viewed._cell, layout)
    base = viewed._base
    view._base = base if base is not None and base._cell is viewed._cell else viewed
    view._base_edge = view._base._edge
    return view


def wrap(value: Value, edge: Edge | None = None) -> Tensor:
    """A tensor with a cell of its own."""
    tensor = new_tensor(Cell(value.data), value.layout)
    if edge is not None:
        tensor._edge = edge
    return tensor


def is_tensor(thing: Any) -> TypeGuard[Tensor]:
    """Whether `thing` is a tensor."""
    return isinstance(thing, TensorBase)
