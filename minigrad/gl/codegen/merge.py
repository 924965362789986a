"""Merging small launches that do not depend on each other into one, since a dispatch costs more than their work.

The merged shader is their sources side by side, each with a prefix on its names. Its `main` gives each of them a
range of the invocations.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from minigrad.core.layout import ceil_div
from minigrad.gl.codegen.glsl.declarations import find_blocks
from minigrad.gl.codegen.glsl.names import definitions, mentions, rename
from minigrad.gl.codegen.glsl.preprocessor import preprocess
from minigrad.gl.codegen.glsl.tokens import Tokens
from minigrad.gl.codegen.limits import Target
from minigrad.gl.codegen.schedule import Launch

MAX_TEXTURES = 16  # Every driver has this many units.
_INVOCATION = "gl_GlobalInvocationID"


class _Part(NamedTuple):
    """A shader that can be merged: its code with no workgroup size, and how many blocks it reads and writes."""

    code: Tokens
    reads: int
    writes: int


def merged(launches: Sequence[Launch], target: Target) -> list[Launch]:
    """Launches that do the work of these independent ones, and are as few as the driver's limits allow."""
    if len(launches) < 2:
        return list(launches)
    alone = []
    bundles: list[list[Launch]] = []
    for launch in launches:
        if _as_part(launch.source) is None:
            alone.append(launch)
            continue
        with_room = next((bundle for bundle in bundles if _fits([*bundle, launch], target)), None)
        if with_room is None:
            bundles.append([launch])
        else:
            with_room.append(launch)
    return alone + [bundle[0] if len(bundle) == 1 else _merge(bundle, target) for bundle in bundles]


def _fits(launches: list[Launch], target: Target) -> bool:
    parts = [part for launch in launches if (part := _as_part(launch.source)) is not None]
    reads = sum(part.reads for part in parts)
    writes = sum(part.writes for part in parts)
    if target.software_tuning:  # There the inputs are read as textures.
        return reads <= MAX_TEXTURES and writes <= target.limits.max_blocks
    return reads + writes <= target.limits.max_blocks


@functools.lru_cache(maxsize=1024)
def _as_part(source: str) -> _Part | None:
    """None for a shader that knows about workgroups, or whose text depends on the driver."""
    if "GL_" in source or "__" in source:
        return None
    code, _ = preprocess(source, lambda name: None)
    if any(name.startswith(("gl_", "minigrad_")) for name in mentions(code) - {_INVOCATION}) or "shared" in code.words:
        return None
    blocks = find_blocks(code, source)
    reads = sum("readonly" in block.qualifiers for block in blocks)
    opening = code.enclosing(code.words.index("local_size_x"))
    code.replace(range(opening - 1, code.words.index(";", opening) + 1), "")  # `layout(local_size_x = ...) in;`
    return _Part(code, reads, len(blocks) - reads)


def _merge(launches: list[Launch], target: Target) -> Launch:
    group_size = 8 if target.software_tuning else 64  # On llvmpipe, 8 invocations are one SIMD vector.
    bindings = {}
    first = 0
    for number, launch in enumerate(launches):
        bindings.update({f"k{number}_{name}": value for name, value in launch.bindings.items()})
        bindings[f"minigrad_range{number}"] = first, launch.threads
        first += ceil_div(launch.threads, group_size) * group_size  # So that no workgroup runs two of them.
    source = _merged_source(tuple(launch.source for launch in launches), group_size)
    return Launch(source, first, bindings, work=max(launch.work for launch in launches))


@functools.lru_cache(maxsize=256)
def _merged_source(sources: tuple[str, ...], group_size: int) -> str:
    sections = [f"layout(local_size_x = {group_size}) in;\n"]
    statements = []
    for number, source in enumerate(sources):
        part = _as_part(source)
        assert part is not None
        own_id, own_range = f"minigrad_id{number}", f"minigrad_range{number}"
        names = {name: f"k{number}_{name}" for name in definitions(part.code)} | {_INVOCATION: own_id}
        sections.append(f"uniform uvec2 {own_range};\nuvec3 {own_id};\n{rename(part.code, names).text()}")
        statements.append(f"    {own_id} = uvec3({_INVOCATION}.x - {own_range}.x, 0, 0);\n")
        statements.append(f"    if ({own_id}.x < {own_range}.y) k{number}_main();\n")
    return "\n".join([*sections, f"void main() {{\n{''.join(statements)}}}\n"])
