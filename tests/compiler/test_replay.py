"""`replay=True` skips the Python, follows minigrad's own state, and raises when other Python state has changed."""

import contextlib
import copy

import pytest
from python_state import CHANGED_FROM_OUTSIDE, CHANGED_INSIDE, several_new_datas
from training import Trainer, batch, close, mlp, same_as_eager

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.compiler.replay import MAX_RECORDINGS

pytestmark = pytest.mark.filterwarnings("error")

replay = mg.compile(replay=True)


@pytest.mark.parametrize("optimizer", [mg.optim.SGD, mg.optim.Adam, mg.optim.AdamW, mg.optim.RMSprop])
def test_the_python_runs_at_powers_of_two(device, optimizer):
    trainer, calls_with_python = Trainer(mlp, optimizer, replay), []
    scheduler = mg.optim.lr_scheduler.ExponentialLR(trainer.optimizer, 0.9)
    for call in range(1, 35):
        trainer.runs.clear()
        trainer.step(*batch(call))
        scheduler.step()
        calls_with_python += [call for _ in trainer.runs]
    assert calls_with_python == [1, 2, 4, 8, 16, 32]


def test_each_mode_and_shape_keeps_its_recording(device):
    def model():
        return nn.Sequential(nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8), nn.Dropout(0.4), nn.Linear(8, 3))

    def between(trainer, number):
        trainer.model.train(number % 2 == 0)
        if number == 22:
            trainer.runs.clear()

    trainer = same_as_eager(replay, between, model, lambda p: mg.optim.SGD(p, lr=0.01), sizes=(12, 12, 5) * 10)
    assert trainer.runs == []


def test_modes_that_the_function_sets_or_reads_itself(device):
    layer = nn.Identity()
    reads = replay(lambda x: x * (2 if layer.training else 3))
    sets = replay(lambda x: layer.eval()(x) + 1)
    for _ in range(7):
        layer.train()
        assert reads(mg.ones(())).item() == 2
        sets(mg.ones(()))
        assert reads(mg.ones(())).item() == 3


def test_a_rate_that_is_scheduled_and_used_inside(device):
    def train(wrap):
        weight = mg.ones(2, requires_grad=True)
        optimizer = mg.optim.SGD([weight], lr=0.1)
        scheduler = mg.optim.lr_scheduler.StepLR(optimizer, 3, 0.5)

        @wrap
        def step():
            scheduler.step()
            weight.data.mul_(optimizer.param_groups[0]["lr"] + 1)

        for _ in range(12):
            step()
        return weight

    with pytest.warns(RuntimeWarning, match="reads 'lr' after changing it"):
        close(train(replay), train(lambda function: function))


def test_tensors_whose_data_the_function_replaces(device):
    eager, replayed = several_new_datas(), replay(several_new_datas())
    inputs = [mg.tensor(float(n)) for n in range(1, 8)]
    assert [replayed(x).tolist() for x in inputs] == [eager(x).tolist() for x in inputs]


def test_other_python_is_frozen():
    class Counting(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            log.append(x * 2)
            return x + 1

    log, model = [], replay(Counting())
    assert [model(mg.tensor(n)).item() for n in range(1, 8)] == list(range(2, 9))
    assert (model.calls, [x.item() for x in log]) == (3, [2, 4, 8])


@pytest.mark.parametrize("make", CHANGED_FROM_OUTSIDE)
def test_the_safety_net_names_the_op_and_both_values(device, make):
    function, change = make()
    replayed, x = replay(function), mg.ones(())
    assert [replayed(x).item() for _ in range(5)] == [1] * 5
    change(5.0)
    assert [replayed(x).item() for _ in range(2)] == [1, 1]
    for _ in range(2):  # It does not go back to the frozen value.
        with pytest.raises(RuntimeError, match=r"(mul read|leaky_relu had) \D*1\.\d?, and now \D*5\..*calls 4 and"):
            replayed(x)
    change(1.0)
    if make.__name__ not in ("a_rebound_tensor", "in_a_set"):
        assert replayed(x).item() == 1


@pytest.mark.parametrize("make", CHANGED_INSIDE)
def test_state_that_the_function_changes_is_caught_at_the_second_call(device, make):
    replayed = replay(make())
    replayed(mg.tensor(1.0))
    with pytest.raises(RuntimeError, match=r"differs from eager: .* between calls 1 and 2"):
        replayed(mg.tensor(2.0))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, n: x.exp() if n else x.sin(), "op 0 was sin, and is now exp"),
        (lambda x, n: x.exp() if n else x, "op 0 was missing, and is now exp"),
        (lambda x, n: x.sum(n), r"sum had dim=\(0,\), and now has dim=\(1,\)"),
        (lambda x, n: x.exp()[n] * 2, "mul read .* at offset 0, and now reads .* at offset 2"),
        (lambda x, n: mg.tensor(n), "left behind 0, and now leaves 1"),
        (lambda x, n: x.cumsum(0).t() if n else x.cumsum(0), "it returned result 0 of op 0"),
        (lambda x, n: x[n], "it returned the tensor"),
        (lambda x, n: [x] * (n + 1), "returned 1 tensors, and now returns 2"),
        (lambda x, n: mg.rand(2, generator=mg.manual_seed(n)), r"ran manual_seed\(0\), and now runs manual_seed\(1\)"),
        (lambda x, n: mg.tensor([0.0] * 5 + [n] + [0.0] * 5) * 2, r"read 0.0 at \[5\], and now reads 1.0 at \[5\]"),
    ],
)
def test_the_safety_net_sees_each_kind_of_difference(function, message):
    numbers, x = iter(range(9)), mg.ones(2, 2)
    replayed = replay(lambda: function(x, next(numbers)))
    replayed()
    with pytest.raises(RuntimeError, match=message):
        replayed()


def test_a_rate_from_frozen_python_is_caught_and_changes_nothing():
    weight, rates = mg.ones(1, requires_grad=True), iter([0.5, 0.25])
    optimizer = mg.optim.SGD([weight], lr=0.1)

    @replay
    def step():
        optimizer.zero_grad()
        optimizer.param_groups[0].update(lr=next(rates))
        weight.sum().backward()
        optimizer.step()

    step()
    with pytest.raises(RuntimeError, match=r"ran lr = 0.5, and now runs lr = 0.25"):
        step()
    assert (weight.item(), optimizer.param_groups[0]["lr"]) == (0.5, 0.5)


def test_a_recording_that_is_used_only_at_odd_calls_is_checked_too():
    gains = {1: 1.0, 2: 1.0}
    replayed = replay(lambda x: x * gains[len(x)])
    for size in 1, 2, 1, 2:
        replayed(mg.ones(size))
    gains[1] = 2.0
    with pytest.raises(RuntimeError, match="mul read"):
        replayed(mg.ones(1))


def test_check_compares_every_call():
    seen = set()
    noisy, counted = (mg.compile(f, check=True, replay=True) for f in (lambda x: x + len(seen), lambda x: len(seen)))
    for _ in range(4):
        noisy(mg.ones(2)), counted(mg.ones(2))
    seen.add(1)
    for function in noisy, counted:
        with pytest.raises(RuntimeError, match="differs from eager"):
            function(mg.ones(2))


def test_a_slice_of_what_the_function_writes_to_is_not_copied(device):
    x = mg.zeros(4)
    pair, closure = replay(lambda a, b: a.add_(1) + b), replay(lambda a: x.add_(1)[:2] + a)
    with pytest.warns(RuntimeWarning, match="an argument is a slice"):
        assert pair(x[:2], x[1:3]).tolist() == [2, 1]
    assert closure(mg.zeros(2)).tolist() == [2, 2]
    closure(mg.zeros(2))
    with pytest.warns(RuntimeWarning, match="an argument is a slice"):
        assert closure(x[2:]).tolist() == [7, 7]


class Box:
    def __init__(self, x):
        self.x = x


class Doubled(mg.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * 2


@pytest.mark.parametrize(
    ("function", "reason"),
    [(lambda x: Box(x * 2), "returns an object"), (lambda x: Doubled.apply(x), "autograd.Function")],
)
def test_what_a_replay_cannot_repeat_runs_its_python_with_a_warning(device, function, reason):
    replayed = replay(function)
    for value in range(1, 7):
        x = mg.tensor(float(value), requires_grad=True)
        with pytest.warns(RuntimeWarning, match=reason) if value == 3 else contextlib.nullcontext():
            result = replayed(x)
        y = getattr(result, "x", result)
        y.backward()
        assert (y.item(), x.grad.item()) == (2 * value, 2)


def test_changing_a_list_of_arguments_is_refused():
    with pytest.raises(RuntimeError, match="changed a list"):
        replay(lambda xs: xs.append(xs[0] * 2))([mg.ones(1)])


@pytest.mark.parametrize("read", [lambda t: t.item(), lambda t: 1 if t > 0 else 2, lambda t: t[t > 0], str])
def test_what_cannot_be_captured_names_the_line_and_changes_nothing(device, read):
    model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Dropout())
    optimizer = mg.optim.Adam(model.parameters())
    before, stream = copy.deepcopy(model.state_dict()), mg.get_rng_state()

    @replay
    def step(x, y):
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        model.eval()
        return read(loss)

    with pytest.raises(RuntimeError, match=r'test_replay.py", line \d+'):
        step(*batch(0))
    assert all(mg.equal(x, before[name]) for name, x in model.state_dict().items())
    assert all(p.grad is None for p in model.parameters())
    assert (len(optimizer.state), model.training, mg.get_rng_state()) == (0, True, stream)


def test_backward_into_an_older_graph_is_refused(device):
    hidden = mg.ones(2, requires_grad=True).exp()
    with pytest.raises(RuntimeError, match="from before the call"):
        replay(lambda: hidden.sum().backward())()


def test_the_cache_is_bounded_and_thrashing_is_reported():
    compiled = replay(lambda x, n: x + n)
    with pytest.warns(RuntimeWarning, match="captured anew"):
        assert [compiled(mg.zeros(()), n).item() for n in range(50)] == list(range(50))
    assert len(compiled._replayer._recordings) == MAX_RECORDINGS
