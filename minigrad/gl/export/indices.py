"""Where the elements of a view lie in its data, as GLSL."""

from __future__ import annotations

from minigrad.core.layout import Layout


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
