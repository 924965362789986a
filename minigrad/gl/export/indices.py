"""Where the elements of a view lie in its data: as numbers, or as GLSL."""

from __future__ import annotations

import numpy as np

from minigrad.core.dtypes import Array, int64
from minigrad.core.layout import Layout


def positions(layout: Layout) -> Array:
    """Where each element lies."""
    coordinates = np.indices(layout.shape, int64)
    return np.asarray(layout.offset + np.tensordot(np.array(layout.strides, int64), coordinates, 1))


def position(layout: Layout, index: str) -> str:
    """The GLSL for where an element lies, given the name of an int that holds its number."""
    merged = layout.merged()
    terms = [str(layout.offset)] if layout.offset else []
    inner_size = 1
    for size, stride in zip(reversed(merged.shape), reversed(merged.strides), strict=True):
        if size > 1 and stride:
            term = index
            if inner_size > 1:
                term += f" / {inner_size}"
            if inner_size * size < layout.size:
                term += f" % {size}"
            if stride != 1:
                term += f" * {stride}"
            terms.append(term)
        inner_size *= size
    return index if terms == [index] else f"({' + '.join(terms) or 0})"
