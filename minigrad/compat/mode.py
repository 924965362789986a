"""minigrad in the place of PyTorch: under its name, and with its rule for devices."""

from __future__ import annotations

import importlib
import multiprocessing
import sys
import threading
import types
from concurrent.futures import ProcessPoolExecutor
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

import numpy as np

from minigrad import gl
from minigrad.absent import MissingModuleError, explain_missing_names, lacks
from minigrad.compat.versions import PYTORCH_VERSION, Version
from minigrad.core.device import ALIASES, set_default_device
from minigrad.gl.drivers.current import process
from minigrad.nn import Parameter
from minigrad.ops.creation import tensor
from minigrad.tape.leaks import warn_of_lost_gradient
from minigrad.tensor import Tensor

_PACKAGES = {"torch": "minigrad", "torchvision": "minigrad.vision"}


def install_as_torch() -> None:
    """From now on, `import torch` gives minigrad, and `import torchvision` gives `minigrad.vision`.

    New tensors are on "cpu", and "cuda" and "mps" mean "gl". One line on standard error says which GPU that is.
    """
    if enter():
        print(f"minigrad stands in for torch. {_describe_gpu_without_opening_it()}", file=sys.stderr, flush=True)


def enter() -> bool:
    """Take the place of PyTorch without a word, and tell whether that is news."""
    minigrad = sys.modules["minigrad"]
    if sys.modules.get("torch") is minigrad:
        return False
    if sys.modules.get("torch") is not None:
        raise RuntimeError("install_as_torch: PyTorch is already imported: restart Python, and call this first")
    sys.modules["torch"] = minigrad
    sys.meta_path.insert(0, _Renamed())
    sys.meta_path.append(_Missing())
    # A process that multiprocessing spawns inherits only the path, so it finds a `torch` there that calls this.
    sys.path.insert(0, str(Path(__file__).with_name("site")))
    ALIASES.update(cuda="gl", mps="gl")
    set_default_device("cpu")
    # Scripts compare the version with PyTorch's, and would take "0.2" for one without autograd.
    vars(minigrad)["__version__"] = Version(f"{PYTORCH_VERSION}+minigrad.{minigrad.__version__}")
    for name, module in list(sys.modules.items()):
        if name.startswith("minigrad."):
            _explain_what_it_lacks(module)
    # tensorboardX and others know a tensor by the word "torch" in the name of its class.
    Tensor.__module__ = Parameter.__module__ = "minigrad.torch"
    Tensor.__getattr__ = _missing_method  # type: ignore[attr-defined]
    Tensor.__array_wrap__ = _wrap_as_tensor  # type: ignore[method-assign]
    return True


def _describe_gpu_without_opening_it() -> str:
    """A process that has opened the GPU cannot fork workers that use it. So where forking is safe, a child looks."""
    if sys.platform != "linux" or process.driver is not None or threading.active_count() > 1:
        return _describe_gpu()
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(_describe_gpu).result()


def _describe_gpu() -> str:
    if not gl.is_available():
        return 'No GPU driver is in use, so cuda.is_available() is False. "python -m minigrad" says why.'
    info = gl.info()
    return f'"cuda" and "mps" mean gl, which is {info["renderer"]}{", in software" if info["software"] else ""}.'


class _Renamed:
    """Finds and loads `torch.x` as the very module `minigrad.x`, so that no class exists twice."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, dot, rest = name.partition(".")
        if package not in _PACKAGES:
            return None
        ours = _PACKAGES[package] + dot + rest
        parent, _, last = ours.rpartition(".")
        # Such as `tensor`: importing that module would replace the function.
        is_hidden = not isinstance(vars(importlib.import_module(parent)).get(last, sys), types.ModuleType)
        try:
            module = None if is_hidden else importlib.import_module(ours)
        except MissingModuleError:
            module = None
        if module is None:
            raise ModuleNotFoundError(lacks(ours), name=name)
        return ModuleSpec(name, self, loader_state=module)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: types.ModuleType) -> None:
        assert placeholder.__spec__ is not None
        module = sys.modules[placeholder.__name__] = placeholder.__spec__.loader_state
        _explain_what_it_lacks(module)


class _Missing:
    """The last finder. `from torch import name` ends here if there is no such name."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name.startswith("minigrad."):
            raise MissingModuleError(lacks(name))


def _explain_what_it_lacks(module: types.ModuleType) -> None:
    explain_missing_names(module)
    vars(module).setdefault("__path__", [])  # Only for a package does `from module import name` ask the finders.


def _missing_method(self: Tensor, name: str) -> Any:
    raise AttributeError(lacks(f"minigrad.Tensor.{name}"))


def _wrap_as_tensor(self: Tensor, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
    """In PyTorch, `np.exp(x)` and `np.clip(x, 0, 1)` are tensors, and scripts go on to call a tensor's methods."""
    ufunc, operands = (None, [self]) if context is None else context[:2]
    warn_of_lost_gradient(ufunc, operands, array)
    try:
        return tensor(np.asarray(array), device=self.device)
    except TypeError:  # No tensor holds that dtype.
        return array
