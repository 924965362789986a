"""Reading and writing by index."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import minigrad as mg

ARRAY = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
KEYS = [
    np.s_[1, -1],
    np.s_[::-1, None, 1:, ::-2],
    np.s_[..., [3, 0]],
    np.s_[[1, 0], :, [0, 2]],
    np.s_[:, [[0], [2]], [1, -1]],
    np.s_[:, ARRAY[0] % 5 == 0],
    np.s_[ARRAY > 20],
    np.s_[ARRAY > 99],
    np.s_[:, 3:],
]


@pytest.mark.parametrize("key", KEYS)
def test_reads_and_writes_match_numpy(device, key):
    x, expected = mg.tensor(ARRAY), ARRAY.copy()
    assert_array_equal(x[key].numpy(), ARRAY[key], strict=True)
    x[key], expected[key] = -x[key], -expected[key]
    assert_array_equal(x.numpy(), expected)
    x[key] = expected[key] = 7
    assert_array_equal(x.numpy(), expected)


def test_indices_on_the_gpu_are_not_read_back(gl_calls):
    x = mg.rand(5, 3, requires_grad=True)
    y = x[mg.randperm(5)]
    y[y > 0.5] = 0
    (y.gather(1, y.argmax(1, keepdim=True)).sum() + y[mg.arange(5), y.argmin(1)].sum()).backward()
    assert gl_calls.downloads == 0


def test_one_computed_integer_selects_a_view(device):
    table = mg.zeros(3, 2)
    table[mg.tensor([1.0, 5.0, 2.0]).argmax()][0] = 9
    assert table.tolist() == [[0, 0], [9, 0], [0, 0]]


def test_changing_an_index_later_does_not_change_the_gradient(device):
    x, index, stop = mg.ones(3, requires_grad=True), mg.tensor([0, 0]), mg.tensor(2)
    y = x[index].sum() + x[:stop].sum()
    index[0] = 2
    stop += 1
    y.backward()
    assert x.grad.tolist() == [3, 1, 0]


def test_the_last_of_equal_indices_wins(device):
    x = mg.zeros(2)
    x[mg.arange(1000) % 2] = mg.arange(1000.0)
    assert x.tolist() == [998, 999]


@pytest.mark.parametrize("computed", [False, True])
@pytest.mark.parametrize(
    "use",
    [
        lambda x, i: x[i],
        lambda x, i: x.view(1, 3)[i * 0, i],
        lambda x, i: x.gather(0, i),
        lambda x, i: x.index_select(0, i),
        lambda x, i: x.scatter(0, i, 1.0),
        lambda x, i: x.scatter_add(0, i, x),
        lambda x, i: x.__setitem__(i, 1.0) or x,
    ],
)
def test_an_index_out_of_range_raises(device, use, computed):
    for bad in 3, -4, 2**32:
        index = mg.tensor([0, bad])
        with pytest.raises(IndexError, match=f"{bad} is out of range"):
            use(mg.zeros(3), index + 0 if computed else index).tolist()


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (2, "2 is out of range for a dimension of size 2"),
        ((0, 0, 0), "too many indices"),
        (0.5, "cannot index with float"),
        ("a", "cannot index with str"),
        ([True, False, True], r"a mask of shape \(3,\) does not match"),
        (([0, 1], [0, 1, 2]), "cannot broadcast"),
    ],
)
def test_bad_keys_are_named(key, message):
    with pytest.raises(IndexError, match=message):
        mg.zeros(2, 3)[key]


def test_a_computed_integer_means_the_same_in_a_compiled_function(device):
    def use(x, scores):
        best = scores.argmax()
        x[best, 0] = x[best, 1] + 1
        return x[best, :, mg.tensor([0, 2])]

    def write_through(x, scores):
        x[scores.argmax()][0] = 0

    scores = mg.tensor([1.0, 2.0])
    for replay in False, True:
        assert (
            mg.compile(use, replay=replay)(mg.tensor(ARRAY), scores).tolist() == use(mg.tensor(ARRAY), scores).tolist()
        )
    with pytest.raises(RuntimeError, match="cannot be captured"):
        mg.compile(write_through, replay=True)(mg.tensor(ARRAY), scores)


def test_index_add_refuses_a_fraction_of_integers():
    x = mg.arange(3)
    assert x.index_add(0, x, x, alpha=2.0).tolist() == [0, 3, 6]
    with pytest.raises(RuntimeError, match=r"index_add: alpha is 0\.5, but the input is int64"):
        x.index_add(0, x, x, alpha=0.5)
