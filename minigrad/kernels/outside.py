"""What a body used apart from its arguments. A trace holds only while all of that stays as it was."""

from __future__ import annotations

import dis
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.op import Attrs, Op
from minigrad.core.value import Value
from minigrad.graph.trace import MISSING
from minigrad.tape.base import is_tensor

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

Reader = Callable[[], Any]

MAX_WATCHED = 256  # Elements of a list, a dict or an array. Comparing more would be slower than running the body.

_PLAIN = (type(None), bool, int, float, str, bytes, range, slice, np.generic, np.dtype)
_LIBRARIES = {"minigrad", "numpy", *sys.stdlib_module_names}


class Variables:
    """The global and enclosing variables that a function reads, with the functions, lists and dicts that they lead to.

    In a notebook it is usual to define a constant or a helper again. Other objects, such as a module or a dataclass,
    can change in too many ways to watch. A body that uses one is traced at every call.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._are_complete = True
        self._seen: list[tuple[Reader, Any]] = []
        self._opened: set[int] = set()
        self._open(function)

    def _open(self, value: Any) -> None:
        if id(value) in self._opened or _is_fixed(value):
            return
        self._opened.add(id(value))
        readers = _parts(value)
        self._are_complete &= readers is not None
        for read in readers or ():
            part = read()
            self._seen.append((read, part))
            self._open(part)

    @property
    def are_unchanged(self) -> bool:
        """Whether each still names the same object, or equal numbers."""
        return all(_is_same(read(), before) for read, before in self._seen)

    def cover(self, attrs: Attrs) -> bool:
        """Whether, with these attributes, every change to what the function reads would be noticed."""
        return self._are_complete and all(map(_is_plain, attrs.values()))

    def forget_changed(self) -> None:
        """Stop watching what the body has just changed itself, such as a count of its runs."""
        self._seen = [(read, before) for read, before in self._seen if _is_same(read(), before)]


def _is_plain(value: Any) -> bool:
    """Whether an attribute is told apart from others by its contents."""
    if isinstance(value, (list, tuple)):
        return all(map(_is_plain, value))
    return isinstance(value, np.ndarray) or _is_fixed(value)


def _is_same(now: Any, before: Any) -> bool:
    return now is before or (type(now) is type(before) and type(now) in (int, float, bytes) and now == before)


def _is_fixed(value: Any) -> bool:
    """Whether there is nothing inside a value to watch. The trace itself follows the tensors that it uses."""
    if isinstance(value, _PLAIN) or value is MISSING or is_tensor(value) or isinstance(value, np.ufunc):
        return True
    if inspect.ismodule(value):
        return value.__name__.partition(".")[0] in _LIBRARIES
    is_code = isinstance(value, (type, Op)) or inspect.isfunction(value) or inspect.isbuiltin(value)
    return is_code and str(value.__module__).partition(".")[0] in _LIBRARIES


def _parts(value: Any) -> list[Reader] | None:
    """A reader for each thing that a value holds. None if those cannot be listed."""
    if isinstance(value, Op):
        return [functools.partial(getattr, value, name, None) for name in ("body", "forward")]  # Those of a kernel.
    if inspect.isfunction(value):
        return list(_variables(value))
    if isinstance(value, np.ndarray) and value.size <= MAX_WATCHED:
        return [value.tobytes]
    if isinstance(value, (list, tuple)) and len(value) <= MAX_WATCHED:
        return [value.__len__, *[functools.partial(_item, value, place) for place in range(len(value))]]
    if isinstance(value, dict) and len(value) <= MAX_WATCHED:
        return [value.__len__, *[functools.partial(value.get, key, MISSING) for key in value]]
    return None


def _variables(function: FunctionType) -> Iterator[Reader]:
    for name in set(_global_names(function.__code__)):
        yield functools.partial(function.__globals__.get, name, MISSING)
    for cell in function.__closure__ or ():
        yield functools.partial(_contents, cell)
    if function.__defaults__:
        yield lambda: function.__defaults__
    if function.__kwdefaults__:
        yield lambda: function.__kwdefaults__


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _item(items: list[Any] | tuple[Any, ...], place: int) -> Any:
    return items[place] if place < len(items) else MISSING


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return MISSING


class Captured:
    """A tensor from outside. Its numbers are read at each call, so only its description must stay the same."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        self.cell = tensor._cell
        self._description = self._describe()

    def _describe(self) -> tuple[Any, ...]:
        tensor = self._tensor
        data = tensor._cell.data
        place = data.device, data.host is None
        return tensor._cell, tensor._layout, data.shape, data.dtype, place, tensor.requires_grad

    @property
    def is_unchanged(self) -> bool:
        """Whether a trace that used it still holds."""
        return self._describe() == self._description

    @property
    def value(self) -> Value:
        """All the numbers in its cell now."""
        return Value(self._tensor._value.data)
