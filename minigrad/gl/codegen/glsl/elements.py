"""What an element is in each buffer of a shader: its type, its scalars and its bytes."""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple

from minigrad.gl.codegen.glsl.declarations import Block, find_blocks
from minigrad.gl.codegen.glsl.errors import ShaderError
from minigrad.gl.codegen.glsl.flow import Flow
from minigrad.gl.codegen.glsl.packing import Packing, packing
from minigrad.gl.codegen.glsl.preprocessor import preprocess
from minigrad.gl.codegen.glsl.shader import version_of
from minigrad.gl.codegen.glsl.types import Scope, Type, fields


class Declared(NamedTuple):
    """A buffer as its shader declares it."""

    block: Block
    element: Type
    scalars: frozenset[str]  # Those in an element that the shader may use.
    packing: Packing | None  # None if the length of an inner array takes the driver to compute.


class Reading:
    """A shader, as far as it can be read without a driver."""

    def __init__(self, source: str, macro_value: int | None) -> None:
        known = {"__VERSION__": version_of(source)}
        self.tokens, self.extensions = preprocess(source, lambda name: known.get(name, macro_value))
        self.scope = Scope(self.tokens)
        self.blocks = find_blocks(self.tokens, source)
        self.declared = [
            self._declared(block, member)
            for block in self.blocks
            for member in fields(self.tokens, block.opening).values()
        ]

    @functools.cached_property
    def flow(self) -> Flow:
        """Needed only for a buffer that is in doubt."""
        return Flow(self.tokens, self.scope)

    def _declared(self, block: Block, member: Type) -> Declared:
        element = member.item() if member.lengths else member
        scalars = frozenset(self._scalars(element))
        try:
            packed = packing(element, self.tokens, self.scope.structs, "row_major" in self.tokens[block.span])
        except ValueError:
            return Declared(block, element, scalars, None)
        return Declared(block, element, scalars, packed if packed.size > 0 else None)

    def _scalars(self, kind: Type) -> set[str]:
        """The scalars in a type. A field that is never used only fills a gap, and may be of any type."""
        if kind.base not in self.scope.structs:
            return {kind.base}
        members = self.scope.structs[kind.base]
        pairs = set(itertools.pairwise(self.tokens.words))
        used = [field for name, field in members.items() if (".", name) in pairs or (kind.base, "(") in pairs]
        return {scalar for field in used or members.values() for scalar in self._scalars(field)}


@functools.lru_cache(maxsize=256)
def read_shader(source: str, macro_value: int | None) -> Reading | None:
    """A shader as it is if all of the driver's macros have this value, or are undefined. None if it is malformed."""
    try:
        return Reading(source, macro_value)
    except (ShaderError, RecursionError):  # Compiling it will explain.
        return None
