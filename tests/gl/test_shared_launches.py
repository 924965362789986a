"""Small kernels that do not depend on each other share a launch, and give what they give apart."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from strict import strict_mode

import minigrad as mg
import minigrad.nn.functional as F
from minigrad.gl import backend
from minigrad.gl.codegen import merge
from minigrad.gl.codegen.schedule import Launch

pytestmark = pytest.mark.shaders


def every_kind(x, index):
    """One small call of each kind of kernel. None reads another's result."""
    return [
        x.exp(),
        x @ x.T,
        x.sum(0),
        x.amax(1),
        x.softmax(1),
        x.argmax(1),
        x.cumsum(1),
        x.argsort(1),
        x[index],
        F.cross_entropy(x, index, reduction="none"),
        x > 0,
        index * 3,
        mg.rand(7),
        F.leaky_relu(x[1:, 2:], 0.3),
    ]


@pytest.mark.parametrize("pack", [True, False])
def test_every_kind_of_kernel_gives_the_same_bits(strict, tuning, pack, gl_calls):
    x, index = mg.randn(5, 9), mg.tensor([4, 0, 0, 2, 1])
    outcomes, dispatches = [], []
    for function in every_kind, mg.compile(every_kind):
        mg.manual_seed(0)
        gl_calls.dispatches = 0
        with mg.settings(pack=pack):
            outcomes.append(function(x, index))
        dispatches.append(gl_calls.dispatches)
    for apart, together in zip(*outcomes, strict=True):
        assert_array_equal(together.numpy(), apart.numpy())
    assert dispatches[1] <= dispatches[0] / 2


def test_each_keeps_its_own_numbers_attributes_and_offsets(strict, tuning, gl_calls):
    def function(data, n):
        return F.leaky_relu(data[n : n + 5] - 9, n / 4), F.elu(-data[20 - n : 23 - n], n + 1.0), data[n:][:4].sum() * n

    compiled, data = mg.compile(function), mg.arange(30.0)
    for n in range(6):
        expected = function(data, n)
        gl_calls.dispatches = gl_calls.compilations = 0
        for got, right in zip(compiled(data, n), expected, strict=True):
            assert_array_equal(got.numpy(), right.numpy())
        assert gl_calls.dispatches == 1
        assert n == 0 or gl_calls.compilations == 0


def test_large_kernels_and_dependent_ones_stay_apart(gl_calls):
    small, large = mg.ones(4, 4), mg.ones(merge.LIGHT + 1)
    gl_calls.dispatches = 0
    first, *_ = mg.compile(lambda: (small @ small @ small, large.exp(), large.sin()))()
    assert (gl_calls.dispatches, first.tolist()) == (4, [[16] * 4] * 4)


def test_middling_kernels_of_one_kind_and_size_share(tuning, gl_calls):
    x = mg.arange(4.0 * merge.SMALL).reshape(-1, 64)
    gl_calls.dispatches = 0
    doubled, negated = mg.compile(lambda: (x * 2, -x))()
    assert gl_calls.dispatches == 1
    assert_array_equal(doubled.numpy(), 2 * x.numpy())
    assert_array_equal(negated.numpy(), -x.numpy())


def test_a_kernel_that_nothing_waits_for_joins_a_later_one(gl_calls):
    def function(x):
        early = x.cumsum(0)
        x = x @ x @ x
        return early, x, x.cumsum(0)

    x = mg.eye(3) * 2
    gl_calls.dispatches = 0
    results = mg.compile(function)(x)
    assert gl_calls.dispatches == 3
    assert [result.tolist() for result in results] == [result.tolist() for result in function(x)]


def test_a_waiting_kernel_reads_a_tensor_before_it_is_overwritten(strict):
    def function(x):
        x = x.exp()
        before = x.sum(0)
        x[1] = 0
        return before, x

    x = mg.randn(3, 4)
    for got, right in zip(mg.compile(function)(x), function(x), strict=True):
        assert_array_equal(got.numpy(), right.numpy())


def test_an_optimizer_updates_small_parameters_together(gl_calls):
    params = [mg.ones(n, requires_grad=True) for n in range(1, 7)]
    for param in params:
        param.grad = mg.full_like(param, len(param))
    gl_calls.dispatches = 0
    mg.optim.SGD(params, lr=0.5).step()
    assert gl_calls.dispatches <= 3
    assert [param.tolist() for param in params] == [[1 - n / 2] * n for n in range(1, 7)]


def test_a_merged_launch_can_be_split(gl_calls, software_tuning):
    x = mg.arange(300.0)
    with strict_mode(max_groups=2):
        doubled, negated = mg.compile(lambda: (x * 2, -x))()
    assert gl_calls.dispatches > 2
    assert (doubled.tolist(), negated.tolist()) == (list(range(0, 600, 2)), list(range(0, -300, -1)))


@pytest.mark.parametrize("window", [(4096, 1), (2048, 2), (1000, 1)])
def test_long_loops_stay_within_what_one_invocation_may_do(tuning, window):
    size = window[0] * window[1]
    images = [mg.arange(float(size)).view(1, 1, *window) + number for number in range(12)]
    largest = mg.compile(lambda: [F.max_pool2d(image, window) for image in images])()
    assert [x.item() for x in largest] == [size - 1 + number for number in range(12)]


def test_bad_glsl_names_its_own_op():
    @mg.elementwise(glsl="x * undeclared")
    def misspelt(x):
        return x

    x = mg.ones(3)
    with pytest.raises(RuntimeError, match=r"(?s)^misspelt: its GLSL does not compile.*x \* undeclared"):
        mg.compile(lambda: (x.exp(), misspelt(x)))()


def test_a_merged_shader_that_the_driver_refuses_runs_apart(monkeypatch):
    monkeypatch.setattr(backend, "merged", lambda launches, target: [Launch("too large", 1, {}, 1)])
    x = mg.arange(3.0)
    with strict_mode():
        assert np.array(mg.compile(lambda: (x * 2, x + 5))()).tolist() == [[0, 2, 4], [5, 6, 7]]
