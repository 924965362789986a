"""The runs that a check compares: the real one, one in float64, and some with simulated rounding."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minigrad.autograd.checks.rounding import (
    ERROR,
    RUNS,
    TO_FLOAT64,
    blurred_input,
    magnitudes,
    scatter_of,
    simulated_rounding,
    typical,
)
from minigrad.autograd.checks.subject import Numbers, Subject, as_vector
from minigrad.core.dtypes import Array, float32, float64
from minigrad.tensor import Tensor

MAX_PROBES = 16  # With more outputs than this, some share a probe.


class Measured(NamedTuple):
    """Some numbers as they really come out, the same in float64, and how far float32 may round them."""

    real: Array
    exact: Array
    scatter: Array

    @property
    def is_zero(self) -> Array:
        """Where the float64 number is 0, or nothing but the rounding error of terms that cancel."""
        widest = self.scatter.max(axis=-1, initial=0, keepdims=True)  # One element's terms may cancel exactly.
        return np.asarray(np.abs(self.exact) <= 8 * TO_FLOAT64 * widest)


class Evidence:
    """The outputs of a function, as one vector, and the gradients of some probes.

    A probe is a randomly weighted sum of outputs, since a plain sum could hide an error: that of a softmax is always 1.
    Each output has a probe of its own. The last probe has them all, weighted so that the small count as the large do.
    """

    def __init__(self, subject: Subject, names: list[str], create_graph: bool = False) -> None:
        self.subject = subject
        self.names = names
        self._create_graph = create_graph
        with subject.run() as named:
            outputs = self._chosen(named)
            self.shapes = [y.shape for y in outputs]
            self._dtypes = [y.dtype for y in outputs]
            real = as_vector(outputs)
        # Float16 is coarser than the simulation. Float64 may still have float32 inside.
        dtypes = [float32, *self._dtypes, *(x.dtype for x in subject.tensors.values())]
        self.coarseness = max(float(np.finfo(dtype).eps) for dtype in dtypes) / float(np.finfo(float32).eps)

        exact = self._outputs_at(subject.start)
        runs = [self._blurred_run(seed, np.empty((0, 0)))[0] for seed in range(RUNS)]
        self.outputs = Measured(real, exact, scatter_of(exact, runs))
        self.weights, self.probe_names = self._probes()

        with subject.run() as named:
            self.outputs_again = as_vector(self._chosen(named))
            real = self._gradients(named, self.weights)
        with subject.run(subject.start) as named:
            exact = self._gradients(named, self.weights)
        runs = [self._blurred_run(seed, self.weights)[1] for seed in range(RUNS)]
        self._all_gradients = Measured(real, exact, scatter_of(exact, runs))
        self.largest_gradient = magnitudes(exact).max(initial=0)

    def change(self, moved: Numbers) -> Array:
        """How much each output changes, in float64, when some inputs get other numbers. NaN where it has no value."""
        try:
            return np.asarray(self._outputs_at({**self.subject.start, **moved}) - self.outputs.exact)
        except Exception:  # The step has left the inputs that the function accepts, or has changed a shape.
            return np.full_like(self.outputs.exact, np.nan)

    def further_passes(self) -> tuple[Array, Array, Array]:
        """Real gradients from one more tape: again, after a call on other inputs, and for upstream gradients of 0."""
        with self.subject.run() as named:
            again = self._gradients(named, self.weights)
            self.change({name: 0.9 * numbers for name, numbers in self.subject.start.items()})
            later = self._gradients(named, self.weights)
            return again, later, self._gradients(named, np.zeros_like(self.weights[:1]))

    def columns(self, name: str) -> slice:
        """Where one input's gradient lies in a row."""
        sizes = [x.numel() for x in self.subject.checked.values()]
        position = list(self.subject.checked).index(name)
        return slice(sum(sizes[:position]), sum(sizes[: position + 1]))

    def gradients(self, name: str) -> Measured:
        """The gradient of each probe for one input."""
        return Measured(*(rows[:, self.columns(name)] for rows in self._all_gradients))

    def _chosen(self, named: dict[str, Tensor]) -> list[Tensor]:
        return [named[name] for name in self.names]

    def _outputs_at(self, numbers: Numbers) -> Array:
        with self.subject.run(numbers) as named:
            return as_vector(self._chosen(named))

    def _gradients(self, named: dict[str, Tensor], weights: Array) -> Array:
        return np.array([self.subject.gradients(self._chosen(named), row, self._create_graph) for row in weights])

    def _blurred_run(self, seed: int, weights: Array) -> tuple[Array, Array]:
        numbers = {name: blurred_input(start, seed) for name, start in self.subject.start.items()}
        with simulated_rounding(seed), self.subject.run(numbers) as named:
            return as_vector(self._chosen(named)), self._gradients(named, blurred_input(weights, seed))

    def _probes(self) -> tuple[Array, list[str]]:
        """A row of weights for each probe, and its name."""
        rng = np.random.default_rng(0)
        _, exact, scatter = self.outputs
        sizes = [shape.numel() for shape in self.shapes]
        even = random_factors(rng, exact.size) * np.isfinite(exact)  # An output such as a masked logit has no slope.
        count = min(len(sizes), MAX_PROBES)
        probe_of = np.repeat(np.arange(len(sizes)) % count, sizes)
        rows = [np.where(probe_of == probe, even, 0) for probe in range(count)]
        names = [", ".join(self.names[probe::count]) for probe in range(count)]

        # The last has larger weights, of the opposite signs, which shows a rule that is not linear in its gradient.
        scale = np.where(scatter > 0, scatter, typical(scatter) or ERROR)
        smallest = max(scale.min(initial=np.inf), 1e-12 * scale.max(initial=0))
        rows.append(-even * rng.uniform(8, 16, exact.size) * np.minimum(smallest / scale, 1))
        names.append(self.names[0] if len(sizes) == 1 else "the outputs")

        pieces = np.split(np.array(rows), np.cumsum(sizes)[:-1], axis=1)
        representable = [piece.astype(dtype) for piece, dtype in zip(pieces, self._dtypes, strict=True)]
        return np.concatenate(representable, axis=1, dtype=float64), names


def random_factors(rng: np.random.Generator, shape: int | tuple[int, ...]) -> Array:
    """Uneven numbers of both signs, none of them near 0."""
    return np.asarray(rng.uniform(0.5, 1.5, shape) * rng.choice([-1, 1], shape))


def random_upstream(outputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """An upstream gradient for each output."""
    rng = np.random.default_rng(2)
    return {name: y.new_tensor(random_factors(rng, y.shape)) for name, y in outputs.items()}
