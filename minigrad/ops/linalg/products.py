"""Matrix products: the ops `matmul` and `linear`, their gradients, and the functions built on them.

Their GL kernels are in matmul_kernel.py.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import Array, float32, same_dtype
from minigrad.core.layout import Shape, broadcast
from minigrad.core.value import Value
from minigrad.declare import shader
from minigrad.ops.common import public, sample
from minigrad.ops.linalg.matmul_kernel import LinearKernel, MatmulKernel
from minigrad.ops.shape.join import in_runs_of_rows
from minigrad.tape.apply import apply
from minigrad.tape.base import is_tensor
from minigrad.tape.operands import as_operand

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


def _shape(a: Value, b: Value, transposed: str) -> Shape:
    batch = broadcast("matmul", a.shape[:-2], b.shape[:-2])
    rows = a.shape[-1] if transposed == "a" else a.shape[-2]
    columns = b.shape[-2] if transposed == "b" else b.shape[-1]
    return (*batch, rows, columns)


def _examples(rng: np.random.Generator) -> Sequence[tuple[Any, ...]]:
    cases = [
        ((3, 5), (5, 2), ""),
        ((2, 3), (4, 3), "b"),
        ((2, 3, 4), (3, 2), "a"),
        ((2, 1, 9, 8), (3, 8, 36), ""),
        ((2, 0), (0, 3), ""),
        ((2, 4100), (4100, 3), ""),
    ]
    return [(sample(rng, *a), sample(rng, *b), {"transposed": transposed}) for a, b, transposed in cases]


@shader(glsl=MatmulKernel(), shape=_shape, examples=_examples)
def _matmul(a: Array, b: Array, *, transposed: str = "") -> Array:
    """The product of matrices, or of broadcast batches of them. `transposed` names an operand to transpose first."""
    if transposed == "a":
        a = a.mT
    elif transposed == "b":
        b = b.mT
    return a @ b


def _product(a: Tensor, b: Tensor, transposed: str, shape: Shape | None = None) -> Tensor:
    """The op, summed over the batch dimensions that `shape` lacks."""
    product = apply(_matmul, [a, b], {"transposed": transposed})
    if shape is None or shape == product._layout.shape:
        return product
    return product.sum_to_size(shape)


# Each gradient has the layout of its input, so that the weight of a Linear gets its gradient without a copy.
@_matmul.gradient("a")
def _(grad: Tensor, b: Tensor, a_shape: Shape, transposed: str) -> Tensor:
    if transposed == "a":
        return _product(b, grad, "b", a_shape)  # b @ grad.T
    if transposed == "b":
        return _product(grad, b, "", a_shape)  # grad @ b
    return _product(grad, b, "b", a_shape)  # grad @ b.T


@_matmul.gradient("b")
def _(grad: Tensor, a: Tensor, b_shape: Shape, transposed: str) -> Tensor:
    if transposed == "b":
        return _product(grad, a, "a", b_shape)  # grad.T @ a
    if transposed == "a":
        return _product(a, grad, "", b_shape)  # a @ grad
    return _product(a, grad, "a", b_shape)  # a.T @ grad


@shader(
    glsl=LinearKernel(),
    shape=lambda x, weight, bias: (x.shape[0], weight.shape[0]),
    examples=lambda rng: [(sample(rng, 3, 5), sample(rng, n, 5), sample(rng, n)) for n in (2, 8)],
)
def _linear(x: Array, weight: Array, bias: Array) -> Array:
    """x @ weight.T + bias, for a matrix x."""
    return np.asarray(x @ weight.T + bias)


_linear.gradient("x")(lambda grad, weight: _product(grad, weight, ""))
_linear.gradient("weight")(lambda grad, x: _product(grad, x, "a"))
_linear.gradient("bias")(lambda grad: grad)


@public
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias."""
    if is_tensor(bias) and input.dtype is weight.dtype is bias.dtype is float32:
        input_shape, weight_shape = input._layout.shape, weight._layout.shape
        are_matrices = len(input_shape) == len(weight_shape) == 2
        if are_matrices and input_shape[1] == weight_shape[1] and bias._layout.shape == weight_shape[:1]:
            return apply(_linear, [input, weight, bias], {})
    product = matmul(input, weight.t())
    return product if bias is None else product + bias


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product, with broadcast batches. A vector counts as one row or one column."""
    a, b = as_operand("matmul", input), as_operand("matmul", other)
    left, right = a._layout.shape, b._layout.shape
    if not left or not right:
        raise RuntimeError(f"matmul: cannot multiply {left} by {right}: use * for a 0-d tensor")
    depth = right[-2] if len(right) > 1 else right[0]
    if left[-1] != depth:
        raise RuntimeError(f"matmul: cannot multiply {left} by {right}: the inner sizes {left[-1]} and {depth} differ")
    if not same_dtype(a.dtype, b.dtype):
        raise RuntimeError(f"matmul: cannot multiply {a.dtype} by {b.dtype}: convert one, for example with float()")
    if len(right) == 1:
        return matmul(a, b.unsqueeze(1)).squeeze(-1)
    if len(left) == 1:
        return matmul(a.unsqueeze(0), b).squeeze(-2)
    if a.dtype.kind != "f":
        return _integer_product(a, b)
    if len(left) > 2 or len(right) > 2:  # A shared matrix needs one tall product, and its gradient then needs no sum.
        batch = broadcast("matmul", left[:-2], right[:-2])
        if math.prod(right[:-2]) == 1:
            return _tall_product(a, b).reshape(*batch, left[-2], right[-1])
        if math.prod(left[:-2]) == 1 and right[-1] < left[-2]:
            return _tall_product(b.mT, a.mT).reshape(*batch, right[-1], left[-2]).mT.contiguous()
    if b._layout.strides[-2] < b._layout.strides[-1]:  # A transposed matrix, whose gradient should be one too.
        return _product(a, b.mT, "b")
    return _product(a, b, "")


def _tall_product(batch: Tensor, matrix: Tensor) -> Tensor:
    """All rows of a batch, times one matrix."""
    rows = batch.reshape(math.prod(batch.shape[:-1]), batch.shape[-1])
    return matmul(rows, matrix if matrix.ndim == 2 else matrix.reshape(matrix.shape[-2:]))


def _integer_product(a: Tensor, b: Tensor) -> Tensor:
    """The kernel is for floats, so this one is composed."""
    per_row = math.prod(broadcast("matmul", a.shape[:-2], b.shape[:-2]) + b.shape[-2:])
    return in_runs_of_rows(lambda rows: (rows.unsqueeze(-1) * b.unsqueeze(-3)).sum(-2).to(a.dtype), a, per_row)


def _of_ranks(op: str, a: Tensor, b: Tensor, ranks: tuple[int, int]) -> Tensor:
    if (a.ndim, b.ndim) != ranks or a.shape[:-2] != b.shape[:-2]:
        raise RuntimeError(f"{op}: got {a.shape} and {b.shape}: give {ranks[0]}-d and {ranks[1]}-d, or use matmul")
    return matmul(a, b)


@public
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    return _of_ranks("mm", input, mat2, (2, 2))


@public
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two equally long batches of matrices."""
    return _of_ranks("bmm", input, mat2, (3, 3))


@public
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    return _of_ranks("mv", input, vec, (2, 1))


@public
def dot(input: Tensor, other: Tensor) -> Tensor:
    """The inner product of two vectors."""
    return _of_ranks("dot", input, other, (1, 1))


@public
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The outer product of two vectors."""
    if (input.ndim, vec2.ndim) != (1, 1):
        raise RuntimeError(f"outer: got {input.shape} and {vec2.shape}: give two vectors")
    return input.unsqueeze(1) * vec2


@public
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * (mat1 @ mat2)."""
    product = mm(mat1, mat2) if alpha == 1 else alpha * mm(mat1, mat2)
    return product.add(input.expand(product.shape), alpha=beta) if beta else product


@public
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`addmm`, for batches of matrices."""
    if not input.is_floating_point() and (alpha % 1 or beta % 1):
        raise RuntimeError(f"baddbmm: the factors are {beta} and {alpha}, but the input is {input.dtype}: use float()")
    product = bmm(batch1, batch2) if alpha == 1 else alpha * bmm(batch1, batch2)
    return product.add(input.expand(product.shape), alpha=beta) if beta else product


@public
def tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Sequence[int]] = 2) -> Tensor:
    """Sum the products over the last `dims` dimensions of `a` and the first of `b`, or over two lists of them."""
    if isinstance(dims, int) and dims < 0:
        raise RuntimeError(f"tensordot: dims is {dims}: give 0 or more")
    first, second = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    count = len(first)
    left, right = a.movedim(first, range(-count, 0)), b.movedim(second, range(len(second)))
    kept_left, summed = left.shape[: a.ndim - count], left.shape[a.ndim - count :]
    if count != len(second) or summed != right.shape[:count]:
        raise RuntimeError(f"tensordot: the dims {dims} of {a.shape} and {b.shape} differ: give dims of equal sizes")
    kept_right = right.shape[count:]
    depth = math.prod(summed)
    product = left.reshape(math.prod(kept_left), depth) @ right.reshape(depth, math.prod(kept_right))
    return product.reshape(*kept_left, *kept_right)
