"""Template: what a captured call left behind (its result, gradients and attributes), to be made again on new data."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from minigrad.compiler.copier import Copier, Source, UnrepeatableError
from minigrad.compiler.trees import is_plain, leaves
from minigrad.core.value import Data
from minigrad.graph.trace import KEYS, MISSING, Touched, Trace, look_up, put
from minigrad.tape.base import Cell, is_tensor, new_tensor
from minigrad.tape.node import Node
from minigrad.tensor import Tensor


class Template:
    """Copies of all that, on the placeholders that `convert` gives. It keeps nothing of the captured call alive."""

    def __init__(
        self, trace: Trace, captured: Sequence[Touched | None], result: Any, convert: Callable[[Data], Data]
    ) -> None:
        sources = {position: source for position, source in enumerate(captured) if source is not None}
        _refuse_unrepeatable(trace, sources.values(), result)
        stand_ins = {position: _stand_in(source) for position, source in sources.items()}
        originals = [Source(x, before["_cell"], x._edge) for x, before in sources.values()]
        copier = Copier(convert, zip(originals, stand_ins.values(), strict=True), trace.start)

        self.result = copier.tree(result)
        self._entries = [(w.entries, w.key, copier.tree(look_up(w.entries, w.key))) for w in trace.changed_entries()]
        self._requires_grad: dict[int, bool] = {}
        self._attributes: list[tuple[int, str, Tensor | None]] = []
        for position, (x, before) in sources.items():
            if x._edge is not before.get("_edge"):
                self._requires_grad[position] = x.requires_grad
            if x._cell is not before["_cell"] or x._layout != before["_layout"]:
                self._attributes.append((position, "data", copier.tensor(new_tensor(x._cell, x._layout))))
            if x._grad is not before.get("_grad") or id(x) in trace.grads_set:
                self._attributes.append((position, "_grad", copier.tensor(x._grad)))
        # Most templates mention no source, and a replay need map only those that they do.
        self._stand_ins = {position: source for position, source in stand_ins.items() if copier.has_used(source)}

    def position_of(self, cell: Cell) -> int:
        """Which source a cell of `result` stands for."""
        return next(position for position, stand_in in self._stand_ins.items() if stand_in.cell is cell)

    def apply(self, sources: list[Any], results: dict[Data, Data]) -> Any:
        """Do to `sources` and to the watched entries what the call did, and return what it returned."""
        for position, wanted in self._requires_grad.items():  # First, because the tape may lead to them.
            if wanted:
                sources[position].requires_grad = True
            else:
                sources[position].detach_()
        pairs = []
        for position, stand_in in self._stand_ins.items():
            x = sources[position]
            pairs.append((stand_in, Source(x, x._cell, x._edge)))
        copier = Copier(results.__getitem__, pairs, start=-1)
        for position, name, value in self._attributes:
            setattr(sources[position], name, copier.tensor(value))
        for entries, key, value in self._entries:
            put(entries, key, copier.tree(value))
        return copier.tree(self.result)


def _stand_in(source: Touched) -> Source:
    cell = Cell(source.before["_cell"].data.placeholder())
    edge = None if source.tensor._edge is None else (Node([]), 0)
    return Source(new_tensor(cell, source.before["_layout"]), cell, edge)


def _refuse_unrepeatable(trace: Trace, sources: Iterable[Touched], result: Any) -> None:
    if any(x._edge is not before.get("_edge") and not x.is_leaf for x, before in sources):
        raise UnrepeatableError("it writes a result that requires grad into a tensor from outside")
    if not all(is_tensor(leaf) or is_plain(leaf) for leaf in leaves(result)):
        raise UnrepeatableError("it returns an object that a replay cannot make: return tensors in a tuple or a dict")
    for entries, key, _ in trace.changed_entries():
        value = look_up(entries, key)
        if key is KEYS or not (value is MISSING or is_tensor(value) or is_plain(value)):
            raise UnrepeatableError("it makes an optimizer, or stores new objects in a module or an optimizer")
