"""The registry, the checker and the tools treat a kernel as they treat any op."""

import copy
import pickle

import bodies
import numpy as np
import pytest

import minigrad as mg


@pytest.fixture
def mish():
    return mg.kernel(bodies.mish)


def test_it_and_its_gradient_are_listed(mish):
    assert mg.get_op("mish") is mish
    assert {("mish", "gl"), ("mish", "cpu"), ("mish_grad", "gl"), ("mish_grad", "cpu")} <= set(mg.list_kernels())
    assert mg.get_op("mish_grad")(mg.tensor([2.0]), mg.tensor([100.0])).tolist() == [2]


def test_it_leaves_the_users_own_gradient_op_in_the_registry():
    @mg.elementwise(glsl="2.0 * dy")
    def twice_grad(dy):
        return 2 * dy

    @mg.kernel
    def twice(x):
        return 2 * x

    assert mg.get_op("twice_grad") is twice_grad


def test_the_gradient_op_gives_the_inputs_that_are_asked_for(device):
    mg.kernel(bodies.snake)
    snake_grad, (x, alpha) = mg.get_op("snake_grad"), bodies.inputs([(3,), ()])
    want = mg.autograd.grad(bodies.snake(x, alpha, gain=2).sum(), [x, alpha])
    got = *snake_grad(mg.ones(3), x, alpha, gain=2), snake_grad(mg.ones(3), x, alpha, gain=2, wrt=("alpha",))
    for ours, theirs in zip(got, [*want, want[1]], strict=True):
        np.testing.assert_allclose(ours.tolist(), theirs.tolist(), rtol=1e-5)


@pytest.mark.shaders
def test_only_the_inputs_are_saved(mish):
    x = mg.randn(100_000, requires_grad=True)
    x.tolist()
    mish(x)
    before = mg.gl.memory_allocated()
    y = mish(x)
    assert 4 * y.numel() <= mg.gl.memory_allocated() - before < 8 * y.numel()


@pytest.mark.parametrize("body", [bodies.mish, bodies.swizzle], ids=bodies.label)
def test_check_op_needs_no_example(body):
    assert mg.testing.check_op(mg.kernel(body)) == 2


def test_a_rule_overrides_one_input_and_is_checked(device):
    @mg.kernel
    def quantised_product(x, y):
        return x.round() * y

    quantised_product.gradient("x")(lambda grad, y: grad * y)
    x, y = mg.tensor([1.25], requires_grad=True), mg.tensor([3.0], requires_grad=True)
    quantised_product(x, y).backward()
    assert (x.grad.item(), y.grad.item()) == (3, 1)
    with pytest.raises(AssertionError, match="quantised_product"):
        mg.testing.check_op(quantised_product, np.array([1.25]), np.array([3.0]))


@pytest.mark.shaders
def test_the_profiler_and_the_source_use_its_name(mish):
    x = mg.randn(8, requires_grad=True)
    seed = mg.randn(8)
    with mg.profile() as profile:
        mish(x).backward(seed)
    assert [(event.kernel, event.backend) for event in profile.events] == [("mish", "gl"), ("mish_grad", "gl")]
    assert "softplus" in mg.gl.source("mish") and "tanh_grad" in mg.gl.source("mish_grad")


def test_it_fuses_with_its_neighbours(mish, gl_calls):
    x = mg.randn(64)
    step = mg.compile(lambda x: mish(2 * x) + 1)
    want = (bodies.mish(2 * x) + 1).numpy()
    gl_calls.dispatches = 0
    np.testing.assert_allclose(step(x).numpy(), want, rtol=1e-6)
    assert gl_calls.dispatches == 1


@pytest.mark.parametrize("replay", [False, True])
def test_compiled_training_equals_plain_training(replay, device):
    def train(mish, rms_norm, wrap):
        mg.manual_seed(0)
        layer, gain = mg.nn.Linear(4, 12), mg.nn.Parameter(mg.ones(12))
        optimizer = mg.optim.SGD([*layer.parameters(), gain], lr=0.1)

        @wrap
        def step(x):
            optimizer.zero_grad()
            loss = (rms_norm(mish(layer(x)), gain) - 1).square().mean()
            loss.backward()
            optimizer.step()
            return loss

        return [step(mg.randn(5, 4)).item() for _ in range(4)]

    got = train(mg.kernel(bodies.mish), mg.kernel(bodies.rms_normed), lambda step: mg.compile(step, replay=replay))
    np.testing.assert_allclose(got, train(bodies.mish, bodies.rms_normed, lambda step: step), rtol=1e-5)


@pytest.mark.shaders
def test_its_shader_can_be_replaced_and_put_back(mish):
    x, original = mg.tensor([100.0]), mg.get_kernel("mish", "gl")
    mg.register_kernel("mish", "gl", "-x", replace=True)
    assert mish(x).item() == -100
    mg.register_kernel("mish", "gl", original, replace=True)
    assert mish(x).item() == 100


@pytest.mark.shaders
def test_a_whole_shader_can_call_it(mish):
    @mg.shader(glsl=lambda gl, out, x: gl.call(mish, x, out=out), shape=lambda x: x.shape)
    def through(x):
        raise NotImplementedError

    x = mg.randn(9)
    np.testing.assert_allclose(through(x).numpy(), bodies.mish(x).numpy(), rtol=1e-6)


def test_a_model_that_holds_one_can_be_copied_and_pickled():
    model = mg.nn.Module()
    model.norm, model.slope = mg.get_op("rms_norm"), mg.get_op("rms_norm_grad")
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert twin.norm is model.norm and twin.slope is model.slope
