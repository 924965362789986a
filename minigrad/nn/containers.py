"""Lists and dicts of modules and of parameters. An entry is an attribute, named by its position or key."""

from __future__ import annotations

import itertools
import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Generic, TypeVar, overload

from typing_extensions import Self

from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor

Entry = TypeVar("Entry", Module, Parameter)


class _Container(Module, Generic[Entry]):
    """What lists and dicts have in common."""

    _kind: type[Entry]  # Module or Parameter.

    def _entries(self) -> dict[str, Entry]:
        return self._attributes(self._kind)

    def _as_entry(self, value: Any) -> Entry:
        """Check the type of a new entry. Where parameters are held, a plain tensor becomes one."""
        if self._kind is Parameter and is_tensor(value) and not isinstance(value, Parameter):
            value = Parameter(value)
        if not isinstance(value, self._kind):
            raise TypeError(f"{type(self).__name__}: each entry must be a {self._kind.__name__}, not {type(value)}")
        return value

    def __len__(self) -> int:
        return len(self._entries())

    def _child_reprs(self) -> list[str]:
        lines = []
        for name, parameter in self._own_parameters().items():
            size = "x".join(map(str, parameter.shape))
            lines.append(f"  ({name}): Parameter containing: [{parameter.dtype} of size {size}]")
        return lines + super()._child_reprs()


class _List(_Container[Entry]):
    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries().values())

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            named_entries = list(self._entries().items())
            return self._from_slice(dict(named_entries[index]))
        return getattr(self, self._name_at(index))

    def __setitem__(self, index: int, value: Entry) -> None:
        setattr(self, self._name_at(index), self._as_entry(value))

    def __delitem__(self, index: int | slice) -> None:
        entries = list(self)
        del entries[index]
        self._renumber(entries)

    def __iadd__(self, values: Iterable[Entry]) -> Self:
        return self.extend(values)

    def __add__(self, other: Iterable[Entry]) -> Self:
        return type(self)().extend(self).extend(other)

    def append(self, value: Any) -> Self:
        """Add an entry at the end."""
        number = len(self)
        while str(number) in vars(self):  # A slice of a Sequential keeps its names, so this one may be taken.
            number += 1
        self._register(str(number), self._as_entry(value), self._kind)
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        """Add entries at the end."""
        for value in list(values):  # A copy, in case `values` is reading from this list.
            self.append(value)
        return self

    def insert(self, index: int, value: Entry) -> Self:
        """Add an entry before a position."""
        entries = list(self)
        entries.insert(index, self._as_entry(value))
        self._renumber(entries)
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove the entry at a position, and return it."""
        entry = self[key]
        del self[key]
        return entry

    def _name_at(self, index: int) -> str:
        names = list(self._entries())
        if not -len(names) <= operator.index(index) < len(names):
            raise IndexError(f"{type(self).__name__}: index {index} is out of range for {len(names)} entries")
        return names[index]

    def _from_slice(self, entries: dict[str, Entry]) -> Self:
        """A new list of these entries, numbered from 0."""
        return type(self)().extend(entries.values())

    def _renumber(self, entries: list[Entry]) -> None:
        for name in self._entries():
            delattr(self, name)
        self.extend(entries)


class _Dict(_Container[Entry]):
    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __contains__(self, key: str) -> bool:
        return key in self._entries()

    def __getitem__(self, key: str) -> Any:
        return self._entries()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._register(key, self._as_entry(value), self._kind)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def keys(self) -> KeysView[str]:
        """The keys, in the order in which they were added."""
        return self._entries().keys()

    def values(self) -> ValuesView[Entry]:
        """The entries."""
        return self._entries().values()

    def items(self) -> ItemsView[str, Entry]:
        """The keys with their entries."""
        return self._entries().items()

    def update(self, entries: Mapping[str, Any] | Iterable[Any]) -> None:
        """Add or replace entries, from a dict or from pairs."""
        for key, value in dict(entries).items():
            self[key] = value

    def pop(self, key: str) -> Any:
        """Remove an entry, and return it."""
        entry = self[key]
        delattr(self, key)
        return entry

    def clear(self) -> None:
        """Remove all entries."""
        for key in self:
            del self[key]


class Sequential(_List[Module]):
    """Modules that are called in turn, each with the output of the one before. To name them, pass one dict."""

    _kind = Module

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def forward(self, input: Any) -> Tensor | Any:
        """Pass the input through every module."""
        for module in self:
            input = module(input)
        return input

    def _from_slice(self, entries: dict[str, Module]) -> Self:
        """The modules keep their names, as in PyTorch."""
        return type(self)(entries)


class ModuleList(_List[Module]):
    """A list of submodules. Unlike those in a plain list, they are seen by `parameters()`, `to()` and the like."""

    _kind = Module

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def _entries(self) -> dict[str, Module]:
        """An entry may be None, in the place of a layer that is left out."""
        if not vars(self).get("_vacant"):
            return super()._entries()
        return {name: entry for name, entry in vars(self).items() if self._kind_of(name) is Module}

    def _as_entry(self, value: Any) -> Any:
        return None if value is None else super()._as_entry(value)

    def _child_reprs(self) -> list[str]:
        """Neighbours that print alike share a line, such as `(0-2): 3 x ReLU()`."""
        lines = []
        first = 0
        for text, repeats in itertools.groupby(map(repr, self)):
            count = len(list(repeats))
            if count == 1:
                lines.append(f"({first}): {text}")
            else:
                lines.append(f"({first}-{first + count - 1}): {count} x {text}")
            first += count
        return lines


class ModuleDict(_Dict[Module]):
    """A dict of submodules. Unlike those in a plain dict, they are seen by `parameters()`, `to()` and the like."""

    _kind = Module

    def __init__(self, modules: Mapping[str, Module] | Iterable[Any] | None = None) -> None:
        super().__init__()
        self.update(() if modules is None else modules)


class ParameterList(_List[Parameter]):
    """A list of parameters. A plain tensor that is added becomes one."""

    _kind = Parameter

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)


class ParameterDict(_Dict[Parameter]):
    """A dict of parameters. A plain tensor that is added becomes one."""

    _kind = Parameter

    def __init__(self, parameters: Mapping[str, Any] | Iterable[Any] | None = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def update(self, entries: Mapping[str, Any] | Iterable[Any]) -> None:
        """Add or replace entries. Those of a plain dict are added in the order of their keys, as in PyTorch."""
        super().update(sorted(entries.items()) if type(entries) is dict else entries)

    def get(self, key: str, default: Any = None) -> Any:
        """The entry for `key`, or `default`."""
        return self._entries().get(key, default)
