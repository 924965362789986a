"""Kernels that build on other ops work with whichever kernels those ops have, and only for as long as they do."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from strict import strict_mode

import minigrad as mg
from minigrad.nn import functional as F

COPY = """
layout(local_size_x = 64) in;
readonly buffer X { float x[]; };
writeonly buffer Result { float result[]; };
uniform int threads;
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < threads) result[i] = x[i];
}
"""


pytestmark = [pytest.mark.shaders, pytest.mark.usefixtures("own_registry")]


@contextlib.contextmanager
def replaced(name, kernel):
    original = mg.get_kernel(name, "gl")
    mg.register_kernel(name, "gl", kernel, replace=True)
    try:
        yield
    finally:
        mg.register_kernel(name, "gl", original, replace=True)


def noise(*shape, device=None):
    return mg.tensor(np.random.default_rng(shape).normal(size=shape).astype(np.float32), device=device)


def assigned(x):
    x = x + 0
    x[1:, 1::2] = x[0, :2] * 2
    return x


# For each function: the ops that its kernels build on, and the shapes of its inputs.
BUILT_ON = {
    "linear": (lambda x, w, b: F.linear(x, w, b), ["matmul", "add"], [(5, 3), (4, 3), (4,)]),
    "long linear": (lambda x, w, b: F.linear(x, w, b), ["matmul", "sum", "add"], [(2, 4100), (3, 4100), (3,)]),
    "long matmul": (lambda a, b: a @ b, ["sum"], [(2, 4100), (4100, 3)]),
    "split matmul": (lambda a, b: a.T @ b, ["matmul", "add"], [(3000, 7), (3000, 9)]),
    "softmax": (lambda x: x.softmax(1), ["amax", "shifted_exp", "sum", "div"], [(3, 140)]),
    "log_softmax": (lambda x: x.log_softmax(1), ["log", "shifted_twice"], [(3, 140)]),
    "index_add": (
        lambda x, rows: x.long().index_add(0, mg.arange(300, device=x.device) % 3, (rows * 9).long()),
        ["argsort", "take_rows", "sum"],
        [(3, 2), (300, 2)],
    ),
}


@pytest.mark.parametrize(("case", "name"), [(case, name) for case in BUILT_ON for name in BUILT_ON[case][1]])
@pytest.mark.parametrize("wrap", [lambda function: function, mg.compile], ids=["eager", "compiled"])
def test_an_op_inside_a_kernel_can_be_any_function(case, name, wrap):
    function, _, shapes = BUILT_ON[case]
    original, uses = mg.get_kernel(name, "gl"), []

    def plain(gl, out, *inputs, **attrs):
        uses.append(gl.op.name)
        original(gl, out, *inputs, **attrs)

    def with_an_epilogue(*inputs):
        result = function(*inputs)
        return result, (result * 2).relu()

    wanted = with_an_epilogue(*[noise(*shape, device="cpu") for shape in shapes])
    with strict_mode(max_block_bytes=65_536), replaced(name, plain):
        got = wrap(with_an_epilogue)(*[noise(*shape) for shape in shapes])
        for ours, theirs in zip(got, wanted, strict=True):
            assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-4, atol=1e-3)
    assert set(uses) == {name}


@pytest.mark.parametrize(("name", "function"), [("sum", mg.cumsum), ("prod", mg.cumprod)])
def test_a_scan_does_not_need_its_reduction_to_be_generated(name, function):
    original, x = mg.get_kernel(name, "gl"), 1 + noise(600) / 100
    with replaced(name, lambda gl, out, x, dim: original(gl, out, x, dim=dim)):
        assert_allclose(function(x, 0).numpy(), function(x.cpu(), 0).numpy(), rtol=1e-5)


@pytest.mark.parametrize(
    "function", [lambda x: x.T.clone(), lambda x: x[1:].T.sum(0), lambda x: x.T.cumsum(0), assigned]
)
def test_clone_can_be_a_function_that_needs_contiguous_tensors(function):
    def plain(gl, out, x):
        gl.launch(COPY, out.size, {"x": gl.contiguous(x), "result": out})

    with replaced("clone", plain):
        assert_allclose(function(noise(3, 4)).numpy(), function(noise(3, 4, device="cpu")).numpy(), atol=1e-6)


@pytest.mark.parametrize("wrap", [lambda function: function, mg.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("kernel", ["a - b", lambda gl, out, a, b: gl.call("sub", a, b, out=out)])
def test_a_replacement_ends_when_it_is_undone(kernel, wrap):
    linear, inputs = wrap(F.linear), (mg.ones(2, 3), mg.ones(1, 3), mg.ones(1))
    with replaced("add", kernel):
        assert linear(*inputs).tolist() == [[2], [2]]
    assert linear(*inputs).tolist() == [[4], [4]]


def test_linear_and_what_follows_it_are_one_dispatch(gl_calls):
    inputs = noise(5, 3), noise(4, 3), noise(4)
    mg.compile(lambda *inputs: F.linear(*inputs).relu())(*inputs)
    assert gl_calls.dispatches == 1


def test_a_kernel_can_call_an_op_that_works_in_place():
    def launch(gl, out, x, index, row):
        gl.call("put_rows", x, index, row, out=out)

    op = mg.shader(glsl=launch, shape=lambda x, index, row: x.shape)(lambda x, index, row: x)
    x = mg.tensor([1.0, 2.0, 3.0])
    assert op(x, mg.tensor([1]), mg.tensor([9.0])).tolist() == [1, 9, 3]
    assert_array_equal(x.numpy(), [1, 2, 3])


def test_a_kernel_cannot_call_an_op_that_has_no_shader():
    op = mg.shader(glsl=lambda gl, out, x: gl.call("transfer", x), shape=lambda x: x.shape)(lambda x: x)
    with pytest.raises(TypeError, match='cannot run transfer, which has no "gl" kernel'):
        op(mg.ones(2))
