"""Optimizers and schedules follow PyTorch, resume exactly and refuse what makes no sense."""

import copy
import pickle

import numpy as np
import pytest

import minigrad as mg
from minigrad import optim
from minigrad.optim import kernels, lr_scheduler

OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", dict(lr=0.1, momentum=0.9, dampening=0.3, weight_decay=0.1)),
    ("SGD", dict(lr=0.1, momentum=0.8, nesterov=True, weight_decay=0.1, maximize=True)),
    ("Adam", {}),
    ("Adam", dict(lr=0.1, betas=(0.5, 0.6), eps=0.01, weight_decay=0.1, amsgrad=True, maximize=True)),
    ("AdamW", dict(lr=0.1)),
    ("AdamW", dict(lr=0.1, betas=(0.0, 0.5), weight_decay=0.3, amsgrad=True, maximize=True)),
    ("RMSprop", {}),
    ("RMSprop", dict(alpha=0.8, eps=0.01, centered=True, maximize=True)),
    ("RMSprop", dict(momentum=0.7, centered=True, weight_decay=0.1)),
    ("Adadelta", dict(rho=0.8, eps=0.01, weight_decay=0.1, maximize=True)),
    ("Adagrad", dict(lr=0.1, lr_decay=0.1, initial_accumulator_value=0.5, weight_decay=0.1)),
    ("Adamax", dict(lr=0.1, betas=(0.5, 0.6), eps=0.01, weight_decay=0.1)),
]
SCHEDULES = [
    ("StepLR", dict(step_size=3, gamma=0.5)),
    ("MultiStepLR", dict(milestones=[2, 5, 5])),
    ("ExponentialLR", dict(gamma=0.9)),
    ("CosineAnnealingLR", dict(T_max=5, eta_min=0.001)),
    ("LambdaLR", dict(lr_lambda=lambda epoch: 1 / (1 + epoch))),
    ("LambdaLR", dict(lr_lambda=[lambda epoch: epoch, lambda epoch: 0.5**epoch])),
]
SHAPES = [(3, 5), (8,), (), (0, 2)]


def make(library, name, options, dtype="float32"):
    rng = np.random.default_rng(0)
    params = [library.tensor(np.array(rng.normal(size=shape), dtype), requires_grad=True) for shape in SHAPES]
    groups = [{"params": params[:1]}, {"params": params[1:], "lr": 0.02}]
    return params, getattr(library.optim, name)(groups, **options)


def train(library, params, optimizer, steps):
    for step in steps:
        rng = np.random.default_rng(step)
        optimizer.zero_grad(set_to_none=step % 2 == 1)
        for param in params[:1] if step == 3 else params:  # Some parameters fall a step behind.
            (param.sin() * library.tensor(np.array(rng.normal(size=param.shape), "float32"))).sum().backward()
        optimizer.step()
    return np.concatenate([param.detach().numpy().ravel() for param in params])


@pytest.mark.parametrize("dtype, tolerance", [("float32", 1e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("name, options", OPTIMIZERS)
def test_updates_and_state_match_pytorch(torch, device, name, options, dtype, tolerance):
    ours, theirs = make(mg, name, options, dtype), make(torch, name, options, dtype)
    np.testing.assert_allclose(train(mg, *ours, range(8)), train(torch, *theirs, range(8)), tolerance, tolerance)
    got, expected = ours[1].state_dict(), theirs[1].state_dict()
    assert {key: set(s) for key, s in got["state"].items()} == {key: set(s) for key, s in expected["state"].items()}
    for key, state in got["state"].items():
        for entry, value in state.items():
            np.testing.assert_allclose(np.asarray(value), expected["state"][key][entry], tolerance, tolerance)
    for group, reference in zip(got["param_groups"], expected["param_groups"], strict=True):
        assert group.items() <= reference.items()


def test_a_state_from_pytorch_resumes(torch, device):
    theirs = make(torch, "Adam", {"lr": 0.1})
    train(torch, *theirs, range(3))
    params = [mg.tensor(param.detach().numpy(), requires_grad=True) for param in theirs[0]]
    optimizer = optim.Adam([{"params": params[:1]}, {"params": params[1:]}])
    saved = theirs[1].state_dict()
    saved["state"] = {key: {n: mg.tensor(t.numpy()) for n, t in s.items()} for key, s in saved["state"].items()}
    optimizer.load_state_dict(saved)
    np.testing.assert_allclose(train(mg, params, optimizer, range(3, 6)), train(torch, *theirs, range(3, 6)), 1e-5)


@pytest.mark.parametrize("how", ["state_dict", "deepcopy", "pickle"])
@pytest.mark.parametrize("name, options", OPTIMIZERS[1::3])
def test_a_copy_resumes_exactly_and_independently(device, name, options, how):
    params, optimizer = original = make(mg, name, options)
    train(mg, *original, range(3))
    if how == "state_dict":
        twins = copy.deepcopy(params)
        twin = twins, getattr(optim, name)([{"params": twins[:1]}, {"params": twins[1:]}])
        twin[1].load_state_dict(optimizer.state_dict())
    else:
        twin = copy.deepcopy(original) if how == "deepcopy" else pickle.loads(pickle.dumps(original))
    np.testing.assert_array_equal(train(mg, *original, range(3, 6)), train(mg, *twin, range(3, 6)))


def test_a_state_that_does_not_fit_changes_nothing():
    params, optimizer = make(mg, "Adam", {})
    train(mg, params, optimizer, range(1))
    wrong_shape = copy.deepcopy(optimizer.state_dict())
    wrong_shape["param_groups"][0]["lr"] = 5.0
    wrong_shape["state"][0]["step"] = 7
    wrong_shape["state"][1]["exp_avg"] = mg.zeros(1)
    for saved, message in [
        (wrong_shape, r"exp_avg has shape \(1,\)"),
        (optim.Adam(params).state_dict(), r"hold \[4\] parameters"),
        (make(mg, "SGD", {})[1].state_dict(), "lacks.*betas"),
    ]:
        with pytest.raises(ValueError, match=message):
            optimizer.load_state_dict(saved)
    assert optimizer.param_groups[0]["lr"] == 1e-3 and optimizer.state[params[0]]["step"] == 1


@pytest.mark.shaders
def test_loaded_state_moves_to_its_parameter():
    with mg.settings(device="cpu"):
        source = make(mg, "Adam", {}, "float64")
        train(mg, *source, range(1))
    params, optimizer = make(mg, "Adam", {})
    optimizer.load_state_dict(source[1].state_dict())
    mean = optimizer.state[params[0]]["exp_avg"]
    assert (mean.device, mean.dtype) == ("gl", mg.float32)


@pytest.mark.parametrize("name, launches", [("SGD", 1), ("RMSprop", 1), ("Adam", 1), ("AdamW", 1)])
def test_a_step_takes_few_launches_and_reads_nothing(gl_calls, name, launches):
    param = mg.randn(5, 7, requires_grad=True)
    param.grad = mg.randn(5, 7)
    optimizer = getattr(optim, name)([param])
    optimizer.step()
    gl_calls.dispatches = gl_calls.compilations = 0
    optimizer.param_groups[0]["lr"] = 0.5
    optimizer.step()
    assert (gl_calls.dispatches, gl_calls.compilations, gl_calls.downloads) == (launches, 0, 0)


@pytest.mark.parametrize("name", [name for name in vars(kernels) if name.startswith("optim_")])
def test_kernels_match_their_references(name):
    assert mg.testing.check_op(name) == 0


def test_a_closure_runs_with_gradients_and_its_loss_is_returned(device):
    x = mg.tensor([2.0], requires_grad=True)
    view = x.detach()

    def closure():
        loss = (x * x).sum()
        loss.backward()
        return loss

    with mg.no_grad():
        assert optim.SGD([x], lr=0.25).step(closure).item() == 4
    assert view.item() == 1 and x.is_leaf and x.grad.item() == 4


def test_momentum_does_not_alias_the_gradient(device):
    x = mg.zeros(2, requires_grad=True)
    x.grad = mg.ones(2)
    optimizer = optim.SGD([x], lr=1.0, momentum=0.5)
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)
    optimizer.step()
    assert x.tolist() == [-1.5, -1.5] and x.grad.tolist() == [0, 0]


def test_a_subclass_gets_groups_and_state(device):
    class SignDescent(optim.Optimizer):
        def __init__(self, params, lr):
            super().__init__(params, {"lr": lr})

        @mg.no_grad()
        def step(self):
            for group in self.param_groups:
                for param in group["params"]:
                    self.state[param].setdefault("history", []).append(param.clone())
                    param.add_(param.grad.sign(), alpha=-group["lr"])

    x, y = mg.ones(1, requires_grad=True), mg.ones(1, requires_grad=True)
    optimizer = SignDescent([("x", x)], lr=0.5)
    optimizer.add_param_group({"params": y, "lr": 0.25})
    (x - y).sum().backward()
    optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())
    assert (x.item(), y.item(), optimizer.state[y]["history"][0].item()) == (0.5, 1.25, 1)
    assert optimizer.param_groups[0]["param_names"] == ["x"] and "lr: 0.25" in repr(optimizer)


@pytest.mark.parametrize(
    "build, error, message",
    [
        (lambda x: optim.SGD(x), TypeError, "put it in a list"),
        (lambda x: optim.SGD([]), ValueError, "empty"),
        (lambda x: optim.SGD({x}), TypeError, "set"),
        (lambda x: optim.SGD([1.0]), TypeError, "float"),
        (lambda x: optim.SGD([x * 2]), ValueError, "non-leaf"),
        (lambda x: optim.SGD([{"params": x}, {"params": x}]), ValueError, "more than once"),
        (lambda x: optim.SGD([x], lr=-1), ValueError, "lr is -1"),
        (lambda x: optim.SGD([x], nesterov=True), ValueError, "nesterov"),
        (lambda x: optim.Adam([x], betas=(0.9, 1.0)), ValueError, "betas"),
        (lambda x: optim.AdamW([{"params": x, "eps": mg.nan}]), ValueError, "AdamW: eps is nan"),
        (lambda x: optim.RMSprop([x], alpha=-0.1), ValueError, "alpha"),
        (lambda x: lr_scheduler.StepLR(optim.SGD([x]), 0), ValueError, "step_size"),
        (lambda x: lr_scheduler.StepLR(optim.SGD([x]), 1, last_epoch=3), KeyError, "initial_lr"),
        (lambda x: lr_scheduler.LambdaLR(optim.SGD([x]), [abs, abs]), ValueError, "2 functions for 1"),
    ],
)
def test_bad_arguments_are_refused(build, error, message):
    with pytest.raises(error, match=message):
        build(mg.ones(2, requires_grad=True))


def rates(scheduler, epochs):
    history = []
    for _ in range(epochs):
        history.append([group["lr"] for group in scheduler.optimizer.param_groups])
        assert scheduler.get_last_lr() == history[-1]
        scheduler.optimizer.step()
        scheduler.step()
    return history


@pytest.mark.parametrize("name, options", SCHEDULES)
def test_schedules_match_pytorch(torch, name, options):
    def run(library):
        optimizer = make(library, "SGD", {"lr": 0.1})[1]
        schedule = getattr(library.optim.lr_scheduler, name)
        scheduler = schedule(optimizer, **options)
        history = rates(scheduler, 13)
        optimizer.param_groups[0]["lr"] = 0.3
        scheduler.step()
        return history + rates(scheduler, 3) + rates(schedule(optimizer, **options, last_epoch=2), 5)

    np.testing.assert_allclose(run(mg), run(torch), rtol=1e-12)


@pytest.mark.parametrize("name, options", SCHEDULES)
def test_schedules_resume(name, options):
    first, second = (getattr(lr_scheduler, name)(make(mg, "SGD", {})[1], **options) for _ in range(2))
    rates(first, 4)
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
    assert rates(first, 8) == rates(second, 8)
