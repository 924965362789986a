"""The inputs that an op is checked on: given ones, awkward shapes, and a sweep of its whole domain."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.autograd.checks.rounding import HUGE
from minigrad.core.dtypes import Array, DType, bool_, float32, int64
from minigrad.core.layout import Shape
from minigrad.core.op import Attrs, Op, split_example
from minigrad.declare import Elementwise, Reduction
from minigrad.kernels.guessing import fitting_shapes, is_elementwise, traced_on
from minigrad.kernels.op import GradientOp, KernelOp
from minigrad.testing.attributes import is_at_an_end, usual_attributes, variations
from minigrad.testing.domain import USUAL, Domain, declared_range
from minigrad.testing.running import accepts, run_reference

# (first input, other inputs): odd, empty, 0-d, in fours, and broadcast in several ways.
_SHAPES = [((7,), (7,)), ((0,), (0,)), ((), ()), ((3, 8), (8,)), ((2, 1, 3), (5, 1))]
_ORDINARY_POINTS = 1029  # In a sweep. They fill more than one workgroup, and not a whole number of them.
_LONG = 263
_MAX_SHAPES = 4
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


class NoExamplesError(ValueError):
    """An op cannot be checked unless it is given inputs."""

    def __init__(self, op: Op) -> None:
        super().__init__(f"check_op: {op.name} declares no examples: pass some inputs, as in check_op(op, x)")


class Case(NamedTuple):
    """Inputs and attributes for one call."""

    arrays: list[Array]
    attrs: Attrs
    domains: Sequence[Domain] = ()  # There are none if the whole call was given, and so must be right to the letter.
    is_ordinary: Array | None = None  # In a sweep, the results for which no input is zero, tiny, large or at an edge.
    orders: int = 2  # How many derivatives to check.
    is_elementwise: bool = False  # Each element of a result comes from the broadcast inputs at its place.

    def drawn(self) -> list[tuple[Array, Domain]]:
        """Each input, with the domain that it was drawn from."""
        return list(zip(self.arrays, self.domains, strict=False))


def cases_for(op: Op, inputs: Sequence[Any], given: Attrs) -> list[Case]:
    """The cases for an op. If there are `inputs`, only the attributes that are not `given` vary."""
    rng = np.random.default_rng(0)
    if inputs:
        return list(_given(op, inputs, given))
    if isinstance(op, Elementwise):
        return [case for dtype in op.dtypes for case in _elementwise(op, rng, given, dtype, op.masks)]
    if isinstance(op, Reduction):
        return [case for dtype in op.dtypes for case in _reduction(op, rng, dtype, given)]
    if isinstance(op, GradientOp):
        return list(_gradient_kernel(op, rng, given))
    cases: list[Case] = []
    if op.examples is not None:
        for arrays, own in map(split_example, op.examples(rng)):
            cases += _given(op, arrays, own | given)
    elif isinstance(op, KernelOp):
        cases += _kernel(op, rng, given)
    if not cases:
        raise NoExamplesError(op)
    return cases


def _given(op: Op, inputs: Sequence[Any], given: Attrs) -> Iterator[Case]:
    arrays = [np.asarray(x) for x in inputs]
    arrays = [x.astype(float32) if x.dtype.kind == "f" else x for x in arrays]
    usual, *others = variations(op, arrays, given)
    first = Case(arrays, usual, is_elementwise=isinstance(op, Elementwise))
    yield first
    for attrs in others:
        yield first._replace(attrs=attrs, domains=[Domain.of(op, name) for name in op.inputs])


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


def _kernel(op: KernelOp, rng: np.random.Generator, given: Attrs) -> Iterator[Case]:
    """A sweep if the body is elementwise. Otherwise ordinary numbers, in the first few shapes that it takes."""
    usual = usual_attributes(op, given)
    if is_elementwise(op, usual):
        cases = _elementwise(op, rng, given, float32, masks=0)
        yield from (case for case in cases if traced_on(op, [x.shape for x in case.arrays], case.attrs))
        return

    for shapes in itertools.islice(fitting_shapes(op, usual), _MAX_SHAPES):

        def draw(usual_range: tuple[float, float], shapes: list[Shape] = shapes) -> Case:
            domains = [Domain.of(op, name, usual_range) for name in op.inputs]
            arrays = [domain.ordinary(rng, shape) for domain, shape in zip(domains, shapes, strict=True)]
            return Case(arrays, usual, domains)

        drawn = [draw(usual_range) for usual_range in _ranges(op)]
        case = next((case for case in drawn if _is_finite(op, case.arrays, usual)), drawn[0])
        yield from (case._replace(attrs=attrs) for attrs in variations(op, case.arrays, given))


def _gradient_kernel(op: GradientOp, rng: np.random.Generator, given: Attrs) -> Iterator[Case]:
    """The cases of its op, each after a random gradient of the first result."""
    upstream = Domain.of(op, op.inputs[0])
    for case in cases_for(op.forward, (), op.forward_attributes(given)):
        arrays = [upstream.ordinary(rng, op.upstream_shape(case.arrays, case.attrs)), *case.arrays]
        domains = [upstream, *case.domains] if case.domains else ()
        case = case._replace(arrays=arrays, attrs=case.attrs | given, domains=domains)
        if case.is_ordinary is None:
            yield case._replace(is_elementwise=False)  # The gradient of an input that was broadcast is a sum.
            continue
        # Its first derivative is the op's second, which is not asked for at the extremes.
        yield case._replace(orders=0)
        ordinary = case.is_ordinary
        yield case._replace(arrays=[x[ordinary] for x in arrays], is_ordinary=ordinary[ordinary])


def _elementwise(op: Op, rng: np.random.Generator, given: Attrs, dtype: DType, masks: int) -> Iterator[Case]:
    usual = usual_attributes(op, given)
    usual_range = _usual_range(op, usual, masks) if dtype == float32 else USUAL
    domains = [Domain.of(op, name, usual_range) for name in op.inputs]
    dtypes = [bool_] * masks + [dtype] * (len(op.inputs) - masks)

    def draw(shapes: Sequence[Sequence[int]]) -> list[Array]:
        return [_draw(op, rng, *each) for each in zip(op.inputs, domains, dtypes, shapes, strict=True)]

    # The sweep has ordinary points, then each input's extremes beside ordinary others, then ties and mixed sizes.
    blocks = [draw([(_ORDINARY_POINTS,)] * len(op.inputs))]
    if dtype == float32:
        for position, domain in list(enumerate(domains))[masks:]:
            extremes = domain.extreme()
            blocks.append(draw([extremes.shape] * len(op.inputs)))
            blocks[-1][position] = extremes
        blocks.append(_ties(draw([(4,)] * len(op.inputs)), domains, masks))
        blocks.append(_mixed_sizes(rng, draw([(64,)] * len(op.inputs)), domains, masks))
    columns = [np.concatenate(column) for column in zip(*blocks, strict=True)]
    is_ordinary = np.arange(len(columns[0])) < _ORDINARY_POINTS
    for attrs in variations(op, columns, given):
        orders = 0 if is_at_an_end(op, attrs, usual) else 2
        yield Case(columns, attrs, domains, is_ordinary, orders, is_elementwise=True)

    for first, others in _SHAPES:
        yield Case(draw([first] + [others] * (len(op.inputs) - 1)), usual, domains, is_elementwise=True)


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


def _ranges(op: Op) -> list[tuple[float, float]]:
    """Where inputs that have no domain may be drawn. The widest range is first, and reaches past all kinks."""
    ends = [*USUAL, *(kink - 1 for kink in op.kinks), *(kink + 1 for kink in op.kinks)]
    return [(min(ends), max(ends)), *(_NARROWER if op.domain is None else [])]


def _usual_range(op: Op, attrs: Attrs, masks: int) -> tuple[float, float]:
    """The first range on which the reference of an elementwise op is finite."""
    ranges = _ranges(op)
    for low, high in ranges if op.domain is None else ():
        points = np.random.default_rng(0).uniform(low, high, (len(op.inputs), 2000))
        if _is_finite(op, [*(points[:masks] > 0), *points[masks:]], attrs):
            return low, high
    return ranges[0]


def _is_finite(op: Op, arrays: Sequence[Array], attrs: Attrs) -> bool:
    return all(np.isfinite(result).all() for result in run_reference(op, arrays, attrs))


def _draw(op: Op, rng: np.random.Generator, name: str, domain: Domain, dtype: DType, shape: Sequence[int]) -> Array:
    if dtype == bool_:
        return np.asarray(rng.random(shape) < 0.5)
    if dtype == int64:
        size = 2 ** rng.integers(1, 63, shape)  # Short and long ones alike.
        return np.asarray(rng.integers(1 if declared_range(op, name) else -size, size), int64)
    return domain.ordinary(rng, shape)
