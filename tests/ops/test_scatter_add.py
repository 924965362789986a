"""A scatter-add is as exact as a float32 can be, and gives the same bits every time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg

INF, NAN = float("inf"), float("nan")


def added(rows, index, source):
    table = mg.zeros(rows, *source.shape[1:], dtype=source.dtype)
    return table.index_add(0, mg.tensor(index), mg.tensor(source)).numpy()


@pytest.mark.parametrize(("count", "width"), [(700, 1), (40_000, 3), (9000, 16), (9000, 17)])
def test_rows_of_any_magnitude(strict, count, width):
    rng = np.random.default_rng(0)
    index = rng.zipf(1.5, count) % 60
    source = (rng.normal(size=(count, width)) * 10.0 ** (index[:, None] - 30)).astype(np.float32)
    expected, sizes = np.zeros((2, 64, width))
    np.add.at(expected, index, source.astype(float))
    np.add.at(sizes, index, np.abs(source).astype(float))
    got = added(64, index, source)
    assert (np.abs(got - expected) <= 1e-6 * sizes).all()
    assert_array_equal(added(64, index, source), got)


def test_small_terms_beside_large_ones_that_cancel_bring_no_bias(device):
    source = np.random.default_rng(0).random(100_000, np.float32)
    source[:2] = 1e10, -1e10
    assert_allclose(added(1, np.zeros(len(source), int), source), [source.sum(dtype=float)], rtol=2e-6)


def test_the_order_of_narrow_rows_changes_no_bit():
    rng = np.random.default_rng(0)
    index, source = rng.integers(0, 9, 50_000), rng.normal(size=(50_000, 2)).astype(np.float32)
    order = rng.permutation(len(index))
    assert_array_equal(added(9, index[order], source[order]), added(9, index, source))


@pytest.mark.parametrize(
    ("terms", "total"),
    [
        ([INF, 1, INF], INF),
        ([-INF, 3e38], -INF),
        ([INF, -INF], NAN),
        ([1, NAN, INF], NAN),
        ([3e38, 3e38], INF),
        ([2e38, -1e38], 1e38),
        ([1e-37, 2e-37], 3e-37),
        ([1e30, 1e-30], 1e30),
        ([0, -0.0], 0),
        ([-1.5, 1.5], 0),
        ([-1.9999999] * 1023, -1.9999999 * 1023),
    ],
)
def test_extreme_terms_stay_in_their_own_place(device, terms, total):
    got = added(3, np.array([0, *[1] * len(terms), 2]), np.array([5, *terms, -7], np.float32))
    assert_allclose(got, [5, total, -7], rtol=2e-7)


def test_integers_are_exact(device):
    assert added(2, np.array([1, 0, 1]), np.array([2**60, -3, 1])).tolist() == [-3, 2**60 + 1]
