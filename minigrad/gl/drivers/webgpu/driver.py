"""The driver: buffers and dispatches on a WebGPU device, submitted in batches."""

from __future__ import annotations

import struct
import time
from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any

import numpy as np
import wgpu

from minigrad.core.dtypes import Array
from minigrad.gl.codegen.glsl.shader import START
from minigrad.gl.codegen.limits import MAX_BLOCKS, MAX_BYTES, Limits
from minigrad.gl.drivers.batch import MAX_WAITING_UPLOAD, Batch, without_interruption
from minigrad.gl.drivers.interface import STAGING_BYTES, Buffer, Dispatch, DispatchPlan, Driver, Lease, Program, Result
from minigrad.gl.drivers.webgpu.commands import SHARED_BYTES, Commands
from minigrad.gl.drivers.webgpu.program import WebGpuProgram

MAX_BIND_GROUPS = 64  # That one dispatch keeps.

Task = Callable[[Commands], None]


class WebGpuDriver(Driver):
    """A device on one adapter, with all the limits that the adapter allows."""

    name = "webgpu"

    def __init__(self, adapter: Any, gpus: list[str], is_software: bool) -> None:
        self.device = adapter.request_device_sync(required_limits=adapter.limits)
        self.renderer = adapter.info["device"]
        self.version = f"WebGPU on {adapter.info['backend_type']}, wgpu {wgpu.__version__}"
        self.gpus = gpus
        allowed = self.device.limits
        self.limits = Limits(
            max_block_bytes=min(allowed["max-storage-buffer-binding-size"], MAX_BYTES),
            max_blocks=min(allowed["max-storage-buffers-per-shader-stage"], MAX_BLOCKS),
            max_groups=allowed["max-compute-workgroups-per-dimension"],
            max_texels=0,
            is_software=is_software,
        )
        self.batch: Batch[Task] = Batch(self._carry_out)
        self.shared = self.device.create_buffer(size=SHARED_BYTES, usage="UNIFORM|COPY_SRC|COPY_DST")
        self._staging = self.device.create_buffer(size=STAGING_BYTES, usage="MAP_READ|COPY_DST")

    def enter(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        """There is no context to make current."""
        return function(*args)

    def new_buffer(self, capacity: int) -> WebGpuBuffer:
        """A storage buffer."""
        try:
            return WebGpuBuffer(self, self.device.create_buffer(size=capacity, usage="STORAGE|COPY_SRC|COPY_DST"))
        except wgpu.GPUError as error:
            advice = "the GPU is out of memory: free some tensors, or use smaller batches"
            raise MemoryError(f"allocating {capacity:,} bytes: {advice}") from error

    def compile(self, source: str, use_textures: bool) -> WebGpuProgram:
        """A compute pipeline."""
        return WebGpuProgram(self.device, source)

    def prepare(self, program: Program, plan: DispatchPlan) -> WebGpuDispatch:
        """Lay out the uniforms."""
        assert isinstance(program, WebGpuProgram)
        return WebGpuDispatch(self, program, plan)

    def synchronize(self) -> None:
        """Wait for the GPU. A read returns only after all work before it."""
        self.download(self.shared, 0, np.empty(4, np.uint8))

    def reclaim(self) -> None:
        """A buffer is freed once the work on it is done."""
        self.synchronize()

    def timed(self, work: Callable[[], Result]) -> tuple[Result, float]:
        """Time `work` by the host's clock, since not every adapter has one."""
        self.synchronize()
        start = time.perf_counter()
        result = work()
        self.synchronize()
        return result, time.perf_counter() - start

    def download(self, source: Any, offset: int, target: Array) -> None:
        """Submit what waits, and fill at most STAGING_BYTES. wgpu's finalisers would swallow a Ctrl-C."""
        without_interruption(lambda: self._download(source, offset, target))

    def _download(self, source: Any, offset: int, target: Array) -> None:
        staging = self._staging
        if staging.map_state != "unmapped":  # The last read was cut short.
            self._staging = staging = self.device.create_buffer(size=staging.size, usage=staging.usage)
        self.batch.add(lambda commands: commands.copy(source, offset, staging, target.size), (), ())
        self.batch.submit()
        staging.map_sync("READ_NOSYNC", 0, target.size)  # Plain "READ" would submit once more.
        target[:] = staging.read_mapped(0, target.size, copy=False)
        staging.unmap()

    def _carry_out(self, tasks: list[Task]) -> None:
        try:
            commands = Commands(self.device, self.shared)
            for task in tasks:
                task(commands)
            commands.submit()
        except wgpu.GPUError as error:
            raise RuntimeError(f"{self.renderer} reported an error: run `python -m minigrad check`\n{error}") from None


class WebGpuBuffer(Buffer):
    """A wgpu buffer, in `storage`."""

    def __init__(self, driver: WebGpuDriver, storage: Any) -> None:
        self._driver = driver
        self.storage = storage

    def write(self, words: Array) -> None:
        """Upload."""
        if words.nbytes <= MAX_WAITING_UPLOAD:
            content = words.tobytes()
            self._driver.batch.add(lambda commands: commands.upload(content, self.storage), (), [self])
        else:
            self._driver.batch.before_discard(self)
            self._driver.device.queue.write_buffer(self.storage, 0, words)

    def read_into(self, words: Array, offset: int) -> None:
        """Download."""
        target = words.view(np.uint8)
        for start in range(0, target.size, STAGING_BYTES):
            self._driver.download(self.storage, offset + start, target[start : start + STAGING_BYTES])
        self._driver.batch.before_read(self)  # Last, so that the copy shares a submission with the work before it.

    def free(self) -> None:
        """Destroy the buffer."""
        self._driver.batch.before_discard(self)
        self.storage.destroy()


class WebGpuDispatch(Dispatch):
    """The commands of one launch."""

    def __init__(self, driver: WebGpuDriver, program: WebGpuProgram, plan: DispatchPlan) -> None:
        self._driver = driver
        self._program = program
        self._plan = plan
        self._used = [(slot, plan.ranges[slot.block]) for slot in program.module.buffers]
        self._reads, self._writes = plan.accesses(program.shader)
        self._pieces = plan.dispatches(program.group_size)
        self._bound: dict[tuple[Buffer, ...], tuple[Any, Any]] = {}

        self._words = bytearray(program.uniform_bytes)
        for name, value in plan.all_constants().items():
            program.set_uniform(self._words, name, value)
        for slot, buffer_range in self._used:
            struct.pack_into("I", self._words, 4 * slot.length_word, buffer_range.nbytes // slot.stride)

    def run(self, leases: Sequence[Lease], values: Sequence[bytes]) -> None:
        """Add a dispatch to the batch for each piece."""
        program, plan, batch = self._program, self._plan, self._driver.batch
        buffers = tuple([leases[buffer_range.slot].buffer for _, buffer_range in self._used])
        pipeline, bind_group = self._bound.get(buffers) or self._bind(buffers)
        reads, writes = ([leases[slot].buffer for slot in slots] for slots in (self._reads, self._writes))
        words = self._words.copy()
        for name, value in zip(plan.late, values, strict=True):
            program.set_uniform(words, name, value)
        for start, groups in self._pieces:
            program.set_uniform(words, START, start)
            batch.add(methodcaller("dispatch", pipeline, bind_group, bytes(words), groups), reads, writes)
            if plan.is_long:
                batch.submit()

    def _bind(self, buffers: tuple[Any, ...]) -> tuple[Any, Any]:
        """The pipeline and the bind group for these buffers. The pool deals out the same ones at every step."""
        program = self._program
        resources = {0: {"buffer": self._driver.shared, "offset": 0, "size": program.uniform_bytes}}
        read_only: set[Buffer] = set()
        writable: set[Buffer] = set()
        for buffer, (slot, (_, offset, nbytes)) in zip(buffers, self._used, strict=True):
            size = max(nbytes, slot.stride)
            if offset + size > buffer.storage.size:
                block = program.shader.blocks[slot.block].name
                raise RuntimeError(f"{self._plan.name}: the buffer {block!r} is declared larger than its tensor")
            resources[slot.block + 1] = {"buffer": buffer.storage, "offset": offset, "size": size}
            (read_only if slot.is_read_only else writable).add(buffer)
        pipeline = program.all_writable() if read_only & writable else program.pipeline
        entries = [{"binding": binding, "resource": resource} for binding, resource in resources.items()]
        if len(self._bound) >= MAX_BIND_GROUPS:
            self._bound.clear()
        bind_group = self._driver.device.create_bind_group(layout=pipeline.layout, entries=entries)
        self._bound[buffers] = pipeline.compiled, bind_group
        return self._bound[buffers]
