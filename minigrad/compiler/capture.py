"""Running a function under a trace, all or nothing."""

from __future__ import annotations

import traceback
import weakref
from collections.abc import Callable
from typing import Any

from minigrad.compiler.guards import Guard
from minigrad.compiler.recording import Recording
from minigrad.compiler.surroundings import Surroundings
from minigrad.compiler.trees import leaves, map_tensors, outline, same
from minigrad.core.state import Override
from minigrad.core.value import CaptureError, Data
from minigrad.graph.trace import KEYS, Trace, look_up, put, restore
from minigrad.tape.node import users_line
from minigrad.tensor import Tensor

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def capture(
    function: Callable[..., Any], arguments: Arguments, tensors: list[Tensor], fuse: bool
) -> tuple[Any, Recording, dict[Data, Data]]:
    """Call `function` on `arguments`, with `tensors` for the tensors in them.

    Returns its result, the recording, and the data that was computed. If it raises, nothing has changed.
    """
    trace = Trace()
    passed = [_alias(x) for x in tensors]
    supply = iter(passed)
    args, kwargs = given = map_tensors(lambda _: next(supply), arguments)
    with Override(trace=trace):
        surroundings = Surroundings(trace, function, *leaves(given))
    try:
        with Override(trace=trace):
            for tensor in passed:
                trace.touch(tensor)
            result = function(*args, **kwargs)
        after: list[Tensor] = []
        if outline(given, after) != outline(arguments, []) or not same(tuple(after), tuple(passed)):
            raise RuntimeError("compile: the function changed a list or dict that it was given: return the new one")
        surroundings.forget_logs()
        recording = Recording(trace, Guard(trace, passed), result, fuse)
        if surroundings.has_stream:
            recording.obstacle = "it uses an iterator or Python's or NumPy's random numbers: pass their results in"
        computed = recording.finish(trace)
    except BaseException as error:
        surroundings.restore_lists()
        _roll_back(trace)
        if isinstance(error, CaptureError):
            line = users_line(traceback.extract_tb(error.__traceback__))
            raise RuntimeError(f"compile: cannot capture\n  {line}\nbecause {error}") from error
        raise
    for tensor, alias in zip(tensors, passed, strict=True):
        _adopt(tensor, alias)
    return result, recording, computed


def _alias(tensor: Tensor) -> Tensor:
    """What the function gets in place of an argument, so that reaching the same tensor by name can be told apart."""
    if tensor.requires_grad:
        return tensor  # An optimizer or the tape may know it by its identity.
    alias = tensor.detach()
    alias._grad = tensor._grad
    return alias


def _adopt(tensor: Tensor, alias: Tensor) -> None:
    """Do to an argument what the function did to its alias."""
    if alias is not tensor:
        vars(tensor).update(vars(alias))
        if alias._leaf is not None:
            alias._leaf.keeper = weakref.ref(tensor)


def _roll_back(trace: Trace) -> None:
    restore([*trace.undo, *((vars(tensor), before) for tensor, before in trace.sources.values())])
    for (_, key), (mapping, before) in trace.watched.items():
        if key is not KEYS and not same(look_up(mapping, key), before):
            put(mapping, key, before)
    for (_, key), (mapping, before) in trace.watched.items():
        for added in [k for k in mapping if not any(k is old or same(k, old) for old in before)] if key is KEYS else ():
            del mapping[added]
