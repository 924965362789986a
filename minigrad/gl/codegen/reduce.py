"""Reductions: passes that each combine short chunks, so that loops stay short and sums do not drift."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from minigrad.core.dtypes import DType, float32
from minigrad.core.layout import Shape, around, ceil_div
from minigrad.core.op import Call
from minigrad.core.value import Value
from minigrad.gl.codegen import snippet
from minigrad.gl.codegen.elementwise import Chain
from minigrad.gl.codegen.moving import from_offset, is_aligned
from minigrad.gl.codegen.schedule import Epilogue, Fusible, Schedule, can_bind, copy, window
from minigrad.gl.codegen.split import Cut, narrow, split
from minigrad.gl.codegen.text import TYPES, shader_file

CHUNK = 256  # How many elements one invocation combines, or on a GPU one team.
ENOUGH_RESULTS = 2**16  # So many fill a GPU with one invocation each.


class Formulas(NamedTuple):
    """The GLSL expressions of a reduction, for one dtype."""

    identity: str
    each: str
    combine: str
    finish: str


class Stage(NamedTuple):
    """Where a pass stands in its reduction. The first applies `each`, and the last applies `finish`."""

    total_count: int  # How many elements the whole reduction combines into each result.
    is_first: bool
    is_last: bool


@dataclass(frozen=True, eq=False)
class ReductionKernel(Fusible):
    """An associative and commutative `combine`, with a step before it and one after."""

    formulas: dict[DType, Formulas]
    helpers: str
    chunk: int = CHUNK

    @property
    def written(self) -> list[str]:
        """The GLSL as its author wrote it."""
        return [text for formulas in self.formulas.values() for text in formulas] + [self.helpers]

    def functions(self, dtype: DType, op: str = "reduction", prefix: str = "") -> str:
        """The formulas as GLSL functions, whose names follow `prefix` if there is one. An error is blamed on `op`."""
        start = f"{prefix}_" if prefix else ""
        kind = TYPES[dtype]
        parameters = {
            "identity": (),
            "each": ((kind, "x"),),
            "combine": ((kind, "a"), (kind, "b")),
            "finish": ((kind, "total"), ("float", "count")),
        }
        return "\n".join(
            snippet.function(start + name, kind, parameters[name], expression, self.helpers, f"{op}: its {name}")
            for name, expression in self.formulas[dtype]._asdict().items()
        )

    def schedule(self, gl: Schedule, call: Call, epilogue: Epilogue) -> None:
        """Reduce each run of neighbouring dimensions, the innermost first."""
        (x,) = call.inputs
        sizes, reduced = _runs(x.shape, call.attrs["dim"])
        total_count = x.size // call.out.size
        if not x.layout.is_contiguous:
            x = copy(gl, x)
        is_first = True
        while reduced:
            dim = reduced[-1]
            x = gl.reshape(x, around(tuple(sizes), dim))
            sizes[dim] = self._chunks(sizes[dim])
            if sizes[dim] == 1:
                reduced.pop()
            if reduced:
                partial = gl.new(tuple(sizes), x.dtype)
                self.add_pass(gl, x, partial, Epilogue.store(partial), Stage(total_count, is_first, is_last=False))
                x = partial
                is_first = False
        self.add_pass(gl, x, call.out, epilogue, Stage(total_count, is_first, is_last=True))

    def add_pass(self, gl: Schedule, x: Value, out: Value, epilogue: Epilogue, stage: Stage) -> None:
        """Combine each chunk of a contiguous `x`: from (outer, depth, inner) to (outer, chunks, inner)."""
        parts = split(gl, Cut(x, ("outer", "depth", "inner"), is_copied=True), multiples={"depth": self.chunk})
        if len(parts) == 1:
            self._launch(gl, x, out, epilogue, stage)
            return
        outer, depth, inner = x.shape
        totals = gl.reshape(out, (outer, self._chunks(depth), inner))
        for spans, (x_part,) in parts:
            chunks = range(spans["depth"].start // self.chunk, self._chunks(spans["depth"].stop))
            out_part = narrow(totals, 0, spans["outer"])
            out_part = narrow(out_part, 1, chunks)
            out_part = narrow(out_part, 2, spans["inner"])
            self._launch(gl, x_part, out_part, Epilogue.store(out_part), stage)

    def _launch(self, gl: Schedule, x: Value, out: Value, epilogue: Epilogue, stage: Stage) -> None:
        if not (x.layout.is_contiguous and can_bind(gl, x)):
            x = copy(gl, x)
        x = window(gl, x)
        outer, depth, inner = x.shape
        chunks = self._chunks(depth)
        size = outer * chunks * inner

        in_fours = gl.target.pack and x.dtype == float32
        members, across = _team(gl, min(depth, self.chunk), inner, size)
        four_columns = in_fours and inner % 4 == 0 and is_aligned(x) and members == 1
        chain = Chain(gl, epilogue.calls, epilogue.outputs, size, four_columns, given=out.data)
        threads = size // chain.lanes
        if members > 1:
            main = shader_file(__file__, "reduce_teams", CHUNK=self.chunk, T=TYPES[x.dtype])
            threads = ceil_div(size, across) * across * members
        elif in_fours and inner == 1:
            main = shader_file(__file__, "reduce_rows", CHUNK=self.chunk)
        else:
            kind = "vec4" if chain.lanes == 4 else TYPES[x.dtype]
            main = shader_file(__file__, "reduce_columns", CHUNK=self.chunk, LANES=chain.lanes, T=kind)

        bindings = {
            "x": x,
            "offset": from_offset(x, lambda offset: offset),
            "depth": depth,
            "chunks": chunks,
            "inner": inner,
            "members": members,
            "across": across,
            "count": stage.total_count,
            "is_first": stage.is_first,
            "is_last": stage.is_last,
        }
        source = f"{self.functions(x.dtype, gl.op.name)}\n{chain.source}{main}"
        gl.launch(source, threads, chain.bindings | bindings, work=min(depth, self.chunk) // members)

    def _chunks(self, depth: int) -> int:
        """How many chunks cover `depth` elements. No elements make one chunk, whose total is the identity."""
        return max(ceil_div(depth, self.chunk), 1)


def _team(gl: Schedule, length: int, inner: int, results: int) -> tuple[int, int]:
    """How many invocations share a chunk, and how many columns lie side by side among them. See reduce_teams.glsl."""
    has_enough_columns = inner >= 32 and (length <= 32 or results >= ENOUGH_RESULTS)
    if gl.target.software_tuning or length <= 8 or has_enough_columns:
        return 1, 1
    across = min(_power_of_two_from(inner), 32)
    return min(_power_of_two_from(ceil_div(length, 8)), 256 // across), across


def _power_of_two_from(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _runs(shape: Shape, dims: tuple[int, ...]) -> tuple[list[int], list[int]]:
    """The shape with neighbouring reduced dimensions merged, and the positions of those runs. There is at least one."""
    sizes: list[int] = []
    reduced: list[int] = []
    for dim, size in enumerate(shape):
        if dim not in dims:
            sizes.append(size)
        elif dim - 1 in dims:
            sizes[-1] *= size
        else:
            reduced.append(len(sizes))
            sizes.append(size)
    if not reduced:  # `each` and `finish` must still run, so reduce a new dimension of size 1.
        reduced.append(len(sizes))
        sizes.append(1)
    return sizes, reduced
