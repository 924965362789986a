"""Tensor: PyTorch's names for the functions in `minigrad.ops`. Its state is in `minigrad.core.base`."""

from __future__ import annotations

import builtins
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

import numpy as np
from typing_extensions import Self

from minigrad.core import dtypes
from minigrad.core.dtypes import Array, DType
from minigrad.core.layout import as_dim
from minigrad.core.state import clock
from minigrad.ops import convert, creation, random
from minigrad.ops.indexing import gather, index
from minigrad.ops.linalg import products as linalg
from minigrad.ops.pointwise import activations, arithmetic, functions, logic
from minigrad.ops.reductions import order, reduce, scan, softmax
from minigrad.ops.shape import arrange, views, write
from minigrad.ops.shape.write import in_place, view_in_place
from minigrad.tape import backward
from minigrad.tape.base import Cell, Size, TensorBase
from minigrad.tape.node import Edge, set_grad_owner
from minigrad.tape.operands import NUMBERS

Method = Callable[..., "Tensor"]

_OPERANDS = (TensorBase, np.ndarray, complex, *NUMBERS)  # Complex numbers get our error, not Python's.


def _operator(function: Method, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return function(other, self) if reflected else function(self, other)

    return method


def _operators(function: Method) -> tuple[Callable[[Tensor, Any], Tensor], ...]:
    """`x + y`, `y + x` and `x += y`."""
    return _operator(function), _operator(function, reflected=True), in_place(function)


def _caster(dtype: DType) -> Callable[[Tensor], Tensor]:
    def cast(self: Tensor) -> Tensor:
        return convert.convert(self, dtype=dtypes.as_dtype(dtype))

    cast.__doc__ = f"This tensor as {dtype}."
    return cast


class Hook:
    """A registered hook."""

    def __init__(self, hooks: dict[Any, Any], function: Callable[..., Any]) -> None:
        self._hooks, self._key = hooks, object()
        hooks[self._key] = function

    def remove(self) -> None:
        """Stop calling it."""
        self._hooks.pop(self._key, None)


class Tensor(TensorBase):
    """An array on a device that can record how it was computed.

    `Tensor(data)` makes a float32 tensor, and `Tensor(2, 3)` one of that shape. Prefer `minigrad.tensor`.
    """

    __array_priority__ = 1000  # So that `array * tensor` comes here.
    is_cuda = False

    def __init__(self, *data: Any, device: str | None = None) -> None:
        self._become(FloatTensor(*data, device=device))

    def _become(self, other: Tensor) -> None:
        self._cell, self._layout, self._born = other._cell, other._layout, next(clock)

    # Reading

    def numpy(self) -> Array:
        """A copy of the elements."""
        return np.array(self._value.array(), order="C")

    def item(self) -> Any:
        """The one element, as a Python number."""
        if self.numel() != 1:
            raise RuntimeError(f"item: a tensor of shape {self.shape} is not one number: reduce it, or use tolist()")
        return self._value.array().item()

    def tolist(self) -> Any:
        """The elements, as nested lists."""
        return self._value.array().tolist()

    @overload
    def size(self) -> Size: ...
    @overload
    def size(self, dim: builtins.int) -> builtins.int: ...
    def size(self, dim: builtins.int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        if dim is not None and not self.ndim:
            raise IndexError(f"size: a 0-d tensor has no dim {dim}: use numel()")
        return self.shape if dim is None else self._layout.shape[as_dim("size", dim, self.ndim)]

    def stride(self, dim: builtins.int | None = None) -> Any:
        """The step between neighbours along each dimension, or along one."""
        return self._layout.strides if dim is None else self._layout.strides[dim]

    def dim(self) -> builtins.int:
        """The number of dimensions."""
        return self.ndim

    def numel(self) -> builtins.int:
        """The number of elements."""
        return self._layout.size

    def element_size(self) -> builtins.int:
        """The bytes in one element, on the host."""
        return self.dtype.itemsize

    def is_contiguous(self) -> builtins.bool:
        """Whether the elements lie in row-major order."""
        return self._layout.is_contiguous

    def is_floating_point(self) -> builtins.bool:
        """Whether the elements are floats."""
        return self.dtype.kind == "f"

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor cannot be seen as an array without a copy")
        return self.numpy().astype(dtype or self.dtype, copy=False)

    def __bool__(self) -> builtins.bool:
        if self.numel() != 1:
            raise RuntimeError(f"bool: the truth of a tensor of shape {self.shape} is ambiguous: use any() or all()")
        return builtins.bool(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __index__(self) -> builtins.int:
        if self.is_floating_point() or self.numel() != 1:
            raise TypeError(f"a {self.dtype} tensor of shape {self.shape} is not one integer")
        return builtins.int(self.item())

    def __len__(self) -> builtins.int:
        if not self.ndim:
            raise TypeError("len: a 0-d tensor has no length: use item()")
        return self._layout.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, element: Any) -> builtins.bool:
        return builtins.bool(logic.eq(self, element).any())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if not self.ndim or spec else str(self)

    def __repr__(self) -> str:
        notes = [f"size={self.shape}"] * (self.ndim > 1 and not self.numel())
        notes += [f"device={self.device.type!r}"] * (self.device != "gl")
        notes += [f"dtype={self.dtype}"] * (self.dtype not in (dtypes.float32, dtypes.int64, dtypes.bool_))
        notes += [f"grad_fn={self.grad_fn}" if self.grad_fn else "requires_grad=True"] * self.requires_grad
        numbers = np.array2string(self._value.array(), separator=", ", precision=4, prefix="tensor(")
        return f"tensor({', '.join([numbers, *notes])})"

    def _attributes(self) -> dict[str, Any]:
        """What the user has set on this tensor."""
        return {name: attribute for name, attribute in vars(self).items() if not name.startswith("_")}

    def __getstate__(self) -> dict[str, Any]:
        attributes = self._attributes() | {"requires_grad": self.requires_grad}
        return {"array": self.numpy(), "device": self.device.type, "attributes": attributes}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        # Only "cpu" is asked for by name, so that a pickle also opens where there is no GL.
        self._become(creation.tensor(saved["array"], device="cpu" if saved["device"] == "cpu" else None))
        for name, attribute in saved["attributes"].items():
            setattr(self, name, attribute)

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        value = self._value
        value.data.share()  # The numbers are copied when either is first written to.
        duplicate._become(self)
        duplicate._cell = memo.setdefault(id(self._cell), Cell(value.data))
        duplicate.requires_grad = self.requires_grad
        vars(duplicate).update(copy.deepcopy(self._attributes() | {"_grad": self._grad}, memo))
        return duplicate

    __hash__ = TensorBase.__hash__

    # Autograd

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Any = None,
    ) -> None:
        """Add the gradient of this tensor to the `grad` of every leaf behind it."""
        backward.backward(self, gradient, retain_graph, create_graph, inputs)

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        """Set `requires_grad`."""
        self.requires_grad = requires_grad
        return self

    def detach_(self) -> Self:
        """Take this tensor off the tape."""
        self._touch()
        self._edge = self._base = None
        return self

    def retain_grad(self) -> None:
        """Keep the gradient of this result in its `grad`, as a leaf does."""
        set_grad_owner(self._recorded("retain_grad"), self)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> Hook:
        """Call `hook` with each gradient of this tensor. What it returns, if not None, replaces the gradient."""
        node, position = self._recorded("register_hook")
        if node.hooks is None:
            node.hooks = {}
        return Hook(node.hooks.setdefault(position, {}), hook)

    def _recorded(self, op: str) -> Edge:
        edge = self._history()
        if edge is None:
            raise RuntimeError(f"{op}: this tensor does not require grad: call requires_grad_() first")
        return edge

    # Methods that have no function

    def cpu(self) -> Tensor:
        """This tensor on the "cpu" device."""
        return convert.convert(self, "cpu")

    def type(self, dtype: Any) -> Tensor:
        """This tensor in a dtype, or in that of FloatTensor, LongTensor and the like."""
        return self.to(dtype.dtype if isinstance(dtype, creation.Constructor) else dtype)

    def type_as(self, other: Tensor) -> Tensor:
        """This tensor in the dtype of another."""
        return self.to(other.dtype)

    def view_as(self, other: Tensor) -> Tensor:
        """`view`, with the shape of another tensor."""
        return views.view(self, other.shape)

    def reshape_as(self, other: Tensor) -> Tensor:
        """`reshape`, with the shape of another tensor."""
        return views.reshape(self, other.shape)

    def expand_as(self, other: Tensor) -> Tensor:
        """`expand`, with the shape of another tensor."""
        return views.expand(self, other.shape)

    def split(self, split_size: builtins.int | Sequence[builtins.int], dim: builtins.int = 0) -> tuple[Tensor, ...]:
        """Cut into pieces of one size, the last of which may be shorter, or of the given sizes."""
        return views.split(self, split_size, dim)

    def where(self, condition: Tensor, other: Any) -> Tensor:
        """This tensor where the condition holds, otherwise `other`."""
        return logic.where(condition, self, other)

    @property
    def T(self) -> Tensor:  # noqa: N802
        """The dimensions in reverse order."""
        return views.permute(self, range(self.ndim - 1, -1, -1))

    @property
    def mT(self) -> Tensor:  # noqa: N802
        """The last two dimensions swapped."""
        return views.transpose(self, -2, -1)

    # Operators

    __add__, __radd__, __iadd__ = _operators(arithmetic._add)
    __sub__, __rsub__, __isub__ = _operators(arithmetic._sub)
    __mul__, __rmul__, __imul__ = _operators(arithmetic.mul)
    __truediv__, __rtruediv__, __itruediv__ = _operators(arithmetic._div)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(arithmetic.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(arithmetic.remainder)
    __pow__, __rpow__, __ipow__ = _operators(functions.pow)
    __and__, __rand__, __iand__ = _operators(logic.bitwise_and)
    __or__, __ror__, __ior__ = _operators(logic.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(logic.bitwise_xor)
    __matmul__, __rmatmul__ = _operator(linalg.matmul), _operator(linalg.matmul, reflected=True)
    __eq__, __ne__ = _operator(logic.eq), _operator(logic.ne)  # type: ignore[assignment]
    __lt__, __le__, __gt__, __ge__ = _operator(logic.lt), _operator(logic.le), _operator(logic.gt), _operator(logic.ge)
    __neg__, __pos__, __abs__, __invert__ = arithmetic.neg, convert.clone, arithmetic.abs, logic.bitwise_not
    __getitem__, __setitem__ = index.getitem, index.setitem

    # Functions as methods

    elu, elu_grad, identity = activations.elu, activations.elu_grad, activations.identity
    leaky_relu, relu, relu6, sigmoid = activations.leaky_relu, activations.relu, activations.relu6, activations.sigmoid
    step, tanh = activations.step, activations.tanh
    abs, add, addcdiv, addcmul = arithmetic.abs, arithmetic.add, arithmetic.addcdiv, arithmetic.addcmul
    ceil, clamp, clip, clamp_max = arithmetic.ceil, arithmetic.clamp, arithmetic.clamp, arithmetic.clamp_max
    clamp_min, div, floor = arithmetic.clamp_min, arithmetic.div, arithmetic.floor
    floor_divide, fmod, lerp, maximum = arithmetic.floor_divide, arithmetic.fmod, arithmetic.lerp, arithmetic.maximum
    minimum, mul, neg, remainder = arithmetic.minimum, arithmetic.mul, arithmetic.neg, arithmetic.remainder
    round, sign, sub, trunc = arithmetic.round, arithmetic.sign, arithmetic.sub, arithmetic.trunc
    repeat, diag, diag_embed, flip = arrange.repeat, arrange.diag, arrange.diag_embed, arrange.flip
    repeat_interleave, roll, tril, triu = arrange.repeat_interleave, arrange.roll, arrange.tril, arrange.triu
    diff, tile, trace = arrange.diff, arrange.tile, arrange.trace
    to, clone = convert.to, convert.clone
    new_full, new_ones, new_tensor = creation.new_full, creation.new_ones, creation.new_tensor
    new_zeros, new_empty = creation.new_zeros, creation.new_zeros
    atan, atan2, cos, erf, exp = functions.atan, functions.atan2, functions.cos, functions.erf, functions.exp
    expm1, log, log10, log1p, log2 = functions.expm1, functions.log, functions.log10, functions.log1p, functions.log2
    pow, reciprocal, rsqrt, sin = functions.pow, functions.reciprocal, functions.rsqrt, functions.sin
    sqrt, square, tan = functions.sqrt, functions.square, functions.tan
    acos, asin, cosh, logit, sinh = functions.acos, functions.asin, functions.cosh, functions.logit, functions.sinh
    index_add, index_select, scatter = gather.index_add, gather.index_select, gather.scatter
    scatter_add, gather = gather.scatter_add, gather.gather
    masked_select, nonzero, addmm = index.masked_select, index.nonzero, linalg.addmm
    bmm, dot, matmul, mm, mv, outer = linalg.bmm, linalg.dot, linalg.matmul, linalg.mm, linalg.mv, linalg.outer
    allclose, bitwise_and, bitwise_not = logic.allclose, logic.bitwise_and, logic.bitwise_not
    bitwise_or, bitwise_xor, eq, equal, ge = logic.bitwise_or, logic.bitwise_xor, logic.eq, logic.equal, logic.ge
    gt, isclose, isfinite, isinf, isnan = logic.gt, logic.isclose, logic.isfinite, logic.isinf, logic.isnan
    le, logical_and, logical_not, logical_or = logic.le, logic.logical_and, logic.logical_not, logic.logical_or
    logical_xor, lt, masked_fill, nan_to_num = logic.logical_xor, logic.lt, logic.masked_fill, logic.nan_to_num
    ne = logic.ne
    argmax, argmin, argsort, max, min = order.argmax, order.argmin, order.argsort, order.max, order.min
    median, sort, topk = order.median, order.sort, order.topk
    bernoulli_, normal_, uniform_, bernoulli = random.bernoulli_, random.normal_, random.uniform_, random.bernoulli
    exponential_, multinomial, random_ = random.exponential_, random.multinomial, random.random_
    sum_to_size, all, amax, amin, any = reduce.sum_to_size, reduce.all, reduce.amax, reduce.amin, reduce.any
    logsumexp, mean, norm, prod, std = reduce.logsumexp, reduce.mean, reduce.norm, reduce.prod, reduce.std
    count_nonzero, sum, var = reduce.count_nonzero, reduce.sum, reduce.var
    cumprod, cumsum = scan.cumprod, scan.cumsum
    log_softmax, softmax = softmax.log_softmax, softmax.softmax
    contiguous, expand, view, chunk, diagonal = views.contiguous, views.expand, views.view, views.chunk, views.diagonal
    flatten, movedim, narrow, permute = views.flatten, views.movedim, views.narrow, views.permute
    reshape, select, squeeze, t = views.reshape, views.select, views.squeeze, views.t
    transpose, unbind, unflatten, unsqueeze = views.transpose, views.unbind, views.unflatten, views.unsqueeze
    broadcast_to, swapaxes, nelement, ndimension = views.expand, views.transpose, numel, dim

    copy_, fill_, fill_diagonal_, zero_ = write.copy_, write.fill_, write.fill_diagonal_, write.zero_
    squeeze_, unsqueeze_ = view_in_place(squeeze), view_in_place(unsqueeze)
    t_, transpose_ = view_in_place(t), view_in_place(transpose)
    abs_, add_, addcdiv_, addcmul_ = in_place(abs), in_place(add), in_place(addcdiv), in_place(addcmul)
    ceil_, clamp_, clip_, clamp_max_ = in_place(ceil), in_place(clamp), in_place(clip), in_place(clamp_max)
    clamp_min_, cos_, cumprod_, cumsum_ = in_place(clamp_min), in_place(cos), in_place(cumprod), in_place(cumsum)
    div_, erf_, exp_, expm1_, floor_ = in_place(div), in_place(erf), in_place(exp), in_place(expm1), in_place(floor)
    floor_divide_, index_add_, lerp_, log_ = in_place(floor_divide), in_place(index_add), in_place(lerp), in_place(log)
    log10_, log1p_, log2_, logical_and_ = in_place(log10), in_place(log1p), in_place(log2), in_place(logical_and)
    logical_not_, logical_or_, masked_fill_ = in_place(logical_not), in_place(logical_or), in_place(masked_fill)
    mul_, nan_to_num_, neg_, pow_ = in_place(mul), in_place(nan_to_num), in_place(neg), in_place(pow)
    reciprocal_, relu_, remainder_, round_ = in_place(reciprocal), in_place(relu), in_place(remainder), in_place(round)
    rsqrt_, scatter_, scatter_add_ = in_place(rsqrt), in_place(scatter), in_place(scatter_add)
    sigmoid_, sign_, sin_, sqrt_ = in_place(sigmoid), in_place(sign), in_place(sin), in_place(sqrt)
    square_, sub_, tanh_, tril_, triu_ = in_place(square), in_place(sub), in_place(tanh), in_place(tril), in_place(triu)
    trunc_, fmod_, tan_, atan_, addmm_ = in_place(trunc), in_place(fmod), in_place(tan), in_place(atan), in_place(addmm)
    eq_, ne_, lt_, le_, gt_, ge_ = in_place(eq), in_place(ne), in_place(lt), in_place(le), in_place(gt), in_place(ge)
    bitwise_and_, bitwise_or_, bitwise_xor_, bitwise_not_ = __iand__, __ior__, __ixor__, in_place(bitwise_not)
    logical_xor_ = in_place(logical_xor)

    # Last, because these hide the built-in types in the class body.
    float, double, half = _caster(dtypes.float32), _caster(dtypes.float64), _caster(dtypes.float16)
    long, int, byte, bool = _caster(dtypes.int64), _caster(dtypes.int32), _caster(dtypes.uint8), _caster(dtypes.bool_)


TensorBase.public_class = Tensor

FloatTensor, DoubleTensor = creation.Constructor(dtypes.float32), creation.Constructor(dtypes.float64)
LongTensor, IntTensor = creation.Constructor(dtypes.int64), creation.Constructor(dtypes.int32)
ByteTensor, BoolTensor = creation.Constructor(dtypes.uint8), creation.Constructor(dtypes.bool_)
