"""Noting which attributes of modules, optimizers and schedulers a function reads while it is captured.

A `__getattribute__` would slow every call of every layer, so these classes have one only during a capture.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from minigrad.core.state import lock, state
from minigrad.graph.trace import KEYS, Entries, Trace
from minigrad.nn.module import Module, is_followed
from minigrad.optim import Optimizer
from minigrad.optim.lr_scheduler import LRScheduler

Watcher = Callable[[Trace, Any, Entries, str], None]  # It gets an object, its attributes, and the name that is read.


def _watch_module(trace: Trace, module: Module, attributes: Entries, name: str) -> None:
    """The mode, hooks, tensors and children of a module follow. Its other attributes are frozen."""
    if not attributes:  # The function is making it, as in `nn.ReLU()(x)`.
        trace.ignore(attributes)
    elif name == "__dict__":  # That is how a module finds its parameters and children.
        for key in KEYS, *[key for key, value in attributes.items() if is_followed(key, value)]:
            trace.watch(attributes, key)
    elif name in attributes:
        if is_followed(name, attributes[name]):
            trace.watch(attributes, name)
    elif not hasattr(type(module), name):  # As in `hasattr(self, "cache")`.
        trace.watch(attributes, name)


def _watch_everything(trace: Trace, owner: Any, attributes: Entries, name: str) -> None:
    if name in attributes:
        trace.watch(attributes, name)


def _getattribute(watcher: Watcher) -> Callable[[Any, str], Any]:
    def getattribute(self: Any, name: str) -> Any:
        if state.trace is not None:
            watcher(state.trace, self, object.__getattribute__(self, "__dict__"), name)
        return object.__getattribute__(self, name)

    return getattribute


_WATCHERS: dict[Any, Watcher] = {Module: _watch_module, Optimizer: _watch_everything, LRScheduler: _watch_everything}
_captures = 0  # How many threads are in one.


@contextlib.contextmanager
def watching_attributes() -> Iterator[None]:
    """In this block, a thread's trace hears of the attributes that the thread reads."""
    global _captures
    with lock:
        _captures += 1
        for cls, watcher in _WATCHERS.items():
            cls.__getattribute__ = _getattribute(watcher)
    try:
        yield
    finally:
        with lock:
            _captures -= 1
            if not _captures:
                for cls in _WATCHERS:
                    del cls.__getattribute__
