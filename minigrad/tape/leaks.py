"""Warning when NumPy computes with a tensor that is being recorded, since no gradient flows back through an array."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core.state import state
from minigrad.tape.base import is_tensor

# These packages are given tensors to draw or to judge, so what they compute is not meant to have a gradient.
_READERS = {"matplotlib", "minigrad", "mpl_toolkits", "numpy", "pandas", "seaborn", "sklearn"}

# These functions give floats, but they only copy, summarise, or take a shape.
_READING = {
    "around",
    "copy",
    "empty_like",
    "full_like",
    "histogram",
    "histogram2d",
    "histogram_bin_edges",
    "histogramdd",
    "median",
    "nanmedian",
    "nanpercentile",
    "nanquantile",
    "ones_like",
    "percentile",
    "quantile",
    "round",
    "unique",
    "zeros_like",
}


def warn_of_lost_gradient(function: Callable[..., Any] | None, arguments: Any, result: Any) -> None:
    """Warn if NumPy made floats from a tensor that requires grad. Only a hook that NumPy calls may call this."""
    if not (state.grad_enabled and _holds(result, _is_float_array) and _holds(arguments, _requires_grad)):
        return
    name = getattr(function, "__name__", "ufunc")
    caller = sys._getframe(2)  # Past this function and the hook. NumPy's dispatch is in C, and has no frame.
    package = caller.f_globals.get("__name__", "").partition(".")[0]
    if name not in _READING and package not in _READERS:
        warnings.warn(
            f"{name}: NumPy computed with a tensor that requires grad, and no gradient flows back through the array "
            "that it gave: use minigrad's own function, or detach() the tensor if you only want its numbers",
            RuntimeWarning,
            stacklevel=3,
        )


def _holds(things: Any, is_wanted: Callable[[Any], bool]) -> bool:
    if isinstance(things, (tuple, list)):
        return any(_holds(thing, is_wanted) for thing in things)
    return is_wanted(things)


def _is_float_array(thing: Any) -> bool:
    return isinstance(thing, (np.ndarray, np.generic)) and thing.dtype.kind in "fc"


def _requires_grad(thing: Any) -> bool:
    return is_tensor(thing) and thing.requires_grad
