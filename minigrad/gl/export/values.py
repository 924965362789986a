"""The GLSL for the elements of each value, whether a variable or a constant."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.core.layout import Layout, contiguous
from minigrad.core.value import Data, Value
from minigrad.gl.export.body import Body, this_pass
from minigrad.gl.export.indices import position
from minigrad.gl.export.literals import glsl_type, literal
from minigrad.gl.export.recording import Recording
from minigrad.gl.export.weights import Table, Texture, Weights

MAX_LITERALS = 64  # With a texture, a constant that the model makes for itself stands in the text up to this size.


class Values:
    """Each element of a variable is an expression of its own, so that views, cat and stack need no statement.

    Only what a loop fills, or a lookup reads, is put in an array.
    """

    def __init__(self, recording: Recording, body: Body, weights: Weights) -> None:
        self._recording = recording
        self._body = body
        self._weights = weights
        self._elements: dict[Data, Array] = {}
        self._arrays: dict[Data, str] = {}
        self._constants: dict[Hashable, Array] = {}
        self._tables: dict[Hashable, Table] = {}
        self.define_array(recording.input, "x")

    def define(self, data: Data, elements: Array | list[str]) -> None:
        """Give a variable an expression for each element."""
        self._elements[data] = np.array(elements, object).ravel()

    def define_array(self, data: Data, name: str) -> None:
        """Note that an array holds a variable."""
        self._arrays[data] = name
        self.define(data, [f"{name}[{index}]" for index in range(data.size)])

    def is_variable(self, x: Value) -> bool:
        """Whether a value depends on the model's input."""
        return x.data in self._elements

    def is_from_last_loop(self, x: Value) -> bool:
        """Whether pass i of the last loop computes element i of a value."""
        return x.is_whole and x.data in self._arrays and self._body.has_just_filled(self._arrays[x.data])

    def is_in_texture(self, x: Value) -> bool:
        """Whether a value is read from the texture, even where its numbers could stand in the text."""
        if not isinstance(self._weights, Texture) or self.is_variable(x) or not x.size:
            return False
        return x.data in self._recording.learned or int(np.count_nonzero(self._numbers(x))) > MAX_LITERALS

    def elements(self, x: Value) -> Array:
        """A new array of the value's shape, with the GLSL for each element."""
        if self.is_variable(x):
            return np.asarray(self._elements[x.data][x.layout.positions()], object)
        numbers = self._numbers(x)
        if self.is_in_texture(x):
            distinct = [self._from_table(_without_repeats(x), index) for index in range(numbers.size)]
        else:
            distinct = [literal(number) for number in numbers]
        return np.asarray(np.array(distinct, object)[_over_numbers(x).positions()], object)

    def element_at(self, x: Value, index: str) -> str:
        """The GLSL for one element, given the name of an int that holds its number in row-major order."""
        if not x.size:
            return f"{glsl_type(x.dtype)}(0)"
        distinct = _without_repeats(x)
        if distinct.size == 1:
            return str(self.elements(distinct).item())
        if not self.is_variable(x):
            return self._from_table(distinct, position(_over_numbers(x), index))
        if x.data not in self._arrays:
            self._arrays[x.data] = self._body.array_of(glsl_type(x.dtype), list(self._elements[x.data]))
        return f"{self._arrays[x.data]}[{position(x.layout, index)}]"

    def element_in_loop(self, x: Value) -> str:
        """The GLSL for element `i` of a constant, or of a variable that is from the last loop."""
        return this_pass(self._arrays[x.data]) if self.is_variable(x) else self.element_at(x, "i")

    def table(self, x: Value, row_length: int = 0) -> Table:
        """A table of a constant's elements. With `row_length`, each row is padded with zeros to that length."""
        padding = row_length - x.shape[-1] if row_length else 0
        key = _key(x), row_length if padding else 0
        if key not in self._tables:
            numbers = self._numbers(x)
            if numbers.size < x.size:
                numbers = numbers[_over_numbers(x).positions()]
            if padding:
                numbers = np.pad(numbers.reshape(-1, x.shape[-1]), [(0, 0), (0, padding)])
            if x.dtype.kind in "iu":  # Floats hold 16 bits exactly, so an integer takes a whole vec4.
                numbers = numbers.astype("<i8").view("<u2")
            self._tables[key] = self._weights.table(numbers)
        return self._tables[key]

    def _from_table(self, x: Value, index: int | str) -> str:
        """The GLSL that reads one element of a constant from its table."""
        table = self.table(x)
        if x.dtype.kind in "iu":
            return f"from_quarters({table(index)})"
        if isinstance(index, int):
            number = f"{table(index // 4)}[{index % 4}]"
        else:
            number = table(f"({index} >> 2)") + f"[{index} & 3]"
        return f"bool({number})" if x.dtype.kind == "b" else number

    def _numbers(self, x: Value) -> Array:
        """The distinct numbers of a constant, in a row. They are checked and counted when they are first read."""
        distinct = _without_repeats(x)
        key = _key(distinct)
        if key not in self._constants:
            numbers = self._constants[key] = distinct.array().flatten()
            is_learned = x.data in self._recording.learned
            # A lone number is no weight, and neither are the zeros that cat starts from.
            if numbers.size > 1 and (is_learned or numbers.any()):
                self._weights.count(numbers.size)
                if is_learned and not np.all(numbers < np.inf):  # -inf is how a mask is written.
                    raise ValueError(f"{self._recording.caller}: a weight is NaN or infinite: check the training")
        return self._constants[key]


def _key(x: Value) -> Hashable:
    """Equal for views of the same elements in the same order."""
    shape, strides, offset = x.layout
    dims = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size != 1]
    return x.data, offset, *dims


def _without_repeats(x: Value) -> Value:
    """A value without the repeats that broadcasting made."""
    shape, strides, offset = x.layout
    sizes = [size if stride else min(size, 1) for size, stride in zip(shape, strides, strict=True)]
    return Value(x.data, Layout(tuple(sizes), strides, offset))


def _over_numbers(x: Value) -> Layout:
    """The layout of a constant over its distinct numbers."""
    return contiguous(_without_repeats(x).shape).expand(x.shape)
