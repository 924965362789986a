"""Views, joins and products."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import minigrad as mg

ARRAY = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def test_views_run_no_kernel(gl_calls):
    x = mg.tensor(ARRAY, device="gl")
    y = x.view(6, 4).t().unsqueeze(0).expand(2, -1, -1).permute(1, 2, 0).chunk(2)[1].unbind(-1)[0].diagonal()
    assert gl_calls.dispatches == 0
    assert y.tolist() == [2, 7]


def test_reshape_copies_only_when_it_must(device):
    x = mg.tensor(ARRAY)
    x.transpose(0, 2).reshape(-1).zero_()
    assert_array_equal(x.numpy(), ARRAY)
    x[:, 1].reshape(2, 2, 2).zero_()
    assert x.sum(2).tolist() == [[6, 0, 38], [54, 0, 86]]


@pytest.mark.parametrize(
    "rearrange",
    [lambda x: mg.cat([x]), lambda x: mg.stack([x]), lambda x: x.flip(0), lambda x: x.repeat(1), lambda x: x.roll(0)],
)
def test_copies_share_nothing_with_their_input(device, rearrange):
    x = mg.ones(3)
    rearrange(x).zero_()
    assert x.tolist() == [1, 1, 1]


def test_many_tensors_join(device):
    rows = [mg.full((3,), float(n), requires_grad=True) for n in range(40)]
    joined = mg.stack(rows, 1)
    (joined * mg.arange(40)).sum().backward()
    assert joined[2].tolist() == [row.grad[0].item() for row in rows] == list(range(40))


@pytest.mark.parametrize("equation", ["ijk->ki", "ijk,ijk->j", "ijk,ljk->il", "...k,...k", "ijk,imk,ljn->mnl"])
def test_einsum_matches_numpy(device, equation):
    count = equation.count(",") + 1
    assert_array_equal(mg.einsum(equation, *[mg.tensor(ARRAY)] * count).numpy(), np.einsum(equation, *[ARRAY] * count))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: x.view(5, -1), r"view: cannot make \(5, -1\) from \(2, 3\)"),
        (lambda x: x.t().view(-1), r"use reshape\(\)"),
        (lambda x: x.expand(4, 3), "only sizes of 1 can grow"),
        (lambda x: x.permute(0, 0), "name each dimension once"),
        (lambda x: x.split([1, 1], 1), "do not add up"),
        (lambda x: x[0, 0].unbind(), "unbind: a 0-d tensor"),
        (lambda x: mg.cat([x, x.t()]), r"cat: cannot join \(2, 3\), \(3, 2\)"),
        (lambda x: x @ x, r"matmul: cannot multiply \(2, 3\) by \(2, 3\): the inner sizes 3 and 2 differ"),
        (lambda x: x @ x.t().double(), "cannot multiply float32 by float64"),
        (lambda x: x.bmm(x), "bmm: got"),
        (lambda x: mg.einsum("ijk", x), "does not fit"),
    ],
)
def test_bad_shapes_are_named(action, message):
    with pytest.raises(RuntimeError, match=message):
        action(mg.ones(2, 3))
