"""Every built-in op against its reference and finite differences. Declaring an op is enough to have it tested."""

import pytest
from drivers import DRIVER

import minigrad as mg
import minigrad.nn
import minigrad.optim  # These declare ops too.

BUILT_IN = [op for op in map(mg.get_op, mg.list_ops()) if op.__module__.startswith("minigrad.")]
every_op = pytest.mark.parametrize("op", BUILT_IN, ids=lambda op: op.name)


def test_only_views_transfers_and_solvers_have_no_shader():
    assert len(BUILT_IN) > 90
    without = [op.name for op in BUILT_IN if "gl" not in op.kernels and not op.is_view]
    assert [name for name in without if not name.startswith("linalg_")] == ["transfer"]


@every_op
def test_on_cpu(op, gl_calls):
    # A gradient rule is the same ops on every device, and the test below checks it where there is a driver.
    check = mg.testing.check_op if DRIVER == "none" else mg.testing.check_forward
    check(op, device="cpu")
    assert gl_calls.dispatches == 0


@every_op
def test_on_gl(op, gl_calls):
    mg.testing.check_op(op, device="gl")
    assert gl_calls.dispatches or "gl" not in op.kernels
