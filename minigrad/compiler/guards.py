"""Guard: where a replay finds its tensors, and whether everything is still as it was at the capture."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from minigrad.compiler.trees import same
from minigrad.graph.trace import KEYS, MISSING, Mapping, Trace, look_up
from minigrad.tape.base import TensorBase, is_tensor
from minigrad.tensor import Tensor


def _signature(states: Sequence[tuple[Any, dict[str, Any]] | None]) -> list[Any]:
    """All that a plan assumes about some tensors, each given with its attributes: also which of them alias."""
    first: dict[int, int] = {}
    described: list[Any] = []
    for position, state in enumerate(states):
        if state is None:
            described.append(None)
            continue
        tensor, attributes = state
        cell, node = attributes["_cell"], attributes.get("_node")
        data = cell.data
        history = node and (bool(node.parents), tuple(node.hooks or ()))
        aliases = first.setdefault(id(cell), position), first.setdefault(id(tensor), position)
        described.append((attributes["_layout"], data.dtype, data.size, data.device, history, aliases))
    return described


def _fetcher(mapping: Mapping, key: Any) -> Callable[[], Any]:
    """`look_up`, without its Python where that can be: a replay makes hundreds."""
    if isinstance(mapping, dict) and key is not KEYS:
        return functools.partial(dict.get, mapping, key, MISSING)
    return functools.partial(look_up, mapping, key)


class Guard:
    """Made at the end of a capture.

    A replay's sources are, in order: the arguments; what is now in each place that the function rebinds; the
    tensors that it reached in any other way, which are always the same ones; and the `grad` of some of those.
    """

    def __init__(self, trace: Trace, arguments: list[Tensor]) -> None:
        watched = [(mapping, key, before) for (_, key), (mapping, before) in trace.watched.items()]
        changed = [
            (m, key, before) for m, key, before in watched if key is not KEYS and not same(before, look_up(m, key))
        ]
        self._writes = [(mapping, key, look_up(mapping, key)) for mapping, key, _ in changed]
        self._rebound = [(mapping, key) for mapping, key, before in changed if is_tensor(before)]
        rebound = {(id(mapping), key) for mapping, key in self._rebound}
        self._values = [(_fetcher(m, key), before) for m, key, before in watched if (id(m), key) not in rebound]

        def before(tensor: TensorBase) -> dict[str, Any]:
            return trace.sources[id(tensor)][1] if id(tensor) in trace.sources else vars(tensor)

        found = [*arguments, *(before for _, _, before in changed if is_tensor(before))]
        grads = [before(owner).get("_grad") for owner in trace.grad_owners.values()]
        # A tensor that is also held by name elsewhere stays fixed, so that another one in its place is noticed.
        held = [before for _, before in self._values]
        named = {id(item) for thing in held for item in (thing if isinstance(thing, (list, tuple)) else [thing])}
        movable = {*map(id, found), *(id(grad) for grad in grads if id(grad) not in trace.grad_owners)} - named
        self._fixed = [tensor for tensor, _ in trace.sources.values() if id(tensor) not in movable]
        positions = {id(tensor): position for position, tensor in enumerate([*found, *self._fixed])}
        self._owners = [positions[owner] for owner in trace.grad_owners]

        self._captured = [None if x is None else (x, before(x)) for x in (*found, *self._fixed, *grads)]
        self._signature = _signature(self._captured)

    def hand_over(self) -> tuple[dict[int, Any], list[Any]]:
        """The captured sources by position, and the places that were written. The guard lets go of both."""
        sources = {position: source for position, source in enumerate(self._captured) if source}
        writes, self._writes, self._captured = self._writes, [], []
        return sources, writes

    def sources(self, arguments: list[Tensor]) -> list[Any] | None:
        """The sources for a replay with these arguments, or None if the capture does not hold for it."""
        for fetch, before in self._values:
            if (now := fetch()) is not before and not same(now, before):
                return None
        found: list[Any] = arguments + [look_up(mapping, key) for mapping, key in self._rebound]
        if not all(map(is_tensor, found)):
            return None
        found += self._fixed
        found += [found[position]._grad for position in self._owners]
        return found if _signature([None if x is None else (x, vars(x)) for x in found]) == self._signature else None
