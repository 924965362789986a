"""Programs: completing a shader's source, compiling it once, and explaining why that failed."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterable
from typing import Any

import moderngl
import numpy as np

from minigrad.gl.codegen.text import library_for, rename, without_comments
from minigrad.gl.drivers.opengl.context import driver
from minigrad.gl.drivers.opengl.texels import BLOCK, read_through_textures

_HEADER = """\
#version 430
uniform uint first_group;  // A long launch is split into several dispatches.
#define workgroup_id (gl_WorkGroupID + uvec3(first_group, 0, 0))
#define invocation_id (workgroup_id * gl_WorkGroupSize + gl_LocalInvocationID)

"""


@functools.lru_cache(maxsize=1024)
def complete(source: str) -> str:
    """A whole GLSL 4.30 shader: a header, the library functions that `source` uses, and `source`."""
    source = re.sub(r"#version[^\n]*", "", source)
    source = rename(source, {"gl_WorkGroupID": "workgroup_id", "gl_GlobalInvocationID": "invocation_id"})
    extensions = "".join(re.findall(r"#extension[^\n]*\n", source))
    header = _HEADER.replace("\n", "\n" + extensions, 1)
    return header + library_for(source) + re.sub(r"#extension[^\n]*", "", source)


class ShaderError(RuntimeError):
    """The driver refused a shader."""

    def __init__(self, log: str, source: str) -> None:
        self.log = log.split("=\n")[-1].strip()  # moderngl puts a heading before the driver's words.
        # Mesa writes 0:12(3), NVIDIA 0(12), and the others 0:12:
        numbers = dict.fromkeys(int(number) for number in re.findall(r"\b0[:(](\d+)", self.log))
        self.lines = [line.strip() for n in numbers for line in source.splitlines()[n - 1 : n]]
        super().__init__(self.log)

    def explain(self, op: str, written: Iterable[str]) -> RuntimeError:
        """The error for the user, with each faulty line as it was `written`, before any renaming."""
        own = [line.strip() for text in written for line in text.splitlines() if line.strip()]
        shown = [(difflib.get_close_matches(line, own, 1, 0.3) or [line])[0] for line in self.lines]
        listed = "".join(f"\n    {line}" for line in dict.fromkeys(shown or own))
        return RuntimeError(f"{op}: its GLSL does not compile:{listed}\nThe driver says:\n{self.log}")


class Program:
    """A compiled shader, and where its buffers and uniforms go."""

    def __init__(self, source: str, texels: bool) -> None:
        readable = source = complete(source)
        source, self.samplers = read_through_textures(source) if texels else (without_comments(source), {})
        self.blocks: list[str] = []  # In order of their bindings.
        source = BLOCK.sub(self._bind, source)
        group = re.search(r"local_size_x\s*=\s*(\d+)\s*(?:,\s*local_size_[yz]\s*=\s*1\s*)*\)", source)
        if group is None or len(re.findall(r"\bbuffer\b", source)) != len(self.blocks):
            raise ShaderError(
                "(not asked) A shader needs `layout(local_size_x = NUMBER) in;`, in one dimension, "
                "and each of its buffers declared like `readonly buffer X { float x[]; };`",
                readable,
            )
        self.group_size = int(group[1])
        try:
            self.gl = driver().ctx.compute_shader(source)
        except moderngl.Error as error:
            driver().clear_errors()
            raise ShaderError(str(error), readable) from None
        members: dict[str, Any] = {name: self.gl[name] for name in self.gl if name not in self.samplers}
        self.uniforms: dict[str, Any] = {name: u for name, u in members.items() if isinstance(u, moderngl.Uniform)}
        self.first_group = self.uniforms.pop("first_group", None)
        self.last_launch: object = None  # Whose constant uniforms it holds now.

    def _bind(self, block: re.Match[str]) -> str:
        self.blocks.append(block["name"])
        rest = block.string[block.start("qualifiers") : block.end()]
        skipped = "\n" * (block[0].count("\n") - rest.count("\n"))
        return f"{skipped}layout(std430, binding = {len(self.blocks) - 1}) {rest}"

    def pack(self, name: str, value: Any) -> bytes:
        """A number, or several, as the bytes of a uniform. The driver may have shortened an array."""
        uniform = self.uniforms[name]
        with np.errstate(over="ignore"):
            words = np.array(value, uniform.fmt[-1])
        return words.tobytes()[: uniform.array_length * uniform.element_size]


@functools.cache
def program_for(source: str, texels: bool) -> Program:
    """The program for `source`, compiled at first use. Sizes are uniforms, so there are few. Use it on the context."""
    return Program(source, texels)
