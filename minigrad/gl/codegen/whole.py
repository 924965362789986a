"""The kernel that is one whole compute shader."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from minigrad.core.value import Value
from minigrad.gl.codegen.schedule import Schedule


@dataclass(frozen=True, eq=False)
class WholeShader:
    """One launch over contiguous inputs. The shader's buffers and uniforms are bound by name."""

    source: str
    inputs: tuple[str, ...]
    uniforms: Callable[..., Mapping[str, Any]] | None

    @property
    def written(self) -> list[str]:
        """The GLSL as its author wrote it."""
        return [self.source]

    def __call__(self, gl: Schedule, out: Value, /, *inputs: Value, **attrs: Any) -> None:
        """Add the launch."""
        buffers = {name: gl.contiguous(x) for name, x in zip(self.inputs, inputs, strict=True)}
        bindings = {**attrs, **(self.uniforms(*inputs, **attrs) if self.uniforms else {}), **buffers, "result": out}
        gl.launch(self.source, bindings.get("threads", out.size), bindings, work=256)
