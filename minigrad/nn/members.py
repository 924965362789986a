"""A module's `_modules`, `_parameters` and `_buffers`. They are private in PyTorch, but many scripts use them."""

from __future__ import annotations

from collections.abc import Callable, ItemsView, Iterator, KeysView, MutableMapping, ValuesView
from typing import Any


class _View(MutableMapping[str, Any]):
    def __init__(self, module: Any, members: Members) -> None:
        self._module = module
        self._members = members

    def __getitem__(self, name: str) -> Any:
        return self._members.find(self._module)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._members.add(self._module, name, value)

    def __delitem__(self, name: str) -> None:
        self[name]  # Raises KeyError for an attribute of another kind.
        delattr(self._module, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members.find(self._module))

    def __len__(self) -> int:
        return len(self._members.find(self._module))

    # The views of a real dict can be reversed.

    def keys(self) -> KeysView[str]:
        return self._members.find(self._module).keys()

    def values(self) -> ValuesView[Any]:
        return self._members.find(self._module).values()

    def items(self) -> ItemsView[str, Any]:
        return self._members.find(self._module).items()

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._members.find(self._module))

    def __repr__(self) -> str:
        return repr(dict(self))


class Members:
    """Gives a module's attributes of one kind as a dict. Unlike a property, it lets a module use the name itself."""

    def __init__(self, find: Callable[[Any], dict[str, Any]], add: Callable[[Any, str, Any], None]) -> None:
        self.find = find
        self.add = add

    def __get__(self, module: Any, owner: type | None = None) -> Any:
        return self if module is None else _View(module, self)
