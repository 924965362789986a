"""Checking an op: its shader against its reference, and its gradients against finite differences."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from minigrad.autograd.checks import GradientError, compare_gradients, first_derivatives
from minigrad.core.device import as_device
from minigrad.core.dtypes import Array, DType, bool_, float32, float64, int64
from minigrad.core.op import Op
from minigrad.core.registry import get_op
from minigrad.core.state import Override, settings
from minigrad.declare import Elementwise, Reduction
from minigrad.ops.creation import tensor
from minigrad.tensor import Tensor

__all__ = ["check_op"]

Example = tuple[list[Array], dict[str, Any]]

# (first input, other inputs): odd, empty, 0-d, in fours, and broadcast in several ways.
_SHAPES = [((7,), (7,)), ((0,), (0,)), ((), ()), ((3, 8), (8,)), ((2, 1, 3), (5, 1)), ((1029,), (1029,))]
_SHAPES_FOR_VARIED_ATTRIBUTES = (3, 8), (8,)
_RANGES = [(-3.0, 3.0), (0.1, 3.0), (-0.9, 0.9), (0.1, 0.9), (1.1, 3.0)]
_REDUCED = [
    ((3, 5), (1,)),
    ((5, 8), (0,)),
    ((2, 3, 5), (0, 2)),
    ((), ()),
    ((0, 3), (1,)),
    ((2, 601), (1,)),
    ((300, 3), (0,)),
]


def check_op(op: Op | str | Callable[..., Any], *inputs: Any, device: str | None = None, **attrs: Any) -> int:
    """Check an op on the default device, or on `device`, and return how many orders of derivative it has, up to 2.

    Packed and scalar shaders are compared with the reference, and derivatives with finite differences. A mismatch
    raises AssertionError. An op from `shader` needs example `inputs`, unless it declares some.
    """
    found, place = get_op(op), as_device(device)
    examples = [([np.asarray(x) for x in inputs], {})] if inputs else list(_examples(found))
    orders = 2
    packings = (True, False) if place == "gl" else (True,)
    for pack, (arrays, own) in itertools.product(packings, examples):
        arrays = [x.astype(float32) if x.dtype.kind == "f" else x for x in arrays]
        where = f"{found.name} on {place}, {'packed' if pack else 'scalar'}, shapes {[x.shape for x in arrays]}"
        with settings(device=place, pack=pack, cpu_handoff=0):
            _check_values(found, arrays, own | attrs, where)
            if any(x.dtype == float32 for x in arrays) and max(x.size for x in arrays) <= 64:
                orders = min(orders, _check_gradients(found, arrays, own | attrs, where))
    return orders if found.rules else 0


def _results(result: Any) -> list[Tensor]:
    return list(result) if isinstance(result, tuple) else [result]


def _check_values(op: Op, arrays: list[Array], attrs: dict[str, Any], where: str) -> None:
    got = _results(op(*map(tensor, arrays), **attrs))
    with Override(in_float64=True, device="cpu"):
        expected = _results(op(*[tensor(x.astype(float64) if x.dtype == float32 else x) for x in arrays], **attrs))
    for position, (ours, reference) in enumerate(zip(got, expected, strict=True)):
        place = f"{where}, result {position}" if op.returns_tuple else where
        _compare(op, arrays, ours.numpy(), reference.numpy(), place)


def _compare(op: Op, arrays: list[Array], got: Array, expected: Array, where: str) -> None:
    right = got == expected
    if got.dtype.kind == "f":
        typical = np.abs(expected[np.isfinite(expected)]).mean() if np.isfinite(expected).any() else 0
        right |= np.isclose(got, expected, rtol=1e-4, atol=1e-5 * typical, equal_nan=True)
    if not right.all():
        index = tuple(map(int, np.argwhere(~right)[0]))
        if isinstance(op, Elementwise):
            arrays = [np.broadcast_to(x, got.shape)[index] for x in arrays]
        given = ", ".join(f"{name}={x!s}" for name, x in zip(op.inputs, arrays, strict=True))
        raise AssertionError(
            f"{where}: at index {index}, for {given}, the kernel gives {got[index]:.7g} "
            f"but the reference gives {expected[index]:.7g}"
        )


def _check_gradients(op: Op, arrays: list[Array], attrs: dict[str, Any], where: str) -> int:
    names = [f"input {name!r}" for name in op.inputs]
    inputs = [
        tensor(x, requires_grad=x.dtype == float32 and n in op.rules) for n, x in zip(op.inputs, arrays, strict=True)
    ]

    def function(*args: Tensor) -> Tensor:
        return op(*args, **attrs)

    if not any(result.requires_grad for result in _results(function(*inputs))):
        return 0
    order = 1
    try:
        compare_gradients(function, inputs, names)
        order = 2
        gradients, extended = first_derivatives(function, inputs)
        compare_gradients(gradients, extended, names + ["the upstream gradient"] * (len(extended) - len(inputs)))
    except GradientError as error:
        raise AssertionError(f"{where}, derivative of order {order}: {error}") from None
    except NotImplementedError:  # A gradient kernel need not have rules of its own.
        if order == 1:
            raise
        return 1
    return 2


def _examples(op: Op) -> Iterator[Example]:
    rng = np.random.default_rng(0)
    if isinstance(op, Elementwise):
        # The defaults, then other values: a wrong use of an attribute can hide behind a default of 0 or 1.
        varied = {name: _another(op, name, position) for position, name in enumerate(op.attributes)}
        defaults = varied | {name: op.defaults[name] for name in varied if name in op.defaults}
        for dtype, (first, others) in itertools.product(op.dtypes, _SHAPES):
            shapes = [first] + [others] * (len(op.inputs) - 1)
            kinds = [bool_] * op.masks + [dtype] * (len(op.inputs) - op.masks)
            attrs = varied if (first, others) == _SHAPES_FOR_VARIED_ATTRIBUTES else defaults
            usual = _usual_range(op, attrs) if dtype == float32 else _RANGES[0]
            yield [_draw(rng, op, *each, usual) for each in zip(op.inputs, shapes, kinds, strict=True)], attrs
    elif isinstance(op, Reduction):
        for dtype, (shape, dim) in itertools.product(op.dtypes, _REDUCED):
            yield [_draw(rng, op, op.inputs[0], shape, dtype, _RANGES[0])], {"dim": dim}
    elif op.examples is None:
        raise ValueError(f"check_op: {op.name} declares no examples: pass some inputs, as in check_op(op, x)")
    else:
        for example in op.examples(rng):
            own = example[-1] if isinstance(example[-1], dict) else {}
            yield [np.asarray(x) for x in example[: len(op.inputs)]], own


def _another(op: Elementwise, name: str, position: int) -> Any:
    """A value other than the default, and other than that of the next attribute."""
    kind, default = op.attribute_types[name], op.defaults.get(name)
    if kind == "bool":
        return not default
    if kind == "int" or (isinstance(default, int) and default > 1):  # A whole default may be an exponent.
        return (default or 2) + 1 + position
    return default * (0.75 + position / 16) if default else 0.3 + position / 4


def _usual_range(op: Elementwise, attrs: dict[str, Any]) -> tuple[float, float]:
    """Where to draw inputs that have no domain: the first range on which the reference is finite, past all kinks."""
    if op.domain is None:
        ends = [*_RANGES[0], *(kink - 1 for kink in op.kinks), *(kink + 1 for kink in op.kinks)]
        for low, high in [(min(ends), max(ends)), *_RANGES]:
            points = np.random.default_rng(0).uniform(low, high, (len(op.inputs), 2000))
            masks, values = points[: op.masks] > 0, points[op.masks :]
            with np.errstate(all="ignore"):
                if np.isfinite(op.kernels["cpu"](*masks, *values, **attrs)).all():
                    return low, high
    return _RANGES[0]


def _draw(rng: np.random.Generator, op: Op, name: str, shape: Sequence[int], dtype: DType, usual: Any) -> Array:
    """Numbers in the op's domain, clear of its kinks."""
    domain = op.domain.get(name) if isinstance(op.domain, Mapping) else op.domain
    if dtype == bool_:
        return np.asarray(rng.random(shape) < 0.5)
    if dtype == int64:
        size = 2 ** rng.integers(1, 63, shape)  # Short and long ones alike.
        return np.asarray(rng.integers(1 if domain else -size, size), int64)
    low, high = domain or usual
    low = low if math.isfinite(low) else min(high - 6, -3)
    high = high if math.isfinite(high) else max(low + 6, 3)
    margin = (high - low) / 200
    x = np.asarray(rng.uniform(low + margin, high - margin, shape))
    for kink in op.kinks:
        x = np.where(np.abs(x - kink) < margin, kink + np.copysign(margin, x - kink), x)
    return x.astype(float32)
