"""Subject: the function under a check, which can be run many times on other numbers and leaves no trace."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from minigrad.autograd.checks.snapshot import Snapshot
from minigrad.autograd.functional import vector_jacobian_product
from minigrad.core.dtypes import Array, float64
from minigrad.core.state import Override, flush
from minigrad.core.value import from_array
from minigrad.ops.random import get_rng_state, set_rng_state
from minigrad.tape.base import is_tensor, wrap
from minigrad.tensor import Tensor

Numbers = Mapping[str, Array]  # For each tensor by name, its elements as a float64 vector.


def leaves(thing: Any, name: str) -> Iterator[tuple[str, Any]]:
    """What is in `thing`, however deep in lists, tuples and dicts, each under a name like "input 0[1]"."""
    if isinstance(thing, (list, tuple, Mapping)):
        for key, item in thing.items() if isinstance(thing, Mapping) else enumerate(thing):
            yield from leaves(item, f"{name}[{key!r}]")
    else:
        yield name, thing


def numbered(things: Sequence[Any], noun: str) -> dict[str, Tensor]:
    """The float tensors in `things`, under names like "input 0"."""
    found = [leaf for position, thing in enumerate(things) for leaf in leaves(thing, f"{noun} {position}")]
    return {name: x for name, x in found if is_tensor(x) and x.is_floating_point()}


def as_vector(tensors: Sequence[Tensor]) -> Array:
    """All the elements of some tensors, as one float64 vector."""
    return np.concatenate([x.numpy().ravel() for x in tensors], dtype=float64)


class Subject:
    """A function of no arguments that returns tensors by name, and the float tensors that it depends on.

    The numbers are changed inside those tensors. Copies would not do: the function may use a model's own.
    """

    def __init__(
        self, call: Callable[[], dict[str, Tensor]], tensors: Mapping[str, Tensor], modules: Sequence[Any] = ()
    ) -> None:
        self.call = call
        self.modules = modules
        first_names = {id(x): name for name, x in reversed(list(tensors.items()))}
        self.tensors = {name: x for name, x in tensors.items() if first_names[id(x)] == name}
        self.checked = {name: x for name, x in self.tensors.items() if x.requires_grad}
        self.start: Numbers = {name: as_vector([x]) for name, x in self.tensors.items()}
        self.called_modules: list[Any] = []  # In the latest run.
        self._rng_state = get_rng_state()
        flush()

    @contextlib.contextmanager
    def run(self, numbers: Numbers | None = None) -> Iterator[dict[str, Tensor]]:
        """Call the function: as it is, or on these numbers in float64. After the block, all is as it was."""
        snapshot = Snapshot()
        for thing in (*self.tensors.values(), *self.modules):
            snapshot.add(thing)
        try:
            with Override(grad_enabled=True, queue=None, in_float64=numbers is not None):
                for name, x in self.tensors.items():
                    if not x.is_leaf:
                        x.detach_().requires_grad_()
                    if numbers is not None:
                        x.data = wrap(from_array(numbers[name].reshape(x.shape).copy(), "cpu"))
                # What a backward pass writes is not undone, or that would hide a buffer which it never clears.
                with Override(before_change=snapshot.add):
                    outputs = self.call()
                self.called_modules = snapshot.modules
                yield outputs
        finally:
            snapshot.restore()
            set_rng_state(self._rng_state)  # So that dropout draws the same masks every time.

    def example_outputs(self) -> dict[str, Tensor]:
        """Tensors like the outputs, which require grad if those do."""
        with self.run() as outputs:
            return {name: y.detach().requires_grad_(y.requires_grad) for name, y in outputs.items()}

    def gradients(self, outputs: Sequence[Tensor], weights: Array, create_graph: bool = False) -> Array:
        """One backward pass, within `run`: the gradients of a weighted sum of the outputs' elements, as one vector."""
        pieces = np.split(weights, np.cumsum([y.numel() for y in outputs])[:-1])
        # An output that has no weight stays out of the pass, as an unused one would.
        used = [(y, piece) for y, piece in zip(outputs, pieces, strict=True) if piece.any() or not weights.any()]
        vectors = [y.new_tensor(piece.reshape(y.shape)) for y, piece in used]
        return as_vector(self._backward([y for y, _ in used], vectors, create_graph))

    def _backward(self, outputs: list[Tensor], vectors: list[Tensor], create_graph: bool) -> list[Tensor]:
        inputs = list(self.checked.values())
        for x in inputs:
            x.grad = None
        gradients = vector_jacobian_product(outputs, inputs, vectors, create_graph=create_graph)
        # A Function that recomputes a block calls backward() itself, so its parameters' gradients arrive in `grad`.
        return [g if x.grad is None else g + x.grad for x, g in zip(inputs, gradients, strict=True)]

    def derivative(self, upstream: Mapping[str, Tensor]) -> Subject:
        """The function that gives this one's gradients. `upstream` has the gradients of outputs, by their names."""
        vectors = {name: vector.detach().clone().requires_grad_() for name, vector in upstream.items()}
        named = {f"the upstream gradient of {name}": vector for name, vector in vectors.items()}
        return Subject(functools.partial(self._first_derivatives, vectors), self.tensors | named, self.modules)

    def _first_derivatives(self, vectors: dict[str, Tensor]) -> dict[str, Tensor]:
        outputs = self.call()
        gradients = self._backward([outputs[name] for name in vectors], list(vectors.values()), create_graph=True)
        return {f"the gradient for {name}": gradient for name, gradient in zip(self.checked, gradients, strict=True)}
