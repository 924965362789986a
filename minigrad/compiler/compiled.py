"""`compile`, and its cache of recordings."""

from __future__ import annotations

import collections
import copyreg
import functools
import itertools
import threading
import types
import warnings
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, overload

import numpy as np

from minigrad.compiler.capture import Arguments, capture
from minigrad.compiler.plan import Plan
from minigrad.compiler.recording import Recording
from minigrad.compiler.trees import outline
from minigrad.core.op import Registry
from minigrad.core.state import state
from minigrad.core.value import Data, Value, from_array
from minigrad.nn import Module
from minigrad.tape.base import wrap
from minigrad.tensor import Tensor

AnyModule = TypeVar("AnyModule", bound=Module)

MAX_RECORDINGS = 32
MAX_OBSTACLES = 3  # The first call or two may be setting things up, as an optimizer does.


class Compiled:
    """A compiled function. `plan` holds the kernels of its latest call."""

    def __init__(self, function: Callable[..., Any], check: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self.plan: Plan | None = None
        self._function, self._check = function, check
        self._recordings: collections.deque[tuple[Hashable, Recording]] = collections.deque(maxlen=MAX_RECORDINGS)
        self._obstacles: collections.Counter[Hashable] = collections.Counter()
        self._captures_in_a_row = 0
        self._lock = threading.Lock()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._function, self._check)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Replay a recording that holds for these arguments, or make one."""
        if state.trace is not None or state.detect_anomaly or state.in_float64:
            return self._function(*args, **kwargs)
        given: list[Tensor] = []
        modes = state.grad_enabled, state.pack, state.tuning, state.device, Registry.version
        key = outline((args, kwargs), given), modes
        if self._obstacles and self._obstacles[key] >= MAX_OBSTACLES:
            return self._function(*args, **kwargs)
        tensors = [_dense(x) for x in given]
        copies = [(x, copy, copy._cell.data) for x, copy in zip(given, tensors, strict=True) if copy is not x]
        watched = [(x, x._cell.data) for x in tensors] if copies else []
        result = self._call(key, (args, kwargs), tensors)
        _refuse_overlap(given, tensors, [x._cell.data is not before for x, before in watched])
        for x, copy, before in copies:
            if copy._cell.data is not before:
                x.copy_(copy)
        return result

    def _call(self, key: Hashable, arguments: Arguments, tensors: list[Tensor]) -> Any:
        with self._lock:
            candidates = [entry for entry in self._recordings if entry[0] == key]
        for entry in candidates:
            recording = entry[1]
            if (sources := recording.guard.sources(tensors)) is not None:
                self._remember(entry)
                self._captures_in_a_row = 0
                return (
                    self._checked(recording, sources, arguments, tensors) if self._check else recording.replay(sources)
                )
        result, recording, _ = capture(self._function, arguments, tensors, fuse=True)
        self.plan = recording.plan
        self._captures_in_a_row += 1
        if not recording.obstacle:
            self._obstacles.pop(key, None)
            self._remember((key, recording))
        else:
            if len(self._obstacles) >= MAX_RECORDINGS:
                self._obstacles.clear()
            self._obstacles[key] += 1
        if self._obstacles[key] == MAX_OBSTACLES:
            self._warn(f"runs eagerly, because {recording.obstacle}")
        elif self._captures_in_a_row == MAX_RECORDINGS:
            self._warn("is captured anew at every call, as a shape or a number keeps changing: pass numbers as tensors")
        return result

    def _remember(self, entry: tuple[Hashable, Recording]) -> None:
        """Put a recording first. The one that was used longest ago drops out."""
        self.plan = entry[1].plan
        with self._lock:
            if entry in self._recordings:
                self._recordings.remove(entry)
            self._recordings.appendleft(entry)

    def _warn(self, text: str) -> None:
        warnings.warn(f"compile: {getattr(self, '__name__', 'the function')} {text}", RuntimeWarning, stacklevel=4)

    def _checked(self, recording: Recording, sources: list[Any], arguments: Arguments, tensors: list[Tensor]) -> Any:
        """Rehearse the replay, then run the function's Python and its kernels one by one, and compare."""
        replayed = list(recording.compute(sources, rehearse=True).values())
        result, _, computed = capture(self._function, arguments, tensors, fuse=False)
        problem = _difference(replayed, list(computed.values()))
        if problem or outline(result, []) != outline(recording.template.result, []):
            raise RuntimeError(
                f"compile: a replay differs from eager ({problem or 'in a Python value that it returns'}): "
                "something that the function reads was frozen at capture: pass it as an argument or a tensor"
            )
        return result


def _difference(replayed: list[Data], eager: list[Data]) -> str:
    if [(data.size, data.dtype) for data in replayed] != [(data.size, data.dtype) for data in eager]:
        return "in the tensors that it leaves behind"
    for pair in zip(replayed, eager, strict=True):
        got, expected = (Value(data).array().ravel() for data in pair)
        right = got == expected
        if got.dtype.kind == "f":
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            right |= np.isclose(got, expected, rtol=1e-4, atol=1e-5 * scale, equal_nan=True)
        if not right.all():
            return f"{got[~right][0]} for {expected[~right][0]}, in a tensor of shape {pair[1].shape}"
    return ""


def _dense(x: Tensor) -> Tensor:
    """`x`, or a copy if it is a slice or a transpose: so that every batch of a dataset looks the same."""
    value = x._value
    if value.is_whole or (x.requires_grad and x.is_leaf):
        return x
    if value.data.host is not None and value.data.remote is None and not x.requires_grad:
        return wrap(from_array(x.numpy(), value.data.device))
    return x.clone()


def _refuse_overlap(given: list[Tensor], passed: list[Tensor], was_written: list[bool]) -> None:
    """A copy from `_dense` does not see a write to the tensor that it came from, nor the reverse."""
    for writer, reader in itertools.permutations(range(len(was_written)), 2):
        a, b = given[writer], given[reader]
        if was_written[writer] and a._cell is b._cell and passed[writer]._cell is not passed[reader]._cell:
            first, second = a._layout.extent, b._layout.extent
            if first.start < second.stop and second.start < first.stop:
                raise RuntimeError("compile: the function wrote to an argument that overlaps another: clone() one")


def _compiled_module(module: AnyModule, check: bool) -> AnyModule:
    """The same module, sharing all its attributes, as an instance of a subclass whose call is compiled."""
    base = type(module)
    call = Compiled(base.__call__, check)
    members = {
        "__call__": call,
        "plan": property(lambda _: call.plan),
        "__reduce_ex__": lambda self, _: (copyreg._reconstructor, (base, object, None), vars(self)),  # type: ignore[attr-defined]
    }
    compiled: AnyModule = object.__new__(type(base.__name__, (base,), members))
    object.__setattr__(compiled, "__dict__", vars(module))
    return compiled


@overload
def compile(function: AnyModule, *, check: bool = False) -> AnyModule: ...  # type: ignore[overload-overlap]
@overload
def compile(function: Callable[..., Any], *, check: bool = False) -> Compiled: ...
@overload
def compile(*, check: bool = False) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(function: Any = None, *, check: bool = False) -> Any:
    """Capture a function or a Module, backward pass and optimizer included, fuse its kernels, and replay them.

    With `check`, every replay is compared with the function itself, and a difference raises RuntimeError.
    """
    if function is None:
        return functools.partial(compile, check=check)
    if not callable(function):
        raise TypeError(f"compile: expected a function or a Module, got {type(function).__name__}")
    return _compiled_module(function, check) if isinstance(function, Module) else Compiled(function, check)
