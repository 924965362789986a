"""PyTorch's import paths that are not files of minigrad, such as `minigrad.utils.data.dataloader`."""

from __future__ import annotations

import functools
import importlib
import sys
import types
from importlib.machinery import ModuleSpec
from typing import Any

from minigrad.absent import fill_with_stand_ins, lacks

_LAYER_FILES = """
    activation batchnorm container conv distance dropout flatten fold instancenorm linear loss module normalization
    padding pixelshuffle pooling rnn sparse transformer upsampling utils
"""

# Each path, and the modules in which its names are looked for.
ALIASES = {
    "autograd.grad_mode": ["autograd.modes"],
    "distributions.bernoulli": ["distributions"],
    "distributions.categorical": ["distributions"],
    "distributions.normal": ["distributions"],
    "distributions.uniform": ["distributions"],
    "mps": ["cuda"],
    "nn.modules": ["nn"],
    **{f"nn.modules.{name}": ["nn", "compat.private"] for name in _LAYER_FILES.split()},
    "nn.parallel.distributed": ["nn.parallel"],
    "nn.utils.clip_grad": ["nn.utils"],
    "optim.adamw": ["optim"],
    "random": ["ops.random"],
    "serialization": ["checkpoint"],
    "torch": ["tensor", "nn.parameter"],  # See mode.py. Pickles name this path.
    "utils.data.dataloader": ["utils.data"],
    "utils.data.dataset": ["utils.data"],
    "utils.data.distributed": ["distributed"],
    "utils.data.sampler": ["utils.data"],
    "vision.transforms.transforms": ["vision.transforms"],
}

# The packages that stay out, and what to do instead. They can be imported, but not used.
ABSENT = {
    "hub": "download the file yourself, and open it with load()",
    "onnx": "save a state_dict() and export it from PyTorch, or see docs/export.md",
    "sparse": "use a dense tensor",
    "utils.model_zoo": "download the file yourself, and open it with load()",
    "vision.io": "open the image with Pillow, and convert it with transforms.PILToTensor",
    "vision.models": "write the model out, and load its weights with load_state_dict()",
}


class _Paths:
    """The finder and the loader of those modules."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package == "minigrad" and (rest in ALIASES or _remedy(rest)):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        path = module.__name__.removeprefix("minigrad.")
        if path in ALIASES:
            vars(module)["__getattr__"] = functools.partial(_look_up, path)
        else:
            fill_with_stand_ins(module, _remedy(path))


def _remedy(path: str) -> str:
    return next((remedy for package, remedy in ABSENT.items() if f"{path}.".startswith(f"{package}.")), "")


def _look_up(path: str, name: str) -> Any:
    if f"{path}.{name}" in ALIASES:
        return importlib.import_module(f"minigrad.{path}.{name}")
    for source in ALIASES[path]:
        module = importlib.import_module(f"minigrad.{source}")
        if hasattr(module, name) and (name == "__all__" or not name.startswith("__")):
            return getattr(module, name)
    raise AttributeError(lacks(f"minigrad.{path}.{name}"))


def add_import_paths() -> None:
    """Make the paths importable."""
    sys.meta_path.append(_Paths())
