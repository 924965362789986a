"""The GL kernels of an op that is made of other ops' calls, its steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace

from minigrad.core.op import Call, Op
from minigrad.core.value import Data, Value
from minigrad.gl.codegen import snippet
from minigrad.gl.codegen.buffer_types import check_buffer_types
from minigrad.gl.codegen.elementwise import ElementwiseKernel, Functions, is_worth_packing, kernel_of
from minigrad.gl.codegen.fusion import schedule_calls
from minigrad.gl.codegen.reduce import CHUNK, ReductionKernel
from minigrad.gl.codegen.rows.shader import RowShader
from minigrad.gl.codegen.rows.sharing import share_out
from minigrad.gl.codegen.schedule import Epilogue, Fusible, Schedule
from minigrad.gl.codegen.text import TYPES, literal
from minigrad.graph.fusion import Fuser

LONGEST_CHUNK = 4096

Steps = Callable[[Call], Sequence[Call]]  # The steps of one call of the op, on that call's inputs and outputs.


class Composite(Op):
    """An op that is made of steps."""

    def steps(self, call: Call) -> list[Call]:
        """The calls of other ops that compute the outputs of `call` from its inputs."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class ElementwiseSteps(ElementwiseKernel):
    """Elementwise steps with one result. They are one GLSL function, and so fuse as any elementwise op does."""

    steps: Sequence[Call] = ()  # On `blocks`. An attribute is a literal, or the name that the op has for it.
    blocks: Sequence[Data] = ()  # A placeholder for each input.

    @property
    def written(self) -> list[str]:
        """The GLSL of its steps, as their authors wrote it."""
        return written_in(self.steps)

    def function(self, name: str, call: Call) -> str:
        """A function for each op among the steps, and one that calls them in order."""
        functions = Functions(prefix=name)
        variables = {data: _variable(number, self.inputs[number]) for number, data in enumerate(self.blocks)}
        parameters = [f"{TYPES[data.dtype]} {variable}" for data, variable in variables.items()]
        parameters += [f"{kind} {key}" for key, kind in self.attributes.items()]
        lines = []
        for step in self.steps:
            arguments = [literal(x.data) or variables[x.data] for x in step.inputs]
            arguments += [literal(value) or value for value in step.attrs.values()]
            variables[step.out.data] = result = _variable(len(variables), step.op.name)
            function = functions.name_for(step, kernel_of(step))
            lines.append(f"    {TYPES[step.out.dtype]} {result} = {function}({', '.join(arguments)});\n")
        head = f"{TYPES[call.out.dtype]} {name}({', '.join(parameters)})"
        return "\n".join([*functions.sources.values(), f"{head} {{\n{''.join(lines)}    return {result};\n}}\n"])


def _variable(number: int, name: str) -> str:
    return f"v{number}_{snippet.identifier(name)}"


def written_in(steps: Sequence[Call]) -> list[str]:
    """The GLSL of some calls, as their authors wrote it."""
    return [text for step in steps for text in getattr(step.op.kernels["gl"], "written", ())]


@dataclass(frozen=True, eq=False)
class AnySteps(Fusible):
    """Steps of any kind. As many as can be are one shader, and the others follow."""

    steps_of: Steps
    written: list[str]
    tables: Sequence[int]  # The positions of the inputs that are small constants on the host.

    binds_attributes = True

    def schedule(self, gl: Schedule, call: Call, epilogue: Epilogue) -> None:
        """Add the launches of the steps, with the epilogue as further steps."""
        outputs = list(epilogue.outputs) if epilogue.calls else [out.data for out in call.outputs]
        tables = {call.inputs[position].data for position in self.tables}
        schedule_steps(gl, [*self.steps_of(call), *epilogue.calls], outputs, tables)


def schedule_steps(
    gl: Schedule, steps: Sequence[Call], outputs: Sequence[Data], tables: Set[Data] = frozenset()
) -> None:
    """Add launches that fill `outputs`."""
    target = gl.target if is_worth_packing(steps) else gl.target._replace(pack=False)
    sharing = share_out(steps, outputs, gl.scalars | tables, target.pack)
    if sharing is not None and (shader := RowShader(sharing.invocation, target)).fits:
        shader.launch(gl)
        steps = sharing.rest
    literals = {x.data for step in steps for x in step.inputs if literal(x.data)}
    fuser = Fuser(steps, outputs, gl.scalars | literals, dict.fromkeys(steps))
    for group in fuser.groups:
        _schedule_group(gl, group.calls, {data: Value(data) for data in fuser.stored(group.calls)})


def _schedule_group(gl: Schedule, calls: Sequence[Call], outputs: dict[Data, Value]) -> None:
    first, *rest = calls
    kernel = first.op.kernels["gl"]
    if isinstance(kernel, ReductionKernel):
        _in_two_passes(kernel, first).schedule(gl, first, Epilogue(outputs, rest))
        return
    earlier = len(gl.launches)
    schedule_calls(gl, calls, outputs)
    if not isinstance(kernel, Fusible):
        check_buffer_types(first.op.name, gl.launches[earlier:], {x.data for x in first.inputs}, set(outputs))


def _in_two_passes(kernel: ReductionKernel, call: Call) -> ReductionKernel:
    """The kernel with chunks so long that a weight's gradient takes two launches, however many rows there are."""
    count = call.inputs[0].size // call.out.size
    chunk = 2 ** math.ceil(math.log2(max(count, 1)) / 2)
    return replace(kernel, chunk=chunk) if CHUNK < chunk <= LONGEST_CHUNK else kernel
