"""Distinct values, counts, binary search and sliding windows. PyTorch's own samples cover their options."""

import numpy as np
import pytest
from twins import compare, numbers

import minigrad as mg

LABELS = np.array([3, 1, 1, 0, 3, 3])
EDGES = np.array([-np.inf, -1, 0, 0, 2, np.inf], "float32")
SOUGHT = np.array([[0, -0.0, np.nan, np.inf], [-np.inf, 2, 1, -3]], "float32")


@pytest.mark.parametrize(
    ("function", "arrays"),
    [
        (lambda lib, x: x.unique(return_inverse=True, return_counts=True), [LABELS]),
        (lambda lib, x: lib.unique(x.view(2, 3), return_counts=True, dim=1), [LABELS]),
        (lambda lib, x: x.unique_consecutive(return_counts=True), [LABELS]),
        (lambda lib, x, w: (x.bincount(), lib.bincount(x, w.detach(), 6)), [LABELS, numbers(6)]),
        (lambda lib, x: (lib.histogram(x.detach(), 4, density=True), x.detach().histc(3, -1, 1)), [numbers(50)]),
        (lambda lib, a, b: [lib.searchsorted(a, b, right=right) for right in (False, True)], [EDGES, SOUGHT]),
        (lambda lib, a: lib.bucketize(a, a.sort().values, right=True), [np.array([2**63 - 1, 0, -(2**63)])]),
        (lambda lib, x: lib.logaddexp(x, x.new_tensor(0.0).double()), [EDGES]),
        (lambda lib, x: (x.unfold(1, 3, 2), x.unfold(-1, 2, 3).unfold(0, 2, 2)), [numbers(2, 7)]),
    ],
)
def test_values_and_gradients_match_pytorch(torch, function, arrays):
    compare(torch, function, *arrays)


def test_known_values(device):
    labels = mg.tensor(LABELS)
    assert [x.tolist() for x in labels.unique(return_counts=True)] == [[0, 1, 3], [1, 2, 3]]
    assert labels.bincount().tolist() == [1, 2, 0, 3] and labels.bincount().device == device
    assert mg.histogram(labels.float(), 3).hist.tolist() == [1, 2, 3]
    assert mg.searchsorted(mg.tensor([1, 3, 3]), 2.5) == 1
    assert labels.unfold(0, 4, 2).tolist() == [[3, 1, 1, 0], [1, 0, 3, 3]]


def test_windows_that_tile_a_dimension_are_a_view():
    x = mg.zeros(6)
    x.unfold(0, 2, 3).fill_(1)
    assert x.tolist() == [1, 1, 0, 1, 1, 0]


@pytest.mark.parametrize(
    "call",
    [
        lambda: mg.bincount(mg.tensor([-1])),
        lambda: mg.bincount(mg.tensor([1.0])),
        lambda: mg.histogram(mg.tensor([mg.nan])),
        lambda: mg.histogram(mg.ones(2), mg.tensor([1.0, 0.0])),
        lambda: mg.searchsorted(mg.ones(2), 1, side="middle"),
        lambda: mg.ones(3).unfold(0, 4, 1),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(RuntimeError, match=r"^(bincount|histogram|searchsorted|unfold): .*: give"):
        call()
