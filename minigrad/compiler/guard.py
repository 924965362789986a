"""Guard: where a replay finds its tensors, and whether minigrad's own state is still as it was at the capture."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

from minigrad.compiler.trees import same
from minigrad.graph.trace import KEYS, MISSING, Touched, Trace, Watch, look_up
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor


class Guard:
    """The tensors that a replay runs on are its sources. In order, they are:

    1. the arguments;
    2. what is now in each attribute that the function rebinds, such as a running average;
    3. the tensors that it reached in any other way, which are always the same ones;
    4. the `grad` of some of those, or None.

    `lasting` has the ids of the tensors that the previous capture used.
    """

    def __init__(self, trace: Trace, arguments: list[Tensor], lasting: Container[int]) -> None:
        rebound = [watch for watch in trace.changed_entries() if is_tensor(watch.before)]
        unmoved = [watch for watch in trace.watches.values() if not any(watch is other for other in rebound)]
        self._rebound = [(watch.entries, watch.key) for watch in rebound]
        self._entries = [watch for watch in unmoved if watch.key is not KEYS]
        self._key_sets = [watch for watch in unmoved if watch.key is KEYS]

        found = [*arguments, *(watch.before for watch in rebound)]
        grads = [trace.before(owner).get("_grad") for owner in trace.grads_read.values()]
        # A tensor that the function may also reach by name stays fixed, so that another in its place is noticed.
        movable = {id(tensor) for tensor in found if id(tensor) not in lasting}
        movable.update(id(grad) for grad in grads if id(grad) not in trace.grads_read)
        movable.difference_update(id(watch.before) for watch in unmoved)
        self._fixed = [tensor for tensor, _ in trace.touched.values() if id(tensor) not in movable]

        positions = {id(tensor): position for position, tensor in enumerate([*found, *self._fixed])}
        self._grad_owners = [positions[owner] for owner in trace.grads_read]
        sources = [*found, *self._fixed, *grads]
        self._captured = [None if source is None else Touched(source, trace.before(source)) for source in sources]
        self._specs = _specs_of(self._captured)

    def take_captured(self) -> list[Touched | None]:
        """The sources of the captured call. The guard lets go of them, so as not to keep a batch alive."""
        captured, self._captured = self._captured, []
        return captured

    def sources(self, arguments: list[Tensor]) -> list[Any] | None:
        """The sources for a replay with these arguments, or None if the capture does not hold for it."""
        if not (_entries_hold(self._entries) and _key_sets_hold(self._key_sets)):
            return None
        found: list[Any] = arguments + [look_up(entries, key) for entries, key in self._rebound]
        if not all(map(is_tensor, found)):
            return None
        found += self._fixed
        found += [found[position]._grad for position in self._grad_owners]
        for source in found:
            if source is not None and source._base is not None:
                source._history()  # Its base may have been written to.
        specs = _specs_of([None if source is None else (source, vars(source)) for source in found])
        return found if specs == self._specs else None


def _entries_hold(watches: list[Watch]) -> bool:
    for entries, key, before in watches:
        now = dict.get(entries, key, MISSING)
        if now is not before and not same(now, before):
            return False
    return True


def _key_sets_hold(watches: list[Watch]) -> bool:
    return all(same(tuple(entries), before) for entries, _, before in watches)


def _specs_of(sources: Sequence[tuple[Any, dict[str, Any]] | None]) -> list[Any]:
    """All that a recording assumes about some tensors, each given with its attributes."""
    first_seen: dict[int, int] = {}
    specs: list[Any] = []
    for position, source in enumerate(sources):
        if source is None:
            specs.append(None)
            continue
        tensor, attributes = source
        cell, edge = attributes["_cell"], attributes.get("_edge")
        data = cell.data
        history = None
        if edge is not None:
            node, output = edge
            hooks = tuple(node.hooks.get(output, ())) if node.hooks else ()
            history = bool(node.parents), hooks
        aliases = first_seen.setdefault(id(cell), position), first_seen.setdefault(id(tensor), position)
        specs.append((attributes["_layout"], data.shape, data.dtype, data.device, history, aliases))
    return specs
