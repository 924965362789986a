"""The terms of an invocation as a compute shader: statements for the row, with a loop wherever one is needed.

A long row is shared by a team, within one workgroup. Its members take turns along the row, then pool their totals.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from minigrad.core.dtypes import int64
from minigrad.core.layout import Layout, ceil_div
from minigrad.core.value import Value
from minigrad.gl.codegen.glsl.names import rename
from minigrad.gl.codegen.glsl.tokens import tokenize
from minigrad.gl.codegen.limits import Target
from minigrad.gl.codegen.moving import is_aligned
from minigrad.gl.codegen.operand import Operand, lanes_type
from minigrad.gl.codegen.rows.terms import Invocation, Load, Term, Total
from minigrad.gl.codegen.schedule import Schedule
from minigrad.gl.codegen.text import shader_file

CHUNK = 64  # A loop starts a new partial total after this many passes, so that long sums do not drift.
MAX_PASSES = 8192  # Of all loops together. llvmpipe stops at 65,535, and the ops' own functions may loop too.
MAX_UNIFORMS = 400  # Every driver has room for 512 numbers.
NEAR = 64  # An element this close to the start of its row is found by a literal, and others by a uniform.


@dataclass
class _Loop:
    """One pass along the row: the totals that it finds, and the elements that it stores."""

    length: int
    totals: list[Total] = field(default_factory=list)
    stores: list[tuple[Value, Term]] = field(default_factory=list)


class RowShader:
    """The shader for an invocation. Launch it only if it `fits`."""

    def __init__(self, invocation: Invocation, target: Target) -> None:
        self._invocation = invocation
        self._target = target
        self._uniforms = dict(invocation.uniforms)
        self._operands: dict[Any, Operand] = {}
        self._stored = {value.data for value, _ in invocation.stores}
        self._names = {term: f"v{number}" for number, term in enumerate(filter(_needs_a_variable, invocation.terms))}
        self._loop_functions: list[str] = []

        loops = _loops(invocation)
        lengths = [loop.length for at_depth in loops.values() for loop in at_depth]
        self._lanes = 4 if target.pack and all(length % 4 == 0 for length in lengths) else 1
        self._longest = max(lengths, default=1)
        self._team = self._team_size(sum(lengths))
        self._passes = sum(ceil_div(length, self._lanes * self._team) for length in lengths)

        # What the loops' functions read from outside, or leave behind. Other variables are declared where they are set.
        looped = [term for term in self._names if term.length > 1 or isinstance(term, Total)]
        outer = {x for term in looped for x in term.arguments} | {
            x for value, x in invocation.stores if value.shape[-1] > 1
        }
        self._globals = [x for x in self._names if x.length == 1 and (x in outer or isinstance(x, Total))]

        self._body: list[str] = []
        for depth in range(max(term.depth for term in invocation.terms) + 1):
            self._body += [self._assignment(term) for term in self._row_terms(depth)]
            for loop in loops[depth]:
                self._body += self._loop(loop)
        for value, term in invocation.stores:
            if value.shape[-1] == 1:
                guard = "if (member == 0) " if self._team > 1 else ""
                self._body.append(f"{guard}{self._element(value)} = {self._name(term)};")

    @property
    def fits(self) -> bool:
        """Whether it keeps within the driver's limits."""
        limits, operands = self._target.limits, self._operands.values()
        if not all(limits.fits(operand.value.data.size, operand.value.dtype) for operand in operands):
            return False
        blocks = {operand.buffer for operand in operands}
        uniforms = len(self._uniforms) + sum(4 * len(operand.layout.shape) for operand in operands)
        return len(blocks) <= limits.max_blocks and uniforms <= MAX_UNIFORMS and self._passes <= MAX_PASSES

    def launch(self, gl: Schedule) -> None:
        """Add it to a schedule."""
        bindings = {name: value for name, (_, value) in self._uniforms.items()}
        for operand in self._operands.values():
            bindings |= operand.bindings()
        work = len(self._names) * max(self._passes * self._lanes, 1)
        gl.launch(self._source(), self._invocation.rows.count * self._team, bindings, work)

    def _team_size(self, total_length: int) -> int:
        longest = self._longest
        if self._target.software_tuning:  # There a barrier is slow, and a few dozen rows fill all cores.
            is_enough = longest <= 1024 or self._invocation.rows.count >= 32
        else:  # A GPU wants neighbouring invocations to read neighbouring elements.
            is_enough = longest <= 16 or (longest <= 1024 and self._invocation.rows.after != ())
        if is_enough and total_length <= MAX_PASSES * self._lanes:
            return 1
        return 16 if longest <= 128 else 64 if longest <= 4096 else 256

    def _group_size(self) -> int:
        if self._team > 1:
            return max(self._team, 64)
        # Starting a workgroup takes time, but long rows may be few, and must still be spread over all cores.
        return 256 if self._longest <= 4 else 32

    def _source(self) -> str:
        operands = self._operands.values()
        sections = [*self._invocation.functions.sources.values()]
        sections.append("".join(f"uniform {kind} {name};\n" for name, (kind, _) in self._uniforms.items()))
        sections += [x.declare("writeonly" if x.value.data in self._stored else "readonly") for x in operands]
        sections.append("".join(f"{term.kind} {self._names[term]};\n" for term in self._globals))
        starts = [f"int {x.name}_row = {x.name}_position(ivec4(row)).x;" for x in operands]
        sections += [*self._loop_functions, _function("compute", ["int row", "int member"], starts + self._body)]
        return "\n".join([*sections, shader_file(__file__, "main", TEAM=self._team, GROUP=self._group_size())])

    # Scalars

    def _row_terms(self, depth: int) -> list[Term]:
        """The terms outside all loops that are known once so many have run."""
        return [term for term in self._names if term.length == 1 and term.depth == depth and type(term) is not Total]

    def _name(self, term: Term) -> str:
        return self._names.get(term, term.expression)

    def _assignment(self, term: Term) -> str:
        variable = self._names[term] if term in self._globals else f"{term.kind} {self._names[term]}"
        if isinstance(term, Load):
            return f"{variable} = {self._element(term.source)};"
        return f"{variable} = {term.expression.format(*map(self._name, term.arguments))};"

    def _uniform(self, stem: str, value: int) -> str:
        name = f"{stem}{len(self._uniforms)}"
        self._uniforms[name] = "int", value
        return name

    # Memory

    def _is_in_fours(self, x: Value) -> bool:
        """Whether the four elements of a pass are one vec4."""
        *row_strides, step = x.layout.strides
        rows_are_aligned = is_aligned(x) and all(stride % 4 == 0 for stride in row_strides)
        return self._lanes == 4 and step == 1 and rows_are_aligned and x.dtype != int64

    def _element(self, x: Value, lane: int = 0) -> str:
        """The GLSL for an element through an index, or for all four of a pass if those are one vec4."""
        shape, strides, offset = x.layout
        key = x.data, strides[:-1], self._is_in_fours(x)
        if key not in self._operands:
            name = f"{'out' if x.data in self._stored else 'in'}{len(self._operands)}"
            operand = Operand(name, Value(x.data, Layout(shape[:-1], strides[:-1], offset)), packed=False)
            operand.is_vector = self._is_in_fours(x)
            operand.share_block(self._operands.values())
            self._operands[key] = operand
        operand = self._operands[key]

        position = f"{operand.name}_row"
        if distance := offset - operand.layout.offset:
            sign, size = "+" if distance > 0 else "-", abs(distance)
            position += f" {sign} {size if size < NEAR else self._uniform('offset', size)}"
        if operand.is_vector:
            return f"{operand.buffer}[({position} + at) >> 2]"
        if shape[-1] > 1:
            place = f"(at + {lane})" if lane else "at"
            position += f" + {place}" if strides[-1] == 1 else f" + {place} * {self._uniform('step', strides[-1])}"
        return f"{operand.buffer}[{position}]"

    # Loops

    def _loop(self, loop: _Loop) -> list[str]:
        length, stride = self._uniform("length", loop.length), self._lanes * self._team
        first = f"member * {self._lanes}"
        if not loop.totals:
            return _block(f"for (int at = {first}; at < {length}; at += {stride})", self._pass(loop))

        totals = {self._names[total]: total for total in loop.totals}
        stop = f"min(start + {CHUNK * stride}, {length})"
        chunk = [f"{total.kind} {name}_part = {total.expression}_identity();" for name, total in totals.items()]
        chunk += _block(f"for (int at = start; at < {stop}; at += {stride})", self._pass(loop))
        chunk += [f"{name} = {total.expression}_combine({name}, {name}_part);" for name, total in totals.items()]
        lines = [f"{name} = {total.expression}_identity();" for name, total in totals.items()]
        lines += _block(f"for (int start = {first}; start < {length}; start += {CHUNK * stride})", chunk)
        if self._team > 1:
            lines += [self._pooled(name, total) for name, total in totals.items()]
        return lines

    def _pass(self, loop: _Loop) -> list[str]:
        """One pass of a loop: load, call the function of its terms for each lane, then add up and store."""
        results = [total.arguments[0] for total in loop.totals] + [term for _, term in loop.stores]
        terms = self._changing_terms(results)
        loads = [term for term in terms if isinstance(term, Load)]
        function = self._loop_function(terms, loads, results)

        lines = []
        for load in loads:
            elements = self._elements(load.source)
            kind = self._type(load.kind)
            value = elements[0] if len(elements) == 1 else f"{kind}({', '.join(elements)})"
            lines.append(f"{kind} {self._names[load]} = {value};")
        lines += [f"{self._type(term.kind)} result{number};" for number, term in enumerate(results)]
        variables = [self._names[load] for load in loads] + [f"result{number}" for number in range(len(results))]
        for arguments in zip(*map(self._lanes_of, variables), strict=True):
            lines.append(f"{function}({', '.join(arguments)});")

        for number, total in enumerate(loop.totals):
            part, combine = f"{self._names[total]}_part", f"{total.expression}_combine"
            lines.append(f"{part} = {combine}({part}, {_in_pairs(combine, self._lanes_of(f'result{number}'))});")
        for number, (out, _) in enumerate(loop.stores, len(loop.totals)):
            elements = self._elements(out)
            parts = [f"result{number}"] if len(elements) == 1 else self._lanes_of(f"result{number}")
            lines += [f"{element} = {part};" for element, part in zip(elements, parts, strict=True)]
        return lines

    def _changing_terms(self, results: Iterable[Term]) -> list[Term]:
        """The terms behind `results` that change along the row, in order. Each loop computes its own."""
        needed = set(results)
        for term in reversed(self._names):
            if term in needed and term.length > 1:
                needed.update(term.arguments)
        return [term for term in self._names if term in needed and term.length > 1]

    def _loop_function(self, terms: list[Term], loads: Sequence[Term], results: list[Term]) -> str:
        name = f"pass{len(self._loop_functions)}"
        parameters = [f"{load.kind} {self._names[load]}" for load in loads]
        parameters += [f"out {term.kind} result{number}" for number, term in enumerate(results)]
        lines = [self._assignment(term) for term in terms if not isinstance(term, Load)]
        lines += [f"result{number} = {self._name(term)};" for number, term in enumerate(results)]
        self._loop_functions.append(_function(name, parameters, lines))
        return name

    def _pooled(self, name: str, total: Total) -> str:
        """The statement that gives every member of the team the total of all."""
        names = {"POOLED": f"{name}_pooled", "TOTALS": f"{name}_totals", "COMBINE": f"{total.expression}_combine"}
        names |= {"T": total.kind, "TEAM": str(self._team), "GROUP_SIZE": str(self._group_size())}
        self._loop_functions.append(rename(tokenize(shader_file(__file__, "pooled")), names).text())
        return f"{name} = {name}_pooled({name}, member);"

    def _elements(self, x: Value) -> list[str]:
        return [self._element(x, lane) for lane in range(1 if self._is_in_fours(x) else self._lanes)]

    def _type(self, kind: str) -> str:
        return lanes_type(kind) if self._lanes == 4 else kind

    def _lanes_of(self, variable: str) -> list[str]:
        return [f"{variable}[{lane}]" for lane in range(4)] if self._lanes == 4 else [variable]


def _needs_a_variable(term: Term) -> bool:
    """A uniform or a literal stands for itself."""
    return bool(term.arguments) or isinstance(term, Load)


def _loops(invocation: Invocation) -> dict[int, list[_Loop]]:
    """The loops that can run at each depth. Totals and stores of one length share a loop."""
    found: dict[tuple[int, int], _Loop] = {}
    for term in invocation.terms:
        if isinstance(term, Total):
            found.setdefault((term.depth - 1, term.passes), _Loop(term.passes)).totals.append(term)
    for value, term in invocation.stores:
        if (length := value.shape[-1]) > 1:
            found.setdefault((term.depth, length), _Loop(length)).stores.append((value, term))
    loops = collections.defaultdict(list)
    for (depth, _), loop in found.items():
        loops[depth].append(loop)
    return loops


def _in_pairs(function: str, items: list[str]) -> str:
    if len(items) == 1:
        return items[0]
    return f"{function}({_in_pairs(function, items[::2])}, {_in_pairs(function, items[1::2])})"


def _block(head: str, lines: list[str]) -> list[str]:
    return [f"{head} {{", *[f"    {line}" for line in lines], "}"]


def _function(name: str, parameters: list[str], lines: list[str]) -> str:
    return "\n".join(_block(f"void {name}({', '.join(parameters)})", lines)) + "\n"
