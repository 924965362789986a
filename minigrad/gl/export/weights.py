"""The two places for a model's weights: constants in the text, and a texture. Both hold tables of vec4s."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from minigrad.core.dtypes import Array, float32
from minigrad.core.layout import ceil_div
from minigrad.gl.codegen.text import shader_file
from minigrad.gl.export.literals import literal, vec4

Table: TypeAlias = Callable[[int | str], str]  # Gives the GLSL for one of its vec4s, by a number or the GLSL for one.

SIDE = 2048  # Every WebGL2 driver has textures this wide and this high.
MAX_ARRAY = 4095  # Chromium refuses a constant array of more vec4s.


def _in_fours(numbers: Array) -> Array:
    flat = numbers.astype(float32).ravel()
    return np.pad(flat, (0, -flat.size % 4)).reshape(-1, 4)


class Constants:
    """Weights in the text: as literals where their position is known, and otherwise in constant arrays."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._count = 0
        self._arrays: list[str] = []

    def count(self, weights: int) -> None:
        """Note that the model has this many more weights."""
        self._count += weights
        if self._count > self._limit:
            raise ValueError(
                f"to_glsl: {self._count:,} or more weights are too many: drivers are slow to compile more than "
                f"{self._limit:,}, or refuse to: put them in a texture with to_glsl_and_texture, or raise max_weights"
            )

    def table(self, numbers: Array) -> Table:
        """Keep some numbers. They are in fours, because many drivers give each element of an array a whole vec4."""
        name, fours = f"w{len(self._arrays)}", _in_fours(numbers)
        if len(fours) > MAX_ARRAY:
            raise ValueError(
                f"to_glsl: a table that the model looks up takes {len(fours):,} vec4s, and browsers refuse more than "
                f"{MAX_ARRAY:,}: put it in a texture with to_glsl_and_texture"
            )
        rows = ",\n".join(f"    {vec4(map(literal, four))}" for four in fours)
        self._arrays.append(f"const vec4 {name}[{len(fours)}] = vec4[{len(fours)}](\n{rows}\n);\n\n")
        return lambda index: f"{name}[{index}]"

    def declarations(self) -> str:
        """The GLSL that the tables need."""
        return "".join(self._arrays)


class Texture:
    """Weights in a texture, one table after another, along its rows."""

    def __init__(self) -> None:
        self._tables: list[Array] = []
        self._texels = 0

    def count(self, weights: int) -> None:
        """Only what is put in a table takes room."""

    def table(self, numbers: Array) -> Table:
        """Keep some numbers."""
        start = self._texels
        self._texels += ceil_div(numbers.size, 4)
        if self._texels > SIDE * SIDE:
            raise ValueError(
                f"to_glsl_and_texture: {4 * self._texels:,} or more weights are too many: a texture of {SIDE} by "
                f"{SIDE}, which is all that WebGL2 guarantees, holds {4 * SIDE * SIDE:,}: train a smaller model"
            )
        self._tables.append(_in_fours(numbers))
        return lambda index: f"fetch({start + index})" if isinstance(index, int) else f"fetch({start} + {index})"

    def declarations(self) -> str:
        """The sampler, and the function that reads it."""
        return shader_file(__file__, "texture", SIDE=SIDE) + "\n"

    def pixels(self) -> Array:
        """The texture as (height, width, 4). It has a pixel even if the model has no weights."""
        texels = max(self._texels, 1)
        width, height = min(texels, SIDE), ceil_div(texels, SIDE)
        padding = np.zeros((width * height - self._texels, 4), float32)
        return np.concatenate([*self._tables, padding]).reshape(height, width, 4)


Weights: TypeAlias = Constants | Texture
