"""From recorded calls to a Program. Traces that differ only in their numbers share one, with its shaders."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

from minigrad.core.op import Attrs, Call, Op, Registry
from minigrad.core.registry import get_op
from minigrad.core.value import Data, Value
from minigrad.gl.codegen import snippet
from minigrad.gl.codegen.products import linear_steps
from minigrad.gl.codegen.reduce import ReductionKernel
from minigrad.gl.codegen.text import literal
from minigrad.kernels.program import Program, is_elementwise_step

MAX_TABLE = 64  # A constant of up to this size reaches a shader as uniforms, which are faster to read than a buffer.

_programs: weakref.WeakValueDictionary[Hashable, Program] = weakref.WeakValueDictionary()


class Linked(NamedTuple):
    """A program, and what to call it with."""

    program: Program
    inputs: list[Data]
    attrs: Attrs


def plain_steps(call: Call) -> Sequence[Call]:
    """A call as the simplest calls that do the same, which are the ones that fuse."""
    op = call.op
    if isinstance(op, Program):
        return op.steps(call)
    if op is get_op("linear") and op.kernels == op._declared_kernels:
        return linear_steps(call)
    if op is get_op("transfer") and call.out.dtype is call.inputs[0].dtype:  # A program runs on one device.
        return [Call(get_op("clone"), call.inputs, {}, call.outputs)]
    return [call]


def numbers_are_fixed(steps: Sequence[Call], attrs: Attrs) -> bool:
    """Whether the numbers in some steps can be literals, which let a compiler simplify.

    They cannot if they may come from an attribute or the length of a row, since each new one would be compiled.
    """
    names = [name for value in attrs.values() for name in (value if isinstance(value, tuple) else [value])]
    reductions = [step for step in steps if isinstance(step.op.kernels.get("gl"), ReductionKernel)]
    has_rows = any(step.inputs[0].size > 4 * step.out.size for step in reductions)
    return not has_rows and all(name is None or isinstance(name, str) for name in names)


def link(
    op: Op,
    steps: Sequence[Call],
    results: list[Data],
    names: Mapping[Data, str],
    on_host: Collection[Data],
    fixed: bool,
) -> Linked:
    """The program for some steps of `op`. `names` are those of the op's inputs, and `fixed` asks for literals."""
    steps = [step for step in steps if any(out.size for out in step.outputs)]
    made = [out.data for step in steps for out in step.outputs]
    used = dict.fromkeys(x.data for step in steps for x in step.inputs)
    for data in made:
        used.pop(data, None)
    literals = [data for data in used if fixed and literal(data)]
    inputs = [data for data in dict.fromkeys([*names, *used]) if data in used and data not in literals]

    # The program has placeholders of its own, so that it keeps no large constant alive.
    own = {data: data.placeholder() for data in (*inputs, *made, *results)}
    own |= {data: Data((), data.dtype, "cpu", data.host).share() for data in literals}
    attrs: Attrs = {}
    own_steps = []
    for step in steps:
        step_inputs = [Value(own[x.data], x.layout) for x in step.inputs]
        step_outputs = [Value(own[x.data]) for x in step.outputs]
        own_steps.append(Call(step.op, step_inputs, _lifted(step, attrs, fixed), step_outputs))

    own_inputs = {own[data]: names.get(data, "constant") for data in inputs}
    own_results = [own[data] for data in results]
    tables = tuple(position for position, data in enumerate(inputs) if data in on_host and data.size <= MAX_TABLE)
    program = Program(op, own_steps, own_inputs, own_results, tables)
    key = op, Registry.version, program.inputs, tables, program.wiring(), program.geometry()
    return Linked(_programs.setdefault(key, program), inputs, attrs)


def _lifted(step: Call, attrs: Attrs, fixed: bool) -> Attrs:
    """The attributes of a step in a program. Those that are uniforms move to `attrs`, and leave their names behind."""
    if not is_elementwise_step(step):
        return step.attrs
    lifted = dict(step.attrs)
    for key, value in step.attrs.items():
        if not (fixed and literal(value)):
            lifted[key] = name = f"a{len(attrs)}_{snippet.identifier(key)}"
            attrs[name] = value
    return lifted
