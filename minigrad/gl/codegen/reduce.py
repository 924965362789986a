"""Reductions: passes that each combine short chunks, so that loops stay short and sums do not drift."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from minigrad.core.dtypes import DType, float32
from minigrad.core.layout import Shape, around, contiguous
from minigrad.core.op import Call
from minigrad.core.state import state
from minigrad.core.value import Value
from minigrad.gl.codegen import snippet
from minigrad.gl.codegen.elementwise import Chain
from minigrad.gl.codegen.schedule import Epilogue, Fusible, Schedule, halves, part, reachable, window
from minigrad.gl.codegen.text import TYPES, shader_file

CHUNK = 256


class Formulas(NamedTuple):
    """The GLSL expressions of a reduction, for one dtype."""

    identity: str
    each: str
    combine: str
    finish: str


@dataclass(frozen=True, eq=False)
class ReductionKernel(Fusible):
    """An associative and commutative `combine`, with a step before it and one after."""

    formulas: dict[DType, Formulas]
    helpers: str

    @property
    def written(self) -> list[str]:
        """The GLSL as its author wrote it."""
        return [text for formulas in self.formulas.values() for text in formulas] + [self.helpers]

    def functions(self, dtype: DType) -> str:
        """The formulas as GLSL functions."""
        kind = TYPES[dtype]
        signatures = (), ((kind, "x"),), ((kind, "a"), (kind, "b")), ((kind, "total"), ("float", "count"))
        return "\n".join(
            snippet.function(name, kind, parameters, expression, self.helpers)
            for (name, expression), parameters in zip(self.formulas[dtype]._asdict().items(), signatures, strict=True)
        )

    def schedule(self, gl: Schedule, call: Call, epilogue: Epilogue) -> None:
        """Reduce each run of neighbouring dimensions, the innermost first."""
        (x,) = call.inputs
        sizes, reduced = _runs(x.shape, call.attrs["dim"])
        x = x if x.layout.is_contiguous else gl.call("clone", x)
        flags = {"count": x.size // call.out.size, "is_first": True, "is_last": False}
        while True:
            dim = reduced[-1]
            x = Value(x.data, contiguous(around(tuple(sizes), dim))._replace(offset=x.layout.offset))
            sizes[dim] = max(-(-sizes[dim] // CHUNK), 1)
            if sizes[dim] == 1:
                reduced.pop()
            if not reduced:
                self.chunks(gl, x, call.out, epilogue, flags | {"is_last": True})
                return
            partial = gl.new(tuple(sizes), x.dtype)
            self.chunks(gl, x, partial, Epilogue({partial.data: partial}), flags)
            x, flags = partial, flags | {"is_first": False}

    def chunks(self, gl: Schedule, x: Value, out: Value, epilogue: Epilogue, flags: dict[str, int]) -> None:
        """One pass, from (outer, length, inner) to (outer, chunks, inner)."""
        outer, length, inner = x.shape
        chunks = max(-(-length // CHUNK), 1)
        if not reachable(x):
            whole = gl.reshape(epilogue.outputs[out.data], (outer, chunks, inner))
            dim, scale = (0, 1) if outer > 1 else (1, CHUNK) if chunks > 1 else (2, 1)
            for span in halves(whole.shape[dim], 1 if dim < 2 else 4):
                piece = part(whole, dim, span)
                rows = part(x, dim, range(span.start * scale, min(span.stop * scale, x.shape[dim])))
                rows = rows if rows.layout.is_contiguous else gl.call("clone", rows)
                self.chunks(gl, rows, piece, Epilogue({piece.data: piece}), flags)
            return
        x = window(x)
        in_fours = state.pack and x.dtype == float32
        packed = in_fours and inner % 4 == 0 and x.layout.offset % 4 == 0
        chain = Chain(gl, epilogue.calls, epilogue.outputs, outer * chunks * inner, packed, given=out.data)
        if in_fours and inner == 1:
            main = shader_file(__file__, "reduce_rows", CHUNK=CHUNK)
        else:
            kind = "vec4" if chain.lanes == 4 else TYPES[x.dtype]
            main = shader_file(__file__, "reduce_columns", CHUNK=CHUNK, LANES=chain.lanes, T=kind)
        sizes = {"x": x, "offset": x.layout.offset, "depth": length, "chunks": chunks, "inner": inner}
        threads = outer * chunks * inner // chain.lanes
        source = f"{self.functions(x.dtype)}\n{chain.source}{main}"
        gl.launch(source, threads, chain.bindings | sizes | flags, work=min(length, CHUNK))


def _runs(shape: Shape, dims: tuple[int, ...]) -> tuple[list[int], list[int]]:
    """The shape with neighbouring reduced dimensions merged, and the positions of those runs. There is at least one."""
    sizes: list[int] = []
    reduced: list[int] = []
    for dim, size in enumerate(shape):
        if dim in dims and dim - 1 in dims:
            sizes[-1] *= size
        else:
            reduced += [len(sizes)] * (dim in dims)
            sizes.append(size)
    return (sizes, reduced) if reduced else ([*sizes, 1], [len(sizes)])
