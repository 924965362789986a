"""Reductions, scans and sorting, at sizes that take several passes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg

rng = np.random.default_rng(0)


def test_long_sums_do_not_drift(device):
    x, tenth = mg.full((1_000_003,), 0.1), float(np.float32(0.1))
    assert x.sum().item() == pytest.approx(1_000_003 * tenth, rel=1e-5)
    assert_allclose(x.cumsum(0).numpy(), np.arange(1, 1_000_004) * tenth, rtol=1e-5)


@pytest.mark.parametrize("dim", [0, 1])
def test_positions_match_numpy_with_ties(device, dim):
    array = rng.integers(0, 40, (700, 300)).astype(np.float32)
    x = mg.tensor(array)
    assert_array_equal(x.argmax(dim).numpy(), array.argmax(dim))
    assert_array_equal(x.min(dim).indices.numpy(), array.argmin(dim))
    assert_array_equal(x.argsort(dim).numpy(), array.argsort(dim, kind="stable"))
    assert_array_equal(x.topk(3, dim).indices.numpy(), (-array).argsort(dim, kind="stable").take(range(3), dim))


@pytest.mark.parametrize("length", [4, 31, 33, 128, 132])
def test_softmax_rows_keep_their_masks_and_nans_to_themselves(device, length):
    array = rng.normal(0, 5, (4, length)).astype(np.float32)
    array[1, 1:], array[2, -1], array[3, -2] = -np.inf, np.nan, 1e4
    shifted = array.astype(np.float64) - array.max(1, keepdims=True)
    logarithms = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    x = mg.tensor(array)
    assert_allclose(x.softmax(1).numpy(), np.exp(logarithms), rtol=1e-5)
    assert_allclose(x.log_softmax(1).numpy(), logarithms, rtol=1e-5, atol=1e-6)


def test_integer_reductions_are_exact(device):
    x = mg.tensor([2**61 + 1, 2**61 + 2, -3])
    assert (x.sum().item(), x.max().item(), x.argmax().item()) == (2**62, 2**61 + 2, 1)
    assert mg.tensor([2**31 + 1, 2**31 - 1]).prod().item() == 2**62 - 1
    assert mg.full((300,), 255, dtype=mg.uint8).sum().item() == 76_500


def test_statistics_of_bytes_do_not_wrap(device):
    x = mg.tensor([[150, 200], [0, 0]], dtype=mg.uint8)
    assert (x.norm().item(), x[:, 1].std(False).item(), mg.cdist(x, x)[1, 0].item()) == (250, 100, 250)


def test_results_are_named(device):
    result = mg.tensor([[1.0, 3.0, 2.0]]).max(dim=1)
    assert (result.values.tolist(), result.indices.tolist()) == ([3], [1])
    assert mg.tensor([4.0, 1.0, 3.0, 2.0]).median(0).indices.item() == 3


def test_gradients_are_finite_at_zero(device):
    x = mg.zeros(3, requires_grad=True)
    (x.norm() + x.std() + x.prod() + x.norm(3) + mg.cdist(x[None], x[None]).sum()).backward()
    assert x.grad.tolist() == [0, 0, 0]


def test_empty_reductions_give_their_identity(device):
    x = mg.ones(0, 2, requires_grad=True)
    assert (x.sum(0).tolist(), x.prod(0).tolist(), x.all().item(), x.any().item()) == ([0, 0], [1, 1], True, False)
    assert x.mean().isnan() and x.var().isnan()
    (x.prod(0).sum() + x.mean()).backward()
    assert x.grad.shape == (0, 2)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda x: x.sum(2), IndexError, "sum: dim 2 is out of range"),
        (lambda x: x.mean((0, -2)), RuntimeError, "names a dimension twice"),
        (lambda x: x.argmax((0, 1)), TypeError, r"argmax: dim is \(0, 1\)"),
        (lambda x: x.softmax(None), TypeError, "softmax: dim is None"),
        (lambda x: x[:0].max(), RuntimeError, "nothing to choose from"),
        (lambda x: x.topk(4), RuntimeError, "topk: k is 4"),
        (lambda x: mg.linalg.norm(x, 2), ValueError, "not supported"),
    ],
)
def test_bad_input_is_named(action, error, message):
    with pytest.raises(error, match=message):
        action(mg.ones(2, 3))


def test_the_gradient_of_a_long_log_softmax_in_float16_is_summed_in_float32():
    x = mg.zeros(1, 70_000, dtype=mg.float16, requires_grad=True)
    x.log_softmax(1).sum().backward()
    assert x.grad.abs().max().item() < 0.01
