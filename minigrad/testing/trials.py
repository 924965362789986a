"""Trials of the built-in ops whose shader depends on the shapes, the layouts and the tuning.

An op's examples are tiny, since finite differences visit every element. These are large enough for each loop to go
round and for each tile to have a ragged edge. Results and gradients are compared with NumPy's, in float64.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from minigrad.core.dtypes import Array, DType, float32, float64
from minigrad.core.layout import Shape, ceil_div
from minigrad.core.state import Override
from minigrad.nn import functional as F
from minigrad.ops.creation import tensor
from minigrad.tensor import Tensor

TOLERANCE = 1e-5  # Of the largest result. The inputs are small integers, so sums of products are exact.


class Trial(NamedTuple):
    """A function that calls an op, and the shapes of its inputs."""

    op: str
    label: str
    function: Callable[..., Tensor]
    shapes: list[Shape]
    has_gradients: bool = True


def run_trials(op: str, tuning: str) -> None:
    """Raise AssertionError unless all trials of an op pass on gl. Most ops have none."""
    for trial in all_trials():
        if trial.op == op:
            _compare(trial, tuning)


def all_trials() -> Iterator[Trial]:
    """Together they reach every kernel of the hardware tuning."""
    for family in _products, _reductions, _rows, _windows, _lines:
        yield from family()


def launch(trial: Trial, device: str, dtype: DType = float32) -> list[Array]:
    """The result of a trial, and then the gradient of each input."""
    rng = np.random.default_rng(0)

    def draw(shape: Shape) -> Tensor:
        return tensor(rng.integers(-3, 4, shape).astype(dtype), device=device)

    inputs = [draw(shape).requires_grad_(trial.has_gradients) for shape in trial.shapes]
    result = trial.function(*inputs)
    if trial.has_gradients:
        result.backward(draw(result.shape))
    return [result.detach().numpy(), *[x.grad.numpy() for x in inputs if x.grad is not None]]


def _compare(trial: Trial, tuning: str) -> None:
    with Override(device="gl", cpu_handoff=0, tuning=tuning):
        results = launch(trial, "gl")
    with Override(device="cpu", in_float64=True):
        references = launch(trial, "cpu", float64)
    for position, (got, expected) in enumerate(zip(results, references, strict=True)):
        is_right = np.abs(got - expected) <= TOLERANCE * np.abs(expected).max()
        if not is_right.all():
            index = tuple(np.argwhere(~is_right)[0].tolist())
            what = f"the gradient of input {position - 1}" if position else "the result"
            raise AssertionError(
                f"{trial.op} ({trial.label}, {tuning} tuning): the kernel gives {got[index]} but the reference gives "
                f"{expected[index]}, at index {index} of {what}"
            )


def _stored(layout: str, lines: int, depth: int) -> Shape:
    """The shape of a larger matrix, from which `_operand` takes a view."""
    if layout == "transposed":
        lines, depth = depth, lines
    return lines, 4 * ceil_div(depth, 4) + (layout == "unaligned")


def _operand(layout: str, stored: Tensor, lines: int, depth: int) -> Tensor:
    return (stored.mT if layout == "transposed" else stored)[..., :lines, :depth]


def _multiply(layouts: tuple[str, str], rows: int, columns: int, depth: int, a: Tensor, b: Tensor) -> Tensor:
    return _operand(layouts[0], a, rows, depth) @ _operand(layouts[1], b, columns, depth).mT


def _products() -> Iterator[Trial]:
    """Each tiling, with each way of loading each operand. Results are stored in fours and singly by turns."""
    pairs = list(itertools.product(["plain", "transposed", "unaligned"], repeat=2))
    for batch, rows, full_columns in (3, 7, 8), (2, 70, 12), (2, 10, 72), (2, 37, 44), (16, 70, 72):
        for turn, (first, second) in enumerate(pairs):
            columns, depth = full_columns - turn % 2, (39, 150, 53)[turn % 3]
            shapes = [(batch, *_stored(first, rows, depth)), (batch, *_stored(second, columns, depth))]
            function = functools.partial(_multiply, (first, second), rows, columns, depth)
            yield Trial("matmul", f"{batch} of {rows}x{depth}x{columns}, {first} by {second}", function, shapes, False)
    yield Trial("matmul", "5x4500x6", Tensor.matmul, [(5, 4500), (4500, 6)], False)
    yield Trial("linear", "70x150x10", F.linear, [(70, 150), (10, 150), (10,)])


def _reductions() -> Iterator[Trial]:
    """Along the middle of three dimensions, by single invocations and by teams of all shapes."""
    functions = {"sum": Tensor.sum, "mean": Tensor.mean, "amax": Tensor.amax, "arg_extreme": Tensor.argmax}
    for op, function in functions.items():
        for shape in (1, 70_001, 1), (37, 100, 1), (3, 300, 5), (2, 300, 70), (3, 21, 72), (3, 21, 35), (9, 7, 1):
            yield Trial(op, f"of {shape} along 1", functools.partial(function, dim=1), [shape], False)


def _rows() -> Iterator[Trial]:
    """Rows for one invocation and for teams of each size, loaded in fours and singly."""
    for length in 10, 100, 301, 4500:
        shape = 5, length
        yield Trial("softmax", f"of {shape}", lambda x: x.softmax(1), [shape])
        yield Trial("layer_norm", f"of {shape}", lambda x: F.layer_norm(x, x.shape[1:]), [shape])
    yield Trial("log_softmax", "of (3, 50, 35) along 1", lambda x: x.log_softmax(1), [(3, 50, 35)])
    yield Trial("cross_entropy", "of (37, 50)", lambda x: F.cross_entropy(x, tensor(np.arange(37))), [(37, 50)])


def _windows() -> Iterator[Trial]:
    """The direct shaders, and unfolding for many outputs. Gradients reach the other two kinds of convolution."""
    for weight, options in [
        ((10, 6, 3, 3), {"padding": 1}),
        ((4, 6, 5, 5), {"stride": 2, "padding": 1}),
        ((6, 1, 3, 3), {"groups": 6}),
        ((40, 6, 3, 3), {"padding": 1}),
    ]:
        function = functools.partial(F.conv2d, **options)  # type: ignore[arg-type]
        yield Trial("convolve", f"weight {weight}, {options}", function, [(5, 6, 19, 20), weight])
    yield Trial("max_pool", "3x3 by 2", lambda x: F.max_pool2d(x, 3, 2, 1), [(2, 3, 19, 20)])


def _lines() -> Iterator[Trial]:
    """Ops that take several passes over a long line."""
    index = np.arange(3000) ** 2 % 70
    yield Trial("cumsum", "of (2, 3000)", lambda x: x.cumsum(1), [(2, 3000)])
    yield Trial("argsort", "of (2, 3000)", lambda x: x.argsort(dim=1, stable=True), [(2, 3000)], False)
    yield Trial("take_rows", "3000 of (70, 12)", lambda x: x[tensor(index)], [(70, 12)])
