"""The kernel that is one whole compute shader."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from minigrad.core.op import Attrs
from minigrad.core.value import Value
from minigrad.gl.codegen.schedule import LateAttribute, Schedule

ASSUMED_WORK = 256  # The loads of one invocation, for a shader that minigrad knows nothing about.


@dataclass(frozen=True, eq=False)
class WholeShader:
    """One launch over contiguous inputs. The shader's buffers and uniforms are bound by name.

    The output is the buffer `result`. Several outputs are `result0`, `result1` and so on.
    """

    source: str
    inputs: tuple[str, ...]
    uniforms: Callable[..., Mapping[str, Any]] | None

    @property
    def written(self) -> list[str]:
        """The GLSL as its author wrote it."""
        return [self.source]

    def planned_uniforms(self, inputs: Sequence[Value], attrs: Attrs) -> dict[str, Any]:
        """The uniforms that are fixed when a call is planned. Its other attributes can change at each run."""
        planned = {"threads": attrs["threads"]} if "threads" in attrs else {}
        if self.uniforms is not None:
            planned |= self.uniforms(*inputs, **attrs)
        return planned

    def __call__(self, gl: Schedule, out: Value | tuple[Value, ...], /, *inputs: Value, **attrs: Any) -> None:
        """Add the launch. Unless a uniform says otherwise, `threads` is the size of the first output."""
        plain = {name: value.planned if isinstance(value, LateAttribute) else value for name, value in attrs.items()}
        bindings = attrs | self.planned_uniforms(inputs, plain)
        for name, x in zip(self.inputs, inputs, strict=True):
            bindings[name] = gl.contiguous(x)
        if isinstance(out, tuple):
            bindings |= {f"result{position}": result for position, result in enumerate(out)}
            # The first output may be empty while another is not, so the shader runs even if `threads` is 0.
            threads = max(bindings.setdefault("threads", out[0].size), 1)
        else:
            bindings["result"] = out
            threads = bindings.get("threads", out.size)
        gl.launch(self.source, threads, bindings, ASSUMED_WORK)
