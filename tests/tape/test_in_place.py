"""Writes in place: they reach every alias, spare every copy, and cost only what they change."""

import numpy as np
import pytest

import minigrad as mg
from minigrad.core import dispatch
from minigrad.core.value import from_array
from minigrad.tape.base import wrap


@pytest.mark.parametrize(
    "alias",
    [
        lambda x: x.data,
        lambda x: x.detach(),
        lambda x: x.view(-1),
        lambda x: x.t(),
        lambda x: x[::-1],
        lambda x: x[None].detach()[0].data,
        lambda x: x.contiguous().float().to(x.device),
        lambda x: x.split(2)[0],
    ],
)
def test_a_write_is_seen_both_ways(device, alias):
    x = mg.ones(2, 3)
    y, snapshot = alias(x), x.clone()
    y.mul_(2)
    assert x.sum().item() == 12
    x[0, 0] = 3
    assert (y.sum().item(), snapshot.sum().item()) == (13, 6)


@pytest.mark.parametrize("dtype", [mg.bool, mg.uint8, mg.int32, mg.int64, mg.float16, mg.float64])
def test_every_dtype_can_be_written(device, dtype):
    x = mg.zeros(2, 3, dtype=dtype)
    x[0, 1:] = mg.ones(2).relu()
    x[[1], [0]] = 1
    assert (x.dtype, x.long().tolist()) == (dtype, [[0, 1, 1], [1, 0, 0]])


def test_a_copy_does_not_tie_two_tensors(device):
    x, y = mg.zeros(3), mg.arange(3.0) + 1
    x.copy_(y)
    x[0], y[1] = 7, 8
    assert (x.tolist(), y.tolist()) == ([7, 2, 3], [1, 8, 3])


def test_overlapping_writes_read_the_old_numbers(device):
    x = mg.arange(5)
    x[1:] = x[:-1]
    x += x.flip(0)
    assert x.tolist() == [3, 2, 2, 2, 3]


def test_gradients_do_not_share_numbers(device):
    a, b = mg.ones(2, requires_grad=True), mg.ones(2, requires_grad=True)
    seed = mg.ones(2)
    (a + b).backward(seed)
    a.grad[0] = 5
    b.grad *= 2
    assert (a.grad.tolist(), b.grad.tolist(), seed.tolist()) == ([5, 1], [2, 2], [1, 1])


def test_saved_tensors_keep_their_old_numbers(device):
    x = mg.tensor([1.0, 2.0], requires_grad=True)
    y = x.square()
    loss = (y * y).sum()
    y[0] = 0
    x.data[1] = 0
    loss.backward()
    assert x.grad.tolist() == [4, 32]


def test_an_earlier_view_joins_the_tape_when_its_base_does(device):
    w, buffer = mg.tensor(2.0, requires_grad=True), mg.zeros(2, 2)
    column = buffer[:, 0]
    buffer[1] = w * w
    column.sum().backward()
    assert w.grad.item() == 4


def _memory(data):
    return data.remote or data.host.base


def _from_the_row_before(x, i, row):
    x[i] = x[i - 1]


def _by_adding(x, i, row):
    x[i] += row


def _by_index(x, i, row):
    x[mg.tensor([i]), :] = row


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize(
    "fill",
    [
        lambda x, i, row: x.__setitem__(i, row),
        lambda x, i, row: x[i].copy_(row),
        lambda x, i, row: x.data[i].fill_(1),
        lambda x, i, row: x.t()[:, i].add_(row),
        _from_the_row_before,
        _by_adding,
        _by_index,
    ],
)
def test_filling_row_by_row_never_copies_the_whole(device, fill, requires_grad):
    x, row = mg.zeros(50, 40), mg.ones(40, requires_grad=requires_grad)
    x[0] = row
    blocks = [_memory(x._cell.data)]

    def note_large_results(name, backend, work):
        results = work()
        blocks.extend(_memory(data) for data in results if data.size >= x.numel())
        return results

    dispatch.hooks.append(note_large_results)
    try:
        for i in range(1, 50):
            fill(x, i, row)
            assert x[i, 0].item() == 1
    finally:
        dispatch.hooks.remove(note_large_results)
    assert len(set(map(id, blocks))) <= 2
    assert x.sum().item() == 2000


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: mg.ones(2, requires_grad=True).add_(1), "add_: a leaf that requires grad"),
        (lambda: mg.ones(2, requires_grad=True)[0].zero_(), "zero_: a leaf that requires grad"),
        (lambda: mg.ones(2, requires_grad=True).unsqueeze_(0), "unsqueeze_: a leaf that requires grad"),
        (lambda: mg.ones(1).expand(3).mul_(2), "expanded tensor"),
        (lambda: mg.ones(2).add_(mg.ones(3, 2)), r"does not fit in float32 \(2,\)"),
        (lambda: mg.arange(2).div_(2), "does not fit in int64"),
        (lambda: mg.ones(2).copy_(mg.ones(3)), r"copy_: cannot write shape \(3,\) into \(2,\)"),
        (lambda: mg.ones(2).fill_(mg.ones(2)), "give one number"),
    ],
)
def test_impossible_writes_raise(action, message):
    with pytest.raises(RuntimeError, match=message):
        action()


@pytest.mark.parametrize(("device", "handoff"), [("cpu", 0), ("gl", 128), ("gl", 0)])
@pytest.mark.parametrize(
    "compute",
    [
        lambda x: x.t() * 2,
        lambda x: -x.t(),
        lambda x: x.t().clone(),
        lambda x: x.t().double(),
        lambda x: x.t() > 2,
        lambda x: x.flip(0),
        lambda x: x[:1].expand(2, 3).clone(),
        lambda x: x.expand(2, 2, 3).permute(2, 1, 0).sum(2),
        lambda x: x.t().sort(0).values,
        lambda x: x.t()[[2, 0]],
    ],
)
def test_a_result_can_be_written_whatever_the_order_of_its_input(device, handoff, compute):
    with mg.settings(device=device, cpu_handoff=handoff):
        x = mg.arange(6.0).view(2, 3)
        y = compute(x)
        expected = y.numpy()
        y[0] = expected[0] = 1
        y[:, 1] = expected[:, 1] = 0
        assert (y.tolist(), x.tolist()) == (expected.tolist(), [[0, 1, 2], [3, 4, 5]])


@pytest.mark.parametrize(
    "array",
    [np.arange(6.0).reshape(2, 3).T, np.frombuffer(np.arange(6.0).tobytes()).reshape(3, 2)],
    ids=["transposed", "read-only"],
)
def test_any_array_that_a_tensor_takes_over_can_be_written(array):
    x, expected = wrap(from_array(array, "cpu")), array.copy()
    x[1] = expected[1] = -1
    assert x.tolist() == expected.tolist()
