"""Reading buffers through buffer textures, which is several times faster on llvmpipe.

Shaders are written with plain storage blocks. For a software driver, a read-only block is rewritten here if every
use of its name is surely a read of one element. Otherwise it stays a block, which is slower and just as right.
"""

from __future__ import annotations

from typing import NamedTuple

from minigrad.gl.codegen.glsl.declarations import Block, uses
from minigrad.gl.codegen.glsl.names import may_declare
from minigrad.gl.codegen.glsl.tokens import Tokens


class Texel(NamedTuple):
    """How a texture holds one element: in so many 32-bit words, which this GLSL turns back into the element."""

    words: int
    conversion: str


TEXELS = {
    "float": Texel(1, "uintBitsToFloat({}.x)"),
    "vec4": Texel(4, "uintBitsToFloat({})"),
    "uvec2": Texel(2, "{}.xy"),
    "bool": Texel(1, "bool({}.x)"),
    "bvec4": Texel(4, "bvec4({})"),
}

SAMPLER_PREFIX = "minigrad_texels_"


def can_be_texture(code: Tokens, block: Block) -> bool:
    """Whether a block is only ever read, an element at a time, and nothing else has its name."""
    if block.qualifiers - {"restrict"} != {"readonly"} or block.element not in TEXELS:
        return False
    return all(use.subscript and not may_declare(code, use.name.start) for use in uses(code, block))


def rewrite_as_texture(code: Tokens, edited: Tokens, block: Block, unit: int) -> None:
    """In `edited`, a copy of `code`, declare a sampler in place of the block, and turn each `x[i]` into a fetch."""
    sampler, fetch = f"{SAMPLER_PREFIX}{unit}", f"minigrad_fetch_{unit}"
    element = TEXELS[block.element].conversion.format(f"texelFetch({sampler}, at)")
    edited.replace(
        block.span,
        f"layout(binding = {unit}) uniform usamplerBuffer {sampler}; "
        f"{block.element} {fetch}(int at) {{ return {element}; }}",
    )
    for use in uses(code, block):
        assert use.subscript is not None
        edited.replace(use.name, fetch)
        edited.words[use.subscript.start - 1] = "(int(("
        edited.words[use.subscript.stop] = ")))"
