"""Joining tensors, which is also the gradient of cutting one into pieces."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from minigrad.core.dispatch import execute, is_small_and_on_host
from minigrad.core.dtypes import Array, DType, int64, promote
from minigrad.core.layout import Layout, Shape, as_dim, replaced
from minigrad.core.op import Attrs, Op
from minigrad.core.registry import get_op
from minigrad.core.state import state
from minigrad.core.value import Value, from_array
from minigrad.gl.codegen.join import join
from minigrad.graph.queue import wants_plain_ops
from minigrad.ops.common import public
from minigrad.ops.convert import convert
from minigrad.ops.shape.views import _split, _unbind
from minigrad.ops.shape.write import write
from minigrad.tape.apply import OpNode, apply
from minigrad.tape.base import is_tensor, wrap
from minigrad.tape.operands import with_constants_moved

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

MAX_TEMPORARY = 2**22  # Elements.

MIN_LOOKED_UP = 8  # So many slices of one tensor are joined by one lookup,
MAX_LOOKED_UP_SIZE = 4096  # unless listing the elements of each takes longer than its share of a launch,
MAX_LOOKED_UP_TOTAL = 2**20  # or the list would take much memory.


class _Cat(Op):
    """The one op that takes any number of inputs. No registry lists it, since those have no names."""

    name = "cat"
    inputs = ()
    handoff = True

    def __init__(self) -> None:
        self.kernels = {"cpu": lambda *pieces, dim: np.concatenate(pieces, dim), "gl": join}
        self._declared_kernels = dict(self.kernels)

    def __repr__(self) -> str:
        return "<op cat>"

    def infer(self, inputs: Sequence[Value], attrs: Attrs) -> tuple[Shape, DType]:
        """The shape of the pieces, with their lengths added up."""
        dim = attrs["dim"]
        return replaced(inputs[0].shape, dim, sum(x.shape[dim] for x in inputs)), inputs[0].dtype


_CAT = _Cat()


class _JoinNode(OpNode):
    """Each piece gets a view of the gradient, so the backward pass copies nothing."""

    def backward(self, grads: Sequence[Tensor | None], wanted: Sequence[bool]) -> list[Tensor | None]:
        """Cut the gradient where the pieces were joined."""
        (grad,), dim = grads, self.attrs["dim"]
        assert grad is not None
        was_stacked = grad.ndim > len(self.input_shapes[0])
        if was_stacked:
            return list(_unbind(grad, dim=dim))
        return list(_split(grad, sizes=tuple(shape[dim] for shape in self.input_shapes), dim=dim))


def _listed(op: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    listed = [] if is_tensor(tensors) else list(tensors)
    if not listed or not all(map(is_tensor, listed)):
        raise TypeError(f"{op}: give a list or a tuple of one or more tensors")
    return listed


@public
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along an existing dimension."""
    given = _listed("cat", tensors)
    parts = [x for x in given if x.shape != (0,)] or given  # An empty vector joins anything, as in PyTorch.
    dim = as_dim("cat", dim, parts[0].ndim)
    other_sizes = {(x.ndim, replaced(x._layout.shape, dim, 0)) for x in parts}
    if len(other_sizes) > 1 or not parts[0].ndim:
        shapes = ", ".join(str(x.shape) for x in parts)
        raise RuntimeError(f"cat: cannot join {shapes}: they must have dim {dim}, and agree in all others")
    return _joined(parts, dim, promote(x.dtype for x in given), is_stacked=False)


@public
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along a new dimension."""
    parts = _listed("stack", tensors)
    shapes = {x._layout.shape for x in parts}
    if len(shapes) > 1:
        raise RuntimeError(f"stack: cannot stack shapes {sorted(shapes)}: they must be equal")
    dim = as_dim("stack", dim, parts[0].ndim + 1)
    return _joined(parts, dim, promote(x.dtype for x in parts), is_stacked=True)


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join as rows."""
    return cat([x if x.ndim > 1 else x.reshape(1, -1) for x in _listed("vstack", tensors)])


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join as columns, or vectors end to end."""
    parts = [x if x.ndim else x.reshape(1) for x in _listed("hstack", tensors)]
    return cat(parts, dim=1 if parts[0].ndim > 1 else 0)


def in_runs_of_rows(function: Callable[[Tensor], Tensor], x: Tensor, elements_per_row: int) -> Tensor:
    """`function(x)`, which treats each row on its own, on so few rows at a time that what it makes stays small."""
    count = max(MAX_TEMPORARY // max(elements_per_row, 1), 1)
    if count >= x.shape[-2]:
        return function(x)
    return cat([function(rows) for rows in x.split(count, -2)], -2)


def _joined(parts: list[Tensor], dim: int, dtype: DType, is_stacked: bool) -> Tensor:
    parts = [convert(x, dtype=dtype) for x in with_constants_moved(parts)]
    if wants_plain_ops():
        return _written_one_by_one([x.unsqueeze(dim) for x in parts] if is_stacked else parts, dim)

    values = [x._value for x in parts]
    parents = [x._history() for x in parts] if state.grad_enabled else ()
    pieces = [Value(x.data, x.layout.unsqueeze(dim)) for x in values] if is_stacked else values
    (out,) = _looked_up(pieces, dim) if _are_slices_of_one(pieces) else execute(_CAT, pieces, {"dim": dim})
    if not any(parents):
        return wrap(out)
    return wrap(out, (_JoinNode(_CAT, values, {"dim": dim}, [out], parents), 0))


def _written_one_by_one(parts: list[Tensor], dim: int) -> Tensor:
    like = next((x for x in parts if x.device != "cpu"), parts[0])
    result = like.new_zeros(replaced(like.shape, dim, sum(x.shape[dim] for x in parts)))
    start = 0
    for x in parts:
        attrs = {"layout": result._layout.slice(dim, start, x.shape[dim]), "was_blank": True}
        result = apply(write, [result, x], attrs, donate=True)
        start += x.shape[dim]
    return result


def _are_slices_of_one(pieces: list[Value]) -> bool:
    """Whether these are many small views of one block on a GPU, which differ only in their offsets."""
    first = pieces[0]
    if len(pieces) < MIN_LOOKED_UP or not 0 < first.size <= MAX_LOOKED_UP_SIZE:
        return False
    if len(pieces) * first.size > MAX_LOOKED_UP_TOTAL:
        return False
    if state.trace is not None:  # A replay may find its slices at other offsets.
        return False
    if first.data.device == "cpu" or is_small_and_on_host([first]):
        return False
    return all(x.data is first.data and x.layout[:2] == first.layout[:2] for x in pieces)


def _looked_up(slices: list[Value], dim: int) -> Sequence[Value]:
    """Slices of one block, joined by one launch however many they are."""
    data, layout = slices[0].data, slices[0].layout
    offsets = np.array([x.layout.offset for x in slices], int64)
    within = np.expand_dims(layout._replace(offset=0).positions(), dim)
    index: Array = within + offsets.reshape(-1, *[1] * (len(layout.shape) - dim))
    shape, _ = _CAT.infer(slices, {"dim": dim})
    flat = Value(data, Layout((data.size,), (1,)))
    return execute(get_op("take_rows"), [flat, from_array(index.reshape(shape), data.device)], {})


@_split.gradient("x")
def _reassembled(grad: Sequence[Tensor | None], x_shape: Shape, sizes: Sequence[int], dim: int) -> Tensor:
    """The gradients of the pieces, joined. Each run of pieces that were not used, and so have None, gets zeros."""
    like = next(piece for piece in grad if piece is not None)
    parts: list[Tensor] = []
    for is_unused, run in itertools.groupby(zip(grad, sizes, strict=True), key=lambda pair: pair[0] is None):
        if is_unused:
            length = sum(size for _, size in run)
            parts.append(like.new_zeros(()).expand(replaced(x_shape, dim, length)))
        else:
            parts += [piece for piece, _ in run if piece is not None]
    return cat(parts, dim)


@_unbind.gradient("x")
def _(grad: Sequence[Tensor | None], x_shape: Shape, dim: int) -> Tensor:
    pieces = [None if piece is None else piece.unsqueeze(dim) for piece in grad]
    return _reassembled(pieces, x_shape, [1] * len(pieces), dim)
