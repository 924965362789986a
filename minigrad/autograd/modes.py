"""Turning recording on and off. Each mode belongs to its thread, and is a context manager and a decorator."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, cast, overload

from minigrad.core.state import Function, Override, state


class _Mode(Override):
    def __call__(self, function: Function) -> Function:
        """Apply the mode during each call of `function`, or each step of it if it is a generator."""
        within = super().__call__
        if not inspect.isgeneratorfunction(function):
            return within(function)

        @functools.wraps(function)
        def stepped(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            send, sent = within(function(*args, **kwargs).send), None
            try:
                while True:
                    sent = yield send(sent)
            except StopIteration as end:
                return end.value

        return cast(Function, stepped)


@overload
def no_grad() -> Override: ...
@overload
def no_grad(function: Function) -> Function: ...
def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record nothing."""
    return _Mode(grad_enabled=False) if function is None else no_grad()(function)


@overload
def enable_grad() -> Override: ...
@overload
def enable_grad(function: Function) -> Function: ...
def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record, even inside `no_grad`."""
    return _Mode(grad_enabled=True) if function is None else enable_grad()(function)


def inference_mode(mode: bool | Callable[..., Any] = True) -> Any:
    """The same as `no_grad`; with False, as `enable_grad`."""
    return no_grad(mode) if callable(mode) else _Mode(grad_enabled=not mode)


class set_grad_enabled(_Mode):  # noqa: N801
    """Turn recording on or off: from now on, or for a block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__(grad_enabled=bool(mode))
        self._before, state.grad_enabled = state.grad_enabled, bool(mode)

    def __enter__(self) -> None:
        state.grad_enabled = self._before
        super().__enter__()

    def __call__(self, function: Function) -> Function:
        """Apply the mode only during each call of `function`."""
        state.grad_enabled = self._before
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """Whether this thread records."""
    return state.grad_enabled
