"""`to_glsl`: a trained model as one GLSL function, with its weights as constants."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.cpu import cpu
from minigrad.core.dtypes import bool_, float32
from minigrad.core.layout import Layout
from minigrad.core.op import Call
from minigrad.core.value import CaptureError, Data, Value, from_array
from minigrad.gl.codegen import snippet
from minigrad.gl.codegen.elementwise import ElementwiseKernel, Functions, kernel_of
from minigrad.gl.codegen.text import TYPES, definitions, identifiers, library_for, rename
from minigrad.graph.trace import Graph
from minigrad.ops.linalg.matmul_kernel import linear_steps, operands
from minigrad.tape.base import is_tensor, wrap

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

MAX_WEIGHTS = 16384
_BUILT_IN = re.compile(
    r"main|radians|degrees|a?(sin|cos|tan)h?|pow|(exp|log)2?|(inverse)?sqrt|abs|sign|floor|trunc|round(Even)?|ceil|fract"
    r"|modf?|min|max|clamp|mix|(smooth)?step|is(nan|inf)|length|distance|dot|cross|normalize|faceforward|reflect|refract"
    r"|transpose|determinant|inverse|any|all|not|equal|fma|fwidth|noise\d|tex(ture|el)\w*"
)
_COVERS = "only linear layers and elementwise ops on float32 can be exported"


def to_glsl(
    model: Callable[[Tensor], Tensor], n_inputs: int, name: str = "net", *, max_weights: int = MAX_WEIGHTS
) -> str:
    """GLSL 3.30 and ES 3.00 that defines `void net(in float x[N], out float y[M])`, for a model of one (1, N) input.

    Every other name in it starts with `name`, so that several models can share a shader.
    """
    if (
        not re.fullmatch(r"[A-Za-z]\w*(?<!_)", name, re.ASCII)
        or _BUILT_IN.fullmatch(name)
        or snippet.is_reserved(name.lower())
    ):
        raise ValueError(f"to_glsl: {name!r} cannot name a GLSL function: give a plain name such as 'net'")
    if not isinstance(n_inputs, int) or n_inputs < 1:
        raise ValueError(f"to_glsl: n_inputs is {n_inputs!r}: give the length of the model's input")
    graph, x = Graph(), Data((1, n_inputs), float32, "cpu")
    with graph.recording():
        try:
            y = model(wrap(Value(x)))
        except CaptureError:
            raise ValueError(f"to_glsl: the model reads the numbers in a tensor: {_COVERS}") from None
        if not is_tensor(y) or y.dtype != float32 or not y.numel():
            raise ValueError("to_glsl: the model must return one float32 tensor")
        result = y._value
    if graph.trace.lives:
        raise ValueError("to_glsl: the model draws random numbers, as dropout does: call model.eval() first")

    writer = _Writer(x, graph.known(), max_weights)
    for call in graph.kernels:
        for step in linear_steps(call) if call.op.name == "linear" else [call]:
            writer.add(step)
    writer.lines.append(f"for (int i = 0; i < {result.size}; i++) y[i] = {writer.element(result, 'i')};")
    helpers = "\n".join([*map(_portable, writer.functions.sources.values()), *writer.constants()])
    if "fma" in identifiers(helpers):
        helpers = "float fma(float a, float b, float c) { return a * b + c; }\n\n" + helpers
    helpers = re.sub(r"\bprecise ", "", library_for(helpers) + helpers)
    body = textwrap.indent("\n".join(writer.lines), "    ")
    own = {key: f"{name}_{key}" for key in definitions(helpers)}
    signature = f"void {name}(in float x[{n_inputs}], out float y[{result.size}])"
    return f"{rename(helpers, own)}\n{signature} {{\n{rename(body, own)}\n}}\n"


def _portable(source: str) -> str:
    """ES converts no int to a float. So in GLSL that does nothing with integers, write 2 as 2.0."""
    if re.search(r"\b(u?int|[iu]vec\d)\b|\[|(?<![\w.])\d+\s*/\s*\d+(?![\w.])", source):
        return source
    return re.sub(r"(?<![\w.])(?<!\d[eE][-+])(?<!\.[eE][-+])\d+(?![\w.])", r"\g<0>.0", source)


def _literal(number: Any) -> str:
    if isinstance(number, (bool, np.bool_, int)):
        return str(number).lower()
    if not np.isfinite(number):
        return f"uintBitsToFloat({np.float32(number).view(np.uint32):#x}u)"
    return str(np.float32(number))


def _position(layout: Layout, index: str) -> str:
    """The GLSL for where element number `index` lies."""
    terms, below = [str(layout.offset)] * bool(layout.offset), 1
    for size, stride in reversed(list(zip(*layout.merged()[:2], strict=True))):
        if size > 1 and stride:
            term = index + f" / {below}" * (below > 1) + f" % {size}" * (below * size < layout.size)
            terms.append(term + f" * {stride}" * (stride != 1))
        below *= size
    return " + ".join(terms) or "0"


class _Writer:
    """Turns each call into statements that fill an array. One that does not depend on the input is computed now."""

    def __init__(self, x: Data, known: dict[Data, Data], max_weights: int) -> None:
        self.functions = Functions()
        self.lines: list[str] = []
        self._known, self._max_weights = known, max_weights
        self._arrays = {x: "x"}
        self._tables: list[np.typing.NDArray[np.float32]] = []
        self.weights = 0

    def constants(self) -> list[str]:
        """In fours, because many drivers give each element of an array a whole vec4."""
        declarations = []
        for number, table in enumerate(self._tables):
            fours = np.pad(table.ravel(), (0, -table.size % 4)).reshape(-1, 4)
            rows = ",\n".join(f"    vec4({', '.join(map(_literal, four))})" for four in fours)
            declarations.append(f"const vec4 w{number}[{len(fours)}] = vec4[{len(fours)}](\n{rows}\n);\n")
        return declarations

    def _constant(self, x: Value) -> Value:
        return Value(self._known.get(x.data, x.data), x.layout)

    def _weights(self, numbers: Any) -> Any:
        if not np.isfinite(numbers).all():
            raise ValueError("to_glsl: a weight is NaN or infinite: check the training")
        self.weights += numbers.size
        if self.weights > self._max_weights:
            raise ValueError(
                f"to_glsl: {self.weights:,} or more weights are too many: drivers are slow to compile more than "
                f"{self._max_weights:,}, or refuse to: train a smaller model, or raise max_weights"
            )
        return np.asarray(numbers, float32)

    def _table(self, numbers: Any) -> str:
        self._tables.append(self._weights(numbers))
        return f"w{len(self._tables) - 1}"

    def element(self, x: Value, index: str) -> str:
        """The GLSL for element number `index` of a value."""
        if x.data in self._arrays:
            return f"{self._arrays[x.data]}[{_position(x.layout, index)}]"
        numbers = self._constant(x).array()
        if not any(x.layout.strides):
            return _literal(numbers.flat[0])
        return f"{TYPES[x.dtype]}({self._table(numbers)}[{index} / 4][{index} % 4])"

    def add(self, call: Call) -> None:
        if not any(x.data in self._arrays for x in call.inputs):
            copies = [from_array(self._constant(x).array().copy(), "cpu") for x in call.inputs]
            known = self._known[call.out.data] = call.out.data.placeholder()
            cpu.run(Call(call.op, copies, call.attrs, [Value(known)]))
            return
        is_elementwise = isinstance(call.op.kernels.get("gl"), ElementwiseKernel)
        if not (is_elementwise or self._is_linear(call)) or {x.dtype for x in (call.out, *call.inputs)} - {
            float32,
            bool_,
        }:
            raise ValueError(f"to_glsl: the model uses {call.op.name}, but {_COVERS}")
        out, size = f"h{len(self._arrays)}", call.out.size
        self.lines += [
            f"{TYPES[call.out.dtype]} {out}[{size}];",
            f"for (int i = 0; i < {size}; i++) {{" if is_elementwise else "{",
        ]
        body = self._elementwise(call, out) if is_elementwise else self._linear(call, out)
        self.lines += [*(f"    {line}" for line in body), "}"]
        self._arrays[call.out.data] = out

    def _is_linear(self, call: Call) -> bool:
        return (
            call.op.name == "matmul"
            and sum(x.data in self._arrays for x in call.inputs) == 1
            and len(call.out.shape) == 2
        )

    def _elementwise(self, call: Call, out: str) -> list[str]:
        arguments = [self.element(Value(x.data, x.layout.expand(call.out.shape)), "i") for x in call.inputs]
        function = self.functions.name_for(call, kernel_of(call))
        return [f"{out}[i] = {function}({', '.join([*arguments, *map(_literal, call.attrs.values())])});"]

    def _linear(self, call: Call, out: str) -> list[str]:
        """Each output as a sum of dot products, written out: drivers are very slow to compile a loop over a table."""
        (a, b), columns = operands(call), call.out.shape[1]
        b = Value(b.data, b.layout.permute((1, 0)))
        x, table = (a, b) if a.data in self._arrays else (b, a)
        (count, depth), weights = x.shape, self._weights(self._constant(table).array())
        fours = [range(start, min(start + 4, depth)) for start in range(0, depth, 4)]

        def vector(items: list[str]) -> str:
            return f"vec4({', '.join(items + ['0.0'] * (4 - len(items)))})"

        lines = []
        for line in range(count):
            for n, four in enumerate(fours):
                lines.append(f"vec4 v{line}_{n} = {vector([self.element(x, str(line * depth + k)) for k in four])};")
            for unit, row in enumerate(weights):
                terms = [
                    f"dot({vector([_literal(row[k]) for k in four])}, v{line}_{n})" for n, four in enumerate(fours)
                ]
                position = line * columns + unit if x is a else unit * columns + line
                lines.append(f"{out}[{position}] = {' + '.join(terms)};")
        return lines
