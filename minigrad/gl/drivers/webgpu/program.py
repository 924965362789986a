"""WebGPU programs: a shader translated to WGSL, its pipelines, and where its uniforms go."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

import wgpu

from minigrad.core.layout import ceil_div
from minigrad.gl.codegen.glsl.errors import ShaderError
from minigrad.gl.codegen.glsl.shader import GROUPS, START
from minigrad.gl.codegen.wgsl import read, translate
from minigrad.gl.codegen.wgsl.module import Module
from minigrad.gl.drivers.interface import Program, Uniform

MAX_UNIFORM_BYTES = 2**14  # Every adapter can bind this many.

_LETTERS = {"float": "f", "int": "i", "uint": "I", "bool": "i"}


class Pipeline(NamedTuple):
    """A compiled shader, and the layout of its one bind group."""

    compiled: Any
    layout: Any


class WebGpuProgram(Program):
    """A shader in WGSL, in `module`."""

    def __init__(self, device: Any, source: str) -> None:
        self._device = device
        self.shader = read(source)
        self.module = module = translate(self.shader)
        self.group_size = module.group_size
        self.uniform_bytes = 16 * ceil_div(module.words, 4)
        if self.uniform_bytes > MAX_UNIFORM_BYTES:
            raise ShaderError(f"Its uniforms take more than {MAX_UNIFORM_BYTES:,} bytes: use a buffer.", source)
        if module.shared_bytes > (allowed := device.limits["max-compute-workgroup-storage-size"]):
            raise ShaderError(f"Its shared variables take more than the {allowed:,} bytes that this GPU has.", source)
        # The shader holds each default, and no bytes stand for that.
        self.uniforms = {
            name: Uniform(_LETTERS[slot.scalar], slot.size, b"" if slot.has_default else None)
            for name, slot in module.uniforms.items()
            if name not in (START, GROUPS)
        }
        self.pipeline = self._compile(module)
        self._all_writable: Pipeline | None = None

    def all_writable(self) -> Pipeline:
        """The pipeline for a dispatch that reads and writes one buffer, which WebGPU will not bind in both ways."""
        if self._all_writable is None:
            self._all_writable = self._compile(translate(self.shader, all_writable=True))
        return self._all_writable

    def set_uniform(self, words: bytearray, name: str, value: bytes) -> None:
        """Put a value in its place, if the shader uses it."""
        if value and (slot := self.module.uniforms.get(name)):
            given = value[: 4 * slot.size].ljust(4 * slot.size, b"\0") + struct.pack("I", 1) * slot.has_default
            words[4 * slot.word : 4 * slot.word + len(given)] = given

    def _compile(self, module: Module) -> Pipeline:
        kinds = {0: {"type": "uniform", "has_dynamic_offset": True}}
        for slot in module.buffers:
            kinds[slot.block + 1] = {"type": "read-only-storage" if slot.is_read_only else "storage"}
        entries = [{"binding": number, "visibility": "COMPUTE", "buffer": kind} for number, kind in kinds.items()]
        device = self._device
        try:
            stage = {"module": device.create_shader_module(code=module.text), "entry_point": "main"}
            layout = device.create_bind_group_layout(entries=entries)
            layouts = device.create_pipeline_layout(bind_group_layouts=[layout])
            return Pipeline(device.create_compute_pipeline(layout=layouts, compute=stage), layout)
        except wgpu.GPUError as error:
            raise ShaderError(f"WebGPU says, of its translation to WGSL:\n{error}", self.shader.source) from None
