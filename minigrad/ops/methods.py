"""The functions of `minigrad.ops` as the operators and methods of a tensor, one to a line."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from minigrad.core import dtypes
from minigrad.core.dtypes import DType
from minigrad.core.tracebacks import shorten
from minigrad.ops import convert, creation, random, tensor_types
from minigrad.ops.indexing import counting, gather, index
from minigrad.ops.linalg import cross, products, solvers
from minigrad.ops.pointwise import activations, arithmetic, functions, logic
from minigrad.ops.reductions import distances, order, reduce, scan, softmax, statistics
from minigrad.ops.shape import arrange, views, write
from minigrad.ops.shape.write import in_place, view_in_place
from minigrad.tape.base import TensorBase
from minigrad.tape.operands import NUMBERS

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

Method = Callable[..., "Tensor"]
Operator = Callable[["Tensor", Any], "Tensor"]

_OPERANDS = (TensorBase, np.ndarray, complex, *NUMBERS)  # Complex too, so that it gets a clear error.


def _operator(function: Method, reflected: bool = False) -> Operator:
    def method(self: Tensor, other: Any) -> Any:
        try:
            if not isinstance(other, _OPERANDS):
                return NotImplemented
            return function(other, self) if reflected else function(self, other)
        except Exception as error:
            shorten(error)
            raise

    return method


def _operators(function: Method) -> tuple[Operator, ...]:
    """`x + y`, `y + x` and `x += y`."""
    return _operator(function), _operator(function, reflected=True), in_place(function)


def _caster(dtype: DType) -> Callable[[Tensor], Tensor]:
    def cast(self: Tensor) -> Tensor:
        return convert.convert(self, dtype=dtypes.as_dtype(dtype))

    cast.__doc__ = f"This tensor as {dtype}."
    return cast


class TensorMethods(TensorBase):
    """A table of names. `Tensor` adds the few methods that are not a function of `minigrad.ops`."""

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
    __lshift__, __rlshift__, __ilshift__ = _operators(logic.bitwise_left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(logic.bitwise_right_shift)
    __matmul__ = _operator(products.matmul)
    __rmatmul__ = _operator(products.matmul, reflected=True)
    __eq__: ClassVar[Operator] = _operator(logic.eq)  # type: ignore[assignment]
    __hash__ = TensorBase.__hash__  # Defining __eq__ would remove it.
    __ne__: ClassVar[Operator] = _operator(logic.ne)  # type: ignore[assignment]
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
    divide = arithmetic.div
    multiply = arithmetic.mul
    subtract = arithmetic.sub
    true_divide = arithmetic.div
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
    atanh = functions.atanh
    cos = functions.cos
    cosh = functions.cosh
    erf = functions.erf
    erfinv = functions.erfinv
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
    bitwise_left_shift = logic.bitwise_left_shift
    bitwise_not = logic.bitwise_not
    bitwise_or = logic.bitwise_or
    bitwise_right_shift = logic.bitwise_right_shift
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
    ravel = views.ravel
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
    cuda = tensor_types.cuda
    get_device = tensor_types.get_device
    is_cuda = property(tensor_types.is_cuda)
    is_sparse = False
    pin_memory = tensor_types.pin_memory
    resize_ = tensor_types.resize_
    resize_as_ = tensor_types.resize_as_
    share_memory_ = tensor_types.share_memory_
    to = convert.to
    type = tensor_types.type
    type_as = tensor_types.type_as

    # New tensors like this one
    new = tensor_types.new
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
    index_copy = gather.index_copy
    index_fill = gather.index_fill
    index_select = gather.index_select
    scatter = gather.scatter
    scatter_add = gather.scatter_add
    take_along_dim = gather.take_along_dim
    unfold = gather.unfold
    gather = gather.gather

    # Counting
    bincount = counting.bincount
    histc = counting.histc
    histogram = counting.histogram
    unique = counting.unique
    unique_consecutive = counting.unique_consecutive

    # Matrix products
    addmm = products.addmm
    baddbmm = products.baddbmm
    bmm = products.bmm
    cross = cross.cross
    dot = products.dot
    matmul = products.matmul
    mm = products.mm
    mv = products.mv
    outer = products.outer

    # Inverses and determinants
    det = solvers.det
    inverse = solvers.inverse
    logdet = solvers.logdet
    slogdet = solvers.slogdet

    # Reductions
    all = reduce.all
    amax = reduce.amax
    amin = reduce.amin
    any = reduce.any
    count_nonzero = reduce.count_nonzero
    dist = distances.dist
    logaddexp = statistics.logaddexp
    logsumexp = reduce.logsumexp
    mean = reduce.mean
    norm = reduce.norm
    prod = reduce.prod
    quantile = statistics.quantile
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
    bitwise_left_shift_ = __ilshift__
    bitwise_not_ = in_place(bitwise_not)
    bitwise_or_ = __ior__
    bitwise_right_shift_ = __irshift__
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
    erfinv_ = in_place(erfinv)
    exp_ = in_place(exp)
    expm1_ = in_place(expm1)
    floor_ = in_place(floor)
    floor_divide_ = in_place(floor_divide)
    fmod_ = in_place(fmod)
    ge_ = in_place(ge)
    gt_ = in_place(gt)
    index_add_ = in_place(index_add)
    index_copy_ = in_place(index_copy)
    index_fill_ = in_place(index_fill)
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
    char = _caster(dtypes.int8)
    short = _caster(dtypes.int16)
    half = _caster(dtypes.float16)
    int = _caster(dtypes.int32)
    long = _caster(dtypes.int64)
