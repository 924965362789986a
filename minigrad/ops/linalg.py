"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.convert import as_operand
from minigrad.core.dtypes import Array
from minigrad.core.layout import Shape, broadcast
from minigrad.core.tape import apply
from minigrad.core.value import Value
from minigrad.declare import shader
from minigrad.gl.matmul import MatmulKernel
from minigrad.ops.common import public, sample
from minigrad.ops.convert import as_checked

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


def _shape(a: Value, b: Value, transposed: bool) -> Shape:
    return (*broadcast("matmul", a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])


def _examples(rng: np.random.Generator) -> Sequence[tuple[Any, ...]]:
    shapes = [((3, 5), (5, 2)), ((2, 1, 9, 8), (3, 8, 36)), ((2, 0), (0, 3)), ((2, 4100), (4100, 3))]
    return [(sample(rng, *a), sample(rng, *b), {"transposed": len(a) > 2}) for a, b in shapes]


@shader(glsl=MatmulKernel(), shape=_shape, examples=_examples)
def _matmul(a: Array, b: Array, *, transposed: bool) -> Array:
    """The product of matrices, or of broadcast batches of them. `transposed` says that b is a transposed view."""
    return a @ b


@_matmul.gradient("a")
def _(grad: Tensor, b: Tensor, a_shape: Shape) -> Tensor:
    return _product(grad, b.mT).sum_to_size(a_shape)


@_matmul.gradient("b")
def _(grad: Tensor, a: Tensor, b_shape: Shape, transposed: bool) -> Tensor:
    # Lay the gradient out like b, so that a Linear's weight gets its own without a copy.
    gradient = _product(grad.mT, a).mT if transposed else _product(a.mT, grad)
    return gradient if gradient._layout.shape == b_shape else gradient.sum_to_size(b_shape)


def _product(a: Tensor, b: Tensor) -> Tensor:
    return apply(_matmul, [a, b], {"transposed": b._layout.strides[-2] < b._layout.strides[-1]})


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product, with broadcast batches. A vector counts as one row or one column."""
    a, b = as_operand("matmul", input), as_operand("matmul", other)
    left, right = a._layout.shape, b._layout.shape
    if not left or not right:
        raise RuntimeError(f"matmul: cannot multiply {left} by {right}: use * for a 0-d tensor")
    if left[-1] != (depth := right[-2:][0]):
        raise RuntimeError(f"matmul: cannot multiply {left} by {right}: the inner sizes {left[-1]} and {depth} differ")
    if a.dtype is not b.dtype:
        a, b = as_checked(a), as_checked(b)
        if a.dtype is not b.dtype:
            raise RuntimeError(f"matmul: cannot multiply {a.dtype} by {b.dtype}: convert one, for example with float()")
    if len(right) == 1:
        return matmul(a, b.unsqueeze(1)).squeeze(-1)
    if len(left) == 1:
        return matmul(a.unsqueeze(0), b).squeeze(-2)
    if a.dtype.kind != "f":
        return (a.unsqueeze(-1) * b.unsqueeze(-3)).sum(-2).to(a.dtype)
    if len(right) == 2 and len(left) > 2:  # One tall product, whose gradient for b needs no sum.
        return _product(a.reshape(math.prod(left[:-1]), depth), b).reshape(*left[:-1], right[-1])
    return _product(a, b)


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
