"""With or without a replay, a compiled function follows tensors and minigrad's own state, and fuses its kernels."""

import copy
import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from strict import limits
from training import Trainer, batch, close, mlp, same_as_eager

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.gl.backend import backend

pytestmark = pytest.mark.filterwarnings("error")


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
def test_training_equals_eager(compile, device, optimizer):
    same_as_eager(compile, optimizer=optimizer)


def test_batch_norm_dropout_and_modes(compile, device):
    def model():
        return nn.Sequential(
            nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.4), nn.Linear(8, 3)
        )

    same_as_eager(compile, lambda t, n: t.model.train(n % 3 > 0), model, lambda p: mg.optim.SGD(p, lr=0.1))


def test_the_learning_rate_is_live(compile, device):
    def between(trainer, number):
        if number == 0:
            trainer.scheduler = mg.optim.lr_scheduler.ExponentialLR(trainer.optimizer, 0.7)
        elif number == 5:
            trainer.optimizer.param_groups[0]["lr"] = 0.1
        else:
            trainer.scheduler.step()

    same_as_eager(compile, between)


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
    "another weight": lambda t: setattr(t.model[0], "weight", nn.Parameter(mg.ones(8, 4) / 4)),
    "another group": lambda t: t.optimizer.add_param_group({"params": [mg.ones(2, requires_grad=True)]}),
    "a hook": lambda t: t.model[1].register_forward_hook(lambda module, args, out: out * 2),
    "a gradient hook": lambda t: t.model[0].weight.register_hook(lambda grad: -grad),
    "cleared state": lambda t: t.optimizer.state.clear(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_calls_is_seen(compile, device, change):
    def between(trainer, number):
        if number == 2:
            trainer.saved = copy.deepcopy((trainer.model.state_dict(), trainer.optimizer.state_dict()))
        if number == 4:
            CHANGES[change](trainer)

    same_as_eager(compile, between)


def test_a_short_last_batch(compile, device):
    same_as_eager(compile, sizes=(12, 12, 5, 12, 12, 5, 1))


def test_slices_of_a_dataset_share_one_plan(compile, device):
    x, y = batch(0, 60)
    x = x + 0
    eager, compiled = (Trainer(mlp, mg.optim.Adam, wrap) for wrap in (lambda f: f, compile))
    plans = []
    for start in range(0, 50, 7):
        close(*[t.step(x[start : start + 10], y[start : start + 10]) for t in (compiled, eager)])
        plans.append(compiled.step.plan)
    assert len(set(plans[1:])) == 1


def test_a_step_takes_few_dispatches_and_reads_nothing_back(compile, gl_calls):
    def toy():
        return nn.Sequential(nn.Linear(4, 32), nn.ELU(), nn.Linear(32, 32), nn.ELU(), nn.Linear(32, 3))

    trainer, data = Trainer(toy, mg.optim.Adam, compile), batch(0, 32)
    for _ in range(3):
        gl_calls.dispatches = gl_calls.compilations = 0
        trainer.step(*data)
    assert 0 < gl_calls.dispatches <= 24
    assert (gl_calls.compilations, gl_calls.downloads) == (0, 0)
    assert "linear+elu" in str(trainer.step.plan)
    assert "matmul+elu_grad" in str(trainer.step.plan)
    assert "float op_elu(float x, float alpha)" in trainer.step.plan.glsl()


@pytest.mark.slow
def test_under_the_minimum_limits(compile, strict, tuning):
    same_as_eager(compile, model=lambda: nn.Sequential(nn.Linear(4, 36), nn.ELU(), nn.Linear(36, 3)), sizes=(12,) * 3)


def test_a_chain_is_one_dispatch_and_dead_code_is_dropped(compile, gl_calls):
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
    expected, compiled = chain(x, row), compile(chain)
    gl_calls.dispatches = 0
    close(compiled(x, row), expected)
    assert gl_calls.dispatches == 1


def test_fusion_respects_eight_blocks(compile):
    xs = [mg.randn(9) for _ in range(30)]
    compiled = compile(lambda xs: [sum(xs[:n]) for n in (10, 20, 30)])
    with limits(max_blocks=8):
        close(mg.stack(compiled(xs)), [np.sum(xs[:n], 0) for n in (10, 20, 30)])
        shaders = compiled.plan.glsl().split("#version")[1:]
    assert len(shaders) == 2 + 4 + 5  # Seven reads and a write in each; after the first, one read is the total.
    assert max(shader.count(" buffer ") for shader in shaders) == 8


def test_random_numbers_are_fresh_and_those_of_eager(compile, device):
    def draw():
        return F.dropout(mg.ones(64), 0.5) + mg.randn(64)

    eager = [draw() for _ in range(7)]
    mg.manual_seed(0)
    compiled = compile(draw)
    close(mg.stack([compiled() for _ in range(7)]), mg.stack(eager))


def test_a_tensor_that_is_both_argument_and_closure(compile, device):
    anchors = [[mg.ones(3)] * 300]
    compiled = compile(lambda x: x - anchors[0][0])
    assert compiled(anchors[0][0]).tolist() == [0, 0, 0]
    assert compiled(mg.zeros(3)).tolist() == [-1, -1, -1]


def test_equal_arguments_and_equal_state_stay_apart(compile, device):
    a = mg.zeros(3)
    b = copy.deepcopy(a)

    @compile
    def update(x, y):
        a.add_(x)
        b.sub_(y)

    one = mg.ones(3)
    update(one, one)
    update(one, one * 5)
    assert (a.tolist(), b.tolist()) == ([2] * 3, [-6] * 3)


def test_writes_to_arguments_views_and_constants(compile, device):
    log = mg.zeros(2, 3)

    @compile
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


def test_reads_stay_before_a_write_in_place(compile, device):
    def function(x):
        y = x.exp()
        early = y.t() * 2
        y[0] = 5
        return early + y

    x = mg.randn(4, 4)
    close(compile(function)(x), function(x))


def test_gradients_accumulate_across_calls(compile, device):
    weight = mg.ones(3, requires_grad=True)
    accumulate = compile(lambda x: (weight * x).sum().backward())
    for round in range(3):
        weight.grad = None
        for _ in range(3):
            accumulate(mg.full((3,), round + 1.0))
        assert weight.grad.tolist() == [3 * round + 3] * 3


def test_a_scheduler_and_a_hand_set_rate_inside(compile, device):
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

    close(train(compile), train(lambda function: function))


def test_gradients_flow_through_a_compiled_module_to_second_order(compile, device):
    model = mlp()
    compiled = compile(model)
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


def test_a_copy_of_a_compiled_module_has_its_own_weights(compile, device):
    compiled, x = compile(nn.Linear(2, 1, bias=False)), mg.ones(1, 2)
    compiled(x)
    duplicate = copy.deepcopy(compiled)
    duplicate.weight.data.fill_(3)
    assert duplicate(x).item() == 6 != compiled(x).item()


def test_the_gradient_of_an_argument(compile, device):
    @compile
    def slope(x):
        x.requires_grad_()
        (x**3).sum().backward()

    for value in (1.0, 2.0, 3.0):
        slope(x := mg.tensor([value]))
        assert x.grad.item() == 3 * value**2


def test_a_bad_label_raises_before_the_step(compile, device):
    trainer = Trainer(mlp, mg.optim.Adam, compile)
    for seed in range(3):
        trainer.step(*batch(seed))
    weight = trainer.model[0].weight.clone()
    with pytest.raises(IndexError, match="label 7"):
        trainer.step(batch(0)[0], mg.tensor([7] * 12))
    assert mg.equal(weight, trainer.model[0].weight)
    assert trainer.optimizer.state[trainer.model[0].weight]["step"] == 3


def test_the_gradient_of_a_sliced_argument(compile, device):
    @compile
    def slope(x):
        x.requires_grad_()
        (x**2).sum().backward()

    data = mg.arange(20.0)
    for start in range(7):
        part = data[start : start + 2]
        slope(part)
        assert part.requires_grad
        assert part.grad.tolist() == [2 * start, 2 * start + 2]


def test_backward_outside_reaches_an_argument_that_was_made_a_leaf_inside(compile, device):
    square, data = compile(lambda x: x.requires_grad_() ** 2), mg.arange(9.0)
    for start in range(7):
        for x in data[start : start + 1], mg.tensor([float(start)]):
            square(x).backward()
            assert x.grad.item() == 2 * start


def test_a_loss_whose_backward_has_run_comes_back_detached(compile, device):
    weight = mg.ones(3, requires_grad=True)

    @compile
    def step():
        hidden = weight.exp()
        loss, linear = hidden.sum(), weight.sum()
        loss.backward()
        linear.backward()
        return {"spent": [loss, loss * 2, linear, hidden], "unused": weight * 2, "weight": weight}

    for _ in range(5):
        result = step()
        assert not any(x.requires_grad for x in result["spent"])
        assert result["unused"].requires_grad
        assert result["weight"] is weight
        assert weight.requires_grad


@pytest.mark.parametrize("length", [1, 4, 10])
def test_backward_through_a_compiled_chain_is_fused(compile, gl_calls, length):
    def chain(x):
        for step in range(length):
            x = [mg.sin, mg.tanh, lambda x: x * x + 0.5, F.softplus, lambda x: x / (1 + x.abs())][step % 5](x)
        return x

    compiled, x, upstream = compile(chain), mg.randn(50, requires_grad=True), mg.randn(50)
    (expected,) = mg.autograd.grad(chain(x), x, upstream)
    for count in range(1, 5):
        y = compiled(x)
        gl_calls.dispatches = 0
        y.backward(upstream)
        assert 1 <= gl_calls.dispatches <= 2
        close(x.grad, count * expected)


def test_a_dataclass_batch_follows_all_its_tensors_and_values(compile, device):
    @dataclasses.dataclass
    class Batch:
        parts: list
        gain: float

        def __post_init__(self):
            self.mask = self.parts[0] > 1

    compiled = compile(lambda batch: Batch([batch.parts[0] * batch.mask * batch.gain], 1.0))
    for number in range(12):
        gain = 1.0 + number // 6
        result = compiled(Batch([mg.tensor([number % 3])], gain))
        assert (result.parts[0].item(), result.mask.item()) == ((2 * gain, True) if number % 3 == 2 else (0, False))


def test_state_that_a_module_or_a_tensor_carries_by_rebinding(compile, device):
    class Average(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", mg.zeros(2))

        def forward(self, x):
            self.mean = 0.5 * self.mean + x
            return self.mean + 0

    weight, model = mg.ones(2, requires_grad=True), compile(Average())

    @compile
    def descend():
        (weight * weight).sum().backward()
        weight.data = weight.data - 0.25 * weight.grad
        weight.grad = None

    for _ in range(7):
        descend()
        model(mg.ones(2))
    assert (weight.tolist(), model.mean.tolist()) == ([2**-7] * 2, [2 - 2**-6] * 2)


def test_nested_methods_and_mixed_dtypes(compile, device):
    class Scaler:
        @compile
        def scale(self, x, gain):
            return x * gain

    scaler = Scaler()
    outer = compile(lambda pair, gain: {"sum": scaler.scale(pair[0].float(), gain).double() + pair[1], "n": 2})
    for gain in (2, 3, 2, 4, 2):
        result = outer([mg.tensor(np.array([1, 2], "uint8")), mg.ones(2, device="cpu")], gain)
        assert (result["sum"].tolist(), result["n"]) == ([gain + 1, 2 * gain + 1], 2)


def test_several_threads_share_a_function_and_its_weights(compile, device):
    weight = mg.ones(5, requires_grad=True)

    @compile
    def step(x):
        loss = (weight * x).sum()
        loss.backward()
        return loss

    step(mg.zeros(5))
    with ThreadPoolExecutor(4) as threads:
        losses = list(threads.map(lambda n: step(mg.full((5,), float(n))).item(), range(200)))
    assert losses == [5 * n for n in range(200)]
    assert weight.grad.tolist() == [sum(range(200))] * 5


@pytest.mark.parametrize("replay", [False, True])
def test_check_passes_a_right_step_and_finds_a_wrong_fusion(replay, monkeypatch):
    same_as_eager(mg.compile(check=True, replay=replay), sizes=(12,) * 4)

    def fuse_wrongly(calls, inputs, outputs, scalars):
        run = prepare(calls, inputs, outputs, scalars)
        return run if len(calls) == 1 else lambda *args: args[2][0].take_numbers(zeros._cell.data)

    prepare, zeros = backend.prepare, mg.zeros(3)
    monkeypatch.setattr(backend, "prepare", fuse_wrongly)
    x = mg.ones(3)
    with limits(max_blocks=8), pytest.raises(RuntimeError, match=r"differs from eager \(0.0 for 3.0"):
        mg.compile(lambda: x.mul_(2).add_(1), check=True, replay=replay)()
    assert x.tolist() == [1, 1, 1]


def test_a_copied_model_has_its_own_compiled_method(compile):
    model = nn.Linear(1, 1, bias=False)
    model.fast = compile(model.forward)
    duplicate = copy.deepcopy(model)
    duplicate.weight.data.fill_(7)
    assert duplicate.fast(mg.ones(1, 1)).item() == 7
