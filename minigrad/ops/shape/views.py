"""Views: new layouts over the same cell. They run no kernel, and a write through one is seen through all."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from minigrad.core.layout import (
    Dims,
    Layout,
    Shape,
    as_dim,
    as_ints,
    broadcast,
    ceil_div,
    expands_to,
    named_dims,
    replaced,
)
from minigrad.core.layout import contiguous as row_major
from minigrad.core.op import Attrs, Op
from minigrad.core.registry import register
from minigrad.core.value import Value
from minigrad.ops.common import public, sample
from minigrad.ops.convert import MemoryFormat, clone
from minigrad.tape.apply import apply
from minigrad.tape.base import Size

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


class View(Op):
    """An op whose body maps a layout to a layout, or to a list of them."""

    is_view = True

    def __call__(self, x: Tensor, **attrs: Any) -> Tensor:
        """Take the view."""
        return apply(self, [x], attrs)

    def outputs(self, inputs: Sequence[Value], attrs: Attrs) -> Sequence[Value]:
        """The data of the input, through each new layout."""
        (x,) = inputs
        result = self.kernels["cpu"](x.layout, **attrs)
        return [Value(x.data, layout) for layout in result] if self.returns_tuple else (Value(x.data, result),)


def _view(returns_tuple: bool = False, **example: Any) -> Callable[[Callable[..., Any]], Op]:
    """Declare a view, with attributes that suit a (2, 3, 4) tensor."""

    def declare(body: Callable[..., Any]) -> Op:
        op = View(body)
        op.returns_tuple = returns_tuple
        op.examples = lambda rng: [(sample(rng, 2, 3, 4), example)]
        register(op)
        return op

    return declare


@_view(shape=(6, 4))
def _reshape(x: Layout, *, shape: Shape) -> Layout:
    """The same elements under another shape."""
    layout = x.reshape(shape)
    if layout is None:
        raise RuntimeError(f"view: a tensor with strides {x.strides} cannot be seen as {shape}: use reshape()")
    return layout


_reshape.gradient("x")(lambda grad, x_shape: reshape(grad, x_shape))


@_view(dims=(2, 0, 1))
def _permute(x: Layout, *, dims: tuple[int, ...]) -> Layout:
    """The dimensions in another order."""
    return x.permute(dims)


@_permute.gradient("x")
def _(grad: Tensor, dims: tuple[int, ...]) -> Tensor:
    inverse = tuple(dims.index(dim) for dim in range(len(dims)))
    return _permute(grad, dims=inverse)


@_view(shape=(5, 2, 3, 4))
def _expand(x: Layout, *, shape: Shape) -> Layout:
    """The elements repeated, as by broadcasting."""
    row_major(shape)  # Checks the rank.
    return x.expand(shape)


_expand.gradient("x")(lambda grad: grad)


@_view(key=(1, None, slice(None, None, -2), slice(1, 3)))
def subscript(x: Layout, *, key: tuple[int | slice | None, ...]) -> Layout:
    """Indexing by integers, slices and None."""
    dim = 0
    for item in key:
        shape, strides, offset = x
        if item is None:
            x = x.unsqueeze(dim)
        elif isinstance(item, slice):
            span = range(*item.indices(shape[dim]))
            x = x.slice(dim, span.start, len(span), span.step if len(span) > 1 else 1)
        elif -shape[dim] <= item < shape[dim]:
            offset += item % shape[dim] * strides[dim]
            x = Layout(shape[:dim] + shape[dim + 1 :], strides[:dim] + strides[dim + 1 :], offset)
            continue
        else:
            raise IndexError(f"index: {item} is out of range for a dimension of size {shape[dim]}")
        dim += 1
    row_major(x.shape)  # Checks the rank.
    return x


subscript.is_slice = True


@subscript.gradient("x")
def _(grad: Tensor, x_shape: Shape, key: tuple[Any, ...]) -> Tensor:
    whole = grad.new_zeros(x_shape)
    subscript(whole, key=key).copy_(grad)
    return whole


@_view(layout=Layout((3, 2, 2), (4, 0, 13), 1))
def strided(x: Layout, *, layout: Layout) -> Layout:
    """Any layout over a contiguous tensor. Its elements may repeat only through strides of zero."""
    return layout._replace(offset=x.offset + layout.offset)


@strided.gradient("x")
def _(grad: Tensor, x_shape: Shape, layout: Layout) -> Tensor:
    # An element that a stride of zero repeats gets the sum of its gradients.
    once = tuple(min(n, 1) if stride == 0 else n for n, stride in zip(layout.shape, layout.strides, strict=True))
    whole = grad.new_zeros(x_shape)
    strided(whole, layout=layout._replace(shape=once)).copy_(grad.sum_to_size(once))
    return whole


# The gradient rules of these two are in join.py.
@_view(returns_tuple=True, sizes=(1, 0, 2), dim=1)
def _split(x: Layout, *, sizes: tuple[int, ...], dim: int) -> list[Layout]:
    """Consecutive pieces along a dimension."""
    starts = itertools.accumulate(sizes, initial=0)
    return [x.slice(dim, start, size) for start, size in zip(starts, sizes, strict=False)]


@_view(returns_tuple=True, dim=1)
def _unbind(x: Layout, *, dim: int) -> list[Layout]:
    """Each entry along a dimension, without that dimension."""
    shape = x.shape[:dim] + x.shape[dim + 1 :]
    strides = x.strides[:dim] + x.strides[dim + 1 :]
    return [Layout(shape, strides, x.offset + index * x.strides[dim]) for index in range(x.shape[dim])]


def _new_shape(op: str, x: Tensor, sizes: Sequence[Any]) -> Shape:
    given = shape = as_ints(op, sizes)
    size = x._layout.size
    if shape.count(-1) == 1 and 0 not in shape:
        others = -math.prod(shape)
        shape = replaced(shape, shape.index(-1), size // others)
    if math.prod(shape) != size or min(shape, default=0) < 0:
        raise RuntimeError(f"{op}: cannot make {given} from {x.shape}: the sizes must multiply to {size}")
    return shape


@public
def reshape(input: Tensor, *sizes: Any, shape: Sequence[int] | None = None) -> Tensor:
    """The same elements under another shape: a view if the strides allow, otherwise a copy. One size may be -1."""
    wanted = _new_shape("reshape", input, sizes if shape is None else (*sizes, shape))
    can_be_a_view = input._layout.reshape(wanted) is not None
    return _reshape(input if can_be_a_view else clone(input), shape=wanted)


def view(input: Tensor, *sizes: Any, size: Sequence[int] | None = None) -> Tensor:
    """Like `reshape`, but it raises rather than copies."""
    return _reshape(input, shape=_new_shape("view", input, sizes if size is None else (*sizes, size)))


@public
def numel(input: Tensor) -> int:
    """The number of elements."""
    return input.numel()


def contiguous(input: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
    """The tensor itself if it is in row-major order, otherwise a copy that is."""
    return input if input._layout.is_contiguous else clone(input)


@public
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge a range of dimensions."""
    start = as_dim("flatten", start_dim, input.ndim)
    stop = as_dim("flatten", end_dim, input.ndim) + 1
    if start >= stop:
        raise RuntimeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    return reshape(input, *input.shape[:start], math.prod(input.shape[start:stop]), *input.shape[stop:])


@public
def ravel(input: Tensor) -> Tensor:
    """All elements, as a contiguous vector."""
    return reshape(contiguous(input), -1)


@public
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dimension into several."""
    dim = as_dim("unflatten", dim, input.ndim)
    return reshape(input, *input.shape[:dim], *sizes, *input.shape[dim + 1 :])


@public
def squeeze(input: Tensor, dim: Dims = None) -> Tensor:
    """Drop the dimensions of size 1, or those among `dim`."""
    dims = named_dims("squeeze", dim, input.ndim)
    return _reshape(input, shape=tuple(n for d, n in enumerate(input.shape) if n != 1 or d not in dims))


@public
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert a dimension of size 1."""
    dim = as_dim("unsqueeze", dim, input.ndim + 1)
    return _reshape(input, shape=(*input.shape[:dim], 1, *input.shape[dim:]))


@public
def permute(input: Tensor, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
    """Reorder the dimensions."""
    given = as_ints("permute", order if dims is None else (*order, dims))
    found = tuple(as_dim("permute", dim, input.ndim) for dim in given)
    if sorted(found) != list(range(input.ndim)):
        raise RuntimeError(f"permute: got {given} for shape {input.shape}: name each dimension once")
    return _permute(input, dims=found)


@public
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dimensions."""
    rank = input.ndim
    first, second = as_dim("transpose", dim0, rank), as_dim("transpose", dim1, rank)
    swapped = {first: second, second: first}
    return _permute(input, dims=tuple([swapped.get(dim, dim) for dim in range(rank)]))


@public
def t(input: Tensor) -> Tensor:
    """Transpose a matrix."""
    if input.ndim > 2:
        raise RuntimeError(f"t: shape {input.shape} is not a matrix: use transpose(dim0, dim1)")
    return _permute(input, dims=tuple(reversed(range(input.ndim))))


@public
def movedim(input: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """Move dimensions, keeping the order of the others."""
    moved = [as_dim("movedim", dim, input.ndim) for dim in as_ints("movedim", [source])]
    places = [as_dim("movedim", dim, input.ndim) for dim in as_ints("movedim", [destination])]
    if len(set(moved)) < len(moved) or len(set(places)) < len(places):
        raise RuntimeError(f"movedim: cannot move {source} to {destination}: give each dimension one place of its own")
    order = [dim for dim in range(input.ndim) if dim not in moved]
    for place, dim in sorted(zip(places, moved, strict=True)):
        order.insert(place, dim)
    return permute(input, order[: input.ndim])


@public
def expand(input: Tensor, *sizes: Any, size: Sequence[int] | None = None) -> Tensor:
    """Broadcast without copying. A size of -1 stays as it is."""
    given = as_ints("expand", sizes if size is None else (*sizes, size))
    shape = input._layout.shape
    old = (-1,) * (len(given) - len(shape)) + shape
    wanted = tuple([have if want == -1 else want for have, want in zip(old, given, strict=False)])
    if not expands_to(shape, wanted) or min(wanted, default=0) < 0:
        raise RuntimeError(f"expand: cannot expand {shape} to {given}: only sizes of 1 can grow")
    return _expand(input, shape=wanted)


def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that all of these broadcast to."""
    given = [as_ints("broadcast_shapes", [shape]) for shape in shapes]
    if any(size < 0 for shape in given for size in shape):
        raise RuntimeError(f"broadcast_shapes: got {given}: no size can be negative")
    return Size(broadcast("broadcast_shapes", (), *given))


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """The tensors, expanded to one shape."""
    shape = broadcast("broadcast_tensors", (), *(x.shape for x in tensors))
    return tuple(x if x.shape == shape else expand(x, shape) for x in tensors)


def _existing_dim(op: str, input: Tensor, dim: int) -> int:
    if not input.ndim:
        raise RuntimeError(f"{op}: a 0-d tensor has no dimension to cut: unsqueeze(0) it first")
    return as_dim(op, dim, input.ndim)


def along(input: Tensor, dim: int, item: int | slice) -> Tensor:
    """Index one dimension, counted from the front."""
    return subscript(input, key=(*[slice(None)] * dim, item))


@public
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """`length` entries along `dim`, from `start` on."""
    dim = _existing_dim("narrow", input, dim)
    start, length = as_ints("narrow", (start, length))
    if start < 0:
        start += input.shape[dim]
    if not 0 <= start <= start + length <= input.shape[dim]:
        raise RuntimeError(f"narrow: {length} entries from {start} do not fit in a dimension of {input.shape[dim]}")
    return along(input, dim, slice(start, start + length))


@public
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """One entry along `dim`."""
    return along(input, _existing_dim("select", input, dim), operator.index(index))


@public
def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Cut into pieces of one size, the last of which may be shorter, or of the given sizes."""
    dim = _existing_dim("split", tensor, dim)
    length = tensor.shape[dim]
    sizes = split_size_or_sections
    if not isinstance(sizes, Sequence):
        sizes = [min(sizes, length - start) for start in range(0, max(length, 1), max(sizes, 1))]
    if sum(sizes) != length:
        raise RuntimeError(f"split: pieces of {split_size_or_sections} do not add up to a dimension of {length}")
    if min(sizes, default=0) < 0:
        raise RuntimeError(f"split: the sizes are {split_size_or_sections}: none can be negative")
    return tuple(_split(tensor, sizes=as_ints("split", [list(sizes)]), dim=dim))


@public
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut into at most `chunks` pieces."""
    if chunks < 1:
        raise RuntimeError(f"chunk: chunks is {chunks}: give 1 or more")
    length = input.shape[_existing_dim("chunk", input, dim)]
    return split(input, ceil_div(length, chunks) if length else [0] * chunks, dim)


@public
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """All entries along `dim`."""
    return tuple(_unbind(input, dim=_existing_dim("unbind", input, dim)))


@public
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """The diagonal of two dimensions, as a new last one."""
    if as_dim("diagonal", dim1, input.ndim) == as_dim("diagonal", dim2, input.ndim):
        raise RuntimeError(f"diagonal: dim1 and dim2 are the same dimension of {input.shape}: give two")
    matrices = movedim(input, (dim1, dim2), (-2, -1))
    first_row, first_column = max(-offset, 0), max(offset, 0)
    return _diagonal(matrices[..., first_row:, first_column:])


@_view()
def _diagonal(x: Layout) -> Layout:
    """The diagonal of the last two dimensions."""
    return Layout((*x.shape[:-2], min(x.shape[-2:])), (*x.strides[:-2], sum(x.strides[-2:])), x.offset)


@_diagonal.gradient("x")
def _(grad: Tensor, x_shape: Shape) -> Tensor:
    whole = grad.new_zeros(x_shape)
    _diagonal(whole).copy_(grad)
    return whole
