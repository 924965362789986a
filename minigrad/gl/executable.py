"""Running a schedule: programs, uniforms and bindings are resolved once, and then only buffers and numbers change."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from minigrad.core.dtypes import Array, bool_
from minigrad.core.layout import ceil_div
from minigrad.core.op import Attrs
from minigrad.core.state import state
from minigrad.core.value import Data, Value, frozen
from minigrad.gl import faults, strict
from minigrad.gl.codegen.glsl.declarations import Block
from minigrad.gl.codegen.glsl.shader import Shader
from minigrad.gl.codegen.limits import WIDTHS, padded_bytes
from minigrad.gl.codegen.schedule import LateUniform, Launch, Window, bound_value, suits_textures
from minigrad.gl.drivers.current import driver, on_driver, process
from minigrad.gl.drivers.interface import BufferRange, DispatchPlan, Lease, Program
from minigrad.gl.drivers.pool import download, pool, upload

MAX_WORK = 2**30  # Loads in one dispatch. Windows resets a GPU that is busy for two seconds.


class Executable:
    """Launches as a function from data to data. Make it on the driver.

    It knows each piece of data by its slot, which is a position in a list: the inputs, the outputs, then the rest.
    Each intermediate buffer is leased just before its first use and returned just after its last.
    """

    def __init__(
        self, name: str, launches: list[Launch], inputs: list[Data], outputs: list[Data], backend: Any
    ) -> None:
        slots = {data: slot for slot, data in enumerate(dict.fromkeys([*inputs, *outputs]))}
        self._backend = backend
        self._driver = process.driver
        self._is_strict = state.strict
        self._steps = [Step(name, launch, inputs, slots) for launch in launches]
        self._slot_count = len(slots)
        self._fault_slot = slots.get(faults.REPORT.data)
        self._output_slots = list(enumerate(slots[data] for data in outputs))
        self._overwritten_slots = [slots[data] for data in outputs if data in inputs]
        self._input_slots = []  # Those that need a buffer: a number may be only a uniform.
        self._constants = []  # Data that the kernel brings with it.
        users_of = collections.defaultdict(list)
        for step in self._steps:
            for slot in step.slots:
                users_of[slot].append(step)
        for data, slot in slots.items():
            users = users_of[slot]
            if slot < len(inputs):
                if users or data in outputs:
                    self._input_slots.append(slot)
            elif data.host is not None:
                self._constants.append((slot, data))
            elif not users:
                raise RuntimeError(f"{name}: its kernel never writes the result: declare a buffer for it")
            elif slot != self._fault_slot:
                users[0].allocate.append((slot, padded_bytes(data.size, data.dtype)))
                if data not in outputs:
                    users[-1].release.append(slot)

    @on_driver
    def __call__(self, inputs: Sequence[Value], attrs: Sequence[Attrs], outputs: Sequence[Data]) -> None:
        """Run on data like the placeholders that it was made for, and fill `outputs`."""
        if self._driver is not process.driver:
            raise RuntimeError("another thread called attach or detach while this op was starting: call it again")
        backend = self._backend
        leases: list[Any] = [None] * self._slot_count
        for slot in self._input_slots:
            data = inputs[slot].data
            is_resident = data.backend is backend and data.remote.buffer.is_on_gpu
            leases[slot] = data.remote if is_resident else resident(data, backend)
        for slot, data in self._constants:
            leases[slot] = resident(data, backend)
        if self._fault_slot is not None:
            leases[self._fault_slot] = faults.expect()

        for step in self._steps:
            for slot, nbytes in step.allocate:
                leases[slot] = strict.allocate_poisoned(nbytes) if self._is_strict else pool.allocate(nbytes)
            values = []
            for find, pack in step.late:
                values.append(pack(find(inputs, attrs)))
            step.dispatch.run(leases, values)
            for slot in step.release:
                leases[slot] = None

        for position, slot in self._output_slots:
            data = outputs[position]
            data.remote, data.backend = leases[slot], backend
        for slot in self._overwritten_slots:
            data = inputs[slot].data
            data.host, data.was_read = None, False  # That copy is stale now.


class Step:
    """One launch of a schedule, ready to run. It adds to `slots` the data that it is the first to use."""

    def __init__(self, name: str, launch: Launch, inputs: list[Data], slots: dict[Data, int]) -> None:
        program = program_of(launch)
        shader = program.shader
        ranges = [_range(shader, block, _value(name, shader, block, launch.bindings), slots) for block in shader.blocks]
        self.slots = {buffer_range.slot for buffer_range in ranges}
        self.allocate: list[tuple[int, int]] = []  # The slots that need a buffer before it runs, and their sizes.
        self.release: list[int] = []  # The slots that are not needed after it has run.

        constants = {}
        late: dict[str, tuple[Callable[..., Any], Callable[[Any], bytes]]] = {}
        for key, declared in program.uniforms.items():
            uniform = declared.labelled(f"{name}: the uniform {key!r}")
            binding = launch.bindings.get(key)
            if isinstance(binding, LateUniform):
                late[key] = binding.value, uniform.pack
            elif isinstance(binding, Value):
                if binding.data not in inputs:
                    raise RuntimeError(f"{name}: the uniform {key!r} cannot hold a slice or a result: declare a buffer")
                late[key] = _numbers_of_input(slots[binding.data], binding), _as_bytes
            elif binding is not None:
                constants[key] = uniform.pack(binding)
            elif uniform.default is not None:
                constants[key] = uniform.default
            else:
                raise _unbound(name, key, launch.bindings)
        self.late = list(late.values())  # For each late uniform: how to find its value, and how to make bytes of that.
        pieces = _pieces(launch, program.group_size)
        is_long = len(pieces) > 1 or launch.threads * launch.work > MAX_WORK // 4
        plan = DispatchPlan(name, ranges, constants, list(late), pieces, is_long)
        self.dispatch = driver().prepare(program, plan)


def resident(data: Data, backend: Any) -> Lease:
    """The buffer that holds `data`, uploaded if there is none."""
    if data.backend is not backend:
        data.host = frozen(Value(data).array())
        data.remote, data.backend = upload(data.host), backend
    elif not data.remote.buffer.is_on_gpu:
        data.remote = upload(download(data.remote, data.dtype, range(data.size)) if data.host is None else data.host)
    lease: Lease = data.remote
    return lease


@functools.cache
def program_for(source: str, use_textures: bool) -> Program:
    """The program for `source`, compiled at first use. Sizes are uniforms, so there are few. Use it on the driver."""
    return driver().compile(source, use_textures)


def program_of(launch: Launch) -> Program:
    """The program that runs a launch, or ShaderError. Use it on the driver."""
    return program_for(launch.source, driver().software_tuning and suits_textures(launch, driver().limits))


def _value(name: str, shader: Shader, block: Block, bindings: Mapping[str, Any]) -> Value:
    value = bound_value(block, shader.blocks, bindings)
    if value is None:
        raise _unbound(name, block.name, bindings)
    return value


def _unbound(name: str, key: str, bindings: Mapping[str, Any]) -> RuntimeError:
    return RuntimeError(f"{name}: its shader declares {key!r}: the names with a value are {[*bindings]}")


def _range(shader: Shader, block: Block, value: Value, slots: dict[Data, int]) -> BufferRange:
    """The bytes that a block sees: all of the value's data, with the padding that lets it be read in fours."""
    data, width = value.data, WIDTHS[value.dtype]
    nbytes = padded_bytes(data.size, data.dtype)
    if shader.measures(block):  # Then `length()` must count neither the padding nor the rest of a sliced tensor.
        size = value.layout.extent.stop if value.size else 0
        nbytes = padded_bytes(size, data.dtype) if block.element.endswith("vec4") else max(size * width, 1)
    if isinstance(data, Window):
        return BufferRange(slots.setdefault(data.whole, len(slots)), data.start * width, nbytes)
    return BufferRange(slots.setdefault(data, len(slots)), 0, nbytes)


def _numbers_of_input(slot: int, planned: Value) -> Callable[[Sequence[Value], Sequence[Attrs]], Array]:
    """How to find the value of a uniform that is an input, or one element of it. Usually it is on the host."""
    element = planned.layout if planned.data.shape and not planned.shape else None

    def find(inputs: Sequence[Value], attrs: Sequence[Attrs]) -> Array:
        data = inputs[slot].data
        if element is not None:
            return Value(data, element).array()
        return inputs[slot].array() if data.host is None else data.host

    return find


def _as_bytes(numbers: Array) -> bytes:
    return numbers.astype(np.uint32).tobytes() if numbers.dtype is bool_ else numbers.tobytes()


def _pieces(launch: Launch, group_size: int) -> list[range]:
    """The launch's workgroups, in runs that each keep to the driver's limit and to MAX_WORK."""
    groups = ceil_div(launch.threads, group_size)
    most = max(1, min(driver().limits.max_groups, MAX_WORK // (launch.work * group_size)))
    return [range(first, min(first + most, groups)) for first in range(0, groups, most)]
