"""Gradient checks: the gradients as they really run, against central differences of the function in float64."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from minigrad.autograd.modes import enable_grad
from minigrad.core.backward import as_tuple, grad
from minigrad.core.base import is_tensor
from minigrad.core.dtypes import Array, float64
from minigrad.core.state import Override
from minigrad.ops.creation import tensor
from minigrad.ops.random import get_rng_state, set_rng_state
from minigrad.tensor import Tensor

RELATIVE = 2e-3  # Far above float32's rounding, and far below a wrong formula.
OF_LARGEST = 2e-5  # Cancellation leaves errors in proportion to the largest gradient.
MAX_ELEMENTS = 200  # Of a larger input, a fixed sample of this many is checked.


class GradientError(RuntimeError):
    """A gradient differs from finite differences."""


def _outputs(result: Any) -> list[Tensor]:
    listed = result if isinstance(result, (tuple, list)) else [result]
    return [y for y in listed if is_tensor(y) and y.is_floating_point()]


def _joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays], dtype=float64)


def _sizes(array: Array) -> Array:
    return np.where(np.isfinite(array), np.abs(array), 0)


def _sample(rng: np.random.Generator, count: int) -> Array:
    """Positions to check: always those at both ends, where kernels go wrong first."""
    everything = np.arange(count)
    return np.union1d(rng.permutation(count)[:MAX_ELEMENTS], [*everything[:4], *everything[-4:]]).astype(int)


@contextlib.contextmanager
def _in_float64(tensors: Sequence[Tensor]) -> Iterator[None]:
    """Swap the numbers inside the tensors themselves, since the function may reach them through a model."""
    originals = [x.data for x in tensors]
    try:
        with Override(in_float64=True):
            for x in tensors:
                x.data = x.data.to("cpu", float64, copy=True)
            yield
    finally:
        for x, original in zip(tensors, originals, strict=True):
            x.data = original


def _differences(run: Callable[[], Array], weights: Array, x: Tensor, positions: Array, eps: float) -> Array:
    start = x.numpy()
    slopes = []
    for position in positions:
        step = eps * max(1.0, abs(start.flat[position]))
        sides = []
        for sign in 1, -1:
            moved = start.copy()
            moved.flat[position] += sign * step
            x.data = tensor(moved, device="cpu")
            sides.append(run())
        changed = sides[0] != sides[1]  # Leaves out infinities that stand still, such as masked logits.
        slopes.append((sides[0][changed] - sides[1][changed]) @ weights[changed] / (2 * step))
    x.data = tensor(start, device="cpu")
    return np.array(slopes)


@enable_grad()
def compare_gradients(
    func: Callable[..., Any],
    inputs: Sequence[Any],
    names: Sequence[str],
    eps: float = 1e-6,
    atol: float = 0,
    rtol: float = 0,
) -> None:
    """Raise GradientError unless the gradient of a randomly weighted sum of the outputs is right."""
    checked = {name: x for name, x in zip(names, inputs, strict=True) if is_tensor(x) and x.requires_grad}
    rng, stream = np.random.default_rng(0), get_rng_state()
    outputs = _outputs(func(*inputs))
    if not outputs:
        raise ValueError("gradcheck: the function must return a float tensor, or a tuple with some")
    # Uneven weights of both signs, so that no error hides in a sum, as it would behind softmax.
    weights = [(rng.uniform(0.5, 1.5, y.shape) * rng.choice([-1, 1], y.shape)).astype(y.dtype) for y in outputs]
    used = [(y, y.new_tensor(w)) for y, w in zip(outputs, weights, strict=True) if y.requires_grad]
    gradients = grad([y for y, _ in used], [*checked.values()], [w for _, w in used], True, materialize_grads=True)

    def run() -> Array:
        set_rng_state(stream)  # The same dropout masks every time.
        return _joined([y.numpy() for y in _outputs(func(*inputs))])

    found = []
    floats = {id(x): x for x in inputs if is_tensor(x) and x.is_floating_point()}
    with _in_float64(list(floats.values())):
        for x in checked.values():
            positions = _sample(rng, x.numel())
            found.append((positions, _differences(run, _joined(weights), x, positions, eps)))
    results = _sizes(_joined([y.numpy() for y in outputs]))
    noise = 1e-15 / eps * results.sum()  # What rounding in float64 does to a difference.
    overall = max(_sizes(expected).max(initial=0) for _, expected in found)
    for (name, x), gradient, (positions, expected) in zip(checked.items(), gradients, found, strict=True):
        got, size = gradient.numpy().ravel()[positions], _sizes(expected)
        # Where the true gradient vanishes, only the rounding of terms that cancel is left to compare.
        floor = OF_LARGEST * size.max(initial=0) if size.max(initial=0) > 10 * noise else OF_LARGEST * max(overall, 1)
        # A gradient computed from the output, like 1 - tanh(x)^2, inherits the output's rounding.
        floor += 4 * float(np.finfo(x.dtype).eps) * min(results.max(initial=0), 1)
        wrong = ~(np.abs(got - expected) <= (rtol or RELATIVE) * size + (atol or floor + noise))
        if wrong.any():
            first = int(wrong.argmax())
            index = tuple(map(int, np.unravel_index(positions[first], x.shape)))
            raise GradientError(
                f"gradcheck: for {name} at index {index}, where it is {x.numpy()[index]:.7g}, the gradient is "
                f"{got[first]:.7g} but finite differences give {expected[first]:.7g}"
            )


def first_derivatives(
    func: Callable[..., Any], inputs: Sequence[Any], upstream: Sequence[Any] | None = None
) -> tuple[Callable[..., Any], list[Any]]:
    """A function that gives the gradients of `func`, and its inputs: those of `func`, then the upstream gradients."""
    rng, count = np.random.default_rng(1), len(inputs)
    if upstream is None:
        upstream = [y.new_tensor(rng.uniform(0.5, 1.5, y.shape)) for y in _outputs(enable_grad(func)(*inputs))]
    seeds = [seed.detach().clone().requires_grad_() for seed in upstream]

    def gradients(*args: Any) -> Any:
        used = [
            (y, seed) for y, seed in zip(_outputs(func(*args[:count])), args[count:], strict=True) if y.requires_grad
        ]
        wanted = [x for x in args[:count] if is_tensor(x) and x.requires_grad]
        return grad([y for y, _ in used], wanted, [seed for _, seed in used], create_graph=True, materialize_grads=True)

    return gradients, [*inputs, *seeds]


def _as_inputs(op: str, inputs: Any) -> list[Any]:
    inputs = as_tuple(inputs)
    if not any(is_tensor(x) and x.requires_grad for x in inputs):
        raise ValueError(f"{op}: no input requires grad, so there is nothing to check: set requires_grad=True")
    return [x.detach().requires_grad_() if is_tensor(x) and not x.is_leaf else x for x in inputs]


def _passes(raise_exception: bool, *arguments: Any) -> bool:
    try:
        compare_gradients(*arguments)
    except GradientError:
        if raise_exception:
            raise
        return False
    return True


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 0,
    rtol: float = 0,
    raise_exception: bool = True,
) -> bool:
    """Check the gradients of `func(*inputs)` for each input that requires grad, on its own device and dtype.

    Returns True, or raises RuntimeError. Tolerances of 0 are chosen for you.
    """
    listed = _as_inputs("gradcheck", inputs)
    return _passes(raise_exception, func, listed, [f"input {n}" for n in range(len(listed))], eps, atol, rtol)


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 0,
    rtol: float = 0,
    raise_exception: bool = True,
) -> bool:
    """Like `gradcheck`, for the second derivatives."""
    listed = _as_inputs("gradgradcheck", inputs)
    gradients, extended = first_derivatives(func, listed, None if grad_outputs is None else as_tuple(grad_outputs))
    names = [f"input {n}" if n < len(listed) else f"upstream gradient {n - len(listed)}" for n in range(len(extended))]
    return _passes(raise_exception, gradients, extended, names, eps, atol, rtol)
