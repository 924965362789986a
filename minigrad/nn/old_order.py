"""The order in which release 0.1.0 listed parameters, and in which its optimizers saved their state.

There, a layer or a parameter that replaced a None took the place of that None. Now it comes last, as in PyTorch.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from minigrad.nn.module import Module
    from minigrad.tensor import Tensor

# The modules in which an attribute has moved, by id. Each has its names in their old order, in `_old_order`.
_reordered: weakref.WeakValueDictionary[int, Module] = weakref.WeakValueDictionary()


def move_to_end(module: Module, name: str) -> None:
    """Make an attribute the last of a module, and remember where it was."""
    attributes = vars(module)
    if name != next(reversed(attributes)):
        attributes["_old_order"] = _old_names(module)
        attributes[name] = attributes.pop(name)
        _reordered[id(module)] = module


def in_old_order(params: Sequence[Tensor]) -> list[Tensor]:
    """A list of parameters as it would have been, as far as it follows the `parameters()` of some module."""
    result = list(params)
    for module in list(_reordered.values()):
        own = set(module.parameters()).intersection(params)
        listed = [id(param) for param in params if param in own]
        if listed == [id(param) for param in module.parameters() if param in own]:
            old = (param for param in dict.fromkeys(_old_parameters(module, set())) if param in own)
            result = [next(old) if param in own else param for param in result]
    return result


def _old_names(module: Module) -> list[str]:
    return list(dict.fromkeys([*vars(module).get("_old_order", ()), *vars(module)]))


def _old_parameters(module: Module, seen: set[Module]) -> Iterator[Tensor]:
    seen.add(module)
    names = _old_names(module)
    parameters, children = dict(module.named_parameters(recurse=False)), dict(module.named_children())
    yield from (parameters[name] for name in names if name in parameters)
    for name in names:
        if name in children and children[name] not in seen:
            yield from _old_parameters(children[name], seen)
