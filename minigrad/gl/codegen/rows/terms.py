"""What one invocation computes, as a graph of scalars. Views and copies vanish, and short dimensions are unrolled.

An index says which element of some data each invocation wants. It is a layout over the rows, with one more dimension
for a loop along the row. That dimension has size 1 if the element is the same at every pass.
"""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from minigrad.core.layout import Layout, Shape, contiguous, replaced
from minigrad.core.op import Call
from minigrad.core.positions import are_apart, follow, pick
from minigrad.core.registry import get_op
from minigrad.core.value import Data, Value
from minigrad.gl.codegen.elementwise import ElementwiseKernel, Functions
from minigrad.gl.codegen.products import operands, transposed
from minigrad.gl.codegen.reduce import ReductionKernel
from minigrad.gl.codegen.text import TYPES, literal
from minigrad.gl.codegen.write import WRITE

MAX_TERMS = 2000  # Compile time grows with the length of a shader.
MAX_PRODUCT_DEPTH = 16  # A matrix product is written out up to here. Past it, the matmul kernel is faster.


class NoSingleShader(Exception):  # noqa: N818
    """The calls cannot be one shader, with these rows."""


@dataclass(frozen=True)
class Rows:
    """A way to share out work. Each tensor is seen as (*before, row, *after), and an invocation gets a row."""

    before: Shape
    after: Shape = ()
    unrolled: int = 4  # A row or a reduction of up to this length is written out. A longer one is a loop.

    @property
    def shape(self) -> Shape:
        """The shape of the invocations."""
        return self.before + self.after

    @property
    def count(self) -> int:
        """The number of rows."""
        return math.prod(self.shape)

    def indices_of(self, data: Data) -> list[Layout]:
        """Indices that together cover all of `data`."""
        length = data.size // self.count
        strides = list(contiguous((*self.before, length, *self.after)).strides)
        step = strides.pop(len(self.before))
        if length > max(self.unrolled, 1):
            return [Layout((*self.shape, length), (*strides, step))]
        return [Layout((*self.shape, 1), (*strides, 0), place * step) for place in range(length)]


@dataclass(eq=False)
class Term:
    """One scalar: a GLSL expression, with `{}` for each argument."""

    kind: str
    expression: str
    arguments: Sequence[Term] = ()
    length: int = 1  # Of the loop in which it changes, if it does.
    depth: int = 0  # How many loops must run, one after another, before it is known.


@dataclass(eq=False, kw_only=True)
class Load(Term):
    """An element of an input."""

    source: Value  # The input, through an index.


@dataclass(eq=False, kw_only=True)
class Total(Term):
    """Its one argument, combined over a loop. Its expression is the prefix of the reduction's functions."""

    passes: int


class Element(NamedTuple):
    """An element of some data, for each invocation."""

    data: Data
    place: Layout


def can_inline(call: Call) -> bool:
    """Whether a call can be a part of an invocation's terms."""
    kernel = call.op.kernels["gl"]
    if _is_product(call):
        return operands(call)[0].shape[-1] <= MAX_PRODUCT_DEPTH
    return isinstance(kernel, (ElementwiseKernel, ReductionKernel)) or kernel is WRITE


def _is_product(call: Call) -> bool:
    return call.op is get_op("matmul") and call.op.kernels["gl"] is call.op._declared_kernels["gl"]


class Invocation:
    """The terms behind `outputs`, each after its arguments. Raises NoSingleShader.

    `numbers` are the inputs that lie on the host. An element of one that all invocations share is a uniform.
    """

    def __init__(self, calls: Sequence[Call], outputs: Sequence[Data], rows: Rows, numbers: set[Data]) -> None:
        self.rows = rows
        self.functions = Functions()
        self.uniforms: dict[str, tuple[str, Any]] = {}  # The type and the binding of each.
        self._numbers = numbers
        self._terms: dict[Any, Term] = {}  # By what they compute, so that nothing is computed twice.
        self._known: dict[Element, Term] = {}

        # Backwards, to learn which elements are needed. Then forwards, to make a term for each.
        stored = [Element(data, index) for data in outputs for index in rows.indices_of(data)]
        for call, index, sources in reversed(self._needed(calls, stored)):
            arguments = [self._term_of(element) for element in sources]
            self._known[Element(call.out.data, index)] = self._computed(call, arguments)
        self.stores = [(Value(*element), self._known[element]) for element in stored]
        self.terms = list(self._terms.values())

    @property
    def work(self) -> int:
        """About how many scalars all invocations compute."""
        return self.rows.count * sum(term.length for term in self.terms)

    def _needed(self, calls: Sequence[Call], stored: list[Element]) -> list[tuple[Call, Layout, list[Element]]]:
        """Each element of a call's result that is needed, with the elements that it is made of. The last is first."""
        wanted: dict[Data, dict[Layout, None]] = collections.defaultdict(dict)
        for data, index in stored:
            wanted[data][index] = None
        needed = []
        for call in reversed(calls):
            for index in wanted[call.out.data]:
                sources = self._sources(call, index)
                needed.append((call, index, sources))
                for data, source_index in sources:
                    wanted[data][source_index] = None
            if len(needed) > MAX_TERMS:
                raise NoSingleShader
        return needed

    def _sources(self, call: Call, index: Layout) -> list[Element]:
        kernel, shape = call.op.kernels["gl"], call.out.shape
        if isinstance(kernel, ElementwiseKernel):
            return [_element(x.data, pick(x.layout.expand(shape), index)) for x in call.inputs]
        if isinstance(kernel, ReductionKernel):
            return self._reduced(call.inputs[0], call.attrs["dim"], index)
        if kernel is WRITE:
            (old, new), written = call.inputs, call.attrs["layout"]
            if are_apart(index, written):
                return [_element(old.data, index)]
            return [_element(new.data, follow(index, written, new.layout))]
        # A product needs a row of its first operand, and then a column of its second.
        a, b = operands(call)
        lines = _with_dimension(a, -2, shape), _with_dimension(transposed(b), -3, shape)
        return [element for x in lines for element in _unrolled(x, (len(shape),), index)]

    def _reduced(self, x: Value, dims: Shape, index: Layout) -> list[Element]:
        """The elements that a reduction combines: each of a few, or one that changes in a loop."""
        line = x.layout.permute(dims).merged()
        if line.size <= max(self.rows.unrolled, 1):
            return _unrolled(x, dims, index)
        if len(line.shape) > 1 or index.shape[-1] > 1:  # It would take a loop within a loop.
            raise NoSingleShader
        start = _start(x, dims, index).place
        looped = Layout((*start.shape[:-1], line.size), (*start.strides[:-1], *line.strides), start.offset)
        return [_element(x.data, looped)]

    def _term_of(self, element: Element) -> Term:
        data, index = element
        if element in self._known:
            return self._known[element]
        if constant := literal(data):
            return self._terms.setdefault(constant, Term("float", constant))
        if data in self._numbers and not any(index.strides):
            return self._uniform(element, TYPES[data.dtype], "number", Value(data, Layout((), (), index.offset)))
        load = Load(TYPES[data.dtype], "", length=index.shape[-1], source=Value(data, index))
        return self._terms.setdefault(element, load)

    def _computed(self, call: Call, arguments: list[Term]) -> Term:
        kernel, kind = call.op.kernels["gl"], TYPES[call.out.dtype]
        if isinstance(kernel, ElementwiseKernel):
            for (name, uniform_kind), value in zip(kernel.attributes.items(), call.attrs.values(), strict=True):
                arguments.append(self._attribute((call, name), uniform_kind, value))
            return self._call(kind, self.functions.name_for(call, kernel), *arguments)
        if isinstance(kernel, ReductionKernel):
            return self._reduction(call, kernel, arguments)
        if kernel is WRITE:
            return arguments[0]
        depth = len(arguments) // 2
        pairs = zip(arguments[:depth], arguments[depth:], strict=True)
        return self._term(kind, " + ".join(["{} * {}"] * depth), list(itertools.chain(*pairs)))

    def _reduction(self, call: Call, kernel: ReductionKernel, arguments: list[Term]) -> Term:
        kind, count = TYPES[call.out.dtype], call.inputs[0].size // call.out.size
        prefix = self.functions.define(call.op.name, lambda name: kernel.functions(call.out.dtype, call.op.name, name))
        mapped = [self._call(kind, f"{prefix}_each", x) for x in arguments]
        if len(mapped) == count:
            total = functools.reduce(lambda a, b: self._call(kind, f"{prefix}_combine", a, b), mapped)
        else:
            total = Total(kind, prefix, mapped, depth=mapped[0].depth + 1, passes=count)
            total = self._terms.setdefault((prefix, mapped[0], count), total)
        return self._call(kind, f"{prefix}_finish", total, self._uniform(call, "float", "count", count))

    def _call(self, kind: str, function: str, *arguments: Term) -> Term:
        return self._term(kind, f"{function}({', '.join(['{}'] * len(arguments))})", arguments)

    def _term(self, kind: str, expression: str, arguments: Sequence[Term]) -> Term:
        length = max(argument.length for argument in arguments)
        depth = max(argument.depth for argument in arguments)
        return self._terms.setdefault((expression, *arguments), Term(kind, expression, arguments, length, depth))

    def _attribute(self, key: Any, kind: str, value: Any) -> Term:
        if constant := literal(value):
            return self._terms.setdefault(constant, Term(kind, constant))
        return self._uniform(key, kind, "attribute", value)

    def _uniform(self, key: Any, kind: str, stem: str, value: Any) -> Term:
        if key not in self._terms:
            name = f"{stem}{len(self.uniforms)}"
            self.uniforms[name] = kind, value
            self._terms[key] = Term(kind, name)
        return self._terms[key]


def _element(data: Data, index: Layout | None) -> Element:
    """An element, with its index in the one form that equal indices share."""
    if index is None:
        raise NoSingleShader
    shape = index.shape if index.strides[-1] else replaced(index.shape, len(index.shape) - 1, 1)
    return Element(data, Layout(shape, index.strides, index.offset))


def _start(x: Value, dims: Shape, index: Layout) -> Element:
    """The first of the elements along `dims` that lie behind an element of the result."""
    kept = [dim for dim in range(len(x.shape)) if dim not in dims]
    return _element(x.data, pick(x.layout.permute(kept), index))


def _unrolled(x: Value, dims: Shape, index: Layout) -> list[Element]:
    start = _start(x, dims, index).place
    moves = itertools.product(*[[place * x.layout.strides[dim] for place in range(x.shape[dim])] for dim in dims])
    return [Element(x.data, start._replace(offset=start.offset + sum(move))) for move in moves]


def _with_dimension(x: Value, dim: int, shape: Shape) -> Value:
    """An operand (..., lines, depth) as (..., rows, columns, depth), repeated along `dim`."""
    place = len(x.shape) + dim + 1
    sizes, strides, offset = x.layout
    layout = Layout((*sizes[:place], 1, *sizes[place:]), (*strides[:place], 0, *strides[place:]), offset)
    return Value(x.data, layout.expand((*shape, x.shape[-1])))
