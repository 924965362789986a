"""`execute`, the one point that every kernel passes. It runs the kernel, or hands it to the thread's queue."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from minigrad.core.backend import BACKENDS, Backend
from minigrad.core.cpu import cpu
from minigrad.core.dtypes import float16, float32, float64
from minigrad.core.op import Attrs, Call, Op, Registry
from minigrad.core.state import state
from minigrad.core.value import Data, Value, frozen

LARGE = 2**20  # Up to this many elements, no tensor is past a limit of any backend.

Work = Callable[[], list[Data]]

# A hook gets a kernel's name, its backend's name and the work, which it must run and whose result it must return.
hooks: list[Callable[[str, str, Work], list[Data]]] = []


def execute(op: Op, inputs: list[Value], attrs: Attrs, donate: bool = False) -> Sequence[Value]:
    """The outputs of `op`: placeholders, if its kernel is deferred. With `donate`, it may overwrite the first input."""
    queue = state.queue
    if op.is_view:
        outputs = op.outputs(inputs, attrs)
        if queue is not None:
            queue.add_view(op, inputs, attrs, outputs)
        return outputs

    if state.in_float64:
        inputs = _widened(inputs)
    outputs = op.outputs(inputs, attrs)
    if op.check is not None:
        _check(op, inputs, attrs)
    if op.in_place and not (donate and _can_overwrite(inputs)):
        (copy,) = execute(Registry.ops["clone"], inputs[:1], {})
        inputs = [copy, *inputs[1:]]

    call = Call(op, inputs, attrs, outputs)
    if not outputs[0].data.size and not any(out.size for out in outputs):
        for out in outputs:
            out.data.host = frozen(np.empty(0, out.dtype))
    elif queue is None or (outputs[0].dtype.kind != "f" and _is_index_arithmetic(call)):
        _run(call)
    else:
        if not queue.wants_plain_ops and _is_large(call):  # The steps of a kernel may never store their results.
            backend_for(call).refuse_if_too_large(call)
        queue.add(call)
    return outputs


def _is_large(call: Call) -> bool:
    for x in call.inputs:
        if x.data.size > LARGE or (x.layout is not x.data.layout and x.size > LARGE):
            return True
    return call.outputs[0].data.size > LARGE


def _run(call: Call) -> None:
    for value in call.inputs:
        if value.data.batch is not None:
            value.data.compute()
    is_for_numpy = call.outputs[0].data.device == "cpu" or (call.op.handoff and is_small_and_on_host(call.inputs))
    backend = cpu if is_for_numpy else backend_for(call)
    if hooks:
        observed(call.op.name, backend.name, functools.partial(backend.run, call), [out.data for out in call.outputs])
    else:
        backend.run(call)


def backend_for(call: Call) -> Backend:
    """The backend of the result's device if it can run this call, otherwise NumPy."""
    backend = BACKENDS[call.outputs[0].data.device]
    if backend.name not in call.op.kernels:
        return cpu
    if backend.dtypes is not None:
        for value in (*call.outputs, *call.inputs):
            if value.dtype not in backend.dtypes:
                return cpu
    return backend


def observed(name: str, backend: str, run: Callable[[], None], outputs: list[Data]) -> None:
    """Call `run`, which fills `outputs`, inside all hooks."""

    def innermost() -> list[Data]:
        run()
        return outputs

    work: Work = innermost
    for hook in tuple(hooks):
        work = functools.partial(hook, name, backend, work)
    work()


def is_small_and_on_host(inputs: Sequence[Value]) -> bool:
    """Whether a cheap op on these had better run in NumPy."""
    limit = state.cpu_handoff
    return limit > 0 and all((x.data.remote is None or x.data.was_read) and x.size < limit for x in inputs)


def _is_index_arithmetic(call: Call) -> bool:
    """Whether NumPy can compute these integers now. Then a bad index raises at its own line, as in eager code."""
    if state.trace is not None or any(value.data.host is None for value in call.inputs):
        return False
    return backend_for(call) is cpu or (call.op.handoff and is_small_and_on_host(call.inputs))


def _check(op: Op, inputs: Sequence[Value], attrs: Attrs) -> None:
    """Let the op look at the inputs that are on the host. On "cpu", eager code has all of them there."""
    assert op.check is not None
    for value in inputs:
        if value.data.device == "cpu" and state.trace is None:
            value.data.compute()
    op.check(*inputs, **attrs)


def _can_overwrite(inputs: Sequence[Value]) -> bool:
    """Whether nothing else can see the numbers of the first input: no owner, no other input and no deferred call."""
    first, *others = inputs
    if not first.is_whole or first.data.is_shared or any(value.data is first.data for value in others):
        return False
    return not first.data.readers if state.queue is None else state.queue.can_overwrite(first.data)


def _widened(inputs: list[Value]) -> list[Value]:
    """Under a gradient check, a narrower float from a closure becomes float64 where the two meet."""
    if not any(value.dtype is float64 for value in inputs):
        return inputs
    return [_as_float64(value) if value.dtype in (float16, float32) else value for value in inputs]


def _as_float64(value: Value) -> Value:
    (whole,) = execute(Registry.ops["transfer"], [Value(value.data)], {"device": value.data.device, "dtype": float64})
    return Value(whole.data, value.layout)
