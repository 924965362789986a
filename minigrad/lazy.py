"""Loading part of a package only when one of its names is first used, which keeps `import minigrad` quick."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from minigrad.absent import MissingModuleError, explain_missing_names, lacks


def load_on_first_use(package: str, *modules: str) -> None:
    """Let a package find the rest of its `__all__` in these of its modules, and its submodules by their names.

    The package imports the same names under `if TYPE_CHECKING`, for editors and type checkers.
    """
    namespace = vars(sys.modules[package])

    def find(name: str) -> Any:
        if name.startswith("__") or not name.isidentifier():
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        try:
            return explain_missing_names(importlib.import_module(f"{package}.{name}"))
        except ModuleNotFoundError as error:
            if error.name != f"{package}.{name}" and not isinstance(error, MissingModuleError):
                raise
        if name in namespace.get("__all__", ()):
            for path in modules:
                module = importlib.import_module(f"{package}.{path}")
                if hasattr(module, name):
                    return namespace.setdefault(name, getattr(module, name))
        raise AttributeError(lacks(f"{package}.{name}"))

    namespace["__getattr__"] = find
    namespace["__dir__"] = lambda: sorted({*namespace, *namespace.get("__all__", ())})
