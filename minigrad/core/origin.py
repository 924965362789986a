"""Where a call came from, in the user's terms: the function that they called, and their line."""

from __future__ import annotations

import inspect
import linecache
import traceback
from types import FrameType
from typing import NamedTuple

# The modules whose public functions a model calls, and how a user spells those.
_PREFIXES = {"minigrad.nn.functional": "F.", "minigrad.linalg": "linalg.", "minigrad.ops": "", "minigrad.tensor": ""}
_SYNTAX = {
    "convert": "a change of dtype",
    "getitem": "indexing",
    "setitem": "assignment by index",
    "__bool__": "a branch",
    "__int__": "int()",
    "__index__": "int()",
    "__float__": "float()",
    "__array__": "NumPy",
    "__array_function__": "NumPy",
    "__repr__": "print()",
}


class Origin(NamedTuple):
    """A name such as F.conv2d or nn.MaxPool2d, and the line of the user's code that led to it."""

    name: str
    path: str
    line: int

    @property
    def place(self) -> str:
        """The line, as a traceback shows it."""
        code = linecache.getline(self.path, self.line).strip()
        return f'\n  File "{self.path}", line {self.line}\n    {code}'.rstrip()


def current_origin(name: str = "a function") -> Origin:
    """The origin of what is running: a layer if there is one, or else the outermost function, or else `name`."""
    layer = ""
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        if _module(frame).partition(".")[0] not in ("minigrad", "contextlib"):
            return Origin(layer or name, frame.f_code.co_filename, line)
        layer = layer or _layer_name(frame)
        name = _function_name(frame) or name
    return Origin(layer or name, "<unknown>", 0)


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _layer_name(frame: FrameType) -> str:
    if frame.f_code.co_name != "forward" or not _module(frame).startswith("minigrad.nn."):
        return ""
    classes = type(frame.f_locals["self"]).__mro__
    return next(f"nn.{cls.__name__}" for cls in classes if cls.__module__.startswith("minigrad.nn."))


def _function_name(frame: FrameType) -> str:
    name = frame.f_code.co_name
    is_wrapper = frame.f_code.co_flags & inspect.CO_NESTED
    is_public = name in _SYNTAX or name[0].isalpha()
    for module, prefix in _PREFIXES.items():
        if _module(frame).startswith(module) and is_public and not is_wrapper:
            return _SYNTAX.get(name, prefix + name)
    return ""
