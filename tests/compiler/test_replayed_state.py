"""However a replayed function reaches minigrad's own state, it gives what eager code gives.

Each program takes the decorator, and returns a function of the call's number that gives something to compare.
"""

import collections
import contextlib
import copy

import pytest
from training import batch, close, mlp

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.optim.lr_scheduler import StepLR
from minigrad.utils.data import DataLoader, TensorDataset

pytestmark = pytest.mark.filterwarnings("error")

replay = mg.compile(replay=True)
CHANGE = 6  # At this call and the next, the Python would not run.


def compare(program, warning=None):
    outcomes = []
    for wrap in (lambda function: function, replay):
        mg.manual_seed(0)
        call = program(wrap)
        expects_warning = warning is not None and wrap is replay
        with pytest.warns(RuntimeWarning, match=warning) if expects_warning else contextlib.nullcontext():
            outcomes.append([call(number).detach().clone() for number in range(1, 10)])
        outcomes[-1].append(mg.rand(1))
    for expected, got in zip(*outcomes, strict=True):
        close(got, expected)


def changing(function, change):
    def call(number):
        if number == CHANGE:
            change()
        return function()

    return call


# Modules that are not called


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.mask = mg.ones(2)
        self.layers = nn.ModuleList([nn.Linear(2, 2)])

    def encode(self):
        x = self.mask * getattr(self, "gain", 1)
        for layer in self.layers:
            x = F.linear(x, layer.weight)
        return x

    def total(self):
        return sum(p.sum() for p in self.parameters() if p.requires_grad)


MODULE_CHANGES = {
    "attribute": lambda model: setattr(model, "mask", mg.rand(2)),
    "new attribute": lambda model: setattr(model, "gain", mg.tensor(3.0)),
    "parameter": lambda model: setattr(model.layers[0], "weight", nn.Parameter(mg.ones(2, 2))),
    "child": lambda model: model.layers.__setitem__(0, nn.Linear(2, 2)),
    "new child": lambda model: model.layers.append(nn.Linear(2, 2)),
    "freezing": lambda model: model.layers[0].bias.requires_grad_(False),
}


@pytest.mark.parametrize("method", [Masked.encode, Masked.total])
@pytest.mark.parametrize("change", MODULE_CHANGES)
def test_a_module_that_is_only_read(method, change):
    def program(wrap):
        model, compiled = Masked(), wrap(method)
        return changing(lambda: compiled(model), lambda: MODULE_CHANGES[change](model))

    compare(program)
    assert "__getattribute__" not in vars(nn.Module)


def test_a_layer_that_is_made_inside_is_replayed():
    runs = []
    function = replay(lambda x: runs.append(None) or nn.Softmax(0)(x))
    assert [function(mg.zeros(2)).tolist() for _ in range(7)] == [[0.5, 0.5]] * 7
    assert len(runs) == 3


@pytest.mark.parametrize("container", [tuple, list])
def test_state_in_a_container_of_a_module(container):
    def program(wrap):
        model = nn.Module()
        model.state = container([mg.ones(1), mg.ones(1)])

        @wrap
        def step():
            model.state = container([model.state[1], model.state[0] + model.state[1]])

        return lambda number: step() or model.state[0]

    compare(program, "stores new objects")


# Optimizers and schedulers


class Run:
    def __init__(self):
        self.model = mlp()
        groups = [{"params": [layer.weight]} for layer in self.model[::2]]
        self.optimizer = mg.optim.Adam(groups, lr=0.05, betas=[0.9, 0.99])
        self.groups = self.optimizer.param_groups

    def step(self, x=None, y=None):
        self.model.zero_grad()
        F.cross_entropy(self.model(batch(0)[0] if x is None else x), batch(0)[1] if y is None else y).backward()
        self.optimizer.step()
        return mg.cat([p.detach().flatten() for p in self.model.parameters()])


OPTIMIZER_CHANGES = {
    "a list of options": lambda run: run.groups[0]["betas"].__setitem__(0, 0.1),
    "another parameter": lambda run: run.groups[0]["params"].append(run.model[0].bias),
    "a group less": lambda run: run.groups.pop(),
    "a plain dict of states": lambda run: setattr(run.optimizer, "state", collections.defaultdict(dict)),
}


@pytest.mark.parametrize("change", OPTIMIZER_CHANGES)
def test_an_optimizer_that_is_edited_by_hand(change):
    def program(wrap):
        run = Run()
        return changing(wrap(run.step), lambda: OPTIMIZER_CHANGES[change](run))

    compare(program)


class SignDescent(mg.optim.Optimizer):
    @mg.no_grad()
    def step(self):
        for group in self.param_groups:
            for param in group["params"]:
                state = self.state[param]
                if len(state) == 0:
                    state["mean"] = mg.zeros_like(param)
                param -= group["lr"] * state["mean"].lerp_(param.grad, 0.5).sign()


def a_users_optimizer(wrap):
    run = Run()
    run.optimizer = SignDescent(run.model.parameters(), {"lr": 0.01})
    return changing(wrap(run.step), lambda: run.optimizer.param_groups[0].update(lr=0.1))


def an_option_that_is_set_and_restored(wrap):
    run = Run()

    @wrap
    def step():
        run.groups[0]["eps"] = 0.1
        result = run.step()
        run.groups[0]["eps"] = 1e-8
        return result

    return lambda number: step()


def what_it_reads_of_a_scheduler(wrap):
    scheduler = StepLR(Run().optimizer, CHANGE)
    step = wrap(lambda: mg.tensor([scheduler.get_last_lr()[0], scheduler.last_epoch]))
    return lambda number: scheduler.step() or step()


def accumulation_by_an_argument(wrap):
    run = Run()

    @wrap
    def step(is_due):
        run.model(batch(0)[0]).square().sum().backward()
        if is_due:
            run.optimizer.step()
            run.model.zero_grad()

    return lambda number: step(number % 3 == 0) or run.model[0].weight


def a_restored_generator(wrap):
    generator = mg.Generator()
    step = wrap(lambda: generator.set_state({"seed": 1, "draws": 4}) or mg.rand(2, generator=generator))
    return lambda number: step()


# Arguments


def a_leaf_that_is_also_reached_by_name(wrap):
    first, second = mg.ones(2, requires_grad=True), mg.rand(2, requires_grad=True)
    step = wrap(lambda x: x * 2 + first)
    return lambda number: step(first if number < CHANGE else second)


def an_argument_that_is_returned(wrap):
    data, step = mg.rand(12, 2), wrap(lambda x: x.mul_(2))
    return lambda number: step(data[number : number + 2]).add_(1).sum() + data


def an_argument_that_is_detached(wrap):
    weight, step = mg.ones(2, requires_grad=True), wrap(lambda x: x.detach_() * 2)

    def call(number):
        x = weight * number
        return step(x) + x.requires_grad

    return call


def an_argument_with_a_class_or_attributes(wrap):
    x, frozen = mg.ones(2), nn.Parameter(mg.ones(2), requires_grad=False)
    x.gain = 3
    step = wrap(lambda x, frozen: x * x.gain + isinstance(frozen, nn.Parameter))
    return lambda number: step(x, frozen)


@pytest.mark.parametrize(
    "program",
    [
        a_users_optimizer,
        an_option_that_is_set_and_restored,
        what_it_reads_of_a_scheduler,
        accumulation_by_an_argument,
        a_restored_generator,
        a_leaf_that_is_also_reached_by_name,
        an_argument_that_is_returned,
        an_argument_that_is_detached,
        an_argument_with_a_class_or_attributes,
    ],
)
def test_a_replay_follows(device, program):
    compare(program)


# What a replay cannot repeat


def a_saved_random_stream(wrap):
    @wrap
    def step():
        saved = mg.get_rng_state()
        first = mg.rand(2)
        mg.set_rng_state(saved)
        return first + mg.rand(2)

    return lambda number: step()


def a_shuffled_loader(wrap):
    run, loader = Run(), DataLoader(TensorDataset(*batch(0)), batch_size=6, shuffle=True)
    epoch = wrap(lambda: [run.step(x, y) for x, y in loader])
    return lambda number: epoch()[-1]


def a_reset_step_count(wrap):
    run = Run()
    step = wrap(lambda: run.optimizer.state[run.model[0].weight].update(step=0) or run.step())
    return lambda number: step()


def a_loaded_scheduler(wrap):
    run = Run()
    scheduler = StepLR(run.optimizer, 2)
    saved = copy.deepcopy(scheduler.state_dict())
    step = wrap(lambda: scheduler.load_state_dict(saved) or scheduler.step() or run.step())
    return lambda number: step()


def a_filled_dict(wrap):
    step = wrap(lambda x, metrics: metrics.update(total=x.sum()))

    def call(number):
        metrics = {}
        step(mg.rand(2), metrics)
        return metrics["total"]

    return call


def a_view_of_a_slice(wrap):
    data, step = mg.rand(12, 2), wrap(lambda x: x[0])
    return lambda number: step(data[number : number + 2]).zero_().sum() + data


def a_write_to_what_would_be_a_copy(wrap):
    data, step = mg.rand(12, 3), wrap(lambda x: x.reshape(-1).zero_().sum())
    return lambda number: step(data[number : number + 2, :2]) + data


def a_retained_grad(wrap, length=2):
    weight, step = mg.ones(2, requires_grad=True), wrap(lambda x: x.retain_grad() or x.square().sum())

    def call(number):
        x = (weight * number)[:length]
        step(x).backward()
        return x.grad

    return call


def a_write_to_a_view_that_changes_its_base(wrap):
    weight = mg.ones((), requires_grad=True)
    step = wrap(lambda x: x.mul_(weight))

    def call(number):
        base = mg.ones(4)
        step(base.view(2, 2))
        return mg.autograd.grad(base.sum(), weight)[0]

    return call


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (a_saved_random_stream, "state of the random stream"),
        (a_shuffled_loader, "shuffles"),
        (a_reset_step_count, "sets 'step' by hand"),
        (a_loaded_scheduler, "loads the state of a scheduler"),
        (a_filled_dict, "changes a list, dict or dataclass"),
        (a_view_of_a_slice, "keeps a view"),
        (a_write_to_what_would_be_a_copy, "writes to a tensor of which"),
        (a_retained_grad, "calls retain_grad"),
        (lambda wrap: a_retained_grad(wrap, length=1), "the grad of an argument"),
        (a_write_to_a_view_that_changes_its_base, "writes a result that requires grad"),
    ],
)
def test_the_python_runs_with_a_warning(device, program, reason):
    compare(program, reason)


@pytest.mark.parametrize("set_rate", [lambda group: group["lr"].mul_(0.5), lambda group: group.update(lr=mg.rand(()))])
def test_a_rate_that_is_computed_in_a_tensor_is_refused(set_rate):
    run = Run()
    rate = run.groups[0]["lr"] = mg.tensor(0.25)
    with pytest.raises(RuntimeError, match="computes the learning rate in a tensor"):
        replay(lambda: (set_rate(run.groups[0]), run.step()))()
    assert (run.groups[0]["lr"] is rate, rate.item()) == (True, 0.25)
