"""A body that is no pure function of tensors raises, and says what to do instead."""

import bodies
import pytest

import minigrad as mg


def test_a_branch_gives_the_line_and_the_remedy(device):
    @mg.kernel
    def leaky(x):
        if x > 0:
            return x
        return x / 10

    with pytest.raises(RuntimeError, match=r"(?s)leaky: .*branch.*test_refusals.py.*if x > 0:.*minigrad.where"):
        leaky(mg.tensor(1.0))


@pytest.mark.parametrize(
    ("body", "error", "complaint"),
    [
        (lambda x: x * x.sum().item(), RuntimeError, "read its numbers"),
        (lambda x: max(x[0], x[1]), RuntimeError, "cannot branch"),
        (lambda x: x[x > 0], RuntimeError, "read its numbers"),
        (lambda x: mg.tensor(x.numpy()), RuntimeError, "read its numbers"),
        (lambda x: x.add_(1), RuntimeError, "cannot write to its inputs"),
        (lambda x: x + mg.randn(2), RuntimeError, "cannot draw random numbers"),
        (lambda x: None, TypeError, "its body returned NoneType"),
        (lambda x: (x, 1.0), TypeError, "its body returned Tensor, float"),
    ],
)
def test_what_a_body_cannot_do(body, error, complaint):
    x = mg.tensor([1.0, 2.0])
    with pytest.raises(error, match=complaint):
        mg.kernel(body)(x)
    assert x.tolist() == [1, 2]


def test_a_number_that_became_a_tensor_is_named():
    with pytest.raises(RuntimeError, match="To keep dim a Python number, make it an attribute"):
        mg.kernel(lambda x, dim=-1: x.sum(dim))(mg.ones(4))


def test_a_write_to_an_outside_tensor_is_undone():
    count = mg.zeros(1)
    with pytest.raises(RuntimeError, match="cannot write to a tensor from outside"):
        mg.kernel(lambda x: x + count.add_(1))(mg.ones(1))
    assert count.tolist() == [0]


def test_an_outside_parameter_would_get_no_gradient():
    layer = mg.nn.Linear(2, 2)
    with pytest.raises(RuntimeError, match=r"from outside that requires grad.*as an argument"):
        mg.kernel(lambda x: layer(x))(mg.ones(2))


def test_a_change_between_forward_and_backward():
    scale = mg.ones(2)
    y = mg.kernel(lambda x: x * scale)(mg.ones(2, requires_grad=True))
    scale.mul_(2)
    with pytest.raises(RuntimeError, match="has changed since the forward pass"):
        y.sum().backward()


def test_bad_declarations_and_arguments():
    with pytest.raises(TypeError, match=r"kernel: got .*: give a function of tensors"):
        mg.kernel(mg.nn.ReLU())
    snake, x = mg.kernel(bodies.snake), mg.ones(2)
    with pytest.raises(TypeError, match="the attribute gain is a tensor: make it a positional parameter"):
        snake(x, x, gain=x)
    with pytest.raises(TypeError, match="snake"):
        snake(x, x, gian=2)
    with pytest.raises(ValueError, match="wrt is"):
        mg.get_op("snake_grad")(x, x, x, wrt=("beta",))
