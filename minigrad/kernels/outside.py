"""What a body used apart from its arguments. A trace holds only while all of that stays as it was."""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.value import Value
from minigrad.graph.trace import MISSING
from minigrad.tape.base import is_tensor

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

Reader = Callable[[], Any]

MAX_ARRAY = 1024  # The numbers of a NumPy array up to this size are compared at each call.


class Variables:
    """The global and enclosing variables that a function reads, and those of the user's functions among them.

    In a notebook it is usual to define a constant or a helper again, or to set `config.scale` or `config["scale"]`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._seen: list[tuple[Reader, Any]] = []
        self._functions: list[Callable[..., Any]] = []
        self._follow(function)

    def _follow(self, function: Any) -> None:
        body = function.__func__ if inspect.ismethod(function) else getattr(function, "__wrapped__", function)
        if not inspect.isfunction(body) or function in self._functions or _is_ours(body.__module__):
            return
        self._functions.append(function)
        instructions = list(_instructions(body.__code__))
        keys = _keys(instructions)
        readers = list(_variables(body, instructions))
        if inspect.ismethod(function):
            readers.append(lambda: function.__self__)
        opened = set()
        for read in readers:
            value = read()
            self._seen.append((read, value))
            if callable(value):
                self._follow(value)
            if id(value) not in opened:
                opened.add(id(value))
                readers += _parts(value, keys)

    @property
    def are_unchanged(self) -> bool:
        """Whether each still names the same object, or equal numbers."""
        for read, before in self._seen:
            now = read()
            is_plain = type(now) is type(before) and type(now) in (int, float, bytes)
            if now is not before and not (is_plain and now == before):
                return False
        return True


def _is_ours(module: object) -> bool:
    return str(module).partition(".")[0] == "minigrad"


def _operands(instructions: list[dis.Instruction], *opnames: str) -> set[Any]:
    return {each.argval for each in instructions if each.opname in opnames}


def _variables(function: FunctionType, instructions: list[dis.Instruction]) -> Iterator[Reader]:
    """A reader for each variable. One that the code itself assigns is left out."""
    assigned = _operands(instructions, "STORE_GLOBAL", "STORE_DEREF")
    for name in _operands(instructions, "LOAD_GLOBAL") - assigned:
        yield functools.partial(function.__globals__.get, name, MISSING)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name not in assigned:
            yield functools.partial(_contents, cell)


def _keys(instructions: list[dis.Instruction]) -> set[str]:
    """The attributes and the keys of dicts that some code may read, but does not assign."""
    keys = _operands(instructions, "LOAD_ATTR", "LOAD_METHOD") - _operands(instructions, "STORE_ATTR")
    if not any(each.opname == "STORE_SUBSCR" for each in instructions):
        keys |= {each.argval for each in instructions if each.opname == "LOAD_CONST" and isinstance(each.argval, str)}
    return keys


def _parts(value: Any, keys: set[str]) -> list[Reader]:
    """Readers for what an object holds under these keys, or for the numbers of a small array."""
    if isinstance(value, np.ndarray):
        return [value.tobytes] if value.size <= MAX_ARRAY else []
    if is_tensor(value) or (inspect.ismodule(value) and _is_ours(value.__name__)):
        return []
    held = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return [functools.partial(held.get, key, MISSING) for key in keys if key in held]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return MISSING


class Captured:
    """A tensor from outside. Its numbers are read at each call, so only its description must stay the same."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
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
