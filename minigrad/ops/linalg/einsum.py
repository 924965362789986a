"""Einstein summation."""

from __future__ import annotations

import math
import re
from itertools import combinations
from typing import TYPE_CHECKING, Any

from minigrad.core.layout import broadcast
from minigrad.ops.linalg.products import matmul
from minigrad.tape.base import is_tensor

if TYPE_CHECKING:
    from minigrad.tensor import Tensor


def einsum(equation: str, *operands: Any) -> Tensor:
    """Einstein summation, as matrix products. The pair of operands whose product is smallest goes first."""
    is_one_list = len(operands) == 1 and not is_tensor(operands[0])
    tensors = list(operands[0] if is_one_list else operands)
    if not tensors or not all(map(is_tensor, tensors)):
        raise TypeError("einsum: give the equation, and then one or more tensors")
    terms, output = _parse(equation, tensors)
    labels = output + sorted({label for term in terms for label in term} - set(output))
    # Every operand gets a dimension for each label, of size 1 where it has none.
    aligned = [_align(x, term, labels) for x, term in zip(tensors, terms, strict=True)]
    broadcast("einsum", *[x._layout.shape for x in aligned])
    summed = range(len(output), len(labels))
    while len(aligned) > 1:
        first, second = min(combinations(range(len(aligned)), 2), key=lambda pair: _product_size(aligned, pair, summed))
        finished = _finished(aligned, (first, second), summed)
        other = aligned.pop(second)
        aligned[first] = _contract(aligned[first], other, finished)
    (result,) = aligned
    # A lone operand is summed even over a size of 1, so that its dtype does not depend on its shape.
    remaining = [dim for dim in summed if result.shape[dim] != 1 or len(tensors) == 1]
    if remaining:
        result = result.sum(remaining, keepdim=True)
    return result.reshape(result.shape[: len(output)])


def _finished(operands: list[Tensor], pair: tuple[int, int], summed: range) -> list[int]:
    """The dimensions that can be summed away in the product of a pair, since no other operand has them."""
    others = [x for position, x in enumerate(operands) if position not in pair]
    return [dim for dim in summed if all(x.shape[dim] == 1 for x in others)]


def _product_size(operands: list[Tensor], pair: tuple[int, int], summed: range) -> int:
    finished = _finished(operands, pair, summed)
    shape = broadcast("einsum", *[operands[position]._layout.shape for position in pair])
    return math.prod(size for dim, size in enumerate(shape) if dim not in finished)


def _parse(equation: str, tensors: list[Tensor]) -> tuple[list[list[str]], list[str]]:
    """The labels of each operand and of the result. Dimensions under `...` are labelled by distance from its end."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    error = RuntimeError(f"einsum: {equation!r} does not fit operands of shapes {[x.shape for x in tensors]}")

    def labels(text: str, ellipsis_rank: int) -> list[str]:
        if not re.fullmatch(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*", text):
            raise error
        before, dots, after = text.partition("...")
        under_dots = [f".{distance}" for distance in range(ellipsis_rank, 0, -1)] if dots else []
        return [*before, *under_dots, *after]

    texts = left.split(",")
    if len(texts) != len(tensors):
        raise error
    terms = []
    for text, x in zip(texts, tensors, strict=True):
        term = labels(text, ellipsis_rank=x.ndim - len(text.replace("...", "")))
        if len(term) != x.ndim:
            raise error
        terms.append(term)

    if not arrow:  # The result then has the letters that appear once, in alphabetical order.
        right = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    used = {label for term in terms for label in term}
    output = labels(right, ellipsis_rank=sum(label.startswith(".") for label in used))
    if len(set(output)) < len(output) or not used.issuperset(output):
        raise error
    return terms, output


def _align(x: Tensor, term: list[str], labels: list[str]) -> Tensor:
    """`x` with one dimension for each of `labels`, in their order. A label that `term` repeats is a diagonal."""
    for label in labels:
        while term.count(label) > 1:
            first, second = [dim for dim, other in enumerate(term) if other == label][:2]
            if x.shape[first] != x.shape[second]:
                raise RuntimeError(f"einsum: {label!r} is repeated for sizes {x.shape[first]} and {x.shape[second]}")
            x = x.diagonal(0, first, second)
            term = [other for dim, other in enumerate(term) if dim not in (first, second)] + [label]
    x = x.permute([term.index(label) for label in labels if label in term])
    return x[tuple(slice(None) if label in term else None for label in labels)]


def _without_own(x: Tensor, other: Tensor, summed: list[int]) -> Tensor:
    """`x`, summed over those of the dimensions that `other` lacks. Integers would widen, so they wait."""
    own = [dim for dim in summed if other.shape[dim] == 1 != x.shape[dim]]
    return x.sum(own, keepdim=True) if own and x.is_floating_point() else x


def _contract(a: Tensor, b: Tensor, summed: list[int]) -> Tensor:
    """a * b, summed over some dimensions, which keep size 1."""
    a, b = _without_own(a, b, summed), _without_own(b, a, summed)
    inner = [d for d in summed if a.shape[d] == b.shape[d] != 1]
    if not inner:
        return a * b
    outer = [d for d in range(a.ndim) if d not in inner]
    batch = [d for d in outer if a.shape[d] == b.shape[d]]
    rows = [d for d in outer if d not in batch and b.shape[d] == 1]
    columns = [d for d in outer if d not in batch + rows]
    sizes = broadcast("einsum", a._layout.shape, b._layout.shape)

    def grouped(x: Tensor, *groups: list[int]) -> Tensor:
        """`x` with each group of dimensions merged into one."""
        order = [d for group in groups for d in group]
        x = x.permute(order + [d for d in range(x.ndim) if d not in order])
        return x.reshape([math.prod(sizes[d] for d in group) for group in groups])

    product = matmul(grouped(a, batch, rows, inner), grouped(b, batch, inner, columns))
    order = batch + rows + columns + inner
    product = product.reshape([1 if d in inner else sizes[d] for d in order])
    return product.permute([order.index(d) for d in range(a.ndim)])
