"""`check=True`: run each batch of calls twice, fused and one by one, and compare."""

from __future__ import annotations

import numpy as np

from minigrad.core.value import Data, Value
from minigrad.graph.plan import Arguments, Plan, Signature
from minigrad.graph.planner import new_plan
from minigrad.graph.queue import Queue


class CheckedQueue(Queue):
    """A queue that checks every plan that it runs."""

    def can_overwrite(self, data: Data) -> bool:
        """Only the calls' own results, since both runs need the inputs as they are."""
        return data.batch is self.batch

    def run_plan(self, plan: Plan, signature: Signature, arguments: Arguments) -> None:
        """Run the plan and its unfused calls."""
        run_checked(plan, signature, arguments)


def run_checked(plan: Plan, signature: Signature, arguments: Arguments) -> None:
    """Run a plan, and raise RuntimeError if its calls give other results one by one."""
    fused = {slot: data for slot in signature.kept if (data := arguments.blocks[slot]) is not None}
    unfused = {slot: data.placeholder() for slot, data in fused.items()}
    blocks = [unfused.get(slot, data) for slot, data in enumerate(arguments.blocks)]
    new_plan(signature, arguments, fuse=False)._run(arguments._replace(blocks=blocks))
    plan._run(arguments)
    for slot, data in fused.items():
        difference = _difference(data, unfused[slot])
        if difference:
            raise RuntimeError(
                f"compile: a fused kernel differs from eager ({difference}): test the ops in print(f.plan) with "
                "minigrad.testing.check_op, and the driver with `python -m minigrad check`"
            )


def _difference(fused: Data, unfused: Data) -> str:
    got, expected = Value(fused).array().ravel(), Value(unfused).array().ravel()
    is_right = got == expected
    if got.dtype.kind == "f":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        is_right |= np.isclose(got, expected, rtol=1e-4, atol=1e-5 * scale, equal_nan=True)
    if is_right.all():
        return ""
    return f"{got[~is_right][0]} for {expected[~is_right][0]}, in a tensor of shape {fused.shape}"
