"""gradcheck and gradgradcheck raise no false alarm, and catch a gradient that is wrong by 2%."""

import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.autograd import Function, gradcheck, gradgradcheck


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

NEARLY_FLAT = {"saturated", "constant", "cancelling"}  # Rounding is more than 2% of their gradients.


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


@pytest.mark.parametrize("name", sorted(ORDINARY.keys() - NEARLY_FLAT))
def test_two_percent_is_caught(name):
    constant, x = mg.randn(3, 4), mg.randn(3, 4, requires_grad=True)
    assert not gradcheck(lambda x: ORDINARY[name](constant, Skewed.apply(x, 1.02)), x, raise_exception=False)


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
