"""Gradient checks: the gradients as they really run, against central differences of the function in float64."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.autograd.functional import vector_jacobian_product
from minigrad.autograd.modes import enable_grad
from minigrad.core.dtypes import Array, float64
from minigrad.core.state import Override
from minigrad.ops.creation import tensor
from minigrad.ops.pointwise.arithmetic import mul
from minigrad.ops.random import get_rng_state, set_rng_state
from minigrad.tape.backward import as_tuple
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor

DEFAULT_RTOL = 2e-3  # Far above float32's rounding, and far below a wrong formula.
CANCELLATION = 2e-5  # The error that terms which cancel may leave, as a fraction of the largest gradient.
MAX_ELEMENTS = 200  # Of a larger input, a fixed sample of this many is checked.


class GradientError(RuntimeError):
    """A gradient differs from finite differences."""


class _Sample(NamedTuple):
    """The elements of one input at which the gradient is checked."""

    name: str
    tensor: Tensor
    positions: Array  # In the flattened tensor.


def _float_outputs(result: Any) -> list[Tensor]:
    listed = result if isinstance(result, (tuple, list)) else [result]
    return [y for y in listed if is_tensor(y) and y.is_floating_point()]


def _concatenate(arrays: Sequence[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays], dtype=float64)


def _elements(tensors: Sequence[Tensor]) -> Array:
    """All the numbers of the tensors, as one float64 vector."""
    return _concatenate([x.numpy() for x in tensors])


def _magnitudes(array: Array) -> Array:
    """The absolute values, with 0 for NaN and the infinities."""
    return np.where(np.isfinite(array), np.abs(array), 0)


def _largest_magnitude(array: Array) -> float:
    largest: float = _magnitudes(array).max(initial=0)
    return largest


def _sample_positions(rng: np.random.Generator, count: int) -> Array:
    """Random positions to check, and always those at both ends, where kernels most often go wrong."""
    everything = np.arange(count)
    ends = [*everything[:4], *everything[-4:]]
    return np.union1d(rng.permutation(count)[:MAX_ELEMENTS], ends).astype(int)


def _random_weights(rng: np.random.Generator, output: Tensor) -> Array:
    """Uneven weights of both signs. A plain sum could hide an error: that of a softmax is always 1."""
    magnitudes = rng.uniform(0.5, 1.5, output.shape)
    signs = rng.choice([-1, 1], output.shape)
    return np.asarray(magnitudes * signs, output.dtype)


@contextlib.contextmanager
def _swap_data(tensors: Sequence[Tensor], change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Change the numbers inside the tensors for a block. Copies would not do: the function may use a model's own."""
    originals = [x.data for x in tensors]
    try:
        for x, original in zip(tensors, originals, strict=True):
            x.data = change(original)
        yield
    finally:
        for x, original in zip(tensors, originals, strict=True):
            x.data = original


def _rounding_error(backward: Callable[[], Array], inputs: Sequence[Tensor], machine_epsilon: float) -> Array:
    """Estimate the rounding error of each gradient, by how far it scatters when the inputs change in their last bits.

    A gradient that suffers from cancellation scatters widely. One from a wrong rule does not, so it is still caught.
    """
    runs = []
    for epsilons in range(0, 24, 3):
        with _swap_data(inputs, functools.partial(mul, 1 + epsilons * machine_epsilon)):
            runs.append(backward())
    scatter = _magnitudes(np.ptp(runs, axis=0))
    return np.asarray(scatter + np.median(scatter))


def _central_differences(forward: Callable[[], list[Tensor]], weights: Array, sample: _Sample, eps: float) -> Array:
    """The slope of the weighted sum of the outputs, at each position of the sample."""
    x = sample.tensor
    start = x.numpy()

    def outputs_at(position: int, step: float) -> Array:
        moved = start.copy()
        moved.flat[position] += step
        x.data = tensor(moved, device="cpu")
        return _elements(forward())

    slopes = []
    for position in sample.positions:
        step = eps * max(1.0, abs(start.flat[position]))
        above = outputs_at(position, step)
        below = outputs_at(position, -step)
        changed = above != below  # An output that stays infinite, such as a masked logit, would give inf - inf.
        slopes.append((above[changed] - below[changed]) @ weights[changed] / (2 * step))
    x.data = tensor(start, device="cpu")
    return np.array(slopes)


def _mismatch(sample: _Sample, got: Array, expected: Array, wrong: Array) -> GradientError:
    """The error that describes the first wrong element."""
    first = int(wrong.argmax())
    index = tuple(map(int, np.unravel_index(sample.positions[first], sample.tensor.shape)))
    return GradientError(
        f"gradcheck: for {sample.name} at index {index}, where it is {sample.tensor.numpy()[index]:.7g}, "
        f"the gradient is {got[first]:.7g} but finite differences give {expected[first]:.7g}"
    )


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
    float_inputs = [x for x in inputs if is_tensor(x) and x.is_floating_point()]
    rng_state = get_rng_state()
    outputs = _float_outputs(func(*inputs))
    if not outputs:
        raise ValueError("gradcheck: the function must return a float tensor, or a tuple with some")
    rng = np.random.default_rng(0)
    weights = [_random_weights(rng, y) for y in outputs]
    samples = [_Sample(name, x, _sample_positions(rng, x.numel())) for name, x in checked.items()]

    def forward() -> list[Tensor]:
        set_rng_state(rng_state)  # So that dropout draws the same masks every time.
        return _float_outputs(func(*inputs))

    def backward(sample: _Sample) -> Array:
        ys = forward()
        vectors = [y.new_tensor(weight) for y, weight in zip(ys, weights, strict=True)]
        (gradient,) = vector_jacobian_product(ys, [sample.tensor], vectors, create_graph=False)
        return np.asarray(gradient.numpy().ravel()[sample.positions])

    gradients = [backward(sample) for sample in samples]
    with Override(in_float64=True), _swap_data(float_inputs, lambda x: x.to("cpu", float64, copy=True)):
        slopes = [_central_differences(forward, _concatenate(weights), sample, eps) for sample in samples]

    slope_noise = 1e-15 / eps * _magnitudes(_elements(outputs)).sum()  # Even float64 differences are rounded.
    # A gradient that is computed from a result, like 1 - tanh(x)^2, is only as exact as that result.
    largest_result = min(_largest_magnitude(_elements([*outputs, *earlier])), 1)
    largest_slope = max(_largest_magnitude(expected) for expected in slopes)

    def default_atol(expected: Array, machine_epsilon: float) -> Any:
        scale = _largest_magnitude(expected)
        if scale <= 10 * slope_noise:  # The true gradient vanishes, so it says nothing of the terms that cancel.
            scale = max(largest_slope, 1)
        return CANCELLATION * scale + 8 * machine_epsilon * largest_result + slope_noise

    for sample, got, expected in zip(samples, gradients, slopes, strict=True):
        machine_epsilon = float(np.finfo(sample.tensor.dtype).eps)
        relative = (rtol or DEFAULT_RTOL) * _magnitudes(expected)
        absolute = atol or default_atol(expected, machine_epsilon)
        excess = np.abs(got - expected) - relative - absolute
        if not atol and (excess > 0).any():  # This takes more backward passes, so it is a last resort.
            excess -= 2 * _rounding_error(functools.partial(backward, sample), float_inputs, machine_epsilon)
        wrong = (excess > 0) | np.isnan(excess)
        if wrong.any():
            raise _mismatch(sample, got, expected, wrong)


def first_derivatives(
    func: Callable[..., Any], inputs: Sequence[Any], upstream: Sequence[Any] | None = None
) -> tuple[Callable[..., Any], list[Any]]:
    """A function that gives the gradients of `func`, and its inputs: those of `func`, then the upstream gradients."""
    if upstream is None:
        rng = np.random.default_rng(1)
        upstream = [y.new_tensor(rng.uniform(0.5, 1.5, y.shape)) for y in _recorded_outputs(func, inputs)]
    upstream_leaves = [gradient.detach().clone().requires_grad_() for gradient in upstream]
    input_count = len(inputs)

    def gradients(*args: Any) -> Any:
        xs = args[:input_count]
        vectors = args[input_count:]
        ys = _float_outputs(func(*xs))
        differentiable = [x for x in xs if is_tensor(x) and x.requires_grad]
        return vector_jacobian_product(ys, differentiable, vectors, create_graph=True)

    return gradients, [*inputs, *upstream_leaves]


@enable_grad()
def _recorded_outputs(func: Callable[..., Any], inputs: Sequence[Any]) -> list[Tensor]:
    """The outputs, with the tape on even under `no_grad`: `func` may take gradients itself."""
    return _float_outputs(func(*inputs))


def _as_leaves(op: str, inputs: Any) -> list[Any]:
    """The inputs as a list, in which each tensor is a leaf."""
    inputs = as_tuple(inputs)
    if not any(is_tensor(x) and x.requires_grad for x in inputs):
        raise ValueError(f"{op}: no input requires grad, so there is nothing to check: set requires_grad=True")
    return [x.detach().requires_grad_() if is_tensor(x) and not x.is_leaf else x for x in inputs]


def _input_names(inputs: Sequence[Any]) -> list[str]:
    return [f"input {position}" for position in range(len(inputs))]


def _passes(check: Callable[[], None], raise_exception: bool) -> bool:
    try:
        check()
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
    leaves = _as_leaves("gradcheck", inputs)
    return _passes(lambda: compare_gradients(func, leaves, _input_names(leaves), eps, atol, rtol), raise_exception)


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
    leaves = _as_leaves("gradgradcheck", inputs)
    upstream = None if grad_outputs is None else as_tuple(grad_outputs)
    gradients, arguments = first_derivatives(func, leaves, upstream)
    upstream_count = len(arguments) - len(leaves)
    names = _input_names(leaves) + [f"upstream gradient {position}" for position in range(upstream_count)]
    outputs = _recorded_outputs(func, leaves)
    return _passes(lambda: compare_gradients(gradients, arguments, names, eps, atol, rtol, outputs), raise_exception)
