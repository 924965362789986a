"""`compile`: run a function's Python as it is, and defer and fuse its kernels."""

from __future__ import annotations

import copyreg
import functools
import types
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypedDict, TypeVar, overload

from typing_extensions import Self, Unpack

from minigrad.compiler.checking import CheckedQueue
from minigrad.compiler.replay import Replayer
from minigrad.compiler.results import detach_spent
from minigrad.core.state import clock
from minigrad.core.tracebacks import shorten
from minigrad.graph.plan import Plan, joined
from minigrad.graph.queue import Queue, can_defer, deferring
from minigrad.nn import Module

AnyModule = TypeVar("AnyModule", bound=Module)
Inputs = ParamSpec("Inputs")
Rest = ParamSpec("Rest")
Output = TypeVar("Output")


class Compiled(Generic[Inputs, Output]):
    """A compiled function. `plan` holds the kernels of its latest call, and is None before the first."""

    __name__: str

    def __init__(self, function: Callable[Inputs, Output], check: bool, replay: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self.plan: Plan | Any = None  # Any stands for None, so that a checker demands no test for it.
        self._function = function
        self._check = check
        self._replayer = Replayer(function, check, self._run_python) if replay else None
        self._plans: list[Plan] | None = None  # Those that `plan` shows.

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Compiled[Concatenate[Any, Rest], Output], instance: object, owner: type | None = None
    ) -> Compiled[Rest, Output]: ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._function, self._check, self._replayer is not None)

    def __call__(self, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Output:
        """Call the function. Inside another compiled function, its kernels join that one's."""
        try:
            if not can_defer():
                return self._function(*args, **kwargs)
            result: Output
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
    plain_call: Callable[..., Any] = base.__call__
    call = Compiled(plain_call, check, replay)

    def reduce_to_plain_module(self: Module, protocol: int) -> tuple[Any, ...]:
        return copyreg._reconstructor, (base, object, None), vars(self)  # type: ignore[attr-defined]

    members = {"__call__": call, "plan": property(lambda _: call.plan), "__reduce_ex__": reduce_to_plain_module}
    compiled: AnyModule = object.__new__(type(base.__name__, (base,), members))
    object.__setattr__(compiled, "__dict__", vars(module))
    return compiled


class Hints(TypedDict, total=False):
    """The options of `torch.compile`."""

    backend: str
    disable: bool
    dynamic: bool | None
    fullgraph: bool
    mode: str | None
    options: dict[str, Any] | None


class _Decorator(Protocol):
    """What `compile` returns when it is given only options."""

    @overload
    def __call__(self, function: AnyModule) -> AnyModule: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, function: Callable[Inputs, Output]) -> Compiled[Inputs, Output]: ...


@overload
def compile(  # type: ignore[overload-overlap]
    function: AnyModule, *, check: bool = False, replay: bool = False, **hints: Unpack[Hints]
) -> AnyModule: ...
@overload
def compile(
    function: Callable[Inputs, Output], *, check: bool = False, replay: bool = False, **hints: Unpack[Hints]
) -> Compiled[Inputs, Output]: ...
@overload
def compile(*, check: bool = False, replay: bool = False, **hints: Unpack[Hints]) -> _Decorator: ...
def compile(function: Any = None, *, check: bool = False, replay: bool = False, **hints: Unpack[Hints]) -> Any:
    """Fuse the kernels of a function or a Module, backward pass and optimizer included. Its Python runs as ever.

    With `replay`, most calls skip the Python: tensors and minigrad's own state follow, and all other Python is frozen.
    With `check`, every call is compared with unfused kernels and fresh Python, and a difference raises RuntimeError.
    Of PyTorch's options, `disable` returns the function as it is, and those that tune its compiler do nothing.
    """
    if unknown := hints.keys() - Hints.__annotations__.keys():
        raise TypeError(f"compile: there is no option {min(unknown)!r}: see docs/compile.md")
    if function is None:
        return functools.partial(compile, check=check, replay=replay, **hints)
    if hints.get("disable"):
        return function
    if not callable(function):
        raise TypeError(f"compile: expected a function or a Module, got {type(function).__name__}")
    if isinstance(function, Module):
        return _compiled_module(function, check, replay)
    return Compiled(function, check, replay)
