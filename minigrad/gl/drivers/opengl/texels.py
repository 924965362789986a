"""Reading buffers through buffer textures, which is several times faster on llvmpipe.

Shaders are written with plain storage blocks. For a software driver, each read-only block is rewritten here.
"""

from __future__ import annotations

import re

from minigrad.gl.codegen.text import without_comments

BLOCK = re.compile(
    r"(?:layout\s*\([^)]*\)\s*)?(?P<qualifiers>(?:(?:readonly|writeonly|restrict|coherent)\s+)*)"
    r"buffer\s+(?P<block>\w+)\s*\{\s*(?P<type>\w+)\s+(?P<name>\w+)\s*\[\s*\]\s*;\s*\}\s*;"
)

# For each element type: the words in a texel, and how to convert them.
_ELEMENTS = {
    "float": (1, "uintBitsToFloat({}.x)"),
    "vec4": (4, "uintBitsToFloat({})"),
    "uvec2": (2, "{}.xy"),
    "bool": (1, "bool({}.x)"),
    "bvec4": (4, "bvec4({})"),
}


def subscripts_to_calls(source: str, name: str, function: str) -> str | None:
    """Turn each `name[index]` into `function(int(index))`. None if the name is used in any other way."""
    for use in reversed(list(re.finditer(rf"(\w*)\s*(?<![\w.])({name})\b\s*(\[?)", source))):
        if not use[3] or use[1] not in ("", "return"):
            return None
        end, depth = use.end(), 1
        while depth:
            if end == len(source):
                return None
            depth += {"[": 1, "]": -1}.get(source[end], 0)
            end += 1
        source = f"{source[: use.start(2)]}{function}(int({source[use.end() : end - 1]})){source[end:]}"
    return source


def element_type(source: str, block: re.Match[str]) -> str:
    """The type of a block's elements, which may be a macro."""
    macro = re.search(rf"#define {block['type']} (\w+)", source)
    return macro[1] if macro else block["type"]


def read_through_textures(source: str) -> tuple[str, dict[str, int]]:
    """The rewritten source, line for line, and the words per texel of each sampler, in order of their units."""
    source = without_comments(source)
    samplers: dict[str, int] = {}
    for block in list(BLOCK.finditer(source)):
        name, kind = block["name"], element_type(source, block)
        if "readonly" not in block["qualifiers"] or kind not in _ELEMENTS:
            continue
        # Before its declaration the name means something else, such as a parameter, unless it is in a macro.
        before, _, after = source.partition(block[0])
        after = subscripts_to_calls(after, name, f"fetch_{name}") or ""
        if after and not re.search(rf"#.*\b{name}\b", before):
            words, convert = _ELEMENTS[kind]
            declaration = (
                f"layout(binding = {len(samplers)}) uniform usamplerBuffer {name}; "
                f"{kind} fetch_{name}(int at_) {{ return {convert.format(f'texelFetch({name}, at_)')}; }}"
            )
            source = before + declaration + "\n" * block[0].count("\n") + after
            samplers[name] = words
    return source, samplers
