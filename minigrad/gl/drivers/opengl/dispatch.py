"""The GL calls of one launch."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minigrad.gl.codegen.glsl.shader import START
from minigrad.gl.drivers.interface import Dispatch, DispatchPlan, Lease
from minigrad.gl.drivers.opengl import texels
from minigrad.gl.drivers.opengl.functions import TEXTURE0, TEXTURE_BUFFER
from minigrad.gl.drivers.opengl.program import GlProgram

if TYPE_CHECKING:
    from minigrad.gl.drivers.opengl.driver import GlDriver


class GlDispatch(Dispatch):
    """`launch` is minigrad's hottest code, so it only uses what is worked out here."""

    def __init__(self, driver: GlDriver, program: GlProgram, plan: DispatchPlan) -> None:
        self.name = plan.name
        self.program = program
        range_of = dict(zip(program.shader.blocks, plan.ranges, strict=True))
        self.blocks = [(binding, *range_of[block]) for binding, block in enumerate(program.blocks)]
        self.textures = [
            (TEXTURE0 + unit, texels.TEXELS[block.element].words, *range_of[block])
            for unit, block in enumerate(program.textures)
        ]
        constants = plan.all_constants()
        self._constants = [(program.locations[key], constants[key]) for key in constants.keys() & program.locations]
        self._late = [program.locations[key] for key in plan.late]
        self._start = program.locations.get(START)
        self._pieces = plan.dispatches(program.group_size)
        self._is_long = plan.is_long
        self._reads, self._writes = plan.accesses(program.shader)
        self._slots = list({own.slot for own in plan.ranges})
        self._driver = driver
        self._ctx = driver.ctx
        self._raw = driver.raw

    def run(self, leases: Sequence[Lease], values: Sequence[bytes]) -> None:
        """Launch now if the context is current anyway, and otherwise with the batch."""
        driver, batch = self._driver, self._driver.batch
        buffers = {slot: leases[slot].buffer for slot in self._slots}
        if driver.is_current and batch.is_idle:
            self.launch(buffers, values)
            return
        reads, writes = ([buffers[slot] for slot in slots] for slots in (self._reads, self._writes))
        batch.add(functools.partial(self.launch, buffers, values), reads, writes)
        if driver.is_current or self._is_long:
            batch.submit()

    def launch(self, buffers: dict[int, Any], values: Sequence[bytes]) -> None:
        """Set the uniforms that have changed, bind the buffers, and dispatch."""
        program = self.program
        if program.last_dispatch is not self:
            program.last_dispatch = None
            for location, value in self._constants:
                if location.held != value:
                    location.set(value)
            program.last_dispatch = self
        if values:
            for location, value in zip(self._late, values):  # noqa: B905 (a keyword doubles the cost of zip)
                if location.held != value:
                    location.set(value)

        # Bindings are made afresh, since a host application may have changed them.
        for unit, words, slot, offset, nbytes in self.textures:
            buffer = buffers[slot]
            self._raw.active_texture(unit)
            if offset:
                buffer.bind_part(unit, words, offset, nbytes)
            else:
                self._raw.bind_texture(TEXTURE_BUFFER, buffer.textures.get(words) or buffer.new_texture(words))
        for binding, slot, offset, nbytes in self.blocks:
            buffers[slot].storage.bind_to_storage_buffer(binding, offset, nbytes)

        for start, groups in self._pieces:
            if self._start is not None and self._start.held != start:
                self._start.set(start)
            program.compiled.run(groups)
            self._ctx.memory_barrier()
            if self._is_long:
                self._raw.flush()  # The time limit is on what is submitted at once.
        if (error := self._ctx.error) != "GL_NO_ERROR":
            raise self._driver.explain(self.name, error)
