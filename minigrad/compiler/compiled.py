"""`compile`: run a function's Python as it is, and defer and fuse its kernels."""

from __future__ import annotations

import copyreg
import functools
import types
from collections.abc import Callable
from typing import Any, TypeVar, overload

from minigrad.compiler.checking import CheckedQueue
from minigrad.compiler.replay import Replayer
from minigrad.compiler.results import detach_spent
from minigrad.core.state import clock
from minigrad.core.tracebacks import shorten
from minigrad.graph.plan import Plan, joined
from minigrad.graph.queue import Queue, can_defer, deferring
from minigrad.nn import Module

AnyModule = TypeVar("AnyModule", bound=Module)


class Compiled:
    """A compiled function. `plan` holds the kernels of its latest call."""

    def __init__(self, function: Callable[..., Any], check: bool, replay: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self.plan: Plan | None = None
        self._function = function
        self._check = check
        self._replayer = Replayer(function, check, self._run_python) if replay else None
        self._plans: list[Plan] | None = None  # Those that `plan` shows.

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._function, self._check, self._replayer is not None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function. Inside another compiled function, its kernels join that one's."""
        try:
            if not can_defer():
                return self._function(*args, **kwargs)
            result, plans = self._run_python(args, kwargs) if self._replayer is None else self._replayer(args, kwargs)
            if plans != self._plans:
                self.plan, self._plans = joined(plans), plans
            return result
        except Exception as error:
            shorten(error)
            raise

    def _run_python(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, list[Plan]]:
        def work() -> Any:
            start = next(clock)
            result = self._function(*args, **kwargs)
            detach_spent(result, start)  # Before the flush, so that what only its tape holds is never stored.
            return result

        queue = CheckedQueue() if self._check else Queue()
        return deferring(queue, work), queue.plans


def _compiled_module(module: AnyModule, check: bool, replay: bool) -> AnyModule:
    """The same module, sharing all its attributes, as an instance of a subclass whose call is compiled."""
    base = type(module)
    call = Compiled(base.__call__, check, replay)

    def reduce_to_plain_module(self: Module, protocol: int) -> tuple[Any, ...]:
        return copyreg._reconstructor, (base, object, None), vars(self)  # type: ignore[attr-defined]

    members = {"__call__": call, "plan": property(lambda _: call.plan), "__reduce_ex__": reduce_to_plain_module}
    compiled: AnyModule = object.__new__(type(base.__name__, (base,), members))
    object.__setattr__(compiled, "__dict__", vars(module))
    return compiled


@overload
def compile(  # type: ignore[overload-overlap]
    function: AnyModule, *, check: bool = False, replay: bool = False
) -> AnyModule: ...
@overload
def compile(function: Callable[..., Any], *, check: bool = False, replay: bool = False) -> Compiled: ...
@overload
def compile(*, check: bool = False, replay: bool = False) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(function: Any = None, *, check: bool = False, replay: bool = False) -> Any:
    """Fuse the kernels of a function or a Module, backward pass and optimizer included. Its Python runs as ever.

    With `replay`, most calls skip the Python: tensors and minigrad's own state follow, and all other Python is frozen.
    With `check`, every call is compared with unfused kernels and fresh Python, and a difference raises RuntimeError.
    """
    if function is None:
        return functools.partial(compile, check=check, replay=replay)
    if not callable(function):
        raise TypeError(f"compile: expected a function or a Module, got {type(function).__name__}")
    if isinstance(function, Module):
        return _compiled_module(function, check, replay)
    return Compiled(function, check, replay)
