"""Reading a pickle as data. Python's own Unpickler is not used: a few bytes can make it crash, hang or fill memory.

This reader imports nothing and sets no attribute. A name stands only for what the caller's `find` returns for it.
"""

from __future__ import annotations

import argparse
import pickletools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from minigrad.checkpoint.reader import FormatError

_MAX_KEY_PARTS = 100  # Hashing a tuple visits all that it holds, and a few bytes can describe billions of parts.
_MAX_KEY_BITS = 128

_LITERALS = frozenset(
    [
        "BININT",
        "BININT1",
        "BININT2",
        "LONG1",
        "LONG4",
        "BINFLOAT",
        "BINUNICODE",
        "SHORT_BINUNICODE",
        "BINBYTES",
        "SHORT_BINBYTES",
    ]
)
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_CONTAINERS = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}


class Builder(NamedTuple):
    """A function of ours that a pickle may call."""

    build: Callable[..., Any]


def as_key(key: Any) -> Any:
    """`key`, if it is small enough to go into a dict or a set."""
    parts = [key]
    for part in parts:
        if isinstance(part, (tuple, frozenset)):
            parts.extend(part)
        if len(parts) > _MAX_KEY_PARTS or (isinstance(part, int) and part.bit_length() > _MAX_KEY_BITS):
            raise FormatError("a key of a dict or a set is too large")
    return key


def unpickle(data: bytes, find: Callable[[str], Any], resolve: Callable[[Any], Any]) -> Any:
    """The object in a pickle of protocol 2 or later. `resolve` gives the object for each persistent id."""
    machine = _Machine(find, resolve)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Damaged bytes may read as text with bad escapes.
            for opcode, argument, _ in pickletools.genops(data):
                machine.run(opcode.name, argument)
        (result,) = machine.stack
    except (ValueError, TypeError, IndexError, KeyError, OverflowError) as error:
        raise FormatError(f"its pickle is malformed: {type(error).__name__}") from None
    return result


class _Machine:
    """The stack machine that a pickle is a program for."""

    def __init__(self, find: Callable[[str], Any], resolve: Callable[[Any], Any]) -> None:
        self._find = find
        self._resolve = resolve
        self.stack: list[Any] = []
        self._below_marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def run(self, opcode: str, argument: Any) -> None:
        match opcode:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MARK":
                self._below_marks.append(self.stack)
                self.stack = []
            case "BINPUT" | "LONG_BINPUT":
                self._memo[argument] = self.stack[-1]
            case "MEMOIZE":
                self._memo[len(self._memo)] = self.stack[-1]
            case "APPEND" | "APPENDS":
                items = self._pop(1) if opcode == "APPEND" else self._pop_to_mark()
                list.extend(self.stack[-1], items)
            case "SETITEM" | "SETITEMS":
                items = self._pop(2) if opcode == "SETITEM" else self._pop_to_mark()
                if not isinstance(self.stack[-1], dict):
                    raise FormatError("its pickle sets items of something that is not a dict")
                for key, item in zip(items[::2], items[1::2], strict=True):
                    self.stack[-1][as_key(key)] = item
            case "ADDITEMS":
                items = self._pop_to_mark()
                set.update(self.stack[-1], map(as_key, items))
            case "BUILD":
                attributes = self.stack.pop()
                _set_attributes(self.stack[-1], attributes)
            case _:
                made = self._make(opcode, argument)
                self.stack.append(made)

    def _make(self, opcode: str, argument: Any) -> Any:
        if opcode in _LITERALS:
            return argument
        if opcode in _CONSTANTS:
            return _CONSTANTS[opcode]
        if opcode in _CONTAINERS:
            return _CONTAINERS[opcode]()
        match opcode:
            case "BINGET" | "LONG_BINGET":
                return self._memo[argument]
            case "TUPLE":
                return tuple(self._pop_to_mark())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._pop(int(opcode[-1])))
            case "FROZENSET":
                return frozenset(map(as_key, self._pop_to_mark()))
            case "GLOBAL":
                return self._find(argument.replace(" ", "."))
            case "STACK_GLOBAL":
                return self._find(".".join(self._pop(2)))
            case "BINPERSID":
                return self._resolve(self.stack.pop())
            case "REDUCE" | "NEWOBJ":
                builder, arguments = self._pop(2)
                if not isinstance(builder, Builder) or not isinstance(arguments, tuple):
                    raise FormatError("its pickle calls something that is not a function")
                return builder.build(*arguments)
        raise FormatError(f"its pickle has the instruction {opcode}, which torch.save does not write")

    def _pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _pop_to_mark(self) -> list[Any]:
        items, self.stack = self.stack, self._below_marks.pop()
        return items


def _set_attributes(target: Any, attributes: Any) -> None:
    if isinstance(target, argparse.Namespace) and type(attributes) is dict and all(type(x) is str for x in attributes):
        target.__dict__ = attributes
    elif not isinstance(target, dict):  # A state dict has the versions of PyTorch's layers there, which we do not need.
        raise FormatError(f"its pickle sets attributes of a {type(target).__name__}")
