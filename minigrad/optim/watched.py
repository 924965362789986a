"""The dicts of an optimizer. A replayed step is captured again when an entry that it read has changed.

The learning rate and the step count change all the time, so optimizers read those only inside `live_numbers`.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any

from minigrad.core.state import state
from minigrad.core.value import CaptureError, Value
from minigrad.graph.trace import KEYS, live, watch
from minigrad.tape.base import is_tensor

_COMPUTED_RATE = "it computes the learning rate in a tensor: set the rate outside, or leave out replay=True"


class Watched(dict[Any, Any]):
    """A trace watches the entries that are read or written outside a `live` function."""

    def __getitem__(self, key: Hashable) -> Any:
        if state.trace is not None:
            state.trace.watch(self, key)
        return dict.__getitem__(self, key)

    def get(self, key: Hashable, default: Any = None) -> Any:
        """The entry for `key`, or `default`."""
        if state.trace is not None:
            state.trace.watch(self, key)
        return dict.get(self, key, default)

    def __setitem__(self, key: Hashable, value: Any) -> None:
        if state.trace is None:
            dict.__setitem__(self, key, value)
        elif key != "lr":
            state.trace.watch(self, key)
            dict.__setitem__(self, key, value)
        elif is_tensor(value):
            raise CaptureError(_COMPUTED_RATE)
        else:  # A replay must set the rate at the same point, between the steps that read it.
            live(functools.partial(self._set_rate, value), self, statement=f"lr = {value}")

    def _set_rate(self, rate: Any) -> list[Value]:
        self["lr"] = rate
        return []

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Set several entries."""
        for key, value in dict(*args, **kwargs).items():
            self[key] = value

    def __contains__(self, key: object) -> bool:
        watch(self, KEYS)
        return dict.__contains__(self, key)

    def __len__(self) -> int:
        watch(self, KEYS)
        return dict.__len__(self)


def refuse_computed_rate(group: dict[str, Any]) -> None:
    """A rate in a tensor is read before a replay's kernels run, so it would miss what those write to it."""
    rate = dict.get(group, "lr")
    if state.trace is not None and is_tensor(rate) and state.trace.has_written(rate):
        raise CaptureError(_COMPUTED_RATE)
