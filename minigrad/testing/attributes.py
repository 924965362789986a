"""The attribute values that an op is checked with: its defaults, other sizes, the other sign, and every mode."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.core.op import Attrs, Op
from minigrad.declare import Elementwise
from minigrad.testing.domain import declared_range
from minigrad.testing.running import run_reference

MODES = 8  # How far above its default a whole number is tried.
MAX_COMBINATIONS = 40


def variations(op: Op, arrays: Sequence[Array], given: Attrs) -> list[Attrs]:
    """The attributes to try on these inputs, with the usual ones first. Those that are `given` stay as they are."""
    free = [name for name in op.attributes if name not in given and _kind(op, name)]
    candidates = {name: _candidates(op, name, position) for position, name in enumerate(free)}
    usual, *others = [given | dict(zip(free, values, strict=True)) for values in _combinations([*candidates.values()])]
    if not others:
        return [usual]

    # The reference tells which modes there are: it refuses another number, or treats it like one of them.
    modes = [name for name in free if _is_whole(op, name)]
    distinct: dict[tuple[Any, ...], Attrs] = {}
    for attrs in (usual, *others):
        results = _results(op, arrays, attrs)
        if results is not None or attrs is usual:
            distinct.setdefault((results, *(attrs[name] for name in free if name not in modes)), attrs)
    return list(distinct.values())


def usual_attributes(op: Op, given: Attrs) -> Attrs:
    """The defaults, and some value for each attribute that has none."""
    free = [name for name in op.attributes if name not in given and _kind(op, name)]
    return given | {name: _candidates(op, name, position)[0] for position, name in enumerate(free)}


def _kind(op: Op, name: str) -> str:
    """The type of an attribute: "float", "int" or "bool". It is empty if the attribute may not be a number."""
    if isinstance(op, Elementwise):
        return op.attribute_types[name]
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
        start = 3 + position if default is None else int(default)
        values: list[float] = [*range(start, start + MODES + 1), *range(start - 1, start - MODES - 1, -1), 1, 0, -1, -2]
        values = [value for value in values if value >= min(start, 0) - 2]
        if kind == "float" and abs(start) <= 1:  # A larger whole default may be an exponent.
            values.append(0.3 + position / 4)
    else:
        other = default * (0.75 + position / 32) if default and math.isfinite(default) else 0.3 + position / 4
        values = [other if default is None else default, other, -other, 2.0]

    if declared := declared_range(op, name):
        low, high = declared
        inside = [(low + high) / 2, low + 1.25, high - 1.25]
        is_allowed = {value: low <= value <= high and math.isfinite(value) for value in (*values, *inside)}
        extra = [round(value) if kind == "int" else value for value in inside if is_allowed[value]][:1]
        values = [value for value in values if is_allowed[value] or value is default] + extra
    return list(dict.fromkeys(values))


def _combinations(candidates: list[list[Any]]) -> list[tuple[Any, ...]]:
    """All of them, or if those are too many, each value among the usual others and then a seeded sample."""
    if math.prod(map(len, candidates)) <= 4 * MAX_COMBINATIONS:
        return list(itertools.product(*candidates))
    usual = [values[0] for values in candidates]
    singles = [(*usual[:n], value, *usual[n + 1 :]) for n, values in enumerate(candidates) for value in values]
    rng = np.random.default_rng(0)
    mixed = [tuple(values[rng.integers(len(values))] for values in candidates) for _ in range(MAX_COMBINATIONS)]
    return list(dict.fromkeys([*singles, *mixed]))


def _results(op: Op, arrays: Sequence[Array], attrs: Attrs) -> bytes | None:
    """What the reference gives, or None if it does not take these attributes."""
    try:
        results = run_reference(op, arrays, attrs)
    except Exception:
        return None
    is_useful = any(np.isfinite(result).any() for result in results)
    return b"".join(result.tobytes() for result in results) if is_useful else None
