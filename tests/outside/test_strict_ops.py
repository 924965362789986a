"""Every built-in op with the shaders for a GPU, under the strict mode, and through Khronos's validator."""

import pytest
from strict import strict_mode, validate_shaders

import minigrad as mg

BUILT_IN = [op for op in map(mg.get_op, mg.list_ops()) if op.__module__.startswith("minigrad.")]


@pytest.fixture(scope="module", autouse=True)
def _validate_in_one_batch():
    yield
    validate_shaders()


@pytest.mark.parametrize("op", BUILT_IN, ids=lambda op: op.name)
def test_on_a_strict_gpu(op, gl_calls):
    with strict_mode(validate=False), mg.settings(tuning="hardware"):
        mg.testing.check_op(op, device="gl")
    assert gl_calls.dispatches or "gl" not in op.kernels
