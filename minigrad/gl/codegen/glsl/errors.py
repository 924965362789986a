"""The error for GLSL that cannot be used, and its explanation in the author's own lines."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from minigrad.gl.codegen.glsl.tokens import plain_lines


class ShaderError(RuntimeError):
    """A shader was refused, for `reason`. The faulty lines are given by their numbers in `source`, from 1."""

    def __init__(self, reason: str, source: str, line_numbers: Iterable[int] = ()) -> None:
        super().__init__(reason)
        lines = plain_lines(source).split("\n")
        self.reason = reason
        self.lines = [lines[number - 1].strip() for number in line_numbers if 0 < number <= len(lines)]

    def explain(self, op: str, written: Iterable[str]) -> RuntimeError:
        """The error for the user, with each faulty line as it was `written`, before any renaming."""
        own = [line.strip() for text in written for line in plain_lines(text).split("\n") if line.strip()]
        matches = [match for line in self.lines for match in difflib.get_close_matches(line, own, n=1, cutoff=0.3)]
        shown = matches or self.lines or own
        listed = "".join(f"\n    {line}" for line in dict.fromkeys(shown))
        return RuntimeError(f"{op}: its GLSL does not compile:{listed}\n{self.reason}")
