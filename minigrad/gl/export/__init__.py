"""A trained model as one GLSL function.

recording.py runs the model and lists its calls. ops/ turns each call into statements, and portable.py adds the
functions that those use, in GLSL that every driver reads alike.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from minigrad.core.dtypes import Array
from minigrad.core.tracebacks import shorten
from minigrad.gl.codegen import snippet
from minigrad.gl.codegen.glsl import keywords
from minigrad.gl.export.ops import write_all
from minigrad.gl.export.portable import portable
from minigrad.gl.export.recording import Recording
from minigrad.gl.export.weights import Constants, Texture, Weights
from minigrad.gl.export.writer import Writer

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

MAX_WEIGHTS = 16384
LLVMPIPE_PASSES = 65535  # It silently ends a shader's loops after this many passes in all.


def to_glsl(
    model: Callable[[Tensor], Tensor],
    n_inputs: int,
    name: str = "net",
    *,
    max_weights: int = MAX_WEIGHTS,
    fast_math: bool = False,
) -> str:
    """GLSL 3.30 and ES 3.00 that defines `void net(in float x[N], out float y[M])`, for a model of one (1, N) input.

    Every other name in it starts with `name`, so that several models can share a shader. With `fast_math` it calls
    GLSL's own exp, sin and so on, which are quicker, less accurate, and may lose a NaN.
    """
    try:
        return _export("to_glsl", model, n_inputs, name, Constants(max_weights), fast_math)
    except Exception as error:
        shorten(error)
        raise


def to_glsl_and_texture(
    model: Callable[[Tensor], Tensor], n_inputs: int, name: str = "net", *, fast_math: bool = False
) -> tuple[str, Array]:
    """Like `to_glsl`, for a larger model: the text reads its weights from `uniform sampler2D net_weights`.

    Returns the text, and that texture as a float32 array (height, width, 4), for RGBA32F with NEAREST filters.
    """
    texture = Texture()
    try:
        return _export("to_glsl_and_texture", model, n_inputs, name, texture, fast_math), texture.pixels()
    except Exception as error:
        shorten(error)
        raise


def _export(
    caller: str, model: Callable[[Tensor], Tensor], n_inputs: int, name: str, weights: Weights, fast_math: bool
) -> str:
    if not _can_name_a_function(name):
        raise ValueError(f"{caller}: {name!r} cannot name a GLSL function: give a plain name such as 'net'")
    if not isinstance(n_inputs, int) or n_inputs < 1:
        raise ValueError(f"{caller}: n_inputs is {n_inputs!r}: give the length of the model's input")
    recording = Recording(caller, model, n_inputs)
    writer = Writer(recording, weights)
    write_all(writer, recording)

    passes = writer.body.passes
    if passes > LLVMPIPE_PASSES:
        warnings.warn(
            f"{caller}: {name} makes {passes:,} loop passes, and llvmpipe silently stops after {LLVMPIPE_PASSES:,}: "
            "run it on a GPU, or make the model narrower",
            stacklevel=3,
        )
    signature = f"void {name}(in float x[{n_inputs}], out float y[{recording.result.size}])"
    header = f"// {signature}\n// Exported by minigrad. A call makes about {passes:,} loop passes.\n\n"
    ops = list(writer.functions.sources.values())
    return header + portable(name, ops, weights.declarations(), signature, writer.body.text(), fast_math)


def _can_name_a_function(name: str) -> bool:
    # Other names are made by adding an underscore and more, and GLSL reserves two underscores in a row.
    if not isinstance(name, str) or not name.isidentifier() or "_" in (name[0], name[-1]):
        return False
    is_built_in = name == "main" or name in keywords.FUNCTIONS or name.startswith(("texture", "texel"))
    makes_reserved_names = f"{name}_".startswith(("gl_", "GL_", "webgl_"))
    return not is_built_in and not makes_reserved_names and not snippet.is_reserved(name.lower())
