"""Merging launches that do not depend on each other into one, since a dispatch can cost more than their work.

The merged shader is their sources side by side, each with a prefix on its names. Its `main` gives each of them a
range of the invocations. On a GPU those follow one another. llvmpipe runs through the code of a branch even if no
invocation takes it, so there they all start at 0.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from minigrad.core.layout import ceil_div
from minigrad.core.value import Data, Value
from minigrad.gl.codegen.glsl.declarations import find_blocks
from minigrad.gl.codegen.glsl.names import definitions, mentions, rename
from minigrad.gl.codegen.glsl.preprocessor import preprocess
from minigrad.gl.codegen.glsl.tokens import Tokens
from minigrad.gl.codegen.limits import Target
from minigrad.gl.codegen.schedule import Launch, Window, suits_textures

SMALL = 2048  # A kernel with no more results than this takes less time than its dispatch.
LIGHT = 2**18  # Beside a kernel on larger tensors than this, a dispatch takes no time worth saving.
MAX_TEXTURES = 16  # Every driver has this many units.
MAX_LOOPS = 24  # The time to compile a shader grows much faster than the number of its loops.
MAX_WORK = 2**14  # The parts share an invocation, whose loops llvmpipe ends after 65,535 passes in all.
MAX_OPEN = 8  # A launch tries only this many of the latest bundles, so that planning takes linear time.
_INVOCATION = "gl_GlobalInvocationID"


class _Part(NamedTuple):
    """A shader that can be merged: its code with no workgroup size, and how many loops and blocks it has."""

    code: Tokens
    loops: int
    reads: int
    writes: int
    written_names: frozenset[str]


def merged(launches: Sequence[Launch], target: Target) -> list[Launch]:
    """Launches that do what these do in order, and are as few as is worth it."""
    if len(launches) < 2:
        return list(launches)
    # Chains of unequal length may match better at their ends than at their starts.
    early = _bundles(launches, target)
    late = [bundle[::-1] for bundle in reversed(_bundles(launches[::-1], target))]
    return [bundle[0] if len(bundle) == 1 else _merge(bundle, target) for bundle in min(early, late, key=len)]


def _bundles(launches: Sequence[Launch], target: Target) -> list[list[Launch]]:
    return [bundle for level in _levels(launches) for bundle in _bundled_level(level, target)]


def _levels(launches: Sequence[Launch]) -> list[list[Launch]]:
    """The launches in sets that do not depend on each other. Each is in the first set that it can be in."""
    levels: list[list[Launch]] = []
    last_written: dict[Data, int] = {}
    last_used: dict[Data, int] = {}
    floor = 0
    for launch in launches:
        read, written = _accesses(launch)
        earlier = [last_written.get(data, -1) for data in read] + [last_used.get(data, -1) for data in written]
        level = max(max(earlier, default=-1) + 1, floor)
        if _as_part(launch.source) is None or not _is_light(launch):
            level = floor = max(level, len(levels) - 1)  # It keeps its turn, so that its memory is soon free again.
        if level == len(levels):
            levels.append([])
        levels[level].append(launch)
        last_written.update(dict.fromkeys(written, level))
        last_used.update({data: max(level, last_used.get(data, 0)) for data in read | written})
    return levels


def _accesses(launch: Launch) -> tuple[set[Data], set[Data]]:
    """The data that a launch reads, and that which it may write."""
    part = _as_part(launch.source)
    read, written = set(), set()
    for name, value in launch.bindings.items():
        if isinstance(value, Value):
            data = value.data.whole if isinstance(value.data, Window) else value.data
            read.add(data)
            if part is None or name in part.written_names:
                written.add(data)
    return read, written


def _is_light(launch: Launch) -> bool:
    return all(x.data.size <= 4 * LIGHT for x in launch.bindings.values() if isinstance(x, Value))


def _bundled_level(launches: list[Launch], target: Target) -> list[list[Launch]]:
    bundles: list[list[Launch]] = []
    for launch in launches:
        suited = (bundle for bundle in bundles[-MAX_OPEN:] if _suit(bundle[0], launch, target))
        with_room = next((bundle for bundle in suited if _fits([*bundle, launch], target)), None)
        if with_room is None:
            bundles.append([launch])
        else:
            with_room.append(launch)
    return bundles


def _suit(a: Launch, b: Launch, target: Target) -> bool:
    """Whether two launches gain by being one."""
    if not all(_as_part(launch.source) is not None and _is_light(launch) for launch in (a, b)):
        return False
    # llvmpipe gives each core an equal run of the workgroups, so long work must cover all of them.
    are_brief = all(launch.threads <= SMALL and launch.threads * launch.work <= LIGHT for launch in (a, b))
    return are_brief or a.threads == b.threads or not target.software_tuning


def _fits(launches: list[Launch], target: Target) -> bool:
    parts = [part for launch in launches if (part := _as_part(launch.source)) is not None]
    if sum(part.loops for part in parts) > MAX_LOOPS or sum(launch.work for launch in launches) > MAX_WORK:
        return False
    reads = sum(part.reads for part in parts)
    writes = sum(part.writes for part in parts)
    if target.software_tuning and all(suits_textures(launch, target.limits) for launch in launches):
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
    written = [name for block in blocks if "readonly" not in block.qualifiers for name in (block.name, block.instance)]
    return _Part(code, code.words.count("for"), reads, len(blocks) - reads, frozenset(written))


def _merge(launches: list[Launch], target: Target) -> Launch:
    group_size = 8 if target.software_tuning else 64  # On llvmpipe, 8 invocations are one SIMD vector.
    bindings = {}
    threads = 0
    for number, launch in enumerate(launches):
        bindings.update({f"k{number}_{name}": value for name, value in launch.bindings.items()})
        first = 0 if target.software_tuning else threads
        bindings[f"minigrad_range{number}"] = first, launch.threads
        threads = max(threads, first + ceil_div(launch.threads, group_size) * group_size)  # In whole workgroups.
    source = _merged_source(tuple(launch.source for launch in launches), group_size)
    return Launch(source, threads, bindings, work=sum(launch.work for launch in launches))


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
