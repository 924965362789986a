"""The one point that every kernel passes: shape rule, placement, choice of backend, hooks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from minigrad.core.backend import BACKENDS, Backend
from minigrad.core.cpu import cpu
from minigrad.core.dtypes import float32, float64
from minigrad.core.op import Attrs, Call, Op, Registry
from minigrad.core.state import state
from minigrad.core.value import Data, Value, from_array, frozen
from minigrad.tape.base import write_lock

Result = TypeVar("Result")
Work = Callable[[], list[Data]]

# A hook gets a kernel's name, its backend's name and the work, which it must run and whose result it must return.
hooks: list[Callable[[str, str, Work], list[Data]]] = []


def execute(op: Op, inputs: list[Value], attrs: Attrs, donate: bool = False) -> Value:
    """Run `op`, or record it if a capture is under way. With `donate`, the first input may be overwritten."""
    if op.is_view:
        return Value(inputs[0].data, op.kernels["cpu"](inputs[0].layout, **attrs))
    if state.in_float64:
        inputs = _widened(inputs)
    shape, dtype = op.infer(inputs, attrs)
    if op.check is not None:
        op.check(*inputs, **attrs)
    if op.in_place and not (donate and _can_overwrite(inputs)):
        inputs = [execute(Registry.ops["clone"], inputs[:1], {}), *inputs[1:]]
    data = Data(shape, dtype, op.place(inputs, attrs))
    call = Call(op, inputs, attrs, [Value(data)])
    if not data.size:
        data.host = frozen(np.empty(0, dtype))
        return call.out
    if state.trace is not None:
        state.trace.record(call)
        return call.out
    backend = cpu if data.device == "cpu" or (op.handoff and _small_and_on_host(inputs)) else backend_for(call)
    if hooks:
        observed(op.name, backend.name, functools.partial(backend.run, call), [data])
    else:
        backend.run(call)
    return call.out


def backend_for(call: Call) -> Backend:
    """The backend of the result's device if it can run this call, otherwise NumPy."""
    backend = BACKENDS[call.out.data.device]
    if backend.name not in call.op.kernels:
        return cpu
    if backend.dtypes is not None:
        for value in (call.out, *call.inputs):
            if value.dtype not in backend.dtypes:
                return cpu
    return backend


def in_one_batch(device: str, work: Callable[[], Result]) -> Result:
    """Do `work`, which runs many kernels and none of the user's hooks, without entering the backend for each."""
    if device == "cpu" or state.trace is not None:
        return work()
    with write_lock:  # Always taken before a backend's own lock.
        result: Result = BACKENDS[device].batch(work)
    return result


def observed(name: str, backend: str, run: Callable[[], None], outputs: list[Data]) -> None:
    """Call `run`, which fills `outputs`, inside all hooks."""

    def innermost() -> list[Data]:
        run()
        return outputs

    work: Work = innermost
    for hook in tuple(hooks):
        work = functools.partial(hook, name, backend, work)
    work()


def _widened(inputs: list[Value]) -> list[Value]:
    """Under a gradient check, float32 from a closure becomes float64 where the two meet."""
    if not any(value.dtype is float64 for value in inputs):
        return inputs
    return [_as_float64(value) if value.dtype is float32 else value for value in inputs]


def _as_float64(value: Value) -> Value:
    numbers = Value(value.data).array().astype(float64)
    return Value(from_array(numbers, value.data.device).data, value.layout)


def _small_and_on_host(inputs: Sequence[Value]) -> bool:
    limit = state.cpu_handoff
    return limit > 0 and all(value.data.remote is None and value.size < limit for value in inputs)


def _can_overwrite(inputs: Sequence[Value]) -> bool:
    first = inputs[0]
    if state.trace is not None and not first.data.is_placeholder:
        return False  # A constant of the capture, which every replay needs afresh.
    return first.is_whole and not first.data.shared and all(value.data is not first.data for value in inputs[1:])
