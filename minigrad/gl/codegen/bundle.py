"""Bundle: groups that do not depend on each other, and run as one. Most often it holds just one group."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from minigrad.core.op import Attrs
from minigrad.core.value import Value
from minigrad.gl.codegen.group import Group
from minigrad.gl.codegen.key import GetLimits, group_key, variant_key
from minigrad.gl.codegen.limits import Limits


class Bundle:
    """A run gets the inputs of all its groups in one list, and the attributes of all their calls in another."""

    def __init__(self, groups: list[Group]) -> None:
        self.groups = groups
        self._places: list[tuple[Group, slice, slice]] = []  # Each group, and its parts of those two lists.
        inputs = calls = slice(0, 0)
        for group in groups:
            inputs = slice(inputs.stop, inputs.stop + len(group.inputs))
            calls = slice(calls.stop, calls.stop + len(group.calls))
            self._places.append((group, inputs, calls))

    @property
    def name(self) -> str:
        """The names of its groups."""
        return ", ".join(group.name for group in self.groups)

    def at(self, inputs: Sequence[Value], attrs: Sequence[Attrs]) -> Bundle:
        """`Group.at`, for each group."""
        return Bundle([group.at(inputs[own_inputs], attrs[own_calls]) for group, own_inputs, own_calls in self._places])

    def generalized(self, limits: Limits) -> Bundle:
        """`Group.generalized`, for each group."""
        return Bundle([group.generalized(limits, inputs.start, calls.start) for group, inputs, calls in self._places])

    def key(self, settings: Hashable, get_limits: GetLimits) -> Hashable:
        """What it is cached under. A bundle of one has the key of its group, which an eager call may share."""
        keys = tuple(group_key(group, settings, get_limits) for group in self.groups)
        return keys[0] if len(keys) == 1 else keys

    def variant_key(self, get_limits: GetLimits) -> Callable[[Sequence[Value], Sequence[Attrs]], Hashable] | None:
        """`variant_key`, for all groups at once."""
        functions = [(variant_key(group, get_limits), inputs, calls) for group, inputs, calls in self._places]
        varying = [(function, inputs, calls) for function, inputs, calls in functions if function is not None]
        if not varying:
            return None
        if len(self.groups) == 1:
            return varying[0][0]
        return lambda inputs, attrs: tuple([function(inputs[own], attrs[calls]) for function, own, calls in varying])
