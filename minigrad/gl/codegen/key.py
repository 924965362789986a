"""The key under which a kernel is cached: all that its schedule depends on, and nothing that is a late uniform.

So a new Python number, a new attribute of an elementwise op or a new offset of a slice finds the same kernel.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from minigrad.core.op import Attrs, Call, Op, Registry
from minigrad.core.value import Value
from minigrad.gl.codegen.group import Group
from minigrad.gl.codegen.limits import Limits
from minigrad.gl.codegen.moving import can_move, counts_as_aligned, has_room, is_rows_of_fours
from minigrad.gl.codegen.schedule import binds_attributes
from minigrad.gl.codegen.whole import WholeShader
from minigrad.gl.codegen.write import WRITE, written_view

GetLimits = Callable[[], Limits]  # Most keys need no limits, and asking for them takes time.

# What stands in the key for the offset of a view that can move.
ALIGNED = 0
ANYWHERE = 1

_ONLY_INT = frozenset({int})


def call_key(call: Call, settings: Hashable, get_limits: GetLimits) -> Hashable:
    """The key of an eager call. It is made for every launch, so the common cases take no further call."""
    key: list[Hashable] = [Registry.version, settings, call.op]
    if call.attrs and not binds_attributes(call):
        key.append(_attributes_key(call, call.attrs, False, get_limits))
    for x in call.inputs:
        data = x.data
        view = x.shape if x.layout is data.layout else _view_key(x, False, get_limits)
        key += view, x.dtype, not data.shape and data.is_number
    return tuple(key)


def group_key(group: Group, settings: Hashable, get_limits: GetLimits) -> Hashable:
    """The key of a prepared group. A group of one call has the key of that call, if both are planned alike."""
    first = group.calls[0]
    key: list[Hashable] = [Registry.version, settings, _wiring(group)]
    if _has_keyed_attributes(first):
        key.append(_attributes_key(first, first.attrs, True, get_limits))
    for x in group.inputs:
        key += _view_key(x, True, get_limits), x.dtype, x.data in group.scalars
    return tuple(key)


def variant_key(group: Group, get_limits: GetLimits) -> Callable[[Sequence[Value], Sequence[Attrs]], Hashable] | None:
    """A quick function of a run's inputs and attributes, whose result changes whenever the group's key would.

    None if the key is the same at every run.
    """
    limits = get_limits()
    moduli = {}  # For each input whose offset matters, the modulus that keeps the part which does.
    for position, x in enumerate(group.inputs):
        if can_move(x, limits):
            if is_rows_of_fours(x):
                moduli[position] = 4
        elif has_room(x):
            moduli[position] = x.data.size
    first = group.calls[0]
    has_keyed_attributes = _has_keyed_attributes(first)
    if not moduli and not has_keyed_attributes:
        return None

    def variant(inputs: Sequence[Value], attrs: Sequence[Attrs]) -> Hashable:
        key = _attributes_key(first, attrs[0], True, get_limits) if has_keyed_attributes else None
        if not moduli:
            return key
        return key, *[inputs[position].layout.offset % modulus for position, modulus in moduli.items()]

    return variant


def _wiring(group: Group) -> Hashable:
    """The ops, where each finds its inputs, and which results are stored. For a plain call that is just its op."""
    first = group.calls[0]
    results = [out.data for call in group.calls for out in call.outputs]
    if len(group.calls) == 1 and list(first.inputs) == list(group.inputs) and results == list(group.outputs):
        return first.op

    def origin(x: Value) -> Hashable:
        return group.inputs.index(x) if x in group.inputs else (results.index(x.data), x.layout)

    steps = [(call.op, *map(origin, call.inputs)) for call in group.calls]
    return tuple(steps), tuple(map(results.index, group.outputs))


def _view_key(x: Value, is_prepared: bool, get_limits: GetLimits) -> Hashable:
    if x.layout == x.data.layout:
        return x.shape
    shape, strides, offset = x.layout
    # At offset 0, an eager view has the same key whether it can move or not, since ALIGNED is 0.
    if (offset != 0 or is_prepared) and can_move(x, get_limits()):
        offset = ALIGNED if counts_as_aligned(x, is_prepared) else ANYWHERE
    return shape, strides, offset, x.data.size


def _has_keyed_attributes(call: Call) -> bool:
    return bool(call.attrs) and not binds_attributes(call)


def _attributes_key(call: Call, attrs: Attrs, is_prepared: bool, get_limits: GetLimits) -> Hashable:
    """What the schedule of `call` takes from `attrs`."""
    kernel = call.op.kernels["gl"]
    if kernel is WRITE:
        return _view_key(written_view(call.inputs, attrs), is_prepared, get_limits)
    if isinstance(kernel, WholeShader):
        outputs = tuple((out.shape, out.dtype) for out in call.outputs)
        return outputs, hashable(kernel.planned_uniforms(call.inputs, attrs))
    return tuple(map(hashable, attrs.values()))


def hashable(value: Any) -> Any:
    """A snapshot of an attribute, which equals another only if no kernel could tell the two apart.

    Python's own equality will not do: it has 1 == 1.0 == True and 0.0 == -0.0, but NaN != NaN.
    """
    kind = type(value)
    if kind is int or kind is str or value is None:
        return value
    if kind is tuple and _ONLY_INT.issuperset(map(type, value)):  # Dimensions and shapes, the usual case.
        return value
    if isinstance(value, (tuple, list)):
        return kind, *map(hashable, value)
    if isinstance(value, float):
        return kind, value.hex()
    if isinstance(value, (np.ndarray, np.generic)):
        contents = hashable(value.tolist()) if value.dtype.hasobject else value.tobytes()
        return kind, value.dtype, value.shape, contents
    if isinstance(value, complex):
        return kind, value.real.hex(), value.imag.hex()
    if isinstance(value, Mapping):
        return kind, *map(hashable, value.items())
    if isinstance(value, Set):
        return kind, frozenset(map(hashable, value))
    return (kind, value) if _can_be_compared(value) else object()  # A new object equals no earlier key.


def _can_be_compared(value: Any) -> bool:
    """Whether a change in the value would show. A hash of the identity says nothing of what an object holds."""
    try:
        hash(value)
    except TypeError:
        return False
    if hasattr(type(value), "__array__"):
        return False
    return inspect.isroutine(value) or isinstance(value, (type, Op)) or hash(value) != object.__hash__(value)
