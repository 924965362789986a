"""gradcheck and gradgradcheck raise no false alarm, catch a wrong gradient however it hides, and leave no trace."""

import copy
import functools

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.autograd import Function, gradcheck, gradgradcheck

pytestmark = pytest.mark.filterwarnings("error")
both_checks = pytest.mark.parametrize("check", [gradcheck, gradgradcheck])


def _add_to(constant, x):
    total = constant.clone()
    total += x.sin()
    total[0] = x[1] ** 2
    return total


def _into_new_zeros(constant, x):
    total = constant.new_zeros(3, 4)
    total[[2, 0]] = x[:2].exp()
    return total


# Each takes a float32 constant from outside, and the input.
ORDINARY = {
    "elu": lambda c, x: x.elu(),
    "saturated": lambda c, x: (x.abs() + 6).tanh(),
    "huge": lambda c, x: (x * 20).exp(),
    "tiny": lambda c, x: x.sin() * 1e-12,
    "offset": lambda c, x: x.square() + 1000,
    "constant": lambda c, x: x.softmax(1).sum(),
    "cancelling": lambda c, x: F.layer_norm(x, (4,)).square().sum(),
    "masked": lambda c, x: x.masked_fill(c > 0.5, -mg.inf).log_softmax(0)[c <= 0.5],
    "infinite outputs": lambda c, x: x.sin().masked_fill(c > 0, -mg.inf),
    "0-d times closure": lambda c, x: x.sum().sin() * c,
    "cast": lambda c, x: x.float().cos() @ c.t() + mg.ones(3),
    "several outputs": lambda c, x: (*x.max(1), x.var(0), c),
    "added in place": _add_to,
    "new_zeros": _into_new_zeros,
    "scatter_add": lambda c, x: c.scatter_add(1, c.argsort(1), x**3),
    "joined": lambda c, x: mg.cat([c, x]).logsumexp(0),
    "random": lambda c, x: F.dropout(x.exp(), 0.3) * mg.randn_like(x),
    "layer_norm": lambda c, x: F.layer_norm(x, (4,), c[0], c[1]),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_functions_pass(device, name):
    constant, x = mg.randn(3, 4), mg.randn(3, 4, requires_grad=True)
    before = x.tolist()
    assert gradcheck(lambda x: ORDINARY[name](constant, x), x) is True
    assert gradgradcheck(lambda x: ORDINARY[name](constant, x), x) is True
    assert (x.tolist(), x.dtype, x.device, x.grad, constant.dtype) == (before, mg.float32, device, None, mg.float32)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ELU(), nn.Linear(8, 3)), (5, 4)),
        (lambda: nn.Sequential(nn.Conv2d(1, 2, 2), nn.GELU(), nn.MaxPool2d(2), nn.Flatten()), (5, 1, 3, 5)),
    ],
)
def test_a_model_passes_for_its_input_and_for_its_parameters(device, make, shape):
    model, x, labels = make(), mg.randn(shape, requires_grad=True), mg.tensor([0, 1, 2, 1, 0])
    assert gradcheck(model, (x,))
    assert gradcheck(lambda *_: F.cross_entropy(model(x), labels), tuple(model.parameters()))
    assert gradgradcheck(lambda x: F.cross_entropy(model(x), labels), x)
    assert all(value.dtype != mg.float64 for value in model.state_dict().values())


class Skewed(Function):
    """The identity, with its gradient scaled."""

    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.factor, None


@pytest.mark.parametrize("name", sorted(ORDINARY.keys() - {"constant"}))
def test_a_tenth_of_a_percent_is_caught(name):
    constant, x = mg.randn(3, 4), mg.randn(3, 4, requires_grad=True)
    assert not gradcheck(lambda x: ORDINARY[name](constant, Skewed.apply(x, 1.001)), x, raise_exception=False)


@pytest.mark.parametrize(("size", "wrong"), [(6, 3), (5000, 4999)])
def test_one_wrong_element_is_named(device, size, wrong):
    factor = mg.ones(size)
    factor[wrong] = 0.98
    inputs = mg.rand(size, requires_grad=True) + 1, mg.rand(size, requires_grad=True)
    with pytest.raises(
        RuntimeError, match=rf"input 1 at index \({wrong},\).*gradient is \S+ but finite differences give"
    ):
        gradcheck(lambda a, b: a * Skewed.apply(b, factor), inputs)


def test_a_wrong_second_derivative_is_caught(device):
    class Cube(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return grad * 3 * Skewed.apply(ctx.saved_tensors[0], 1.02) ** 2

    x = mg.randn(4, requires_grad=True)
    assert gradcheck(Cube.apply, x)
    with pytest.raises(RuntimeError, match="input 0"):
        gradgradcheck(Cube.apply, x, mg.ones(4))


def test_a_lost_or_nan_gradient_is_caught(device):
    x = mg.rand(3, requires_grad=True)
    assert not gradcheck(lambda x: x.detach() * 2, x, raise_exception=False)
    assert not gradcheck(lambda x: Skewed.apply(x, mg.nan), x, raise_exception=False)


def test_the_gradients_come_from_shaders(gl_calls):
    gradcheck(mg.elu, mg.tensor([-1.0, 1.0], requires_grad=True))
    assert gl_calls.dispatches >= 2


def test_a_check_of_nothing_is_refused():
    with pytest.raises(ValueError, match="no input requires grad"):
        gradcheck(mg.exp, mg.ones(2))
    with pytest.raises(ValueError, match="must return a float tensor"):
        gradcheck(mg.argmax, mg.ones(2, requires_grad=True))


def _through_a_slice(x, buffer):
    buffer[1:] = x
    return buffer


def _through_an_index(x, buffer):
    buffer[[3, 0, 1]] = x
    return buffer


@pytest.mark.parametrize(
    "function",
    [
        _through_a_slice,
        _through_an_index,
        lambda x, buffer: buffer[:3].copy_(x),
        lambda x, buffer: buffer.scatter(0, mg.tensor([2, 0, 1]), x),
        lambda x, buffer: buffer.index_add(0, mg.tensor([2, 0, 0]), x, alpha=2),
        lambda x, buffer: buffer[:3] @ x,
    ],
)
def test_float32_from_a_closure_does_not_round_the_differences(device, function):
    buffer = mg.rand(4)
    assert mg.autograd.gradcheck(lambda x: function(x.exp(), buffer + buffer), mg.rand(3, requires_grad=True))


def with_backward(rule):
    """x squared, with this rule of the context, x and the upstream gradient."""

    class Square(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return rule(ctx, *ctx.saved_tensors, grad)

    return Square.apply


def _noise():
    rng = np.random.default_rng(0)
    return lambda ctx, x, grad: x.new_tensor(rng.normal(0, 100, x.shape))


def _never_cleared():
    scratch = mg.zeros(5)
    return lambda ctx, x, grad: scratch.add_(2 * x * grad).clone()


def _right_only_once(ctx, x, grad):
    ctx.factor = 2 * getattr(ctx, "factor", 1)
    return ctx.factor * x * grad


@both_checks
@pytest.mark.parametrize("make", [_noise, _never_cleared, lambda: _right_only_once])
def test_a_backward_pass_that_does_not_repeat_is_caught(device, check, make):
    with pytest.raises(RuntimeError, match="the same backward pass, run again"):
        check(with_backward(make()), mg.randn(5, requires_grad=True))


@pytest.mark.parametrize("shape", [(), (4,)])
@pytest.mark.parametrize(
    "upstream",
    [mg.abs, mg.relu, mg.ones_like, mg.sign, lambda g: -g.abs(), lambda g: g.clamp(-3, 3), lambda g: g * g / g],
)
def test_a_rule_must_be_linear_in_its_upstream_gradient(shape, upstream):
    square = with_backward(lambda ctx, x, grad: 2 * x * upstream(grad))
    assert not gradcheck(square, mg.randn(shape, requires_grad=True), raise_exception=False)


def _sigmoids(x, count):
    return functools.reduce(lambda x, _: x.sigmoid(), range(count), x)


def _one_in(size):
    return mg.where(mg.arange(size) == size // 3, 0.99, 1.0)


# Each takes the input, and a function that skews a gradient or leaves it right.
WELL_HIDDEN = {
    "a lookup of few rows": ((32_768, 2), -1, lambda x, skew: skew(x)[mg.arange(16) * 2003]),
    "one element of many": ((2000,), _one_in, lambda x, skew: skew(x).tanh()),
    "one element of a mean": ((50_000,), _one_in, lambda x, skew: skew(x).exp().mean()),
    "beside a steep output": ((3,), 0.5, lambda x, skew: (5000 * x, skew(x).square())),
    "beside a far steeper one": ((3,), 0.99, lambda x, skew: (1e15 * x, skew(x).square())),
    "in one tensor with it": ((3,), 0.99, lambda x, skew: mg.cat([1e9 * x, skew(x).square()])),
    "beside a steep element": ((2,), 0.99, lambda x, skew: 5000 * x[0] + skew(x)[1]),
    "lost beside a far steeper element": ((2,), 0, lambda x, skew: 1e9 * x[0] + skew(x)[1]),
    "beside a large offset": ((3,), 0.99, lambda x, skew: skew(x).sin() + 1e6),
    "among many outputs": ((40,), _one_in, lambda x, skew: skew(x).exp().unbind()),
    "in a dict": ((3,), 0.99, lambda x, skew: (x.sin(), {"loss": [skew(x).sum()]})),
    "behind eight sigmoids": ((3,), -1, lambda x, skew: _sigmoids(skew(x), 8)),
    "lost behind twelve": ((3,), 0, lambda x, skew: _sigmoids(skew(x), 12)),
    "saturated": ((3,), -1, lambda x, skew: (skew(x).abs() + 7).tanh()),
}


@pytest.mark.parametrize("name", WELL_HIDDEN)
def test_a_well_hidden_error_is_caught(name):
    shape, factor, function = WELL_HIDDEN[name]
    factor = factor(*shape) if callable(factor) else factor
    x = mg.randn(shape, requires_grad=True)
    assert gradcheck(lambda x: function(x, lambda x: x), x)
    with pytest.raises(RuntimeError, match="finite differences give"):
        gradcheck(lambda x: function(x, lambda x: Skewed.apply(x, factor)), x)


def test_the_numbers_in_a_failure_are_the_slope_itself():
    square = with_backward(lambda ctx, x, grad: 3 * x * grad)
    with pytest.raises(RuntimeError) as error:
        gradcheck(square, mg.tensor([0.0, 1.5], requires_grad=True))
    assert str(error.value) == (
        "gradcheck: for input 0 at index (1,), where it is 1.5, and output 0 at index (1,), "
        "the gradient is 4.5 but finite differences give 3"
    )


def test_gradgradcheck_checks_the_first_derivative_too():
    assert not gradgradcheck(
        with_backward(lambda ctx, x, grad: -2 * x * grad), mg.ones(2, requires_grad=True), raise_exception=False
    )


def test_a_backward_pass_that_leaves_the_tape_fails_to_second_order():
    square, x = with_backward(lambda ctx, x, grad: (2 * x * grad).detach()), mg.randn(3, requires_grad=True)
    assert gradcheck(square, x)
    assert not gradgradcheck(square, x, raise_exception=False)


@pytest.mark.shaders
@pytest.mark.parametrize(
    ("forward", "backward", "complaint"), [("2.0 * x", "dy", "the result is"), ("x", "-dy", "the gradient is")]
)
def test_a_shader_that_differs_from_its_reference_is_caught(own_registry, forward, backward, complaint):
    op, slope = mg.elementwise(glsl=forward)(lambda x: x), mg.elementwise(glsl=backward)(lambda dy: dy)
    op.gradient("x")(lambda grad: slope(grad))
    with pytest.raises(RuntimeError, match=complaint):
        gradcheck(lambda x: _sigmoids(op(x), 4), mg.randn(3, requires_grad=True))


@pytest.mark.parametrize(
    ("function", "at"),
    [
        (lambda x: _sigmoids(Skewed.apply(x, -1), 30), [0.5, 1.5]),
        (mg.relu, [1.0, 0.0]),
        (lambda x: x.floor() * x, [2.0]),
        (lambda x: x**2.5, [0.0]),
        (lambda x: x + mg.inf, [1.0]),
    ],
)
def test_what_differences_cannot_decide_gives_a_warning(function, at):
    with pytest.warns(RuntimeWarning, match="gradcheck is inconclusive") as caught:
        assert gradcheck(function, mg.tensor(at, requires_grad=True))
    assert caught[0].filename == __file__


def test_a_kink_excuses_only_the_slopes_between_its_sides():
    at_kink = mg.zeros(1, requires_grad=True)
    assert not gradcheck(lambda x: F.leaky_relu(Skewed.apply(x, -1)), at_kink, raise_exception=False)


@both_checks
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.exp().log() - x,
        lambda x: x.sin() ** 2 + x.cos() ** 2,
        lambda x: x / x,
        lambda x: (x - x.mean()).sum(),
        lambda x: F.normalize(x, dim=0).norm(),
        lambda x: (x.square().sum(), x.detach().abs().mean()),
        lambda x: (x.exp(), x.argmax(), x > 0, "text", None),
        lambda x: x + mg.tensor([0, -mg.inf, 0]),
        lambda x: (1000 * x).sin(),
        lambda x: x.half().sin(),
    ],
)
def test_cancellation_and_outputs_off_the_tape_are_no_failure(check, function):
    assert check(function, mg.randn(3, requires_grad=True))


@pytest.mark.parametrize(
    ("function", "at"),
    [
        (mg.log, [1e-9, 1e-20, 5.0]),
        (mg.log, [1e-9, 1.0]),
        (mg.relu, [1e-7, -1e-10, 3e-5]),
        (mg.sin, [1e6, 3.0]),
        (mg.exp, [1e-30, 0.0]),
    ],
)
def test_the_step_suits_the_input(function, at):
    x = mg.tensor(at, requires_grad=True)
    assert gradcheck(function, x)
    assert not gradcheck(
        lambda x: function(Skewed.apply(x, mg.tensor([1.01] + [1] * (len(at) - 1)))), x, raise_exception=False
    )


def test_a_function_may_compute_in_float32_itself():
    class Sine(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.x = x.numpy().astype(np.float32)
            return mg.tensor(np.sin(ctx.x))

        @staticmethod
        def backward(ctx, grad):
            return mg.tensor(grad.numpy().astype(np.float32) * np.cos(ctx.x))

    assert gradcheck(Sine.apply, mg.randn(30, requires_grad=True))


def test_a_given_tolerance_is_used():
    x = mg.rand(300, requires_grad=True)
    assert gradcheck(lambda x: Skewed.apply(x, 1.02), x, rtol=0.05)
    assert gradcheck(lambda x: Skewed.apply(x, 1.02), x, atol=0.05, eps=1e-3)
    with pytest.raises(ValueError, match="give eps above 0"):
        gradcheck(mg.exp, x, eps=0)


def test_tensors_in_a_list_are_checked():
    a, b = mg.rand(2, requires_grad=True), mg.rand(2, requires_grad=True).exp()
    with pytest.raises(RuntimeError, match=r"input 1\[0\]"):
        gradcheck(lambda a, rest: a * Skewed.apply(rest[0], 2), (a, [b]))
    assert b.grad_fn is not None


class Counting(nn.Module):
    """A model with each kind of state, and a gradient for `gain` that is scaled by `factor`."""

    def __init__(self, factor=1):
        super().__init__()
        self.factor, self.calls = factor, 0
        self.gain = nn.Parameter(mg.rand(3) + 1)
        self.body = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout(0.2))
        self.register_buffer("average", mg.zeros(3))

    def forward(self, x):
        y = self.body(x) * Skewed.apply(self.gain, self.factor) + self.average + self.calls
        self.calls += 1
        self.average = 0.9 * self.average + 0.1 * y.detach().mean(0)
        return y


@pytest.mark.parametrize(
    "call",
    [
        lambda model, x: gradcheck(model, x),
        lambda model, x: gradcheck(model, x.requires_grad_()),
        lambda model, x: gradcheck(model.forward, x),
        lambda model, x: gradcheck(functools.partial(model), x),
        lambda model, x: gradcheck(lambda models, x: models[0](x), ([model], x)),
        lambda model, x: gradcheck(mg.compile(model), x),
        lambda model, x: gradcheck(lambda model, x: model(x).sum(), (model, x)),
        lambda model, x: gradgradcheck(model, x),
    ],
)
def test_the_parameters_of_a_module_are_checked(call):
    assert call(Counting(), mg.randn(4, 2))
    with pytest.raises(RuntimeError, match="for parameter 'gain'"):
        call(Counting(factor=0.99), mg.randn(4, 2))


@pytest.mark.parametrize("factor", [1, 2])
@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: lambda x: model(x).sum()])
def test_a_module_is_left_as_it_was(device, factor, wrap):
    model, x = Counting(factor), mg.randn(4, 2, requires_grad=True)
    model(x).sum().backward()
    twin, tensors = copy.deepcopy(model), [*model.parameters(), *model.buffers()]
    random_state = mg.get_rng_state()

    gradcheck(wrap(model), x, raise_exception=False)
    assert (model.calls, mg.get_rng_state()) == (1, random_state)
    assert all(now is before for now, before in zip([*model.parameters(), *model.buffers()], tensors, strict=True))
    for each in (model, twin):
        mg.set_rng_state(random_state)
        each(x).square().sum().backward()

    def contents(model):
        tensors = [*model.state_dict().values(), *(parameter.grad for parameter in model.parameters())]
        return [(x.tolist(), x.dtype, x.device) for x in tensors]

    assert contents(model) == contents(twin)


def test_state_outside_a_module_is_left_as_it_was(device):
    mean, variance, layer = mg.zeros(3), mg.ones(3), nn.BatchNorm1d(3)
    holder = nn.Identity()
    holder.history = []

    def function(x):
        y = holder(layer.forward(x))
        holder.history.append(y)
        return F.batch_norm(y + x, mean, variance, training=True)

    assert gradcheck(function, mg.randn(4, 3, requires_grad=True))
    assert (mean.tolist(), variance.tolist()) == ([0] * 3, [1] * 3)
    assert (layer.num_batches_tracked.item(), holder.history) == (0, [])


def test_a_function_that_saves_outside_its_context_is_caught():
    class Exp(Function):
        @staticmethod
        def forward(ctx, x):
            Exp.result = x.exp()
            return Exp.result.clone()

        @staticmethod
        def backward(ctx, grad):
            return grad * Exp.result

    with pytest.raises(RuntimeError, match="after a call on other inputs"):
        gradcheck(Exp.apply, mg.randn(3, requires_grad=True))


def test_a_random_function_is_named_as_such():
    generator = mg.Generator().manual_seed(0)
    with pytest.raises(RuntimeError, match="seed its randomness"):
        gradcheck(lambda x: x * mg.randn(2, generator=generator), mg.ones(2, requires_grad=True))


def test_a_confident_classifier_passes(device):
    logits = mg.tensor([[10.0, 0, -3]], requires_grad=True)
    assert gradcheck(lambda x: F.cross_entropy(x, mg.tensor([0])), logits)


@pytest.mark.shaders
def test_a_wrong_shader_behind_a_vanishing_gradient_is_no_plain_pass(own_registry):
    op, slope = mg.elementwise(glsl="x")(lambda x: x), mg.elementwise(glsl="1.05 * dy")(lambda dy: dy)
    op.gradient("x")(lambda grad: slope(grad))
    with pytest.warns(RuntimeWarning, match="so small that rounding may be the cause"):
        gradcheck(lambda x: _sigmoids(op(x), 12), mg.randn(3, requires_grad=True))


def test_the_padding_row_of_an_embedding_is_no_failure():
    assert gradcheck(nn.Embedding(5, 2, padding_idx=0), mg.tensor([0, 3, 3]))


def test_a_block_that_is_recomputed_in_backward_passes():
    class Recompute(Function):
        @staticmethod
        def forward(ctx, block, x):
            ctx.block, ctx.x = block, x.detach()
            return block(x)

        @staticmethod
        def backward(ctx, grad):
            x = ctx.x.detach().requires_grad_()
            with mg.enable_grad():
                ctx.block(x).backward(grad)
            return None, x.grad

    layer = nn.Linear(2, 2)
    assert gradcheck(Recompute.apply, (layer, mg.randn(3, 2, requires_grad=True)))
    assert layer.weight.grad is None
