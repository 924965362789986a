"""The inputs that an op is checked on: given ones, awkward shapes, and a sweep of its whole domain."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.autograd.checks.rounding import HUGE
from minigrad.core.dtypes import Array, DType, bool_, float32, int64
from minigrad.core.op import Attrs, Op
from minigrad.declare import Elementwise, Reduction
from minigrad.testing.attributes import is_at_an_end, usual_attributes, variations
from minigrad.testing.domain import USUAL, Domain, declared_range
from minigrad.testing.running import accepts, run_reference

# (first input, other inputs): odd, empty, 0-d, in fours, and broadcast in several ways.
_SHAPES = [((7,), (7,)), ((0,), (0,)), ((), ()), ((3, 8), (8,)), ((2, 1, 3), (5, 1))]
_ORDINARY_POINTS = 1029  # In a sweep. They fill more than one workgroup, and not a whole number of them.
_LONG = 263
_NARROWER = [(0.1, 3.0), (-0.9, 0.9), (0.1, 0.9), (1.1, 3.0)]
_REDUCED = [
    ((3, 5), (1,)),
    ((5, 8), (0,)),
    ((2, 3, 5), (0, 2)),
    ((), ()),
    ((0, 3), (1,)),
    ((2, 601), (1,)),
    ((300, 3), (0,)),
]


class Case(NamedTuple):
    """Inputs and attributes for one call."""

    arrays: list[Array]
    attrs: Attrs
    domains: Sequence[Domain] = ()  # There are none if the whole call was given, and so must be right to the letter.
    is_ordinary: Array | None = None  # In a sweep, the results for which no input is zero, tiny, large or at an edge.
    orders: int = 2  # How many derivatives to check.

    def drawn(self) -> list[tuple[Array, Domain]]:
        """Each input, with the domain that it was drawn from."""
        return list(zip(self.arrays, self.domains, strict=False))


def cases_for(op: Op, inputs: Sequence[Any], given: Attrs) -> list[Case]:
    """The cases for an op. If there are `inputs`, only the attributes that are not `given` vary."""
    rng = np.random.default_rng(0)
    if inputs:
        return list(_given(op, inputs, given))
    if isinstance(op, Elementwise):
        return [case for dtype in op.dtypes for case in _elementwise(op, rng, dtype, given)]
    if isinstance(op, Reduction):
        return [case for dtype in op.dtypes for case in _reduction(op, rng, dtype, given)]
    if op.examples is None:
        raise ValueError(f"check_op: {op.name} declares no examples: pass some inputs, as in check_op(op, x)")
    cases: list[Case] = []
    for example in op.examples(rng):
        own = example[-1] if isinstance(example[-1], dict) else {}
        cases += _given(op, example[: len(op.inputs)], own | given)
    return cases


def _given(op: Op, inputs: Sequence[Any], given: Attrs) -> Iterator[Case]:
    arrays = [np.asarray(x) for x in inputs]
    arrays = [x.astype(float32) if x.dtype.kind == "f" else x for x in arrays]
    usual, *others = variations(op, arrays, given)
    yield Case(arrays, usual)
    for attrs in others:
        yield Case(arrays, attrs, [Domain.of(op, name) for name in op.inputs])


def longer_case(op: Op, case: Case) -> Case | None:
    """The case with rows enough for several workgroups, and not for a whole number of them, if the op takes that."""
    length = case.arrays[0].shape[:1]
    if not length or not 0 < case.arrays[0].size <= 4096:
        return None
    rows = np.random.default_rng(0).integers(length[0], size=_LONG)
    arrays = [x[rows] if x.shape[:1] == length else x for x in case.arrays]
    if not accepts(op, arrays, case.attrs):
        return None
    return Case(arrays, case.attrs, [Domain.of(op, name) for name in op.inputs], orders=0)


def _elementwise(op: Elementwise, rng: np.random.Generator, dtype: DType, given: Attrs) -> Iterator[Case]:
    usual = usual_attributes(op, given)
    domains = [Domain.of(op, name, _usual_range(op, usual) if dtype == float32 else USUAL) for name in op.inputs]
    dtypes = [bool_] * op.masks + [dtype] * (len(op.inputs) - op.masks)

    def draw(shapes: Sequence[Sequence[int]]) -> list[Array]:
        return [_draw(op, rng, *each) for each in zip(op.inputs, domains, dtypes, shapes, strict=True)]

    # The sweep has ordinary points, then each input's extremes beside ordinary others, then ties and mixed sizes.
    blocks = [draw([(_ORDINARY_POINTS,)] * len(op.inputs))]
    if dtype == float32:
        for position, domain in list(enumerate(domains))[op.masks :]:
            extremes = domain.extreme()
            blocks.append(draw([extremes.shape] * len(op.inputs)))
            blocks[-1][position] = extremes
        blocks.append(_ties(draw([(4,)] * len(op.inputs)), domains, op.masks))
        blocks.append(_mixed_sizes(rng, draw([(64,)] * len(op.inputs)), domains, op.masks))
    columns = [np.concatenate(column) for column in zip(*blocks, strict=True)]
    is_ordinary = np.arange(len(columns[0])) < _ORDINARY_POINTS
    for attrs in variations(op, columns, given):
        yield Case(columns, attrs, domains, is_ordinary, orders=0 if is_at_an_end(op, attrs, usual) else 2)

    for first, others in _SHAPES:
        yield Case(draw([first] + [others] * (len(op.inputs) - 1)), usual, domains)


def _ties(columns: list[Array], domains: Sequence[Domain], masks: int) -> list[Array]:
    """The points made equal in all inputs, with the first at 0, as far as each domain allows."""
    common = np.concatenate([[0], columns[-1][1:]], dtype=float32)
    return _where_allowed([common] * len(columns), columns, domains, masks)


def _mixed_sizes(rng: np.random.Generator, columns: list[Array], domains: Sequence[Domain], masks: int) -> list[Array]:
    """The points scaled up or down, in all inputs at once."""
    scaled = [(x * rng.choice([1e-3, 10, 10], len(x))).astype(float32) for x in columns]
    return _where_allowed(scaled, columns, domains, masks)


def _where_allowed(wanted: list[Array], columns: list[Array], domains: Sequence[Domain], masks: int) -> list[Array]:
    mixed = [np.where(domain.holds(x), x, old) for x, old, domain in zip(wanted, columns, domains, strict=True)]
    return columns[:masks] + mixed[masks:]


def _reduction(op: Reduction, rng: np.random.Generator, dtype: DType, given: Attrs) -> Iterator[Case]:
    (name,) = op.inputs
    domain = Domain.of(op, name)
    for shape, dim in _REDUCED:
        yield Case([_draw(op, rng, name, domain, dtype, shape)], {"dim": dim} | given, [domain])
    if dtype != float32 or given:
        return

    ordinary = domain.ordinary(rng, (5, 6))
    sizes = np.abs(ordinary[0])
    with_zeros = [ordinary[1] * [1, 0, 1, 1, 1, 1], ordinary[2] * [0, 1, 1, 0, 1, 1]]
    scaled = [sign * scale * sizes for sign, scale in itertools.product((1, -1), (0, 1e-10, 1e-4, 1, 100, 1e6))]
    rows = np.array([*ordinary, *with_zeros, *scaled], float32)
    rows = rows[domain.holds(rows).all(axis=1)]
    attrs = {"dim": (1,)}
    yield Case([rows], attrs, [domain], np.arange(len(rows)) < len(ordinary), orders=0)

    # For its gradient each row stands alone, to be judged on its own scale.
    (results,) = run_reference(op, [rows], attrs)
    has_slope = (np.abs(results) < HUGE) & (domain.room(rows) > 0).all(axis=1)
    for row in rows[len(ordinary) :][has_slope[len(ordinary) :]]:
        yield Case([row[None]], attrs, [domain], orders=1)


def _usual_range(op: Elementwise, attrs: Attrs) -> tuple[float, float]:
    """Where to draw inputs that have no domain: the first range on which the reference is finite, past all kinks."""
    ends = [*USUAL, *(kink - 1 for kink in op.kinks), *(kink + 1 for kink in op.kinks)]
    widest = min(ends), max(ends)
    if op.domain is None:
        for low, high in [widest, *_NARROWER]:
            points = np.random.default_rng(0).uniform(low, high, (len(op.inputs), 2000))
            masks, values = points[: op.masks] > 0, points[op.masks :]
            if np.isfinite(op.kernels["cpu"](*masks, *values, **attrs)).all():
                return low, high
    return widest


def _draw(op: Op, rng: np.random.Generator, name: str, domain: Domain, dtype: DType, shape: Sequence[int]) -> Array:
    if dtype == bool_:
        return np.asarray(rng.random(shape) < 0.5)
    if dtype == int64:
        size = 2 ** rng.integers(1, 63, shape)  # Short and long ones alike.
        return np.asarray(rng.integers(1 if declared_range(op, name) else -size, size), int64)
    return domain.ordinary(rng, shape)
