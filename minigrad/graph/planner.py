"""Making the plan for a signature, and the bounded cache that finds it again."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence

from minigrad.core.backend import FusedCalls
from minigrad.core.dispatch import backend_for
from minigrad.core.op import Call
from minigrad.core.state import Override, lock
from minigrad.core.value import Data, Value
from minigrad.graph.fusion import Fuser, Group, without_dead_calls
from minigrad.graph.ordering import side_by_side
from minigrad.graph.plan import Arguments, Plan, Signature, Source, Step

MAX_CACHED_PLANS = 256
MAX_CACHED_CALLS = 2**15


class _Planner:
    """Rebuilds the calls of a signature on placeholders, and makes steps of them."""

    def __init__(self, signature: Signature, arguments: Arguments) -> None:
        blocks = [Data(shape, dtype, device) for shape, dtype, device, _ in signature.specs]
        self._slots = {data: slot for slot, data in enumerate(blocks)}
        self._scalars = {data for data, (*_, is_number) in zip(blocks, signature.specs, strict=True) if is_number}
        self._kept = [blocks[slot] for slot in signature.kept]
        self._numbers: dict[Call, int] = {}
        self._settings: dict[Call, tuple[bool, str]] = {}

        values: dict[Source, Value] = {}
        for number, (op, sources, first, count, pack, tuning) in enumerate(signature.entries):
            for slot, view in sources:
                values.setdefault((slot, view), Value(blocks[slot], None if view is None else arguments.layouts[view]))
            outputs = [Value(data) for data in blocks[first : first + count]]
            call = Call(op, [values[source] for source in sources], arguments.attrs[number], outputs)
            self._numbers[call] = number
            self._settings[call] = pack, tuning
        self._sources = {value: source for source, value in values.items()}

    def plan(self, fuse: bool) -> Plan:
        calls = without_dead_calls(list(self._numbers), self._kept)
        if fuse:
            fuser = Fuser(calls, self._kept, self._scalars, self._settings)
            steps = [self._step(groups, fuser.stored) for groups in side_by_side(fuser.groups, self._settings)]
        else:
            groups = [Group(backend_for(call), [call], position) for position, call in enumerate(calls)]
            steps = [self._step([group], _all_results) for group in groups]
        last_users = {slot: step for step in steps for slot, _ in (*step.writes, *step.reads)}
        for slot, step in last_users.items():
            step.frees.append(slot)
        return Plan(steps, len(self._numbers))

    def _step(self, groups: list[Group], stored: Callable[[Sequence[Call]], list[Data]]) -> Step:
        kernels = [FusedCalls(g.calls, _inputs(g.calls), stored(g.calls), self._scalars) for g in groups]
        backend = groups[0].backend
        pack, tuning = self._settings[groups[0].calls[0]]
        settings = Override(pack=pack, tuning=tuning)
        with settings:
            run = backend.prepare(*kernels[0]) if len(kernels) == 1 else backend.prepare_together(kernels)
        return Step(
            backend=backend,
            settings=settings,
            kernels=kernels,
            slots=self._slots,
            run=run,
            call_numbers=[self._numbers[call] for kernel in kernels for call in kernel.calls],
            reads=[self._sources[value] for kernel in kernels for value in kernel.inputs],
            writes=[(self._slots[data], data) for kernel in kernels for data in kernel.outputs],
        )


def _all_results(calls: Sequence[Call]) -> list[Data]:
    return [out.data for call in calls for out in call.outputs]


def _inputs(calls: Sequence[Call]) -> list[Value]:
    """What the calls read and do not make, once each."""
    made = set(_all_results(calls))
    return list(dict.fromkeys(value for call in calls for value in call.inputs if value.data not in made))


def new_plan(signature: Signature, arguments: Arguments, fuse: bool = True) -> Plan:
    """Plan a batch. The offsets and attributes in `arguments` serve only as examples."""
    return _Planner(signature, arguments).plan(fuse)


class _Cache:
    """The plans that were used last, within a bound on their number and on their calls in all."""

    def __init__(self) -> None:
        self.plans: dict[Signature, Plan] = {}
        self.by_age: collections.OrderedDict[Plan, Signature] = collections.OrderedDict()
        self.calls = 0

    def find(self, signature: Signature, arguments: Arguments) -> Plan:
        """The plan for a signature, which is made if there is none."""
        with lock:
            plan = self.plans.get(signature)
            if plan is None:
                plan = new_plan(signature, arguments)
                self._add(signature, plan)
            self.by_age.move_to_end(plan)
            return plan

    def _add(self, signature: Signature, plan: Plan) -> None:
        self.calls += len(signature.entries)
        while self.by_age and (len(self.by_age) >= MAX_CACHED_PLANS or self.calls > MAX_CACHED_CALLS):
            oldest = next(iter(self.by_age.values()))
            self.plans.pop(oldest, None)
            self.by_age.popitem(last=False)
            self.calls -= len(oldest.entries)
        self.by_age[plan] = signature
        self.plans[signature] = plan


cache = _Cache()
plan_for = cache.find
