"""An op may have several outputs, each with its own gradient, hooks and place on the tape."""

import numpy as np
import pytest

import minigrad as mg

POLAR = """
layout(local_size_x = 64) in;
readonly buffer X { float x[]; };
writeonly buffer A { float result0[]; };
writeonly buffer B { float result1[]; };
writeonly buffer C { bool result2[]; };
uniform int threads;
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= threads) return;
    result0[i] = safe_sin(x[i]);
    result1[i] = safe_cos(x[i]);
    result2[i] = x[i] < 0.0;
}
"""


@pytest.fixture
def sine_and_cosine():
    @mg.shader(glsl=POLAR, shape=lambda x: [x.shape] * 3, returns=(mg.float32, mg.float32, mg.bool))
    def sine_and_cosine(x):
        return np.sin(x), np.cos(x), x < 0

    sine_and_cosine.gradient("x")(lambda grad, out: grad[0] * out[1] - grad[1] * out[0])
    return sine_and_cosine


def test_a_declared_op_is_checked_to_second_order(device, sine_and_cosine):
    assert mg.testing.check_op(sine_and_cosine, np.linspace(-2, 2, 7)) == 2
    sine_and_cosine.gradient("x")(lambda grad, out: grad[0] * out[1] + grad[1] * out[0])
    with pytest.raises(AssertionError, match="finite differences"):
        mg.testing.check_op(sine_and_cosine, np.linspace(-2, 2, 7))


@pytest.mark.parametrize(
    "wrap", [lambda f: f, mg.compile, mg.compile(replay=True)], ids=["eager", "compiled", "replay"]
)
def test_an_output_that_is_not_used_has_a_gradient_of_zero(device, sine_and_cosine, wrap):
    function = wrap(lambda x: [2 * y for y in sine_and_cosine(x + 1)[1:]])
    for value in -3.0, 0.5, -2.0:
        x = mg.tensor([value], requires_grad=True)
        cosine, is_negative = function(x)
        cosine.backward()
        assert (is_negative.item(), is_negative.requires_grad) == (2 * (value < -1), False)
        assert x.grad.item() == pytest.approx(-2 * np.sin(value + 1))


@pytest.mark.parametrize(
    ("shape", "reference", "message"),
    [
        (lambda x: x.shape, lambda x: (x, x), "return 2 shapes"),
        (lambda x: [x.shape] * 2, lambda x: x, "a tuple of 2 arrays"),
        (lambda x: [x.shape] * 2, lambda x: (x, x[:1]), r"must return shape \(2,\)"),
    ],
)
def test_a_declaration_that_disagrees_with_itself(shape, reference, message):
    op = mg.shader(glsl=None, shape=shape, returns=(mg.float32, mg.float32))(reference)
    with pytest.raises((TypeError, RuntimeError), match=message):
        op(mg.ones(2))


def test_outputs_do_not_share_their_numbers():
    def twice(x):
        doubled = x * 2
        return doubled, doubled

    a, b = mg.shader(glsl=None, shape=lambda x: [x.shape] * 2, returns=(mg.float32,) * 2)(twice)(mg.ones(2))
    a[0] = 5
    assert b.tolist() == [2, 2]


@pytest.mark.parametrize("cut", [mg.unbind, lambda x: x.split(1), lambda x: x.chunk(3)])
def test_pieces_share_a_node_but_not_their_hooks(device, cut):
    x = mg.ones(3, 2, requires_grad=True)
    first, second, third = cut(x * 1)
    assert first.grad_fn is third.grad_fn
    first.register_hook(lambda grad: grad * 10)
    second.register_hook(lambda grad: pytest.fail("no gradient reaches this piece"))
    third.retain_grad()
    (first + 2 * third).sum().backward()
    assert x.grad.tolist() == [[10, 10], [0, 0], [2, 2]]
    assert (first.grad, third.grad.sum().item()) == (None, 4)
    assert mg.autograd.grad((first * third).sum(), [second, third], allow_unused=True)[0] is None


def test_a_write_through_one_piece_reaches_the_others_history(device):
    x = mg.tensor([1.0, 2.0], requires_grad=True)
    whole = x * 1
    first, second = whole.unbind()
    first.mul_(second)
    (first + second + whole.sum()).backward()
    assert x.grad.tolist() == [4, 4]


def test_the_gradient_of_many_pieces_is_put_together_once():
    x = mg.ones(50, 200, requires_grad=True)
    total = sum(x.unbind()).sum()
    with mg.profile() as profile:
        total.backward()
    assert len(profile.events) == 1
    assert x.grad.sum().item() == 10_000
