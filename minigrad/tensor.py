"""Tensor: PyTorch's names for the functions in `minigrad.ops`. Its state is in `minigrad.tape.base`."""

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
from minigrad.ops.linalg import products
from minigrad.ops.pointwise import activations, arithmetic, functions, logic
from minigrad.ops.reductions import order, reduce, scan, softmax
from minigrad.ops.shape import arrange, views, write
from minigrad.ops.shape.write import in_place, view_in_place
from minigrad.tape import backward
from minigrad.tape.base import Cell, Size, TensorBase
from minigrad.tape.node import Edge, set_grad_owner
from minigrad.tape.operands import NUMBERS

Method = Callable[..., "Tensor"]

_OPERANDS = (TensorBase, np.ndarray, complex, *NUMBERS)  # Complex too, so that it gets a clear error.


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
        """Begin life with the cell and the layout of `other`."""
        self._cell = other._cell
        self._layout = other._layout
        self._born = next(clock)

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
        notes = []
        if self.ndim > 1 and not self.numel():
            notes.append(f"size={self.shape}")
        if self.device != "gl":
            notes.append(f"device={self.device.type!r}")
        if self.dtype not in (dtypes.float32, dtypes.int64, dtypes.bool_):
            notes.append(f"dtype={self.dtype}")
        if self.requires_grad:
            notes.append("requires_grad=True" if self.is_leaf else f"grad_fn={self.grad_fn}")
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
    __matmul__ = _operator(products.matmul)
    __rmatmul__ = _operator(products.matmul, reflected=True)
    __eq__ = _operator(logic.eq)  # type: ignore[assignment]
    __ne__ = _operator(logic.ne)  # type: ignore[assignment]
    __lt__ = _operator(logic.lt)
    __le__ = _operator(logic.le)
    __gt__ = _operator(logic.gt)
    __ge__ = _operator(logic.ge)
    __neg__ = arithmetic.neg
    __pos__ = convert.clone
    __abs__ = arithmetic.abs
    __invert__ = logic.bitwise_not
    __getitem__ = index.getitem
    __setitem__ = index.setitem

    # Functions as methods. One that has the name of its module comes last, because it hides that module.

    # Activations
    elu = activations.elu
    elu_grad = activations.elu_grad
    identity = activations.identity
    leaky_relu = activations.leaky_relu
    relu = activations.relu
    relu6 = activations.relu6
    sigmoid = activations.sigmoid
    step = activations.step
    tanh = activations.tanh

    # Arithmetic
    abs = arithmetic.abs
    add = arithmetic.add
    addcdiv = arithmetic.addcdiv
    addcmul = arithmetic.addcmul
    ceil = arithmetic.ceil
    clamp = arithmetic.clamp
    clamp_max = arithmetic.clamp_max
    clamp_min = arithmetic.clamp_min
    clip = arithmetic.clamp
    div = arithmetic.div
    floor = arithmetic.floor
    floor_divide = arithmetic.floor_divide
    fmod = arithmetic.fmod
    lerp = arithmetic.lerp
    maximum = arithmetic.maximum
    minimum = arithmetic.minimum
    mul = arithmetic.mul
    neg = arithmetic.neg
    remainder = arithmetic.remainder
    round = arithmetic.round
    sign = arithmetic.sign
    sub = arithmetic.sub
    trunc = arithmetic.trunc

    # Powers, logarithms and angles
    acos = functions.acos
    asin = functions.asin
    atan = functions.atan
    atan2 = functions.atan2
    cos = functions.cos
    cosh = functions.cosh
    erf = functions.erf
    exp = functions.exp
    expm1 = functions.expm1
    log = functions.log
    log10 = functions.log10
    log1p = functions.log1p
    log2 = functions.log2
    logit = functions.logit
    pow = functions.pow
    reciprocal = functions.reciprocal
    rsqrt = functions.rsqrt
    sin = functions.sin
    sinh = functions.sinh
    sqrt = functions.sqrt
    square = functions.square
    tan = functions.tan

    # Comparisons and logic
    allclose = logic.allclose
    bitwise_and = logic.bitwise_and
    bitwise_not = logic.bitwise_not
    bitwise_or = logic.bitwise_or
    bitwise_xor = logic.bitwise_xor
    eq = logic.eq
    equal = logic.equal
    ge = logic.ge
    gt = logic.gt
    isclose = logic.isclose
    isfinite = logic.isfinite
    isinf = logic.isinf
    isnan = logic.isnan
    le = logic.le
    logical_and = logic.logical_and
    logical_not = logic.logical_not
    logical_or = logic.logical_or
    logical_xor = logic.logical_xor
    lt = logic.lt
    masked_fill = logic.masked_fill
    nan_to_num = logic.nan_to_num
    ne = logic.ne

    # Views
    broadcast_to = views.expand
    chunk = views.chunk
    contiguous = views.contiguous
    diagonal = views.diagonal
    expand = views.expand
    flatten = views.flatten
    movedim = views.movedim
    narrow = views.narrow
    permute = views.permute
    reshape = views.reshape
    select = views.select
    squeeze = views.squeeze
    swapaxes = views.transpose
    t = views.t
    transpose = views.transpose
    unbind = views.unbind
    unflatten = views.unflatten
    unsqueeze = views.unsqueeze
    view = views.view

    # Rearranging copies
    diag = arrange.diag
    diag_embed = arrange.diag_embed
    diff = arrange.diff
    flip = arrange.flip
    repeat = arrange.repeat
    repeat_interleave = arrange.repeat_interleave
    roll = arrange.roll
    tile = arrange.tile
    trace = arrange.trace
    tril = arrange.tril
    triu = arrange.triu

    # Conversion
    clone = convert.clone
    to = convert.to

    # New tensors like this one
    new_empty = creation.new_zeros
    new_full = creation.new_full
    new_ones = creation.new_ones
    new_tensor = creation.new_tensor
    new_zeros = creation.new_zeros

    # Masks
    masked_select = index.masked_select
    nonzero = index.nonzero

    # Gathering and scattering
    index_add = gather.index_add
    index_select = gather.index_select
    scatter = gather.scatter
    scatter_add = gather.scatter_add
    gather = gather.gather

    # Matrix products
    addmm = products.addmm
    bmm = products.bmm
    dot = products.dot
    matmul = products.matmul
    mm = products.mm
    mv = products.mv
    outer = products.outer

    # Reductions
    all = reduce.all
    amax = reduce.amax
    amin = reduce.amin
    any = reduce.any
    count_nonzero = reduce.count_nonzero
    logsumexp = reduce.logsumexp
    mean = reduce.mean
    norm = reduce.norm
    prod = reduce.prod
    std = reduce.std
    sum = reduce.sum
    sum_to_size = reduce.sum_to_size
    var = reduce.var

    # Extremes and sorting
    argmax = order.argmax
    argmin = order.argmin
    argsort = order.argsort
    max = order.max
    median = order.median
    min = order.min
    sort = order.sort
    topk = order.topk

    # Running totals
    cumprod = scan.cumprod
    cumsum = scan.cumsum

    # Softmax
    log_softmax = softmax.log_softmax
    softmax = softmax.softmax

    # Random numbers
    bernoulli = random.bernoulli
    bernoulli_ = random.bernoulli_
    exponential_ = random.exponential_
    multinomial = random.multinomial
    normal_ = random.normal_
    random_ = random.random_
    uniform_ = random.uniform_

    # Other names
    ndimension = dim
    nelement = numel

    # Writes
    copy_ = write.copy_
    fill_ = write.fill_
    fill_diagonal_ = write.fill_diagonal_
    zero_ = write.zero_

    # Views in place
    squeeze_ = view_in_place(squeeze)
    t_ = view_in_place(t)
    transpose_ = view_in_place(transpose)
    unsqueeze_ = view_in_place(unsqueeze)

    # Functions in place
    abs_ = in_place(abs)
    add_ = in_place(add)
    addcdiv_ = in_place(addcdiv)
    addcmul_ = in_place(addcmul)
    addmm_ = in_place(addmm)
    atan_ = in_place(atan)
    bitwise_and_ = __iand__
    bitwise_not_ = in_place(bitwise_not)
    bitwise_or_ = __ior__
    bitwise_xor_ = __ixor__
    ceil_ = in_place(ceil)
    clamp_ = in_place(clamp)
    clamp_max_ = in_place(clamp_max)
    clamp_min_ = in_place(clamp_min)
    clip_ = in_place(clip)
    cos_ = in_place(cos)
    cumprod_ = in_place(cumprod)
    cumsum_ = in_place(cumsum)
    div_ = in_place(div)
    eq_ = in_place(eq)
    erf_ = in_place(erf)
    exp_ = in_place(exp)
    expm1_ = in_place(expm1)
    floor_ = in_place(floor)
    floor_divide_ = in_place(floor_divide)
    fmod_ = in_place(fmod)
    ge_ = in_place(ge)
    gt_ = in_place(gt)
    index_add_ = in_place(index_add)
    le_ = in_place(le)
    lerp_ = in_place(lerp)
    log10_ = in_place(log10)
    log1p_ = in_place(log1p)
    log2_ = in_place(log2)
    log_ = in_place(log)
    logical_and_ = in_place(logical_and)
    logical_not_ = in_place(logical_not)
    logical_or_ = in_place(logical_or)
    logical_xor_ = in_place(logical_xor)
    lt_ = in_place(lt)
    masked_fill_ = in_place(masked_fill)
    mul_ = in_place(mul)
    nan_to_num_ = in_place(nan_to_num)
    ne_ = in_place(ne)
    neg_ = in_place(neg)
    pow_ = in_place(pow)
    reciprocal_ = in_place(reciprocal)
    relu_ = in_place(relu)
    remainder_ = in_place(remainder)
    round_ = in_place(round)
    rsqrt_ = in_place(rsqrt)
    scatter_ = in_place(scatter)
    scatter_add_ = in_place(scatter_add)
    sigmoid_ = in_place(sigmoid)
    sign_ = in_place(sign)
    sin_ = in_place(sin)
    sqrt_ = in_place(sqrt)
    square_ = in_place(square)
    sub_ = in_place(sub)
    tan_ = in_place(tan)
    tanh_ = in_place(tanh)
    tril_ = in_place(tril)
    triu_ = in_place(triu)
    trunc_ = in_place(trunc)

    # Casts come last, because they hide the built-in types in the class body.
    bool = _caster(dtypes.bool_)
    byte = _caster(dtypes.uint8)
    double = _caster(dtypes.float64)
    float = _caster(dtypes.float32)
    half = _caster(dtypes.float16)
    int = _caster(dtypes.int32)
    long = _caster(dtypes.int64)


TensorBase.public_class = Tensor

BoolTensor = creation.Constructor(dtypes.bool_)
ByteTensor = creation.Constructor(dtypes.uint8)
DoubleTensor = creation.Constructor(dtypes.float64)
FloatTensor = creation.Constructor(dtypes.float32)
IntTensor = creation.Constructor(dtypes.int32)
LongTensor = creation.Constructor(dtypes.int64)
