"""Running a schedule: programs, uniforms and bindings are resolved once, and then only buffers change."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core.dtypes import bool_
from minigrad.core.op import Attrs
from minigrad.core.value import Data, Value, frozen
from minigrad.gl import faults
from minigrad.gl.codegen.limits import WIDTHS, padded_bytes
from minigrad.gl.codegen.schedule import LateUniform, Launch, Schedule, Window
from minigrad.gl.drivers.opengl.context import Driver, driver, on_context
from minigrad.gl.drivers.opengl.memory import TEXTURE_BUFFER, Lease, pool, size_class, upload
from minigrad.gl.drivers.opengl.program import program_for

MAX_WORK = 2**30  # Loads in one dispatch. Windows resets a GPU that is busy for two seconds.
_TEXTURE0 = 0x84C0


class Dispatch:
    """A launch that is ready to run. Data is known by its slot, a position in a list."""

    def __init__(self, name: str, launch: Launch, slots: dict[Data, int]) -> None:
        gl, bindings = driver(), launch.bindings
        blocks = [value.data for value in bindings.values() if isinstance(value, Value)]
        texels = gl.software_tuning and all(
            not isinstance(data, Window) and size_class(padded_bytes(data.size, data.dtype)) <= 4 * gl.max_texels
            for data in blocks
        )
        self.name, self.program = name, program_for(launch.source, texels)
        program = self.program
        for wanted in (*program.blocks, *program.samplers, *program.uniforms):
            if wanted not in bindings or not (isinstance(bindings[wanted], Value) or wanted in program.uniforms):
                raise RuntimeError(f"{name}: its shader declares {wanted!r}: the names with a value are {[*bindings]}")

        def slot(binding: str) -> int:
            data = bindings[binding].data
            return slots.setdefault(data.whole if isinstance(data, Window) else data, len(slots))

        self.samplers = [(_TEXTURE0 + unit, slot(key), n) for unit, (key, n) in enumerate(program.samplers.items())]
        self.blocks = []
        for binding, key in enumerate(program.blocks):
            data = bindings[key].data
            offset = data.start * WIDTHS[data.dtype] if isinstance(data, Window) else 0
            self.blocks.append((binding, slot(key), offset, padded_bytes(data.size, data.dtype)))
        self.buffers = {entry[1] for entry in (*self.samplers, *self.blocks)}
        self.scalars = [(u.write, slot(key)) for key, u in program.uniforms.items() if isinstance(bindings[key], Value)]
        self.constants = [
            (uniform.write, program.pack(key, bindings[key]))
            for key, uniform in program.uniforms.items()
            if not isinstance(bindings[key], (Value, LateUniform))
        ]
        self.late = [(key, bindings[key]) for key in program.uniforms if isinstance(bindings[key], LateUniform)]
        groups = -(-launch.threads // program.group_size)
        stride = max(1, min(gl.max_groups, MAX_WORK // (launch.work * program.group_size)))
        self.pieces = [(struct.pack("I", first), min(stride, groups - first)) for first in range(0, groups, stride)]
        self.allocate: list[tuple[int, int]] = []  # Before it runs: slots and their sizes.
        self.release: list[int] = []  # After it has run.

    def run(self, gl: Driver, leases: list[Any], inputs: Sequence[Value], attrs: Sequence[Attrs]) -> None:
        """Bind everything and dispatch."""
        program = self.program
        if program.last_launch is not self:
            program.last_launch = None
            for write, packed in self.constants:
                write(packed)
            program.last_launch = self
        for write, slot in self.scalars:
            number = inputs[slot].data.host
            number = inputs[slot].array() if number is None else number
            write(number.astype(np.uint32) if number.dtype is bool_ else number)
        for key, late in self.late:
            program.uniforms[key].write(program.pack(key, late.value(inputs, attrs)))
        for unit, slot, words in self.samplers:
            buffer = leases[slot].buffer
            gl.active_texture(unit)
            gl.bind_texture(TEXTURE_BUFFER, buffer.textures.get(words) or buffer.new_texture(words))
        for binding, slot, offset, size in self.blocks:
            leases[slot].buffer.gl.bind_to_storage_buffer(binding, offset=offset, size=size)
        for first, groups in self.pieces:
            if program.first_group is not None:
                program.first_group.write(first)
            program.gl.run(groups)
            gl.ctx.memory_barrier()
            if len(self.pieces) > 1:
                gl.flush()  # The time limit is on what is submitted at once.
        gl.check(self.name)


class Executable:
    """A schedule as a function from data to data. Make it on the context.

    Each intermediate buffer is leased just before its first use and returned just after its last.
    """

    def __init__(self, name: str, schedule: Schedule, inputs: list[Data], outputs: list[Data], backend: Any) -> None:
        slots = {data: slot for slot, data in enumerate(dict.fromkeys([*inputs, *outputs]))}
        kept = len(slots)
        self.backend = backend
        self.dispatches = [Dispatch(name, launch, slots) for launch in schedule.launches]
        self.outputs = [slots[data] for data in outputs]
        self.fault_slot = slots.get(faults.REPORT.data)
        self.slot_count = len(slots)
        self.uploads = []
        for data, slot in slots.items():
            users = [dispatch for dispatch in self.dispatches if slot in dispatch.buffers]
            if slot < len(inputs):
                self.uploads += [slot] * bool(users or data in outputs)
            elif not users:
                raise RuntimeError(f"{name}: its kernel never writes the result: declare a buffer for it")
            elif slot != self.fault_slot:
                users[0].allocate.append((slot, padded_bytes(data.size, data.dtype)))
                users[-1].release += [slot] * (slot >= kept)

    @on_context
    def __call__(self, inputs: Sequence[Value], attrs: Sequence[Attrs], outputs: Sequence[Data]) -> None:
        """Run on data like the placeholders that it was made for, and fill `outputs`."""
        gl = driver()
        leases: list[Lease | None] = [None] * self.slot_count
        for slot in self.uploads:
            data = inputs[slot].data
            leases[slot] = data.remote if data.backend is self.backend else resident(data, self.backend)
        if self.fault_slot is not None:
            leases[self.fault_slot] = faults.expect()
        for dispatch in self.dispatches:
            for slot, nbytes in dispatch.allocate:
                leases[slot] = pool.allocate(nbytes)
            dispatch.run(gl, leases, inputs, attrs)
            for slot in dispatch.release:
                leases[slot] = None
        for slot, data in zip(self.outputs, outputs, strict=True):
            data.remote, data.backend = leases[slot], self.backend
            if slot < len(inputs):  # It was overwritten in place, so its copy on the host is stale.
                inputs[slot].data.host = None


def resident(data: Data, backend: Any) -> Lease:
    """The buffer that holds `data`, uploaded if there is none."""
    if data.backend is not backend:
        data.host = frozen(Value(data).array())
        data.remote, data.backend = upload(data.host), backend
    lease: Lease = data.remote
    return lease
