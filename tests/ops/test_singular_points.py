"""Values and gradients where a textbook formula divides by zero, overflows or underflows."""

from math import inf

import pytest
from numpy.testing import assert_allclose

import minigrad as mg
import minigrad.nn.functional as F


def gradients(function, *inputs):
    leaves = [mg.tensor(numbers, dtype=mg.float32, requires_grad=True) for numbers in inputs]
    return [grad.tolist() for grad in mg.autograd.grad(function(*leaves).sum(), leaves)]


def test_atan2_is_flat_at_the_origin(device):
    assert gradients(mg.atan2, [0, -0.0, 0, 2], [0, -0.0, 2, 0]) == [[0, 0, 0.5, 0], [0, 0, 0, -0.5]]
    origin = mg.zeros(2)
    assert mg.autograd.functional.hessian(lambda point: mg.atan2(*point), origin).tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize("scale", [1e-30, 1e-20, 1e20, 1e30])
def test_the_gradient_of_atan2_holds_where_squares_leave_float32(device, scale):
    assert_allclose(gradients(mg.atan2, 3 * scale, 4 * scale), [0.16 / scale, -0.12 / scale], rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "points", "slopes"),
    [
        (mg.asin, [-1, 1], [inf, inf]),
        (mg.acos, [-1, 1], [-inf, -inf]),
        (mg.atan, [-inf, 0, inf], [0, 1, 0]),
        (mg.logit, [0, 1], [inf, inf]),
        (mg.sinh, [-89, 0], [2.2448064e38, 1]),
        (mg.cosh, [-89, 1e-20], [-2.2448064e38, 1e-20]),
    ],
    ids=["asin", "acos", "atan", "logit", "sinh", "cosh"],
)
def test_slopes_at_the_ends_of_a_domain(device, function, points, slopes):
    assert_allclose(gradients(function, points), [slopes], rtol=1e-6)


def test_a_truncated_quotient_is_flat_even_for_a_zero_divisor(device):
    assert gradients(lambda a, b: a.div(b, rounding_mode="trunc"), [0, 1, 1], [0, 0, 1e-30]) == [[0, 0, 0]] * 2


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, inf])
def test_a_distance_of_zero_has_a_gradient_of_zero(device, p):
    assert gradients(lambda a, b: mg.cdist(a, b, p), [[1, 2]], [[1, 2]]) == [[[0, 0]]] * 2


def test_equal_values_have_a_flat_deviation(device):
    assert gradients(mg.std, [2, 2, 2]) == [[0, 0, 0]]


def test_a_norm_of_negative_order_can_be_infinite(device):
    assert mg.tensor([inf, inf], requires_grad=True).norm(-1).item() == inf


def test_a_certain_and_wrong_logit_has_an_infinite_loss(device):
    losses = F.binary_cross_entropy_with_logits(mg.tensor([inf, -inf]), mg.tensor([0.0, 1.0]), reduction="none")
    assert losses.tolist() == [inf, inf]


def test_logsumexp_adds_more_ones_than_float16_can_count(device):
    total = mg.zeros(70_000, dtype=mg.float16).logsumexp(0)
    assert (total.dtype, total.item()) == (mg.float16, 11.15625)
