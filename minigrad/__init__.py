"""minigrad: a small autograd framework whose forward and gradient kernels are OpenGL shaders."""

from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from numpy import finfo, iinfo

from minigrad.tensor import Tensor  # isort: skip
from minigrad import autograd, distributed, gl, nn, optim, utils
from minigrad.absent import MissingDType as _MissingDType
from minigrad.autograd.modes import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from minigrad.compat.neighbours import greet_einops as _greet_einops
from minigrad.compat.paths import add_import_paths as _add_import_paths
from minigrad.compiler.compiled import compile
from minigrad.core.backend import Backend, register_backend
from minigrad.core.device import device, get_default_device, set_default_device
from minigrad.core.dtypes import bool_ as bool
from minigrad.core.dtypes import float16, float32, float64, int8, int16, int32, int64, uint8
from minigrad.core.op import Op
from minigrad.core.registry import get_kernel, get_op, list_kernels, list_ops, register_kernel
from minigrad.core.state import settings
from minigrad.declare import elementwise, reduction, shader
from minigrad.kernels import kernel
from minigrad.lazy import load_on_first_use as _load_on_first_use
from minigrad.moved import keep_old_names as _keep_old_names
from minigrad.ops.convert import MemoryFormat as memory_format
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
    tril_indices,
    triu_indices,
    zeros,
    zeros_like,
)
from minigrad.ops.creation import zeros as empty
from minigrad.ops.creation import zeros_like as empty_like
from minigrad.ops.indexing.counting import bincount, histc, histogram, unique, unique_consecutive
from minigrad.ops.indexing.gather import (
    gather,
    index_add,
    index_copy,
    index_fill,
    index_select,
    scatter,
    scatter_add,
    take_along_dim,
)
from minigrad.ops.indexing.index import masked_select, nonzero
from minigrad.ops.indexing.search import bucketize, searchsorted
from minigrad.ops.linalg.cross import cross
from minigrad.ops.linalg.einsum import einsum
from minigrad.ops.linalg.products import addmm, baddbmm, bmm, dot, matmul, mm, mv, outer, tensordot
from minigrad.ops.linalg.solvers import det, inverse, logdet, slogdet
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
    atanh,
    cos,
    cosh,
    erf,
    erfinv,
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
    initial_seed,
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
from minigrad.ops.reductions.distances import cdist, dist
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
from minigrad.ops.reductions.statistics import logaddexp, quantile, std_mean, trapezoid, var_mean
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
    broadcast_shapes,
    broadcast_tensors,
    chunk,
    diagonal,
    flatten,
    movedim,
    narrow,
    numel,
    permute,
    ravel,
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
from minigrad.ops.tensor_types import get_default_dtype, set_default_dtype, set_default_tensor_type
from minigrad.plugins import load_plugins as _load_plugins
from minigrad.printing import set_printoptions
from minigrad.profiler import profile
from minigrad.tape.base import Size, is_tensor
from minigrad.tensor import (
    BoolTensor,
    ByteTensor,
    CharTensor,
    DoubleTensor,
    FloatTensor,
    HalfTensor,
    IntTensor,
    LongTensor,
    ShortTensor,
)

if TYPE_CHECKING:
    from minigrad import accelerator, amp, backends, cuda, distributions, jit, linalg, testing
    from minigrad import vision as vision
    from minigrad.amp import GradScaler, autocast
    from minigrad.checkpoint import load, save
    from minigrad.compat.hints import (
        get_num_threads,
        set_float32_matmul_precision,
        set_num_interop_threads,
        set_num_threads,
        use_deterministic_algorithms,
    )
    from minigrad.compat.mode import install_as_torch
    from minigrad.core.dtypes import DType as dtype
    from minigrad.utils.dlpack import from_dlpack
else:
    from numpy import dtype  # isinstance takes no generic alias.

__version__ = "0.2.0"

float, double, half, long, int, short = float32, float64, float16, int64, int32, int16
bfloat16 = _MissingDType("bfloat16")
channels_last = memory_format.channels_last
contiguous_format = memory_format.contiguous_format
preserve_format = memory_format.preserve_format
arccos, arcsin, arctan, arctan2 = acos, asin, atan, atan2
divide, multiply, subtract, true_divide, moveaxis, trapz = div, mul, sub, div, movedim, trapezoid

# fmt: off
__all__ = [  # noqa: RUF022
    # Packages. `vision` needs Pillow, so `import *` leaves it out.
    "accelerator", "amp", "autograd", "backends", "cuda", "distributed", "distributions", "gl", "jit", "linalg", "nn",
    "optim", "testing", "utils",
    # Types and constants
    "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor", "HalfTensor", "IntTensor", "LongTensor",
    "ShortTensor", "Size", "Tensor", "bfloat16", "bool", "channels_last", "contiguous_format", "double", "dtype", "e",
    "finfo", "float", "float16", "float32", "float64", "half", "iinfo", "inf", "int", "int16", "int32", "int64", "int8",
    "is_tensor", "long", "memory_format", "nan", "pi", "preserve_format", "short", "uint8",
    # Modes, devices and tools
    "GradScaler", "autocast", "compile", "device", "enable_grad", "get_default_device", "get_default_dtype",
    "get_num_threads", "inference_mode", "install_as_torch", "is_grad_enabled", "load", "no_grad", "profile", "save",
    "set_default_device", "set_default_dtype", "set_default_tensor_type", "set_float32_matmul_precision",
    "set_grad_enabled", "set_num_interop_threads", "set_num_threads", "set_printoptions", "settings",
    "use_deterministic_algorithms",
    # Extending
    "Backend", "Op", "elementwise", "get_kernel", "get_op", "kernel", "list_kernels", "list_ops", "reduction",
    "register_backend", "register_kernel", "shader",
    # Functions
    "Generator", "abs", "acos", "add", "addcdiv", "addcmul", "addmm", "all", "allclose", "amax", "amin", "any",
    "arange", "arccos", "arcsin", "arctan", "arctan2", "argmax", "argmin", "argsort", "as_tensor", "asin", "atan",
    "atan2", "atanh", "baddbmm", "bernoulli", "bincount", "bitwise_and", "bitwise_left_shift", "bitwise_not",
    "bitwise_or", "bitwise_right_shift", "bitwise_xor", "bmm", "broadcast_shapes", "broadcast_tensors", "broadcast_to",
    "bucketize", "cat", "cdist", "ceil", "chunk", "clamp", "clamp_max", "clamp_min", "clip", "clone", "concat",
    "concatenate", "cos", "cosh", "count_nonzero", "cross", "cumprod", "cumsum", "det", "diag", "diag_embed",
    "diagonal", "diff", "dist", "div", "divide", "dot", "einsum", "elu", "elu_grad", "empty", "empty_like", "eq",
    "equal", "erf", "erfinv", "exp", "expm1", "eye", "flatten", "flip", "floor", "floor_divide", "fmod", "from_dlpack",
    "from_numpy", "full", "full_like", "gather", "ge", "get_rng_state", "gt", "histc", "histogram", "hstack",
    "identity", "index_add", "index_copy", "index_fill", "index_select", "initial_seed", "inverse", "is_floating_point",
    "isclose", "isfinite", "isinf", "isnan", "le", "leaky_relu", "lerp", "linspace", "log", "log10", "log1p", "log2",
    "log_softmax", "logaddexp", "logdet", "logical_and", "logical_not", "logical_or", "logical_xor", "logit",
    "logspace", "logsumexp", "lt", "manual_seed", "masked_fill", "masked_select", "matmul", "max", "maximum", "mean",
    "median", "meshgrid", "min", "minimum", "mm", "moveaxis", "movedim", "mul", "multinomial", "multiply", "mv",
    "nan_to_num", "narrow", "ne", "neg", "nonzero", "norm", "normal", "numel", "ones", "ones_like", "outer", "permute",
    "pow", "prod", "quantile", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like", "randperm",
    "ravel", "reciprocal", "relu", "relu6", "remainder", "repeat_interleave", "reshape", "roll", "round", "rsqrt",
    "scatter", "scatter_add", "searchsorted", "select", "set_rng_state", "sigmoid", "sign", "sin", "sinh", "slogdet",
    "softmax", "sort", "split", "sqrt", "square", "squeeze", "stack", "std", "std_mean", "step", "sub", "subtract",
    "sum", "swapaxes", "t", "take_along_dim", "tan", "tanh", "tensor", "tensordot", "tile", "topk", "trace",
    "transpose", "trapezoid", "trapz", "tril", "tril_indices", "triu", "triu_indices", "true_divide", "trunc", "unbind",
    "unflatten", "unique", "unique_consecutive", "unsqueeze", "var", "var_mean", "vstack", "where", "zeros",
    "zeros_like",
]
# fmt: on

_load_on_first_use(__name__, "compat.hints", "amp", "checkpoint", "utils.dlpack", "compat.mode")
_add_import_paths()
_greet_einops()
_keep_old_names()
_load_plugins()
