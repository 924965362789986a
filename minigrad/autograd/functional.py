"""Jacobians, Hessians and their products with vectors, for functions of one tensor or of a tuple of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from minigrad.autograd.modes import enable_grad
from minigrad.ops.creation import ones_like, zeros_like
from minigrad.ops.shape.arrange import stack
from minigrad.tape.backward import as_tuple, grad
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vjp"]


def _fresh(inputs: Any, create_graph: bool) -> tuple[Tensor, ...]:
    """A tensor of its own for each input, so that one passed twice counts as two."""
    if not all(map(is_tensor, as_tuple(inputs))):
        raise TypeError("autograd.functional: inputs must be a tensor or a tuple of them: use minigrad.tensor()")
    return tuple(
        x.clone() if create_graph and x.requires_grad else x.detach().requires_grad_() for x in as_tuple(inputs)
    )


def _pull(outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Tensor], create_graph: bool) -> Any:
    """A vector-Jacobian product that is zero where there is no dependence."""
    pairs = [(output, seed) for output, seed in zip(outputs, seeds, strict=True) if output.requires_grad]
    return grad([y for y, _ in pairs], inputs, [v for _, v in pairs], True, create_graph, materialize_grads=True)


def _like(template: Any, results: Sequence[Any], keep_graph: bool = True) -> Any:
    results = results if keep_graph else [result.detach() for result in results]
    return results[0] if is_tensor(template) else tuple(results)


def _vectors(op: str, v: Any, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    if v is None and all(x.numel() == 1 for x in tensors):
        return tuple(map(ones_like, tensors))
    if v is None or [x.shape for x in as_tuple(v)] != [x.shape for x in tensors]:
        raise RuntimeError(f"{op}: v must have the shapes {[x.shape for x in tensors]}")
    return as_tuple(v)


@enable_grad()
def vjp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False) -> tuple[Any, Any]:
    """The result of `func`, and the product of `v` with its Jacobian."""
    xs = _fresh(inputs, create_graph)
    ys = as_tuple(result := func(*xs))
    return _like(result, ys, create_graph), _like(inputs, _pull(ys, xs, _vectors("vjp", v, ys), create_graph))


@enable_grad()
def jvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False) -> tuple[Any, Any]:
    """The result of `func`, and the product of its Jacobian with `v`."""
    xs = _fresh(inputs, create_graph)
    ys = as_tuple(result := func(*xs))
    # A vjp is linear in its vector, so differentiating it by that vector transposes it.
    seeds = [zeros_like(y, requires_grad=True) for y in ys]
    pushed = _pull(_pull(ys, xs, seeds, True), seeds, _vectors("jvp", v, xs), create_graph)
    return _like(result, ys, create_graph), _like(result, pushed)


@enable_grad()
def jacobian(func: Callable[..., Any], inputs: Any, create_graph: bool = False, *, vectorize: bool = False) -> Any:
    """For each output and each input, a tensor of shape output.shape + input.shape.

    It takes one backward pass for each element of the output, whether or not `vectorize` is set.
    """
    xs = _fresh(inputs, create_graph)
    result = func(*xs)
    blocks = []
    for y in as_tuple(result):
        rows = []
        for element in range(y.numel()):
            seed = y.new_zeros(y.numel())
            seed[element] = 1
            rows.append(_pull([y], xs, [seed.view(y.shape)], create_graph))
        columns = [stack([row[n] for row in rows]) if rows else x.new_zeros(0) for n, x in enumerate(xs)]
        blocks.append(_like(inputs, [column.reshape(y.shape + x.shape) for column, x in zip(columns, xs, strict=True)]))
    return _like(result, blocks)


def _gradient_of(op: str, func: Callable[..., Tensor], inputs: Any, xs: Sequence[Tensor]) -> tuple[Tensor, Any]:
    y = func(*xs)
    if not is_tensor(y) or y.numel() != 1:
        raise RuntimeError(f"{op}: the function must return a tensor of one element: sum() it")
    return y, _like(inputs, _pull([y], xs, [ones_like(y)], True))


def hessian(func: Callable[..., Tensor], inputs: Any, create_graph: bool = False, *, vectorize: bool = False) -> Any:
    """The second derivatives of a function that returns one number."""
    return jacobian(lambda *xs: _gradient_of("hessian", func, inputs, xs)[1], inputs, create_graph)


@enable_grad()
def hvp(func: Callable[..., Tensor], inputs: Any, v: Any = None, create_graph: bool = False) -> tuple[Any, Any]:
    """The one number that `func` returns, and the product of its Hessian with `v`."""
    xs = _fresh(inputs, create_graph)
    y, gradient = _gradient_of("hvp", func, inputs, xs)
    product = _pull(as_tuple(gradient), xs, _vectors("hvp", v, xs), create_graph)
    return y if create_graph else y.detach(), _like(inputs, product)
