"""Turning the tape on and off for the current thread. Each mode is both a context manager and a decorator."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, cast, overload

from minigrad.core.state import Function, Override, state


class _Mode(Override):
    def __call__(self, function: Function) -> Function:
        """Apply the mode during each call of `function`, or each step of it if it is a generator."""
        with_mode = super().__call__
        if not inspect.isgeneratorfunction(function):
            return with_mode(function)

        # The mode must not apply to the caller's code, which runs while the generator is paused at a yield.
        @functools.wraps(function)
        def stepped(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator = function(*args, **kwargs)
            resume = with_mode(generator.send)
            sent = None
            try:
                while True:
                    sent = yield resume(sent)
            except StopIteration as end:
                return end.value

        return cast(Function, stepped)


@overload
def no_grad() -> Override: ...
@overload
def no_grad(function: Function) -> Function: ...
def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record nothing on the tape, so that results do not require grad."""
    mode = _Mode(grad_enabled=False)
    return mode if function is None else mode(function)


@overload
def enable_grad() -> Override: ...
@overload
def enable_grad(function: Function) -> Function: ...
def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record on the tape, even inside `no_grad`."""
    mode = _Mode(grad_enabled=True)
    return mode if function is None else mode(function)


def inference_mode(mode: bool | Callable[..., Any] = True) -> Any:
    """The same as `no_grad`; with False, as `enable_grad`."""
    if callable(mode):  # Used as a decorator without parentheses.
        return no_grad(mode)
    return _Mode(grad_enabled=not mode)


class set_grad_enabled(_Mode):  # noqa: N801
    """Turn recording on or off: from now on, or for a block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__(grad_enabled=bool(mode))
        # A plain call takes effect at once. Use in a `with` or as a decorator undoes that first.
        self._before = state.grad_enabled
        state.grad_enabled = bool(mode)

    def __enter__(self) -> None:
        state.grad_enabled = self._before
        super().__enter__()

    def __call__(self, function: Function) -> Function:
        """Apply the mode only during each call of `function`."""
        state.grad_enabled = self._before
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """Whether this thread records on the tape."""
    return state.grad_enabled
