"""Gradient checks: the gradients as they really run, against central differences of the function in float64."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from minigrad.autograd.modes import enable_grad
from minigrad.core.dtypes import Array, float64
from minigrad.core.state import Override
from minigrad.ops.creation import tensor
from minigrad.ops.pointwise.arithmetic import mul
from minigrad.ops.random import get_rng_state, set_rng_state
from minigrad.tape.backward import as_tuple, grad
from minigrad.tape.base import is_tensor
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
def _changed(tensors: Sequence[Tensor], change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Swap the numbers inside the tensors themselves, since the function may reach them through a model."""
    originals = [x.data for x in tensors]
    try:
        for x, original in zip(tensors, originals, strict=True):
            x.data = change(original)
        yield
    finally:
        for x, original in zip(tensors, originals, strict=True):
            x.data = original


def _rounding(backward: Callable[[], Array], inputs: Sequence[Tensor], epsilon: float) -> Array:
    """How far each gradient scatters as the inputs move by a few roundings: cancellation shows, a wrong rule not."""
    runs = []
    for roundings in range(0, 24, 3):
        with _changed(inputs, functools.partial(mul, 1 + roundings * epsilon)):
            runs.append(backward())
    scatter = _sizes(np.ptp(runs, axis=0))
    return np.asarray(scatter + np.median(scatter))


def _differences(run: Callable[[], list[Tensor]], weights: Array, x: Tensor, positions: Array, eps: float) -> Array:
    start = x.numpy()
    slopes = []
    for position in positions:
        step = eps * max(1.0, abs(start.flat[position]))
        sides = []
        for sign in 1, -1:
            moved = start.copy()
            moved.flat[position] += sign * step
            x.data = tensor(moved, device="cpu")
            sides.append(_joined([y.numpy() for y in run()]))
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
    earlier: Sequence[Tensor] = (),
) -> None:
    """Raise GradientError unless the gradient of a randomly weighted sum of the outputs is right.

    `earlier` are results inside `func`, whose rounding its gradient inherits.
    """
    checked = {name: x for name, x in zip(names, inputs, strict=True) if is_tensor(x) and x.requires_grad}
    rng, stream = np.random.default_rng(0), get_rng_state()
    outputs = _outputs(func(*inputs))
    if not outputs:
        raise ValueError("gradcheck: the function must return a float tensor, or a tuple with some")
    # Uneven weights of both signs, so that no error hides in a sum, as it would behind softmax.
    weights = [(rng.uniform(0.5, 1.5, y.shape) * rng.choice([-1, 1], y.shape)).astype(y.dtype) for y in outputs]

    def run() -> list[Tensor]:
        set_rng_state(stream)  # The same dropout masks every time.
        return _outputs(func(*inputs))

    def backward(x: Tensor, positions: Array) -> Array:
        used = [(y, y.new_tensor(w)) for y, w in zip(run(), weights, strict=True) if y.requires_grad]
        (gradient,) = grad([y for y, _ in used], x, [w for _, w in used], True, materialize_grads=True)
        return np.asarray(gradient.numpy().ravel()[positions])

    floats = [x for x in inputs if is_tensor(x) and x.is_floating_point()]
    samples = [(x, _sample(rng, x.numel())) for x in checked.values()]
    gradients = [backward(x, positions) for x, positions in samples]
    with Override(in_float64=True), _changed(floats, lambda x: x.to("cpu", float64, copy=True)):
        slopes = [_differences(run, _joined(weights), x, positions, eps) for x, positions in samples]

    noise = 1e-15 / eps * _sizes(_joined([y.numpy() for y in outputs])).sum()  # Of a difference in float64.
    # A gradient that is computed from a result, like 1 - tanh(x)^2, is only as exact as that result.
    largest_result = min(_sizes(_joined([y.numpy() for y in (*outputs, *earlier)])).max(initial=0), 1)
    overall = max(_sizes(expected).max(initial=0) for expected in slopes)
    for name, (x, positions), got, expected in zip(checked, samples, gradients, slopes, strict=True):
        size, epsilon = _sizes(expected), float(np.finfo(x.dtype).eps)
        # Where the true gradient vanishes, only the rounding of terms that cancel is left to compare.
        floor = OF_LARGEST * size.max(initial=0) if size.max(initial=0) > 10 * noise else OF_LARGEST * max(overall, 1)
        floor += 8 * epsilon * largest_result
        excess = np.abs(got - expected) - (rtol or RELATIVE) * size - (atol or floor + noise)
        if not atol and (excess > 0).any():
            excess -= 2 * _rounding(functools.partial(backward, x, positions), floats, epsilon)
        if (wrong := ~(excess <= 0)).any():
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
    return _passes(raise_exception, gradients, extended, names, eps, atol, rtol, _outputs(enable_grad(func)(*listed)))
