"""Writer: what the statements of every call are written with."""

from __future__ import annotations

from minigrad.gl.codegen.elementwise import Functions
from minigrad.gl.export.body import Body
from minigrad.gl.export.recording import Recording
from minigrad.gl.export.values import Values
from minigrad.gl.export.weights import Weights


class Writer:
    """The `body` of the exported function, the `values` that it has so far, and the `functions` that it calls."""

    def __init__(self, recording: Recording, weights: Weights) -> None:
        self.body = Body()
        self.values = Values(recording, self.body, weights)
        self.functions = Functions()
