"""The tape: modes, hooks, higher orders and custom functions."""

import gc
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad.autograd import Function, functional, grad


def leaf(*numbers):
    return mg.tensor(numbers, dtype=mg.float32, requires_grad=True)


def test_derivatives_to_any_order(device):
    x = leaf(0.5)
    y = (2 * x).sin()
    for order in range(1, 6):
        (y,) = grad(y, x, create_graph=True)
        assert y.item() == pytest.approx(2**order * np.sin(1 + order * np.pi / 2), rel=1e-5)
    assert x.grad is None


def test_gradients_arrive_in_the_dtype_and_on_the_device_of_the_leaf():
    x = mg.ones(2, device="cpu", dtype=mg.float64, requires_grad=True)
    (x.float() * mg.tensor([2.0, 3.0])).sum().backward()
    assert (x.grad.tolist(), x.grad.dtype, x.grad.device) == ([2, 3], mg.float64, "cpu")


def test_unused_inputs_and_chosen_inputs(device):
    x, y = leaf(1), leaf(2)
    with pytest.raises(RuntimeError, match="input 1 was not used"):
        grad(x * 2, [x, y])
    assert grad(x * 2, [x, y], only_inputs=True, allow_unused=True)[1] is None
    (x * y).backward(inputs=[y])
    assert (x.grad, y.grad.item()) == (None, 1)


def test_a_failed_pass_changes_no_gradient(device):
    x, y = leaf(1), leaf(2)
    freed = x.exp()
    freed.backward()
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        (freed + y).backward()
    assert y.grad is None


def test_modes_nest_and_decorate():
    x = leaf(1)
    with mg.no_grad():
        assert not (x * 2).requires_grad
        with mg.enable_grad():
            assert (x * 2).requires_grad
        assert not mg.is_grad_enabled()
    for decorator in mg.no_grad, mg.no_grad(), mg.inference_mode, mg.inference_mode():
        assert not decorator(x.exp)().requires_grad
    assert not mg.set_grad_enabled(False)(x.exp)().requires_grad
    with pytest.raises(KeyError), mg.set_grad_enabled(False):
        raise KeyError
    assert mg.is_grad_enabled()


def test_a_decorated_generator_has_its_mode_only_while_it_runs():
    @mg.no_grad()
    def modes():
        sent = yield mg.is_grad_enabled()
        yield sent, mg.is_grad_enabled()

    generator = modes()
    assert (next(generator), mg.is_grad_enabled(), generator.send(1)) == (False, True, (1, False))
    assert list(generator) == []


def test_modes_belong_to_their_thread():
    seen = []
    thread = threading.Thread(target=lambda: seen.append(mg.is_grad_enabled()))
    with mg.no_grad():
        thread.start()
        thread.join()
    assert seen == [True]


def test_hooks_see_the_total_gradient_in_order_until_removed(device):
    x, seen = leaf(1, 2), []
    y = x * 1
    y.retain_grad()
    y.register_hook(lambda g: seen.append(g.tolist()))
    doubling = y.register_hook(lambda g: g * 2)
    x.register_hook(lambda g: g.clamp_(max=7))
    loss = (y * y + y).sum()
    loss.backward(retain_graph=True)
    assert (y.grad.tolist(), x.grad.tolist()) == ([6, 10], [6, 7])
    doubling.remove()
    loss.backward()
    assert (seen, y.grad.tolist()) == ([[3, 5]] * 2, [9, 15])


def test_a_hook_on_a_parameter_outlives_updates_and_freezing(device):
    w = leaf(1)
    w.register_hook(lambda g: -g)
    with mg.no_grad():
        w -= 1
    w.data = w.data + 1
    w.requires_grad_(False).requires_grad_(True)
    (w * 3).backward()
    assert w.grad.item() == -3


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda x: x.backward(), RuntimeError, r"the output has shape \(2,\)"),
        (lambda x: x.backward(mg.ones(3)), RuntimeError, "of the output's shape"),
        (lambda x: x.sum().backward(1.0), RuntimeError, "must be a tensor"),
        (lambda x: x.detach().sum().backward(), RuntimeError, "does not require grad"),
        (lambda x: x.detach().retain_grad(), RuntimeError, "retain_grad: this tensor does not require grad"),
        (lambda x: (x * 1).requires_grad_(False), RuntimeError, "only a leaf"),
        (lambda x: grad(x.sum(), np.ones(2)), TypeError, "must be a tensor, not ndarray"),
        (lambda x: (x.register_hook(mg.sum), x.sum().backward()), RuntimeError, "a hook must return"),
        (lambda x: (x.register_hook(mg.Tensor.double), x.sum().backward()), RuntimeError, "a hook must return"),
        (lambda x: functional.hessian(mg.exp, x), RuntimeError, "one element"),
        (lambda x: functional.jacobian(mg.exp, [1.0]), TypeError, "must be a tensor"),
    ],
)
def test_misuse_is_named(action, error, message):
    with pytest.raises(error, match=message):
        action(leaf(1, 2))


def test_jacobian_hessian_and_products(device):
    x, v = mg.tensor([2.0, 3.0]), mg.tensor([1.0, -1.0])
    pair = lambda x: mg.stack([x[0] * x[1], x[1] ** 2])
    assert functional.jacobian(pair, x).tolist() == [[3, 2], [0, 6]]
    assert functional.jvp(pair, x, v)[1].tolist() == [1, -6]
    assert functional.vjp(pair, x, v)[1].tolist() == [3, -4]
    assert functional.hessian(lambda x: pair(x).sum(), x).tolist() == [[0, 1], [1, 2]]
    assert functional.hvp(lambda x: pair(x).sum(), x, v)[1].tolist() == [-1, -1]


class ExpAndCube(Function):
    @staticmethod
    def forward(ctx, x, scale):
        power, sign = x.exp(), x.sign()
        ctx.save_for_backward(x, None, power)
        ctx.mark_non_differentiable(sign)
        ctx.scale = scale
        return power, scale * x**3, sign, "label"

    @staticmethod
    def backward(ctx, d_power, d_cube, d_sign, d_label):
        x, _, power = ctx.saved_tensors
        return d_power * power + d_cube * 3 * ctx.scale * x**2, None


def test_a_function_with_several_outputs_differentiates_twice(device):
    x = leaf(1, -2)
    power, cube, sign, label = ExpAndCube.apply(x, 2)
    assert (sign.requires_grad, label) == (False, "label")
    assert grad(cube.sum(), x, retain_graph=True)[0].tolist() == [6, 24]
    (first,) = grad((power + cube).sum(), x, create_graph=True)
    assert_allclose(grad(first.sum(), x)[0].numpy(), np.exp([1, -2]) + np.array([12, -24]), rtol=1e-5)


class Reversed(Function):
    @staticmethod
    def forward(x):
        return x.view_as(x)

    @staticmethod
    def setup_context(ctx, inputs, output):
        assert ctx.needs_input_grad == (True,)

    @staticmethod
    def backward(ctx, grad):
        return grad.neg_()


def test_a_function_may_return_its_input_and_change_its_gradient(device):
    x = leaf(1, 2)
    (Reversed.apply(x) * 3 + x).sum().backward()
    assert (x.is_leaf, x.grad.tolist()) == (True, [-2, -2])


class DoubleFirst(Function):
    @staticmethod
    def forward(ctx, x, declare=True):
        x[0] *= 2
        if declare:
            ctx.mark_dirty(x)
        return x

    @staticmethod
    def backward(ctx, grad):
        return grad * mg.tensor([2.0, 1.0]), None


def test_a_function_that_writes_to_its_input_must_say_so(device):
    x = leaf(1, 2)
    y = x * 1
    assert DoubleFirst.apply(y) is y
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([2, 2], [2, 1])
    with pytest.raises(RuntimeError, match="mark_dirty"):
        DoubleFirst.apply(x * 1, False)


class Affine(Function):
    @staticmethod
    def forward(x, gain=2.0, shift=0.0, *, sign=1):
        return sign * x * gain + shift

    @staticmethod
    def setup_context(ctx, inputs, output):
        _, ctx.gain, _ = inputs

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.gain, None, grad


def test_setup_context_gets_defaults_and_keywords_by_position(device):
    x, shift = leaf(1), leaf(0)
    assert grad(Affine.apply(x), x)[0].item() == 2
    assert grad(Affine.apply(gain=3.0, x=x), x)[0].item() == 3
    assert [part.item() for part in grad(Affine.apply(x, shift=shift), [x, shift])] == [2, 1]
    with pytest.raises(TypeError, match="pass it by position"):
        Affine.apply(x, sign=shift)
    with pytest.raises(TypeError, match=r"Affine: the arguments do not fit .*'scale'"):
        Affine.apply(x, scale=2)


def test_backward_may_leave_out_the_keywords_that_need_no_gradient(device):
    class Scaled(Function):
        forward = staticmethod(lambda ctx, x, gain=2.0: x * gain)
        backward = staticmethod(lambda ctx, grad: grad * 5)

    x = leaf(1)
    assert grad(Scaled.apply(x=x, gain=5.0), x)[0].item() == 5
    with pytest.raises(RuntimeError, match="returned 1 gradients"):
        Scaled.apply(x, gain=leaf(5)).backward()


class Spy(Function):
    """Appends to a list what `backward` finds saved."""

    @staticmethod
    def forward(ctx, seen, *tensors):
        ctx.seen = seen
        ctx.save_for_backward(*tensors)
        result = tensors[0] * 1
        result.label = "result"
        return result

    @staticmethod
    def backward(ctx, grad):
        ctx.seen += ctx.saved_tensors
        return (None,) * (1 + len(ctx.saved_tensors))


def test_a_saved_tensor_comes_back_as_itself(device):
    weight, seen = mg.nn.Parameter(mg.ones(2)), []
    tensors = [weight, weight * 2, weight[:1], mg.arange(2)]
    result = Spy.apply(seen, *tensors)
    result.sum().backward()
    assert list(map(id, seen)) == list(map(id, tensors))
    assert result.label == "result"


def test_a_saved_tensor_that_is_changed_or_dropped_keeps_its_class_and_attributes(device):
    changed, dropped, seen = mg.nn.Parameter(mg.ones(2)), leaf(3) * 1, []
    dropped._damping = 0.5
    result = Spy.apply(seen, changed, dropped, mg.nn.Parameter(mg.zeros(1)))
    changed.damping = 0.25
    changed.data += 1
    del dropped
    result.sum().backward()
    assert [type(x) for x in seen] == [mg.nn.Parameter, mg.Tensor, mg.nn.Parameter]
    assert [x.tolist() for x in seen] == [[1, 1], [3], [0]]
    assert (seen[0].damping, seen[1]._damping) == (0.25, 0.5)


@pytest.mark.parametrize(
    ("result", "message"), [((), "returned 0 gradients"), (np.ones(2), "ndarray"), (mg.ones(3), r"shape \(3,\)")]
)
def test_a_wrong_backward_is_named(result, message):
    class Wrong(Function):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, grad: result)

    with pytest.raises(RuntimeError, match=f"Wrong: backward .*{message}"):
        Wrong.apply(leaf(1, 2)).sum().backward()


def _written(x):
    y = x * 1
    y[0].exp_()
    return y


@pytest.mark.parametrize(
    "function", [mg.sigmoid, _written, lambda x: ExpAndCube.apply(x, 1)[0], lambda x: DoubleFirst.apply(x * 1)]
)
@pytest.mark.parametrize("create_graph", [None, False, True])
def test_the_tape_is_freed_without_the_garbage_collector(function, create_graph):
    gc.disable()
    try:
        x = leaf(1, 2)
        y = function(x)
        y.retain_grad()
        if create_graph is not None:
            y.sum().backward(create_graph=create_graph)
        references = [weakref.ref(thing) for thing in (x, y, y.grad_fn, y.grad_fn.parents[0][0])]
        del x, y
        assert [reference() for reference in references] == [None] * 4
    finally:
        gc.enable()
