"""The tensors that a replayed function gets in place of its arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from minigrad.compiler.recording import Slots
from minigrad.compiler.trees import map_tensors, outline, same, tensors_in
from minigrad.core.layout import Layout
from minigrad.core.value import Data, Value, from_array
from minigrad.graph.trace import prevent_replay
from minigrad.tape.base import Cell, wrap
from minigrad.tape.node import set_grad_owner
from minigrad.tensor import Tensor


class OverlapError(Exception):
    """A function could tell the copy that it was given from the slice itself."""


class _Pair(NamedTuple):
    """An argument and its proxy, with what the proxy was before the call."""

    argument: Tensor
    proxy: Tensor
    is_copy: bool
    cell: Cell
    layout: Layout
    data: Data

    def hand_back(self) -> None:
        """Do to the argument what the call did to the proxy."""
        argument, proxy = self.argument, self.proxy
        changes_history_of_base = argument._base is not None and not proxy.is_leaf
        needs_copy_back = self.is_copy or changes_history_of_base
        if self.cell.data is not self.data and needs_copy_back:
            argument.copy_(wrap(Value(self.cell.data, self.layout), None if proxy.is_leaf else proxy._edge))
        if proxy._cell is not self.cell or proxy._layout != self.layout:
            argument.data = proxy
        if proxy._leaf is not None:  # The function set requires_grad.
            argument._base, argument._edge, argument._leaf = None, proxy._edge, proxy._leaf
            set_grad_owner(proxy._leaf, argument)
        elif proxy._edge is not None and not needs_copy_back:  # It wrote a result that requires grad.
            argument._edge = proxy._edge
        argument._grad = proxy._grad


class Proxies:
    """A proxy lets a trace tell an argument from the same tensor reached by name.

    The proxy of a slice is a copy, so that every batch of a dataset looks the same.
    """

    def __init__(self, arguments: Sequence[Tensor]) -> None:
        self._pairs: dict[int, _Pair] = {}
        for argument in arguments:
            if id(argument) not in self._pairs:
                proxy = _proxy(argument)
                cell = proxy._cell
                is_copy = cell is not argument._cell
                self._pairs[id(argument)] = _Pair(argument, proxy, is_copy, cell, proxy._layout, cell.data)
        self.tensors = [self._proxy_of(argument) for argument in arguments]
        self._copies = [pair for pair in self._pairs.values() if pair.is_copy]
        self.has_copies = bool(self._copies)

    def _proxy_of(self, argument: Tensor) -> Tensor:
        return self._pairs[id(argument)].proxy

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call `function` on the proxies, under a trace."""
        given = dict(enumerate(args)) | kwargs
        rebuilt = {key: map_tensors(self._proxy_of, tree) for key, tree in given.items() if tensors_in(tree)}
        passed = given | rebuilt
        others = [tree for key, tree in given.items() if key not in rebuilt]
        others_before = outline(others, [])
        tensors_before: list[Tensor] = []
        outline_before = outline(rebuilt, tensors_before)
        for proxy in self.tensors:
            proxy._touch()

        result = function(*[passed[position] for position in range(len(args))], **{key: passed[key] for key in kwargs})

        tensors_after: list[Tensor] = []
        if outline(rebuilt, tensors_after) != outline_before or not same(tuple(tensors_after), tuple(tensors_before)):
            raise RuntimeError(
                "compile: the function changed a list, dict or dataclass of tensors that it was given, "
                "which a replay cannot repeat: return the new one, or leave out replay=True"
            )
        if outline(others, []) != others_before:
            prevent_replay("it changes a list, dict or dataclass that it was given: return a new one")
        return result

    def refuse_overlap(self, cells: Sequence[Cell | None], slots: Slots) -> None:
        """Raise if a copy would miss a write or hide one, now or later. `cells` are those of the call's sources."""
        written = {cells[position] for position in slots.cells_written}
        viewed = {cells[position] for position in slots.cells_viewed}
        originals = [pair.argument._cell for pair in self._copies]
        for pair, original in zip(self._copies, originals, strict=True):
            is_seen_otherwise = original in cells or originals.count(original) > 1
            # With gaps, `reshape` and `contiguous` would have made a copy, where on the proxy they make a view.
            is_unsafe_to_write = is_seen_otherwise or not pair.argument.is_contiguous()
            if original in written or (pair.cell in written and is_unsafe_to_write):
                raise OverlapError("it writes to a tensor of which an argument is a slice: clone() that argument")
            retains_grad = pair.proxy.grad_fn is not None and bool(pair.proxy.grad_fn.grad_owners)
            if pair.cell in viewed or retains_grad:
                raise OverlapError("it keeps a view or the grad of an argument that is a slice: clone() that argument")

    def hand_back(self, result: Any) -> Any:
        """Do to each argument what the call did to its proxy. In `result`, a proxy becomes its argument again."""
        arguments = {}
        for pair in self._pairs.values():
            if pair.proxy is not pair.argument:
                pair.hand_back()
                arguments[id(pair.proxy)] = pair.argument
        if arguments.keys().isdisjoint(map(id, tensors_in(result))):
            return result
        return map_tensors(lambda x: arguments.get(id(x), x), result)


def _proxy(argument: Tensor) -> Tensor:
    value = argument._value
    if argument.requires_grad or type(argument) is not Tensor:
        # An optimizer or the tape may know a leaf by its identity.
        return argument if value.is_whole or argument.is_leaf else argument.clone()
    if value.is_whole:
        proxy = argument.detach()
    elif value.data.host is not None and value.data.remote is None:
        proxy = wrap(from_array(argument.numpy(), value.data.device))
    else:
        proxy = argument.clone()
    vars(proxy).update(argument._attributes(), _grad=argument._grad)
    return proxy
