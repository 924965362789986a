"""The commands of one submission."""

from __future__ import annotations

from typing import Any

from minigrad.gl.drivers.batch import MAX_TASKS, MAX_WAITING_UPLOAD

ALIGNMENT = 256  # Of a uniform block: the most that an adapter may demand.
SHARED_BYTES = MAX_TASKS * MAX_WAITING_UPLOAD


class Commands:
    """An encoder. The uniforms and small uploads of all its commands travel together, in the buffer `shared`."""

    def __init__(self, device: Any, shared: Any) -> None:
        self._device = device
        self._shared = shared
        self._bytes = bytearray()
        self._encoder = device.create_command_encoder()
        self._pass: Any = None

    def dispatch(self, pipeline: Any, bind_group: Any, uniforms: bytes, groups: int) -> None:
        """Run a shader. WebGPU puts barriers between dispatches by itself."""
        if self._pass is None:
            self._pass = self._encoder.begin_compute_pass()
        self._pass.set_pipeline(pipeline)
        self._pass.set_bind_group(0, bind_group, [self._carry(uniforms)])
        self._pass.dispatch_workgroups(groups)

    def upload(self, content: bytes, target: Any) -> None:
        """Write to the start of a buffer, in turn. The queue's own writes would overtake the other commands."""
        self.copy(self._shared, self._carry(content), target, len(content))

    def copy(self, source: Any, offset: int, target: Any, nbytes: int) -> None:
        """Copy to the start of a buffer."""
        self._end_pass()
        self._encoder.copy_buffer_to_buffer(source, offset, target, 0, nbytes)

    def submit(self) -> None:
        """Send it all to the GPU."""
        self._end_pass()
        finished = self._encoder.finish()
        if self._bytes:
            self._device.queue.write_buffer(self._shared, 0, self._bytes)
        self._device.queue.submit([finished])

    def _carry(self, content: bytes) -> int:
        """Where these bytes will lie in the shared buffer."""
        offset = len(self._bytes)
        self._bytes += content + bytes(-len(content) % ALIGNMENT)
        return offset

    def _end_pass(self) -> None:
        if self._pass is not None:
            self._pass.end()
            self._pass = None
