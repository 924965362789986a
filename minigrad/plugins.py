"""Plugins: installed packages that add ops or backends through the `minigrad.plugins` entry point."""

from __future__ import annotations

import inspect
import warnings
from importlib import metadata

from minigrad.core.backend import BACKENDS
from minigrad.core.op import Registry

report: dict[str, str] = {}  # "loaded", or what went wrong, for each plugin.


def load_plugins() -> None:
    """Import each plugin's module, and call the entry point if it is a function. One that fails is undone."""
    for entry in metadata.entry_points(group="minigrad.plugins"):
        ops_before = dict(Registry.ops)
        kernels_before = {op: dict(op.kernels) for op in Registry.ops.values()}
        backends_before = dict(BACKENDS)
        try:
            loaded = entry.load()
            if inspect.isfunction(loaded):
                loaded()
            report[entry.name] = "loaded"
        except Exception as error:
            Registry.ops = ops_before
            for name, op in ops_before.items():
                op.name = name
            for op, kernels in kernels_before.items():
                op.kernels = kernels
            BACKENDS.clear()
            BACKENDS.update(backends_before)
            reason = f"{type(error).__name__}: {error}"
            report[entry.name] = reason
            message = f"the minigrad plugin {entry.name!r} failed to load ({reason}): update or uninstall it"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
