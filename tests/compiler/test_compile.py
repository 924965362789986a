"""A compiled function does what the eager one does, whatever changes between calls."""

import contextlib
import copy
import dataclasses

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.compiler.compiled import MAX_RECORDINGS
from minigrad.gl.drivers.opengl.context import driver

pytestmark = pytest.mark.filterwarnings("error")


def close(got, expected):
    np.testing.assert_allclose(np.asarray(got), np.asarray(expected), rtol=2e-4, atol=2e-6)


def batch(seed, size=12):
    rng = np.random.default_rng(seed)
    return mg.tensor(rng.normal(size=(size, 4)).astype("float32")), mg.tensor(rng.integers(0, 3, size))


def mlp():
    return nn.Sequential(nn.Linear(4, 8), nn.ELU(), nn.Linear(8, 3))


class Trainer:
    def __init__(self, make_model, make_optimizer, wrap):
        mg.manual_seed(1)
        self.model = model = make_model()
        self.optimizer = optimizer = make_optimizer(model.parameters())
        self.runs = runs = []

        def step(x, y):
            runs.append(None)
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            return loss

        self.step = wrap(step)


def same_as_eager(between=None, model=mlp, optimizer=lambda p: mg.optim.Adam(p, lr=0.02), sizes=(12,) * 8):
    """Train twice, calling `between(trainer, step_number)` before each step. Returns the compiled trainer."""
    outcomes = []
    for wrap in (lambda function: function, mg.compile):
        trainer, losses = Trainer(model, optimizer, wrap), []
        for number, size in enumerate(sizes):
            if between:
                between(trainer, number)
            losses.append(trainer.step(*batch(number, size)))  # Read only at the end: none may be overwritten.
        grads = [p.grad for p in trainer.model.parameters() if p.grad is not None]
        state = [x for own in trainer.optimizer.state_dict()["state"].values() for x in own.values()]
        outcomes.append([*losses, *trainer.model.state_dict().values(), *grads, *state])
    for got, expected in zip(outcomes[1], outcomes[0], strict=True):
        close(got, expected)
    return trainer


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda p: mg.optim.SGD(p, lr=0.1),
        lambda p: mg.optim.SGD(p, lr=0.1, momentum=0.9, nesterov=True, weight_decay=0.01),
        lambda p: mg.optim.Adam(p, lr=0.02),
        lambda p: mg.optim.AdamW(p, lr=0.02, amsgrad=True),
        lambda p: mg.optim.RMSprop(p, lr=0.01, momentum=0.5, centered=True),
    ],
)
def test_training_equals_eager_and_is_replayed(device, optimizer):
    assert len(same_as_eager(optimizer=optimizer).runs) <= 2


def test_batch_norm_dropout_and_modes(device):
    def model():
        return nn.Sequential(
            nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.4), nn.Linear(8, 3)
        )

    trainer = same_as_eager(lambda t, n: t.model.train(n % 3 > 0), model, lambda p: mg.optim.SGD(p, lr=0.1))
    assert len(trainer.runs) <= 3


def test_the_learning_rate_is_live(device):
    def between(trainer, number):
        if number == 0:
            trainer.scheduler = mg.optim.lr_scheduler.ExponentialLR(trainer.optimizer, 0.7)
        elif number == 5:
            trainer.optimizer.param_groups[0]["lr"] = 0.1
        else:
            trainer.scheduler.step()

    assert len(same_as_eager(between).runs) == 2


def _reload(trainer):
    trainer.model.load_state_dict(trainer.saved[0])
    trainer.optimizer.load_state_dict(trainer.saved[1])


CHANGES = {
    "betas": lambda t: t.optimizer.param_groups[0].update(betas=(0.5, 0.6)),
    "load_state_dict": _reload,
    "freezing": lambda t: t.model[0].weight.requires_grad_(False),
    "new data": lambda t: setattr(t.model[0].weight, "data", mg.ones(4, 8).t() / 4),
    "a write": lambda t: t.model[0].weight.data[1].zero_(),
    "another layer": lambda t: t.model.__setitem__(1, nn.Tanh()),
    "an attribute": lambda t: setattr(t.model[1], "alpha", 0.3),
    "a hook": lambda t: t.model[1].register_forward_hook(lambda module, args, out: out * 2),
    "a gradient hook": lambda t: t.model[0].weight.register_hook(lambda grad: -grad),
    "cleared state": lambda t: t.optimizer.state.clear(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_calls_is_seen(device, change):
    def between(trainer, number):
        if number == 2:
            trainer.saved = copy.deepcopy((trainer.model.state_dict(), trainer.optimizer.state_dict()))
        if number == 4:
            CHANGES[change](trainer)

    same_as_eager(between)


def test_a_short_last_batch(device):
    assert len(same_as_eager(sizes=(12, 12, 5, 12, 12, 5, 1)).runs) == 4


def test_slices_of_a_dataset_share_one_plan(device):
    x, y = batch(0, 60)
    x = x + 0
    eager, compiled = (Trainer(mlp, mg.optim.Adam, wrap) for wrap in (lambda f: f, mg.compile))
    for start in range(0, 60, 10):
        close(*[t.step(x[start : start + 10], y[start : start + 10]) for t in (compiled, eager)])
    assert len(compiled.runs) == 2


def test_a_step_takes_few_dispatches_and_reads_nothing_back(gl_calls):
    def toy():
        return nn.Sequential(nn.Linear(4, 32), nn.ELU(), nn.Linear(32, 32), nn.ELU(), nn.Linear(32, 3))

    trainer, data = Trainer(toy, mg.optim.Adam, mg.compile), batch(0, 32)
    for _ in range(3):
        gl_calls.dispatches = gl_calls.compilations = 0
        trainer.step(*data)
    assert 0 < gl_calls.dispatches <= 24
    assert (gl_calls.compilations, gl_calls.downloads) == (0, 0)
    assert "linear+elu" in str(trainer.step.plan)
    assert "matmul+elu_grad" in str(trainer.step.plan)
    assert "float op_elu(float x, float alpha)" in trainer.step.plan.glsl()


@pytest.mark.parametrize("tuning", ["software", "hardware"])
def test_under_the_minimum_limits(strict, tuning):
    with mg.settings(tuning=tuning):
        same_as_eager(model=lambda: nn.Sequential(nn.Linear(4, 36), nn.ELU(), nn.Linear(36, 3)), sizes=(12,) * 3)


def test_a_chain_is_one_dispatch_and_dead_code_is_dropped(gl_calls):
    @mg.elementwise(glsl="twice(x) + shift", helpers="float twice(float x) { return 2.0 * x; }")
    def stretch(x, *, shift=0.0):
        return 2 * x + shift

    @mg.elementwise(glsl="twice(x)", helpers="float twice(float x) { return x * x; }")
    def squared(x):
        return x * x

    def chain(x, row):
        (x @ x.t()).exp()
        y = stretch(squared(x), shift=1.5).log() + row
        return mg.where(y > 1, y, -y).tanh() * (y.long() + 1)

    x, row = mg.randn(5, 7), mg.randn(7)
    expected, compiled = chain(x, row), mg.compile(chain)
    gl_calls.dispatches = 0
    close(compiled(x, row), expected)
    assert gl_calls.dispatches == 1


def test_fusion_respects_eight_blocks(monkeypatch, gl_calls):
    monkeypatch.setattr(driver(), "max_blocks", 8)
    xs = [mg.randn(9) for _ in range(30)]
    compiled = mg.compile(lambda xs: [sum(xs[:n]) for n in (10, 20, 30)])
    close(mg.stack(compiled(xs)), [np.sum(xs[:n], 0) for n in (10, 20, 30)])
    shaders = compiled.plan.glsl().split("#version")[1:]
    assert len(shaders) == 2 + 4 + 5  # Seven reads and a write in each; after the first, one read is the total.
    assert max(shader.count(" buffer ") for shader in shaders) == 8


def test_random_numbers_are_fresh_and_those_of_eager(device):
    def draw():
        return F.dropout(mg.ones(64), 0.5) + mg.randn(64)

    eager = [draw() for _ in range(3)]
    mg.manual_seed(0)
    compiled = mg.compile(draw)
    close(mg.stack([compiled() for _ in range(3)]), mg.stack(eager))


SCALE = 1.0


def test_python_values_are_guarded(device):
    global SCALE
    shift, options, config = 0.0, {"power": 1}, dataclasses.make_dataclass("Config", ["gain"])(1.0)

    def helper(x):
        return x * SCALE

    def function(x, factor=1, *, mode="add"):
        y = (helper(x) * factor * config.gain + shift) ** options["power"]
        return y + 1 if mode == "add" else y - 1

    compiled, x = mg.compile(function), mg.arange(3.0)
    for number in range(6):
        SCALE, shift = 1.0 + (number > 0), float(number > 1)
        options["power"], config.gain = 1 + (number > 2), 1.0 + (number > 3)
        for args, kwargs in [((), {}), ((2,), {}), ((np.array([1.0, number, 3], "f4"),), {"mode": "sub"})]:
            close(compiled(x, *args, **kwargs), function(x, *args, **kwargs))


def test_a_counter_that_is_used_does_not_freeze(device):
    tally = used = 0

    @mg.compile
    def counted(x):
        nonlocal tally
        tally += 1
        return x + 1

    @mg.compile
    def scaled(x):
        nonlocal used
        used += 1
        return x * used

    assert [(counted(mg.ones(())).item(), scaled(mg.ones(())).item()) for _ in range(3)] == [(2, 1), (2, 2), (2, 3)]
    assert tally == 1


def test_a_tensor_that_is_both_argument_and_closure(device):
    anchors = [[mg.ones(3)] * 300]
    compiled = mg.compile(lambda x: x - anchors[0][0])
    assert compiled(anchors[0][0]).tolist() == [0, 0, 0]
    assert compiled(mg.zeros(3)).tolist() == [-1, -1, -1]


def test_equal_arguments_and_equal_state_stay_apart(device):
    a = mg.zeros(3)
    b = copy.deepcopy(a)

    @mg.compile
    def update(x, y):
        a.add_(x)
        b.sub_(y)

    one = mg.ones(3)
    update(one, one)
    update(one, one * 5)
    assert (a.tolist(), b.tolist()) == ([2] * 3, [-6] * 3)


def test_writes_to_arguments_views_and_constants(device):
    log = mg.zeros(2, 3)

    @mg.compile
    def write(x):
        before = x * 1
        x[1:] += 1
        fresh = mg.tensor([1.0, 2.0, 3.0])
        fresh[0] += x[2]
        log[1] += fresh
        return before, fresh, log[1]

    data = mg.zeros(2, 3)
    results = [write(data[0]) for _ in range(3)]
    assert data.tolist() == [[0, 3, 3], [0, 0, 0]]
    assert [(before[2].item(), fresh[0].item()) for before, fresh, _ in results] == [(0, 2), (1, 3), (2, 4)]
    results[2][2].mul_(2)
    assert log[1].tolist() == [18, 12, 18]


def test_reads_stay_before_a_write_in_place(device):
    def function(x):
        y = x.exp()
        early = y.t() * 2
        y[0] = 5
        return early + y

    x = mg.randn(4, 4)
    close(mg.compile(function)(x), function(x))


def test_state_carried_by_rebinding(device):
    class Average(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", mg.zeros(2))

        def forward(self, x):
            runs.append(None)
            self.mean = 0.5 * self.mean + x
            return self.mean + 0

    runs, weight, model = [], mg.ones(2, requires_grad=True), mg.compile(Average())
    total = mg.zeros(2)

    @mg.compile
    def descend():
        nonlocal total
        (weight * weight).sum().backward()
        weight.data = weight.data - 0.25 * weight.grad
        weight.grad = None
        total = total + weight.detach()

    for _ in range(3):
        descend()
        model(mg.ones(2))
    assert (weight.tolist(), total.tolist(), model.mean.tolist()) == ([0.125] * 2, [0.875] * 2, [1.75] * 2)
    assert len(runs) == 1


def test_gradients_accumulate_across_calls(device):
    weight = mg.ones(3, requires_grad=True)
    accumulate = mg.compile(lambda x: (weight * x).sum().backward())
    for round in range(3):
        weight.grad = None
        for _ in range(3):
            accumulate(mg.full((3,), round + 1.0))
        assert weight.grad.tolist() == [3 * round + 3] * 3


def test_a_scheduler_and_a_hand_set_rate_inside(device):
    def train(wrap):
        weight = mg.ones(2, requires_grad=True)
        optimizer = mg.optim.SGD([weight], lr=0.1)
        scheduler = mg.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)

        @wrap
        def step(rate=None):
            if rate:
                optimizer.param_groups[0]["lr"] = rate
            weight.square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()

        for rate in (None, None, None, None, 0.2, 0.05, 0.2, 0.05, None):
            step(rate)
        return [*weight.tolist(), optimizer.param_groups[0]["lr"]]

    close(train(mg.compile), train(lambda function: function))


def test_gradients_flow_through_a_compiled_module_to_second_order(device):
    model = mlp()
    compiled = mg.compile(model)
    assert list(compiled.state_dict()) == list(model.state_dict())
    for seed in range(3):
        outcomes = []
        for function in model, compiled:
            model.zero_grad()
            x = batch(seed)[0].requires_grad_()
            y = function(x * 2) * function(x)
            (slope,) = mg.autograd.grad(y.sum(), x, create_graph=True)
            slope.square().sum().backward()
            outcomes.append([y, x.grad, *[p.grad for p in model.parameters()]])
        for got, expected in zip(*outcomes, strict=True):
            np.testing.assert_allclose(got.numpy(), expected.numpy(), rtol=1e-4, atol=1e-4)
    assert not compiled.eval().training
    assert not model.training


def test_a_copy_of_a_compiled_module_has_its_own_weights(device):
    compiled, x = mg.compile(nn.Linear(2, 1, bias=False)), mg.ones(1, 2)
    compiled(x)
    duplicate = copy.deepcopy(compiled)
    duplicate.weight.data.fill_(3)
    assert duplicate(x).item() == 6 != compiled(x).item()


def test_the_gradient_of_an_argument(device):
    @mg.compile
    def slope(x):
        x.requires_grad_()
        (x**3).sum().backward()

    for value in (1.0, 2.0, 3.0):
        slope(x := mg.tensor([value]))
        assert x.grad.item() == 3 * value**2


@pytest.mark.parametrize("read", [lambda t: t.item(), lambda t: 1 if t > 0 else 2, lambda t: t[t > 0], str])
def test_what_cannot_be_captured_names_the_line_and_changes_nothing(device, read):
    model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Dropout())
    optimizer = mg.optim.Adam(model.parameters())
    before, stream = copy.deepcopy(model.state_dict()), mg.get_rng_state()

    @mg.compile
    def step(x, y):
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        model.eval()
        return read(loss)

    with pytest.raises(RuntimeError, match=r'test_compile.py", line \d+'):
        step(*batch(0))
    assert all(mg.equal(x, before[name]) for name, x in model.state_dict().items())
    assert all(p.grad is None for p in model.parameters())
    assert (len(optimizer.state), model.training, mg.get_rng_state()) == (0, True, stream)


def test_a_bad_label_raises_before_the_step(device):
    trainer = Trainer(mlp, mg.optim.Adam, mg.compile)
    for seed in range(3):
        trainer.step(*batch(seed))
    weight = trainer.model[0].weight.clone()
    with pytest.raises(IndexError, match="label 7"):
        trainer.step(batch(0)[0], mg.tensor([7] * 12))
    assert mg.equal(weight, trainer.model[0].weight)
    assert trainer.optimizer.state[trainer.model[0].weight]["step"] == 3


def test_backward_into_an_older_graph_is_refused(device):
    hidden = mg.ones(2, requires_grad=True).exp()
    with pytest.raises(RuntimeError, match="from before the call"):
        mg.compile(lambda: hidden.sum().backward())()


def test_tensors_kept_in_a_list_stay_right_with_a_warning(device):
    history = []
    remember = mg.compile(lambda x: history.append(x * 2))
    with pytest.warns(RuntimeWarning, match="runs eagerly"):
        for number in range(6):
            remember(mg.tensor(number))
    assert [x.item() for x in history] == [0, 2, 4, 6, 8, 10]


def test_a_custom_function_inside_and_through(device):
    class Doubled(mg.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return grad * 5 * ctx.saved_tensors[0]

    inside, through = mg.compile(lambda x: Doubled.apply(x).sum().backward()), mg.compile(Doubled.apply)
    for value in range(1, 6):
        inside(x := mg.tensor(float(value), requires_grad=True))
        with pytest.warns(RuntimeWarning, match="runs eagerly") if value == 3 else contextlib.nullcontext():
            through(x).backward()
        assert x.grad.item() == 10 * value


def test_check_mode_finds_a_frozen_value(device):
    eager, checked = (Trainer(mlp, mg.optim.Adam, wrap) for wrap in (lambda f: f, mg.compile(check=True)))
    for seed in range(4):
        close(checked.step(*batch(seed)), eager.step(*batch(seed)))
    seen = set()
    noisy = mg.compile(lambda x: x + len(seen), check=True)
    noisy(mg.ones(2))
    seen.add(1)
    with pytest.raises(RuntimeError, match="differs from eager"):
        noisy(mg.ones(2))


def test_the_cache_is_bounded_and_thrashing_is_reported():
    compiled = mg.compile(lambda x, n: x + n)
    with pytest.warns(RuntimeWarning, match="captured anew"):
        assert [compiled(mg.zeros(()), n).item() for n in range(50)] == list(range(50))
    assert len(compiled._recordings) == MAX_RECORDINGS


def test_methods_nesting_and_mixed_dtypes(device):
    class Scaler:
        gain = 2

        @mg.compile
        def scale(self, x):
            return x * self.gain

    scaler = Scaler()
    outer = mg.compile(lambda pair: {"sum": scaler.scale(pair[0].float()).double() + pair[1], "n": 2})
    for gain in (2, 3, 4):
        scaler.gain = gain
        result = outer([mg.tensor(np.array([1, 2], "uint8")), mg.ones(2, device="cpu")])
        assert (result["sum"].tolist(), result["n"]) == ([gain + 1, 2 * gain + 1], 2)
