"""What `check_op` adds to a launch, to find the faults that a driver lets pass in silence.

A driver may drop a write past the end of a buffer, and a buffer from the pool may still hold the right answer.
"""

from __future__ import annotations

import numpy as np

from minigrad.core.layout import ceil_div
from minigrad.gl import faults
from minigrad.gl.codegen.glsl.declarations import Block, uses
from minigrad.gl.codegen.glsl.elements import read_shader
from minigrad.gl.codegen.glsl.names import may_declare
from minigrad.gl.codegen.glsl.shader import version_of
from minigrad.gl.codegen.glsl.tokens import Tokens, is_directive
from minigrad.gl.codegen.limits import WIDTHS, Limits
from minigrad.gl.codegen.schedule import Launch, bound_value
from minigrad.gl.codegen.text import shader_file
from minigrad.gl.drivers.interface import Lease
from minigrad.gl.drivers.pool import pool

POISON = 0x7FC0_DEAD  # NaN as a float, true as a bool, and far out of range as an index.


def allocate_poisoned(nbytes: int) -> Lease:
    """A buffer in which an element that is never written cannot be right by luck. Use it on the driver."""
    lease = pool.allocate(nbytes)
    lease.buffer.write(np.full(nbytes // 4, POISON, np.uint32))
    return lease


def guard_indices(op: str, launch: Launch, limits: Limits) -> Launch:
    """The launch, made to report an index that is outside its tensor."""
    reading = read_shader(launch.source, None)
    if reading is None or len(reading.blocks) >= limits.max_blocks:  # The report takes a block.
        return launch
    code = reading.tokens.copy()
    bindings: dict[str, object] = {"minigrad_index_report": faults.REPORT}
    uniforms = ""
    for number, (block, _, _, packing) in enumerate(reading.declared):
        value = bound_value(block, reading.blocks, launch.bindings)
        if value is None or packing is None:
            continue
        count = ceil_div(value.data.size * WIDTHS[value.dtype], packing.stride)
        message = f"{op}: its shader uses {block.name}[{{value}}], but that buffer has {{size}} elements"
        uniform = f"minigrad_bound_{number}"
        uniforms += f"uniform ivec2 {uniform}; "
        bindings[uniform] = count, faults.code_for(AssertionError, message)
        wrap_subscripts(reading.tokens, code, block, "minigrad_checked", uniform)

    insert_before_code(code, uniforms + "int minigrad_checked(int index, ivec2 bound); ")
    header = "".join(f"{line}\n" for line in [f"#version {version_of(launch.source)}", *reading.extensions])
    source = header + code.text() + shader_file(__file__, "index_guard")
    return launch._replace(source=source, bindings=launch.bindings | bindings)


def wrap_subscripts(code: Tokens, edited: Tokens, block: Block, function: str, arguments: str) -> None:
    """In `edited`, a copy of `code`, turn each `x[i]` of a block into `x[function(i, arguments)]`."""
    for use in uses(code, block):
        if use.subscript and not may_declare(code, use.name.start):
            edited.words[use.subscript.start - 1] = f"[{function}(int(("
            edited.words[use.subscript.stop] = f")), {arguments})]"


def insert_before_code(code: Tokens, text: str) -> None:
    """Put one line of text after the directives that a shader starts with."""
    first = next(position for position, word in enumerate(code.words) if not is_directive(word))
    code.gaps[first] += text
