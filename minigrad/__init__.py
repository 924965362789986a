"""minigrad: a small autograd framework whose forward and gradient kernels are OpenGL shaders."""

from math import e, inf, nan, pi

from numpy import finfo, iinfo

from minigrad.tensor import BoolTensor, ByteTensor, DoubleTensor, FloatTensor, IntTensor, LongTensor, Tensor  # isort: skip
from minigrad import autograd, cuda, distributed, gl, linalg, nn, optim, testing, utils
from minigrad.autograd.modes import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from minigrad.checkpoint import load, save
from minigrad.compiler.compiled import compile
from minigrad.core.backend import Backend, register_backend
from minigrad.core.device import device, get_default_device, set_default_device
from minigrad.core.dtypes import DType as dtype
from minigrad.core.dtypes import bool_ as bool
from minigrad.core.dtypes import float16, float32, float64, int8, int16, int32, int64, uint8
from minigrad.core.op import Op
from minigrad.core.registry import get_kernel, get_op, list_kernels, list_ops, register_kernel
from minigrad.core.state import settings
from minigrad.declare import elementwise, reduction, shader
from minigrad.kernels import kernel
from minigrad.moved import keep_old_paths as _keep_old_paths
from minigrad.ops.convert import clone, is_floating_point
from minigrad.ops.creation import (
    arange,
    as_tensor,
    eye,
    from_numpy,
    full,
    full_like,
    linspace,
    logspace,
    meshgrid,
    ones,
    ones_like,
    tensor,
    zeros,
    zeros_like,
)
from minigrad.ops.creation import zeros as empty
from minigrad.ops.creation import zeros_like as empty_like
from minigrad.ops.indexing.gather import gather, index_add, index_select, scatter, scatter_add
from minigrad.ops.indexing.index import masked_select, nonzero
from minigrad.ops.linalg.cross import cross
from minigrad.ops.linalg.einsum import einsum
from minigrad.ops.linalg.products import addmm, bmm, dot, matmul, mm, mv, outer
from minigrad.ops.pointwise.activations import elu, elu_grad, identity, leaky_relu, relu, relu6, sigmoid, step, tanh
from minigrad.ops.pointwise.arithmetic import (
    abs,
    add,
    addcdiv,
    addcmul,
    ceil,
    clamp,
    clamp_max,
    clamp_min,
    div,
    floor,
    floor_divide,
    fmod,
    lerp,
    maximum,
    minimum,
    mul,
    neg,
    remainder,
    round,
    sign,
    sub,
    trunc,
)
from minigrad.ops.pointwise.arithmetic import clamp as clip
from minigrad.ops.pointwise.functions import (
    acos,
    asin,
    atan,
    atan2,
    cos,
    cosh,
    erf,
    exp,
    expm1,
    log,
    log1p,
    log2,
    log10,
    logit,
    pow,
    reciprocal,
    rsqrt,
    sin,
    sinh,
    sqrt,
    square,
    tan,
)
from minigrad.ops.pointwise.logic import (
    allclose,
    bitwise_and,
    bitwise_left_shift,
    bitwise_not,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    eq,
    equal,
    ge,
    gt,
    isclose,
    isfinite,
    isinf,
    isnan,
    le,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    lt,
    masked_fill,
    nan_to_num,
    ne,
    where,
)
from minigrad.ops.random import (
    Generator,
    bernoulli,
    get_rng_state,
    manual_seed,
    multinomial,
    normal,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
    set_rng_state,
)
from minigrad.ops.reductions.distances import cdist
from minigrad.ops.reductions.order import argmax, argmin, argsort, max, median, min, sort, topk
from minigrad.ops.reductions.reduce import (
    all,
    amax,
    amin,
    any,
    count_nonzero,
    logsumexp,
    mean,
    norm,
    prod,
    std,
    sum,
    var,
)
from minigrad.ops.reductions.scan import cumprod, cumsum
from minigrad.ops.reductions.softmax import log_softmax, softmax
from minigrad.ops.shape.arrange import (
    diag,
    diag_embed,
    diff,
    flip,
    repeat_interleave,
    roll,
    tile,
    trace,
    tril,
    triu,
)
from minigrad.ops.shape.join import cat, hstack, stack, vstack
from minigrad.ops.shape.join import cat as concat
from minigrad.ops.shape.join import cat as concatenate
from minigrad.ops.shape.views import (
    chunk,
    diagonal,
    flatten,
    movedim,
    narrow,
    numel,
    permute,
    reshape,
    select,
    split,
    squeeze,
    t,
    transpose,
    unbind,
    unflatten,
    unsqueeze,
)
from minigrad.ops.shape.views import expand as broadcast_to
from minigrad.ops.shape.views import transpose as swapaxes
from minigrad.plugins import load_plugins as _load_plugins
from minigrad.profiler import profile
from minigrad.tape.base import Size, is_tensor

__version__ = "0.2.0"

float, double, half, long, int = float32, float64, float16, int64, int32

# fmt: off
__all__ = [  # noqa: RUF022
    # Packages
    "autograd", "cuda", "distributed", "gl", "linalg", "nn", "optim", "testing", "utils",
    # Types and constants
    "Tensor", "BoolTensor", "DoubleTensor", "FloatTensor", "LongTensor", "Size", "is_tensor", "dtype", "bool", "double",
    "float", "float16", "float32", "float64", "half", "int", "int8", "int16", "int32", "int64", "long", "uint8", "e",
    "inf", "nan", "pi", "ByteTensor", "IntTensor", "finfo", "iinfo",
    # Modes, devices and tools
    "enable_grad", "inference_mode", "is_grad_enabled", "no_grad", "set_grad_enabled", "device", "get_default_device",
    "set_default_device", "settings", "compile", "load", "profile", "save",
    # Extending
    "Backend", "Op", "elementwise", "get_kernel", "get_op", "kernel", "list_kernels", "list_ops", "reduction",
    "register_backend", "register_kernel", "shader",
    # Functions
    "Generator", "abs", "acos", "add", "addcdiv", "addcmul", "addmm", "all", "allclose", "amax", "amin", "any",
    "arange", "argmax", "argmin", "argsort", "as_tensor", "asin", "atan", "atan2", "bernoulli", "bitwise_and",
    "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "bmm", "broadcast_to",
    "cat", "cdist", "ceil", "chunk", "clamp", "clamp_max", "clamp_min", "clip", "clone", "concat", "concatenate", "cos",
    "cosh", "count_nonzero", "cross", "cumprod", "cumsum", "diag", "diag_embed", "diagonal", "diff", "div", "dot",
    "einsum", "elu", "elu_grad", "empty", "empty_like", "eq", "equal", "erf", "exp", "expm1", "eye", "flatten", "flip",
    "floor", "floor_divide", "fmod", "from_numpy", "full", "full_like", "gather", "ge", "get_rng_state", "gt", "hstack",
    "identity", "index_add", "index_select", "is_floating_point", "isclose", "isfinite", "isinf", "isnan", "le",
    "leaky_relu", "lerp", "linspace", "log", "log10", "log1p", "log2", "log_softmax", "logical_and", "logical_not",
    "logical_or", "logical_xor", "logit", "logspace", "logsumexp", "lt", "manual_seed", "masked_fill", "masked_select",
    "matmul", "max", "maximum", "mean", "median", "meshgrid", "min", "minimum", "mm", "movedim", "mul", "multinomial",
    "mv", "nan_to_num", "narrow", "ne", "neg", "nonzero", "norm", "normal", "numel", "ones", "ones_like", "outer",
    "permute", "pow", "prod", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like", "randperm",
    "reciprocal", "relu", "relu6", "remainder", "repeat_interleave", "reshape", "roll", "round", "rsqrt", "scatter",
    "scatter_add", "select", "set_rng_state", "sigmoid", "sign", "sin", "sinh", "softmax", "sort", "split", "sqrt",
    "square", "squeeze", "stack", "std", "step", "sub", "sum", "swapaxes", "t", "tan", "tanh", "tensor", "tile", "topk",
    "trace", "transpose", "tril", "triu", "trunc", "unbind", "unflatten", "unsqueeze", "var", "vstack", "where",
    "zeros", "zeros_like",
]
# fmt: on

_keep_old_paths()
_load_plugins()
