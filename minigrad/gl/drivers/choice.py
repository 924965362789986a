"""Choosing among the GPUs that a driver finds."""

from __future__ import annotations

import enum
import re
from typing import NamedTuple

_SOFTWARE = re.compile(r"llvmpipe|softpipe|swiftshader|swrast|basic render|gdi generic")
_DISCRETE = re.compile(
    r"nvidia(?! tegra)|geforce|quadro|\bnv[0-9a-f]{2,3}\b"
    r"|radeon (rx (?!vega \d+ graphics)|pro |r9 |vii)|instinct|navi\d"
    r"|arc (pro )?[ab]\d|\bdg[12]\b"
)


class Kind(enum.IntEnum):
    """From the most wanted to the least."""

    DISCRETE = 0
    INTEGRATED = 1
    SOFTWARE = 2


class Gpu(NamedTuple):
    """What there is to choose by."""

    name: str
    kind: Kind


def kind_by_name(renderer: str) -> Kind:
    """What a renderer's name suggests. OpenGL has no query for it."""
    name = re.sub(r" ?\((tm|r)\)", "", renderer.lower())
    if _SOFTWARE.search(name):
        return Kind.SOFTWARE
    return Kind.DISCRETE if _DISCRETE.search(name) else Kind.INTEGRATED


def choose(gpus: list[Gpu], wanted: str, local_rank: int = 0) -> int:
    """The position that MINIGRAD_GPU asks for; without it, the GPUs of the best kind are dealt out by `local_rank`."""
    if not wanted:
        best = [position for position, gpu in enumerate(gpus) if gpu.kind == min(other.kind for other in gpus)]
        return best[local_rank % len(best)]
    names = dict(enumerate(gpu.name for gpu in gpus))
    for position, name in names.items():
        if wanted == str(position) or (not wanted.isdecimal() and wanted.lower() in name.lower()):
            return position
    raise ValueError(f"MINIGRAD_GPU is {wanted!r}: give a number or part of a name from {names}")
