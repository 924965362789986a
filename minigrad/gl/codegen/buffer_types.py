"""Refusing a shader whose buffers do not suit their tensors. GL sees only bytes, and would give wrong numbers.

A buffer may hold its tensor's own scalars, in vectors, matrices, arrays or structs that leave no gaps. Another type
is accepted where the shader shows that it means the bits: it converts them as bits, only moves them, or finds both
words of an int64.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from minigrad.core.dtypes import bool_, float32, int64
from minigrad.core.layout import ceil_div
from minigrad.core.value import Data, Value
from minigrad.gl.codegen.glsl.conditions import integer
from minigrad.gl.codegen.glsl.declarations import Block, find_uniforms, uses
from minigrad.gl.codegen.glsl.elements import Reading, read_shader
from minigrad.gl.codegen.glsl.keywords import BIT_CASTS, KEYWORDS
from minigrad.gl.codegen.glsl.packing import Packing
from minigrad.gl.codegen.glsl.types import BUILT_IN, Type
from minigrad.gl.codegen.limits import WIDTHS, padded_bytes
from minigrad.gl.codegen.schedule import Launch, bound_value
from minigrad.gl.codegen.text import TYPES

_WORDS = frozenset({"int", "uint"})
_OWN_SCALARS = {float32: {"float"}, int64: _WORDS | {"int64_t", "uint64_t"}, bool_: _WORDS | {"bool"}}
_BIT_OPERATORS = frozenset({"&", "|", "^", "~", "<<", ">>", "&=", "|=", "^=", "<<=", ">>="})
_ONLY_MOVE = frozenset({"=", "(", ")", ",", ".", ":", ";", "0", "0u", "0.0"})
_SCALING = frozenset({"*", "/", "<<", ">>"})
_SYNTAX = KEYWORDS | {"(", ")", ";", "="}
_INVOCATION = ["gl_GlobalInvocationID", ".", "x"]


def check_buffer_types(
    op: str, launches: Sequence[Launch], inputs: Collection[Data], results: Collection[Data]
) -> None:
    """Raise TypeError if the launches of one kernel would misread or miswrite a tensor."""
    # A shader may ask about the driver's macros. It is refused if it is wrong both without them and with them.
    faults = []
    for macro_value in (None, 1):
        buffers = [buffer for launch in launches for buffer in _buffers(launch, macro_value)]
        fault = next(_faults(buffers, inputs, results), None)
        if fault is None:
            return
        faults.append(fault)
    raise TypeError(f"{op}: {faults[0]}")


def _buffers(launch: Launch, macro_value: int | None) -> Iterator[_Buffer]:
    code = read_shader(launch.source, macro_value)
    if code is None:
        return
    for declared in code.declared:
        value = bound_value(declared.block, code.blocks, launch.bindings)
        if value is not None:
            yield _Buffer(value, launch, code, *declared)


def _faults(buffers: list[_Buffer], inputs: Collection[Data], results: Collection[Data]) -> Iterator[str]:
    for buffer in buffers:
        data = buffer.value.data
        # Nobody else sees an intermediate, so it may hold anything that all of its launches agree on.
        is_private = data not in results and data not in inputs
        is_agreed = is_private and all(other.scalars == buffer.scalars for other in buffers if other.value.data is data)
        beside = [other for other in buffers if other.launch is buffer.launch]
        if buffer.has_own_type() or (is_agreed and buffer.has_room()) or buffer.means_the_bits(beside):
            yield from buffer.size_faults()
        elif not buffer.is_stand_in(beside):
            yield buffer.type_fault(is_result=data in results)


@dataclass
class _Buffer:
    """A buffer in one launch, with the tensor that is bound to it."""

    value: Value
    launch: Launch
    code: Reading
    block: Block
    element: Type
    scalars: frozenset[str]
    packing: Packing | None

    @property
    def variable(self) -> str:
        """The name that the shader's statements start with to reach it."""
        return self.block.instance or self.block.name

    @property
    def width(self) -> int:
        """The bytes of each of the tensor's numbers."""
        return WIDTHS[self.value.dtype]

    def _subscripts(self) -> list[list[str]]:
        tokens = self.code.tokens
        return [tokens[use.subscript] for use in uses(tokens, self.block) if use.subscript]

    # What its numbers are

    def has_own_type(self) -> bool:
        """Whether it holds the tensor's numbers as what they are."""
        dtype = self.value.dtype
        if not self.scalars <= _OWN_SCALARS[dtype]:
            return False
        return self._keeps_numbers_whole() if dtype == int64 else not self._looks_like_int64()

    def has_room(self) -> bool:
        """Whether an element that is wider than the tensor's numbers still leaves one for each invocation."""
        if self.packing is None or self.packing.stride <= self.width:
            return True
        return self.launch.threads * self.packing.stride <= padded_bytes(self.value.size, self.value.dtype)

    def means_the_bits(self, beside: list[_Buffer]) -> bool:
        """Whether the shader shows that it knows that these are the bits of another type."""
        if "bool" in self.scalars or not self._keeps_numbers_whole():
            return False
        words = self.code.flow.around(self.variable)
        if not BIT_CASTS.isdisjoint(words):
            return True
        if self._looks_like_int64():
            return False
        has_bit_patterns = any(word in _BIT_OPERATORS or word.lower().startswith("0x") for word in words)
        if has_bit_patterns and self.scalars <= _WORDS:
            return True
        partners = [other for other in beside if other.variable in words]
        kinds = {(other.value.dtype, other.scalars) for other in partners}
        return len(kinds) <= 1 and self.has_room() and self._only_moves(words)

    def is_stand_in(self, beside: list[_Buffer]) -> bool:
        """Whether its tensor is there only because every buffer needs one: it is unused, or belongs to another."""
        if not any(uses(self.code.tokens, self.block)):
            return True
        return any(other.value.data is self.value.data and other.has_own_type() for other in beside)

    def _looks_like_int64(self) -> bool:
        """Whether it holds pairs of words, with no sign that each stands for two of the tensor's numbers."""
        is_pair = self.element in (BUILT_IN["uvec2"], BUILT_IN["ivec2"])
        return is_pair and 2 * self.launch.threads != self.value.size

    def _only_moves(self, words: list[str]) -> bool:
        """Whether these steps compute nothing, and bring in no number from anywhere but a buffer."""
        uniforms = set(find_uniforms(self.code.tokens))
        for word, after in itertools.pairwise([*words, ";"]):
            if after == "(" and word.isidentifier():
                is_own_constructor = word in BUILT_IN and BUILT_IN[word].base in self.scalars
                moves = is_own_constructor or word in self.code.scope.functions or word == "return"
            elif word.isidentifier():
                moves = word not in uniforms and not word.startswith("gl_") and word != "length"
            else:
                moves = word in _ONLY_MOVE
            if not moves:
                return False
        return True

    def _keeps_numbers_whole(self) -> bool:
        """Whether an element holds whole numbers, or else the shader counts two elements for each int64."""
        if self.packing is None or self.packing.stride % self.width == 0:
            return True
        size, subscripts = self.value.size, self._subscripts()
        if size == 1 and (["1"] in subscripts or "readonly" in self.block.qualifiers):
            return True
        if self.launch.threads == 2 * size and all(map(self._is_invocation, subscripts)):
            return True
        return any(self._is_doubled(self.code.flow.behind(subscript)) for subscript in subscripts)

    def _is_doubled(self, words: list[str]) -> bool:
        """Whether these words multiply a position by two, or by the number of words in a row."""
        factors = (2, 2 * math.prod(self.value.shape[-1:]))
        has_factor = any(self._number(word) in factors for word in words)
        has_sum_of_equals = any(a == b and sign == "+" for a, sign, b in zip(words, words[1:], words[2:], strict=False))
        return "<<" in words or has_sum_of_equals or (has_factor and ("*" in words or "+=" in words))

    def _number(self, word: str) -> int | None:
        try:
            return operator.index(self.launch.bindings[word]) if word in self.launch.bindings else integer(word)
        except (TypeError, ValueError):
            return None

    def _is_invocation(self, subscript: list[str]) -> bool:
        """Whether a subscript is just the number of the invocation."""
        words = [word for word in self.code.flow.behind(subscript) if word not in _SYNTAX]
        # What is left of `x[gl_GlobalInvocationID.x]`, or of `x[i]` after `int i = int(gl_GlobalInvocationID.x);`.
        return words in (_INVOCATION, [*subscript, *subscript, *_INVOCATION])

    def type_fault(self, is_result: bool) -> str:
        """Why its type is refused, and what to do."""
        dtype = self.value.dtype
        remedy = f"declare `{TYPES[dtype]} {self.block.name}[]`"
        if dtype == int64:
            remedy += ", which has the low word first"
        remedy += ", or give the op another dtype in `returns`" if is_result else ", or convert the tensor"
        if dtype == float32 and self.scalars <= _WORDS:
            remedy += ". For the bits of a float, use floatBitsToUint or uintBitsToFloat"
        return f"the buffer {self.variable!r} is declared to hold {self.element}, but its tensor is {dtype}: {remedy}"

    # Where its elements lie

    def size_faults(self) -> Iterator[str]:
        """Why its elements do not line up with the tensor, if they do not."""
        packed, shape = self.packing, self.value.shape
        if packed is None or packed.stride <= self.width or not self.value.size:
            return
        count = packed.stride // self.width
        if packed.filled < packed.stride and not self._expects_padding(packed):
            yield self._size_fault(f"which GLSL pads to {count} numbers")
        if self._takes_an_element_for_a_row(count):
            yield self._size_fault(f"so each invocation takes {count} numbers and not a row of {shape[-1]}")
        # The length of a buffer of four-vectors is rounded up, and that of any other is rounded down.
        left_over = 0 if self.block.element.endswith("vec4") else self.value.size % count
        if left_over and self._is_measured():
            yield self._size_fault(f"so its length() leaves out {left_over} of the numbers")

    def _size_fault(self, cause: str) -> str:
        dtype = self.value.dtype
        return (
            f"the buffer {self.variable!r} is declared to hold {self.element}, {cause}, but its tensor is {dtype} "
            f"of shape {self.value.shape}: declare `{TYPES[dtype]} {self.block.name}[]`, and index each number"
        )

    def _expects_padding(self, packed: Packing) -> bool:
        """Whether the tensor has numbers to spare where the padding is, as one of shape (n, 4) has for a vec3."""
        shape, nbytes = self.value.shape, self.value.size * self.width
        if nbytes <= packed.size == packed.filled:  # The padding comes after the only element.
            return True
        rows = [math.prod(shape[dim:]) * self.width for dim in range(len(shape))]
        if packed.stride in rows or self.launch.threads * packed.stride == nbytes:
            return True
        return bool(rows) and rows[-1] % packed.stride == 0 and nbytes % packed.filled != 0

    def _takes_an_element_for_a_row(self, count: int) -> bool:
        """Whether there is an invocation for each row, and each takes one element, though that is of another size."""
        shape, threads = self.value.shape, self.launch.threads
        if len(shape) < 2 or shape[-1] == 1 or threads * shape[-1] != self.value.size:
            return False
        if threads == ceil_div(self.value.size, count) or self._is_measured():
            return False
        subscripts = self._subscripts()
        return bool(subscripts) and all(self._is_invocation(at) and self._is_for_all(at[0]) for at in subscripts)

    def _is_for_all(self, position: str) -> bool:
        """Whether only `threads` bounds a position. With `2 * i < threads` or `i < count`, some invocations rest."""
        words = self.code.flow.around(position)
        bounds = set(find_uniforms(self.code.tokens)).intersection(words)
        return _SCALING.isdisjoint(words) and all(self._number(name) == self.launch.threads for name in bounds)

    def _is_measured(self) -> bool:
        tokens = self.code.tokens
        ends = [use.name.stop for use in uses(tokens, self.block)]
        return any(tokens.words[end : end + 2] == [".", "length"] for end in ends)
