"""`to_glsl`: a trained model as one GLSL function, with its weights as constants."""

from __future__ import annotations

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
from minigrad.gl.codegen.glsl import keywords
from minigrad.gl.codegen.glsl.library import library_for
from minigrad.gl.codegen.glsl.names import definitions, rename
from minigrad.gl.codegen.glsl.tokens import Tokens, tokenize
from minigrad.gl.codegen.products import linear_steps, operands, transposed
from minigrad.gl.codegen.text import TYPES, identifiers
from minigrad.graph.listing import Graph
from minigrad.tape.base import is_tensor, wrap

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

MAX_WEIGHTS = 16384
_INTEGER_TYPES = frozenset({"int", "uint", "ivec2", "ivec3", "ivec4", "uvec2", "uvec3", "uvec4"})
_COVERS = "only linear layers and elementwise ops on float32 can be exported"


def to_glsl(
    model: Callable[[Tensor], Tensor], n_inputs: int, name: str = "net", *, max_weights: int = MAX_WEIGHTS
) -> str:
    """GLSL 3.30 and ES 3.00 that defines `void net(in float x[N], out float y[M])`, for a model of one (1, N) input.

    Every other name in it starts with `name`, so that several models can share a shader.
    """
    if not _can_name_a_function(name):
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
        steps = linear_steps(call) if call.op.name == "linear" else [call]
        for step in steps:
            writer.add(step)
    writer.lines.append(f"for (int i = 0; i < {result.size}; i++) y[i] = {writer.element(result, 'i')};")
    helpers = _portable_helpers([*writer.functions.sources.values()], writer.constants())
    body = tokenize(textwrap.indent("\n".join(writer.lines), "    "))
    prefixed = {key: f"{name}_{key}" for key in definitions(helpers)}
    signature = f"void {name}(in float x[{n_inputs}], out float y[{result.size}])"
    return f"{rename(helpers, prefixed).text()}\n{signature} {{\n{rename(body, prefixed).text()}\n}}\n"


def _can_name_a_function(name: str) -> bool:
    # Other names are made by adding an underscore and more, and GLSL reserves two underscores in a row.
    if not name.isidentifier() or "_" in (name[0], name[-1]):
        return False
    is_built_in = name == "main" or name in keywords.FUNCTIONS or name.startswith(("texture", "texel"))
    return not is_built_in and not snippet.is_reserved(name.lower())


def _portable_helpers(functions: list[str], constants: list[str]) -> Tokens:
    """All that the exported function uses, in the GLSL that 3.30 and ES 3.00 share."""
    text = "\n".join([*map(_with_float_literals, functions), *constants])
    if "fma" in identifiers(text):
        text = "float fma(float a, float b, float c) { return a * b + c; }\n\n" + text
    helpers = tokenize(library_for(tokenize(text)) + text)
    for position in list(helpers.find("precise")):
        helpers.words[position] = helpers.gaps[position + 1] = ""
    return helpers


def _with_float_literals(source: str) -> str:
    """ES converts no int to a float. So in GLSL that does nothing with integers, write 2 as 2.0."""
    code = tokenize(source)
    words = code.words
    divides_integers = any(words[at - 1].isdecimal() and words[at + 1].isdecimal() for at in code.find("/"))
    if divides_integers or "[" in words or not _INTEGER_TYPES.isdisjoint(words):
        return source
    code.words = [f"{word}.0" if word.isdecimal() else word for word in words]
    return code.text()


def _literal(number: Any) -> str:
    if isinstance(number, (bool, np.bool_, int)):
        return str(number).lower()
    if not np.isfinite(number):
        return f"uintBitsToFloat({np.float32(number).view(np.uint32):#x}u)"
    return str(np.float32(number))


def _position(layout: Layout, index: str) -> str:
    """The GLSL for where element number `index` lies."""
    terms = [str(layout.offset)] if layout.offset else []
    merged = layout.merged()
    inner_size = 1
    for size, stride in zip(reversed(merged.shape), reversed(merged.strides), strict=True):
        if size > 1 and stride:
            term = index
            if inner_size > 1:
                term += f" / {inner_size}"
            if inner_size * size < layout.size:
                term += f" % {size}"
            if stride != 1:
                term += f" * {stride}"
            terms.append(term)
        inner_size *= size
    return " + ".join(terms) or "0"


def _vec4(items: list[str]) -> str:
    """Up to four expressions as a vector, padded with zeros."""
    return f"vec4({', '.join(items + ['0.0'] * (4 - len(items)))})"


class _Writer:
    """Turns each call into statements that fill an array. One that does not depend on the input is computed now."""

    def __init__(self, x: Data, known: dict[Data, Data], max_weights: int) -> None:
        self.functions = Functions()
        self.lines: list[str] = []
        self._known = known  # The numbers behind each placeholder that does not depend on the input.
        self._arrays = {x: "x"}  # The GLSL array that holds each of the others.
        self._max_weights = max_weights
        self._tables: list[np.typing.NDArray[np.float32]] = []
        self.weights = 0

    def constants(self) -> list[str]:
        """The declarations of the tables. They are in fours, because many drivers give each element a whole vec4."""
        declarations = []
        for number, table in enumerate(self._tables):
            fours = np.pad(table.ravel(), (0, -table.size % 4)).reshape(-1, 4)
            rows = ",\n".join(f"    {_vec4(list(map(_literal, four)))}" for four in fours)
            declarations.append(f"const vec4 w{number}[{len(fours)}] = vec4[{len(fours)}](\n{rows}\n);\n")
        return declarations

    def _constant(self, x: Value) -> Value:
        return Value(self._known.get(x.data, x.data), x.layout)

    def _weights(self, numbers: Any) -> Any:
        """The numbers as float32, checked and counted against the limit."""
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
        """Write the statements for a call, or compute it if all its inputs are constants."""
        if not any(x.data in self._arrays for x in call.inputs):
            self._compute(call)
            return
        has_glsl_types = all(x.dtype in (float32, bool_) for x in (call.out, *call.inputs))
        out = f"h{len(self._arrays)}"
        if has_glsl_types and isinstance(call.op.kernels.get("gl"), ElementwiseKernel):
            statements = self._elementwise(call, out)
        elif has_glsl_types and self._is_linear(call):
            statements = self._linear(call, out)
        else:
            raise ValueError(f"to_glsl: the model uses {call.op.name}, but {_COVERS}")
        self.lines += [f"{TYPES[call.out.dtype]} {out}[{call.out.size}];", *statements]
        self._arrays[call.out.data] = out

    def _compute(self, call: Call) -> None:
        copies = [from_array(self._constant(x).array().copy(), "cpu") for x in call.inputs]
        results = {out.data: out.data.placeholder() for out in call.outputs}
        cpu.run(Call(call.op, copies, call.attrs, [Value(data) for data in results.values()]))
        self._known.update(results)

    def _is_linear(self, call: Call) -> bool:
        """Whether this is a product of two matrices, one of which is constant."""
        variables = [x for x in call.inputs if x.data in self._arrays]
        return call.op.name == "matmul" and len(variables) == 1 and len(call.out.shape) == 2

    def _elementwise(self, call: Call, out: str) -> list[str]:
        arguments = [self.element(Value(x.data, x.layout.expand(call.out.shape)), "i") for x in call.inputs]
        arguments += map(_literal, call.attrs.values())
        function = self.functions.name_for(call, kernel_of(call))
        loop = f"for (int i = 0; i < {call.out.size}; i++) {{"
        return [loop, f"    {out}[i] = {function}({', '.join(arguments)});", "}"]

    def _linear(self, call: Call, out: str) -> list[str]:
        """Each output as a sum of dot products, written out: drivers are very slow to compile a loop over a table."""
        a, b = operands(call)
        b = transposed(b)  # Now the depth runs along the rows of both.
        x, constant = (a, b) if a.data in self._arrays else (b, a)
        weights = self._weights(self._constant(constant).array())
        rows, depth = x.shape
        columns = call.out.shape[1]
        fours = [range(start, min(start + 4, depth)) for start in range(0, depth, 4)]

        lines = ["{"]
        for row in range(rows):
            for n, four in enumerate(fours):
                elements = [self.element(x, str(row * depth + k)) for k in four]
                lines.append(f"    vec4 v{row}_{n} = {_vec4(elements)};")
            for unit, unit_weights in enumerate(weights):
                vectors = [_vec4([_literal(unit_weights[k]) for k in four]) for four in fours]
                products = [f"dot({vector}, v{row}_{n})" for n, vector in enumerate(vectors)]
                position = row * columns + unit if x is a else unit * columns + row
                lines.append(f"    {out}[{position}] = {' + '.join(products)};")
        return [*lines, "}"]
