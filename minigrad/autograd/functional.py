"""Jacobians, Hessians and their products with vectors, for functions of one tensor or of a tuple of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from minigrad.autograd.modes import enable_grad
from minigrad.ops.creation import ones_like, zeros_like
from minigrad.ops.shape.join import stack
from minigrad.tape.backward import as_tuple, grad
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vjp"]


def vector_jacobian_product(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], vectors: Sequence[Tensor], *, create_graph: bool
) -> tuple[Tensor, ...]:
    """Like `grad`, but it keeps the graph, skips constant outputs, and gives zeros for unused inputs."""
    differentiable = []
    grad_outputs = []
    for output, vector in zip(outputs, vectors, strict=True):
        if output.requires_grad:
            differentiable.append(output)
            grad_outputs.append(vector)
    return grad(
        differentiable, inputs, grad_outputs, retain_graph=True, create_graph=create_graph, materialize_grads=True
    )


def _separate_inputs(inputs: Any, create_graph: bool) -> tuple[Tensor, ...]:
    """A new tensor that requires grad for each input, so that one passed twice counts as two."""
    if not all(map(is_tensor, as_tuple(inputs))):
        raise TypeError("autograd.functional: inputs must be a tensor or a tuple of them: use minigrad.tensor()")
    separate = []
    for x in as_tuple(inputs):
        if create_graph and x.requires_grad:
            separate.append(x.clone())
        else:
            separate.append(x.detach().requires_grad_())
    return tuple(separate)


def _pack_like(template: Any, results: Sequence[Any], detach: bool = False) -> Any:
    """The one result if `template` is a tensor, and otherwise a tuple of them."""
    if detach:
        results = [result.detach() for result in results]
    return results[0] if is_tensor(template) else tuple(results)


def _checked_vectors(op: str, v: Any, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """`v` as one vector for each of `tensors`. It may be left out if they have one element each."""
    if v is None and all(x.numel() == 1 for x in tensors):
        return tuple(map(ones_like, tensors))
    shapes = [x.shape for x in tensors]
    if v is None or [vector.shape for vector in as_tuple(v)] != shapes:
        raise RuntimeError(f"{op}: v must have the shapes {shapes}")
    return as_tuple(v)


@enable_grad()
def vjp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False) -> tuple[Any, Any]:
    """The result of `func`, and the product of `v` with its Jacobian."""
    xs = _separate_inputs(inputs, create_graph)
    result = func(*xs)
    ys = as_tuple(result)
    value = _pack_like(result, ys, detach=not create_graph)
    products = vector_jacobian_product(ys, xs, _checked_vectors("vjp", v, ys), create_graph=create_graph)
    return value, _pack_like(inputs, products)


@enable_grad()
def jvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False) -> tuple[Any, Any]:
    """The result of `func`, and the product of its Jacobian with `v`."""
    xs = _separate_inputs(inputs, create_graph)
    result = func(*xs)
    ys = as_tuple(result)
    # Two backward passes stand in for forward mode. The first gives J.T @ u, which is linear in u.
    # So the second, with respect to u, gives J @ v whatever u is.
    us = [zeros_like(y, requires_grad=True) for y in ys]
    transposed = vector_jacobian_product(ys, xs, us, create_graph=True)
    products = vector_jacobian_product(transposed, us, _checked_vectors("jvp", v, xs), create_graph=create_graph)
    return _pack_like(result, ys, detach=not create_graph), _pack_like(result, products)


@enable_grad()
def jacobian(func: Callable[..., Any], inputs: Any, create_graph: bool = False, *, vectorize: bool = False) -> Any:
    """For each output and each input, a tensor of shape output.shape + input.shape.

    It takes one backward pass for each element of the output, whether or not `vectorize` is set.
    """
    xs = _separate_inputs(inputs, create_graph)
    result = func(*xs)
    by_output = [_pack_like(inputs, _jacobians_of(y, xs, create_graph)) for y in as_tuple(result)]
    return _pack_like(result, by_output)


def _jacobians_of(y: Tensor, xs: Sequence[Tensor], create_graph: bool) -> list[Tensor]:
    """The Jacobian of one output with respect to each input."""
    rows = []
    for element in range(y.numel()):
        one_hot = y.new_zeros(y.numel())
        one_hot[element] = 1
        rows.append(vector_jacobian_product([y], xs, [one_hot.view(y.shape)], create_graph=create_graph))

    jacobians = []
    for position, x in enumerate(xs):
        stacked = stack([row[position] for row in rows]) if rows else x.new_zeros(0)
        jacobians.append(stacked.reshape(y.shape + x.shape))
    return jacobians


def _value_and_gradients(op: str, func: Callable[..., Tensor], xs: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
    """The one number that `func` returns, and its gradients, which can be differentiated again."""
    y = func(*xs)
    if not is_tensor(y) or y.numel() != 1:
        raise RuntimeError(f"{op}: the function must return a tensor of one element: sum() it")
    return y, vector_jacobian_product([y], xs, [ones_like(y)], create_graph=True)


def hessian(func: Callable[..., Tensor], inputs: Any, create_graph: bool = False, *, vectorize: bool = False) -> Any:
    """The second derivatives of a function that returns one number."""

    def gradient(*xs: Tensor) -> Any:
        _, gradients = _value_and_gradients("hessian", func, xs)
        return _pack_like(inputs, gradients)

    return jacobian(gradient, inputs, create_graph)


@enable_grad()
def hvp(func: Callable[..., Tensor], inputs: Any, v: Any = None, create_graph: bool = False) -> tuple[Any, Any]:
    """The one number that `func` returns, and the product of its Hessian with `v`."""
    xs = _separate_inputs(inputs, create_graph)
    y, gradients = _value_and_gradients("hvp", func, xs)
    products = vector_jacobian_product(gradients, xs, _checked_vectors("hvp", v, xs), create_graph=create_graph)
    value = y if create_graph else y.detach()
    return value, _pack_like(inputs, products)
