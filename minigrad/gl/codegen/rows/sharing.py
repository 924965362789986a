"""Sharing out calls among invocations: which dimensions make a row, and which calls must be left for later."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from minigrad.core.layout import Shape
from minigrad.core.op import Call
from minigrad.core.value import Data
from minigrad.gl.codegen.elementwise import ElementwiseKernel
from minigrad.gl.codegen.products import operands
from minigrad.gl.codegen.reduce import ReductionKernel
from minigrad.gl.codegen.rows.terms import Invocation, NoSingleShader, Rows, can_inline
from minigrad.gl.codegen.write import WRITE
from minigrad.graph.fusion import without_dead_calls

SMALL_VECTOR = 64  # Up to this length, a row whose elements are treated differently is written out.
LONGEST_LONE_ROW = 2**16  # One row has one workgroup. Past this length, two passes over the whole GPU are faster.
MAX_REPEATS = 16  # How many times over an invocation may compute what others compute too.


class Sharing(NamedTuple):
    """One shader, and the calls that are left to run after it, such as the sum that is a weight's gradient."""

    invocation: Invocation
    rest: list[Call]


def share_out(calls: Sequence[Call], outputs: Sequence[Data], numbers: set[Data], pack: bool) -> Sharing | None:
    """The way that leaves least for later, and then computes least. None if no call can be in such a shader."""
    values = [x for call in calls for x in (*call.inputs, *call.outputs)]
    if not all(x.size for x in values):
        return None
    largest = max(x.size for x in values)
    found: list[Sharing] = []
    for choices, keeps_to_rows in _choices(calls, outputs, pack):
        for rows in dict.fromkeys(choices):
            with contextlib.suppress(NoSingleShader):
                sharing = _sharing(calls, outputs, rows, numbers, keeps_to_rows)
                if sharing.invocation.work <= MAX_REPEATS * len(calls) * largest:
                    found.append(sharing)
        if any(all(call.out.size < largest for call in sharing.rest) for sharing in found):
            break
    return min(found, key=lambda sharing: _cost(sharing, calls), default=None)


def _cost(sharing: Sharing, calls: Sequence[Call]) -> tuple[int, int]:
    invocation, rest = sharing
    left = sum(x.size for call in rest for x in call.inputs)
    longest = max(term.length for term in invocation.terms)
    if invocation.rows.count == 1 and longest > LONGEST_LONE_ROW:
        left += 2 * longest
    is_elementwise = all(call in rest or isinstance(call.op.kernels["gl"], ElementwiseKernel) for call in calls)
    return left, 0 if is_elementwise else invocation.work  # Of equals the first is taken, which has the most rows.


def _choices(calls: Sequence[Call], outputs: Sequence[Data], pack: bool) -> Iterator[tuple[list[Rows], bool]]:
    """Rows to try, and whether a sum across them is left for later. The first give one program for all sizes."""
    made = {out.data for call in calls for out in call.outputs}
    inputs = [x.shape for call in calls for x in call.inputs if x.data not in made]
    shapes = [_largest([data.shape for data in outputs]), _largest(inputs)]

    usual = []
    if pack and shapes[0] and shapes[0][-1] % 4 == 0:
        usual.append(Rows((*shapes[0][:-1], shapes[0][-1] // 4), unrolled=0))  # Four elements each.
    usual += [Rows(shapes[0]), *[Rows(shape[:-1]) for shape in shapes], *_around_reductions(calls)]
    yield usual, True

    vectors = [Rows(shape[:-dims], unrolled=SMALL_VECTOR) for dims in (1, 2) for shape in shapes if len(shape) > dims]
    vectors += [replace(rows, unrolled=SMALL_VECTOR) for rows in usual if rows.unrolled]
    yield vectors, True
    yield usual + vectors, False


def _largest(shapes: Sequence[Shape]) -> Shape:
    return max(shapes, key=lambda shape: (math.prod(shape), len(shape)))


def _around_reductions(calls: Sequence[Call]) -> Iterator[Rows]:
    """The rows of each reduction of neighbouring dimensions whose result is broadcast again, as in a softmax."""
    source: dict[Data, Call] = {}  # The latest reduction behind each result.
    for call in calls:
        if isinstance(call.op.kernels["gl"], ReductionKernel):
            source[call.out.data] = call
            continue
        for reduction in [source[x.data] for x in call.inputs if x.data in source]:
            (x,), dims = reduction.inputs, reduction.attrs["dim"]
            if call.out.size < x.size:
                source[call.out.data] = reduction
            elif dims and dims[-1] - dims[0] == len(dims) - 1:
                yield Rows(x.shape[: dims[0]], x.shape[dims[-1] + 1 :])


def _sharing(
    calls: Sequence[Call], outputs: Sequence[Data], rows: Rows, numbers: set[Data], keeps_to_rows: bool
) -> Sharing:
    inside: dict[Data, Call] = {}
    later: set[Data] = set()
    for call in calls:
        must_wait = any(x.data in later for x in call.inputs)
        if must_wait or not can_inline(call) or (keeps_to_rows and _crosses(call, rows)):
            later.update(out.data for out in call.outputs)
        else:
            inside[call.out.data] = call

    # What has less than an element for each row is cheap, and later calls compute it for themselves.
    passed_on = [x.data for call in calls if call.out.data in later for x in call.inputs]
    stored = [data for data in dict.fromkeys([*outputs, *passed_on]) if data in inside and data.size % rows.count == 0]
    if not stored:
        raise NoSingleShader
    rest = without_dead_calls([call for call in calls if call.out.data not in stored], outputs)
    return Sharing(Invocation(list(inside.values()), stored, rows, numbers), rest)


def _crosses(call: Call, rows: Rows) -> bool:
    """Whether a reduction or a product adds up elements of different rows."""
    kernel = call.op.kernels["gl"]
    if isinstance(kernel, ElementwiseKernel) or kernel is WRITE:
        return False
    if not isinstance(kernel, ReductionKernel):
        depth = operands(call)[0].shape[-1]
        return depth % rows.count == 0 and call.out.size % rows.count != 0
    (x,) = call.inputs
    dims = [dim for dim in call.attrs["dim"] if x.shape[dim] > 1]
    if not dims or x.size % rows.count != 0:
        return False
    before, after = math.prod(x.shape[: dims[0]]), math.prod(x.shape[dims[-1] + 1 :])
    return before % math.prod(rows.before) != 0 or after % math.prod(rows.after) != 0
