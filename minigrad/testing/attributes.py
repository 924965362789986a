"""The attribute values that an op is checked with: its defaults, other sizes, the other sign, and every mode."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.autograd.functional import vector_jacobian_product
from minigrad.core.dtypes import Array, float32
from minigrad.core.op import Attrs, Op
from minigrad.core.state import Override
from minigrad.declare import Elementwise, attribute_type
from minigrad.kernels.op import KernelOp
from minigrad.ops.creation import ones_like, tensor
from minigrad.testing.domain import declared_range
from minigrad.testing.running import accepts, results_of, run_reference

MODES = 8  # How far above its default a whole number is tried.
MAX_COMBINATIONS = 40


def variations(op: Op, arrays: Sequence[Array], given: Attrs) -> list[Attrs]:
    """The attributes to try on these inputs, with the usual ones first. Those that are `given` stay as they are."""
    free = _free_attributes(op, given)
    usual, *others = [given | dict(zip(free, values, strict=True)) for values in _combinations([*free.values()])]
    accepted = [usual, *(attrs for attrs in others if accepts(op, arrays, attrs))]
    modes = [name for name in free if _is_whole(op, name)]
    return _one_for_each_mode(op, arrays, accepted, modes) if modes else accepted


def _one_for_each_mode(op: Op, arrays: Sequence[Array], accepted: list[Attrs], modes: list[str]) -> list[Attrs]:
    """Leave out the numbers that only fall into an `else`, which need not be the same branch in GLSL and in Python."""
    seen: set[tuple[Any, ...]] = set()
    distinct = []
    for attrs in accepted:
        rest = repr([value for name, value in attrs.items() if name not in modes])
        reference, kernel, rules = _behaviour(op, arrays, attrs)
        parts = {(rest, "reference", reference), (rest, "kernel", kernel), (rest, "rules", rules)}
        does_something_new = any(outcome is not None for _, _, outcome in parts - seen)
        # A known forward pass with another gradient is a fault, unless a negative mode has only indexed a list.
        forward, whole = (rest, reference, kernel), (rest, reference, kernel, rules)
        has_other_rule = forward in seen and whole not in seen and rules is not None
        if not seen or does_something_new or (has_other_rule and all(attrs[name] >= 0 for name in modes)):
            distinct.append(attrs)
        seen |= {*parts, forward, whole}
    return distinct


def is_at_an_end(op: Op, attrs: Attrs, usual: Attrs) -> bool:
    """Whether a float attribute has been moved to an end of its range, where the op need have no slope."""
    moved = [name for name in attrs if attrs[name] != usual[name] and not _is_whole(op, name)]
    return any(attrs[name] in (declared_range(op, name) or ()) for name in moved)


def usual_attributes(op: Op, given: Attrs) -> Attrs:
    """The defaults, and some value for each attribute that has none."""
    return given | {name: values[0] for name, values in _free_attributes(op, given).items()}


def _free_attributes(op: Op, given: Attrs) -> dict[str, list[Any]]:
    """The values to try for each attribute that is a number and is not given, with the usual one first."""
    names = [name for name in op.attributes if name not in given and _kind(op, name)]
    return {name: _candidates(op, name, position) for position, name in enumerate(names)}


def _kind(op: Op, name: str) -> str:
    """The type of an attribute: "float", "int" or "bool". It is empty if the attribute may not be a number."""
    if isinstance(op, Elementwise):
        return op.attribute_types[name]
    if isinstance(op, KernelOp) and name not in op.defaults:
        return attribute_type(op, name)
    kind = type(op.defaults.get(name))
    return kind.__name__ if kind in (float, int, bool) else ""


def _is_whole(op: Op, name: str) -> bool:
    """Whether an attribute may be a mode or a count. As in `mode=0`, it need not be annotated as an int."""
    return _kind(op, name) == "int" or type(op.defaults.get(name)) is int


def _candidates(op: Op, name: str, position: int) -> list[Any]:
    """The values for one attribute. They differ from those of the next, so that the two cannot be swapped unseen."""
    kind, default = _kind(op, name), op.defaults.get(name)
    if kind == "bool":
        return [bool(default), not default]
    if _is_whole(op, name):
        values: list[float] = [*_whole_numbers(3 + position if default is None else int(default))]
        if kind == "float" and abs(values[0]) <= 1:  # A larger whole default may be an exponent.
            values.append(0.3 + position / 4)
    else:
        other = default * (0.75 + position / 32) if default and math.isfinite(default) else 0.3 + position / 4
        values = [other if default is None else default, other, -other, 2.0 if abs(other) < 1.5 else 3 * other]

    if declared := declared_range(op, name):
        low, high = declared
        spread = [(low + high) / 2, low + 0.95 * (high - low), low + 1.25, high - 1.25, low, high]
        values += [round(value) if kind == "int" else value for value in spread if math.isfinite(value)]
        values = [value for value in values if low <= value <= high or value is default]
    return list(dict.fromkeys(values))


def _whole_numbers(start: int) -> list[int]:
    """`start` and those around it. A large one is a count, such as of bits, which is never 0 or negative."""
    lowest = 1 if start > 3 else 0 if start > 1 else min(start, 0) - 2
    below = range(start - 1, max(start - MODES, lowest) - 1, -1)
    return [*range(start, start + MODES + 1), *below, lowest]


def _combinations(candidates: list[list[Any]]) -> list[tuple[Any, ...]]:
    """All of them, or if those are too many, each value among the usual others and then a seeded sample."""
    if math.prod(map(len, candidates)) <= 4 * MAX_COMBINATIONS:
        return list(itertools.product(*candidates))
    usual = [values[0] for values in candidates]
    singles = [(*usual[:n], value, *usual[n + 1 :]) for n, values in enumerate(candidates) for value in values]
    rng = np.random.default_rng(0)
    mixed = [tuple(values[rng.integers(len(values))] for values in candidates) for _ in range(MAX_COMBINATIONS)]
    return list(dict.fromkeys([*singles, *mixed]))


@Override(strict=True, grad_enabled=True)
def _behaviour(op: Op, arrays: Sequence[Array], attrs: Attrs) -> tuple[bytes | None, bytes | None, bytes | None]:
    """What the reference, the kernel and the rules each give. None is for one that raises."""
    reference = kernel = rules = None
    pairs = zip(op.inputs, arrays, strict=False)
    inputs = [tensor(x, requires_grad=x.dtype == float32 and name in op.rules) for name, x in pairs]
    with contextlib.suppress(Exception):  # If this is a mode, its check will raise the same, and say more.
        reference = _as_bytes(run_reference(op, arrays, attrs))
        results = results_of(op(*inputs, **attrs))
        kernel = _as_bytes(results)
        wanted = [x for x in inputs if x.requires_grad]
        rules = _as_bytes(vector_jacobian_product(results, wanted, list(map(ones_like, results)), create_graph=False))
    return reference, kernel, rules


def _as_bytes(arrays: Sequence[Any]) -> bytes:
    return b"".join(np.asarray(array).tobytes() for array in arrays)
