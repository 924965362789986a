"""Keeps the names that a release had: the modules that its pickles name, and the op names that it left free."""

from __future__ import annotations

import functools
import importlib
import sys
import types
from typing import Any

from minigrad.core.registry import NEWER_OPS

# Built-in ops that came after release 0.1.0. A program may have given its own op such a name, so these make way.
ADDED_OPS = """
    acos asin atan2_slope bitwise_left_shift bitwise_right_shift convolve convolve_transposed convolve_weight_grad cosh
    cross cross_grad layer_norm layer_norm_grad log_softmax_row_grad max_pool max_pool_grad rms_norm rms_norm_grad
    erfinv linalg_cholesky linalg_cofactors linalg_det linalg_pinv linalg_slogdet linalg_solve
    search_sorted sinh softmax_grad split trunc_divide unbind
"""

# A module of release 0.1.0, and the modules that now have the names which it lost.
MOVED = {
    "autograd.debugging": "autograd.picture",
    "core.backend": "core.device",
    "core.backward": "tape.backward",
    "core.base": "tape.base",
    "core.op": "core.registry",
    "core.trace": "optim.watched",
    "gl.context": "gl",
    "gl.memory": "gl",
    "gl.schedule": "gl",
    "nn.functional.pooling": "nn.functional.adaptive_pooling",
    "ops.activations": "ops.pointwise.activations",
    "ops.arithmetic": "ops.pointwise.arithmetic",
    "ops.arrange": "ops.shape.arrange ops.shape.join",
    "ops.checks": "ops.indexing.checks",
    "ops.einsum": "ops.linalg.einsum",
    "ops.functions": "ops.pointwise.functions",
    "ops.gather": "ops.indexing.gather",
    "ops.index": "ops.indexing.index",
    "ops.linalg": "ops.linalg.products",
    "ops.logic": "ops.pointwise.logic",
    "ops.losses": "ops.reductions.losses ops.reductions.cross_entropy",
    "ops.order": "ops.reductions.order",
    "ops.patches": "ops.linalg.patches",
    "ops.reduce": "ops.reductions.reduce ops.reductions.distances",
    "ops.rows": "ops.indexing.rows",
    "ops.scan": "ops.reductions.scan",
    "ops.softmax": "ops.reductions.softmax",
    "ops.views": "ops.shape.views",
    "ops.write": "ops.shape.write",
}


def keep_old_names() -> None:
    """Make each old module importable, and send the names that it lacks on to the new one."""
    NEWER_OPS.update(ADDED_OPS.split())
    for old, new in MOVED.items():
        path = f"minigrad.{old}"
        module = sys.modules.setdefault(path, types.ModuleType(path))
        vars(module)["__getattr__"] = functools.partial(_find, new.split())


def _find(paths: list[str], name: str) -> Any:
    if name.startswith("__"):  # Tools that walk sys.modules must not take the old module for the new one.
        raise AttributeError(name)
    modules = [importlib.import_module(f"minigrad.{path}") for path in paths]
    return getattr(next((module for module in modules if hasattr(module, name)), modules[0]), name)
