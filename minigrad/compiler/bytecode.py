"""Which names a function's code mentions, and which of them it only counts up."""

from __future__ import annotations

import dis
import functools
import types
from collections.abc import Iterator
from typing import NamedTuple

_SHUFFLES = ("COPY", "SWAP", "DUP_TOP", "DUP_TOP_TWO", "EXTENDED_ARG")


class Mentions(NamedTuple):
    """Variables, attributes and strings. One that is loaded as `name += 1` or `name[0] += 1` is counted, not read."""

    globals: frozenset[str]
    reads: frozenset[str]
    counted: frozenset[str]
    stored: frozenset[str]


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname not in _SHUFFLES)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


@functools.lru_cache(maxsize=256)
def mentions(code: types.CodeType) -> Mentions:
    """Read a function's code, nested functions included."""
    steps = list(_instructions(code))
    named = [(n, step) for n, step in enumerate(steps) if isinstance(step.argval, str) and "FAST" not in step.opname]
    loads = {n: step.argval for n, step in named if step.opname.startswith("LOAD") and step.opname != "LOAD_CLOSURE"}
    counted = set()
    for n, step in enumerate(steps):
        if (step.opname == "INPLACE_ADD" or step.argrepr == "+=") and type(steps[n - 1].argval) is int:
            is_item = steps[n - 2].opname == "BINARY_SUBSCR" or steps[n - 2].argrepr == "[]"
            counted |= {loads.pop(at) for at in ((n - 3, n - 4) if is_item else (n - 2,)) if at in loads}
    return Mentions(
        frozenset(step.argval for _, step in named if step.opname.endswith("_GLOBAL")),
        frozenset(loads.values()),
        frozenset(counted),
        frozenset(step.argval for _, step in named if step.opname == "STORE_ATTR"),
    )
