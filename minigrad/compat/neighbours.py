"""Teaching einops about minigrad's tensors, whichever of the two is imported first, without importing it ourselves."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import sys
import types
from importlib.machinery import ModuleSpec
from typing import Any


def greet_einops() -> None:
    """Import our backend for einops now, or right after einops is imported."""
    if sys.modules.get("einops") is not None:
        _add_backend()
    else:
        sys.meta_path.insert(0, _AfterEinops())


def _add_backend() -> None:
    # A backend needs a private module of einops. If a release moves that, einops must still import.
    with contextlib.suppress(ImportError):
        importlib.import_module("minigrad.utils.einops")


class _AfterEinops:
    """A finder that lets the others find einops, and then stands in for its loader once."""

    def __init__(self) -> None:
        self._is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "einops" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is not None:
            self._loader: Any = spec.loader
            spec.loader = self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> Any:
        return self._loader.create_module(spec)

    def exec_module(self, module: types.ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _add_backend()
