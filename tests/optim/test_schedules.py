"""The schedules that warm up, cycle, follow each other or watch a metric give PyTorch's rates, and resume."""

import io

import numpy as np
import pytest

import minigrad as mg
from minigrad.optim import lr_scheduler

pytestmark = pytest.mark.filterwarnings("ignore:Detected call of")

METRICS = [5, 4, 4, 4, 4, 3.9999, 4, 4, 4, 6, 6.1, 6, 6, 6, 6, 6]


def warm_up(schedules, optimizer):
    parts = [schedules.LinearLR(optimizer, 0.1, total_iters=4), schedules.CosineAnnealingLR(optimizer, 6)]
    return schedules.SequentialLR(optimizer, [*parts, schedules.ExponentialLR(optimizer, 0.5)], [4, 11])


SCHEDULES = {
    "linear": lambda s, o: s.LinearLR(o, 0.5, 0.0, 10),
    "constant": lambda s, o: s.ConstantLR(o, 0.25, 10),
    "one cycle": lambda s, o: s.OneCycleLR(o, [0.5, 1.0], epochs=4, steps_per_epoch=4),
    "three phases": lambda s, o: s.OneCycleLR(o, 1.0, 17, anneal_strategy="linear", three_phase=True),
    "no momentum": lambda s, o: s.OneCycleLR(o, 1.0, 16, cycle_momentum=False, pct_start=0.5),
    "restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, 2, 0.001),
    "warm-up": warm_up,
    "no warm-up": lambda s, o: s.SequentialLR(o, [s.LinearLR(o, 0.1), s.CosineAnnealingLR(o, 5)], [0]),
    "plateau": lambda s, o: s.ReduceLROnPlateau(o, factor=0.5, patience=1, cooldown=1, min_lr=[0.02, 0]),
    "rising plateau": lambda s, o: s.ReduceLROnPlateau(o, "max", patience=2, threshold=0.5, threshold_mode="abs"),
}


def make(lib, name, kind="Adam"):
    params = [lib.ones(1, requires_grad=True) for _ in range(2)]
    optimizer = getattr(lib.optim, kind)([{"params": params[:1]}, {"params": params[1:], "lr": 0.02}], lr=0.1)
    return optimizer, SCHEDULES[name](lib.optim.lr_scheduler, optimizer)


def follow(optimizer, scheduler, metrics):
    seen = []
    for metric in metrics:
        for group, rate in zip(optimizer.param_groups, scheduler.get_last_lr(), strict=True):
            seen += [rate, group["lr"], group["betas"][0] if "betas" in group else group["momentum"]]
        scheduler.step(*[metric] * ("Plateau" in type(scheduler).__name__))
    return seen


@pytest.mark.parametrize("kind", ["Adam", "SGD"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_rates_and_momenta_match_pytorch(torch, name, kind):
    np.testing.assert_allclose(*(follow(*make(lib, name, kind), METRICS) for lib in (mg, torch)), 1e-9, 1e-15)


@pytest.mark.parametrize("saver", ["minigrad", "pytorch"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_saved_schedule_resumes(request, name, saver):
    lib = request.getfixturevalue("torch") if saver == "pytorch" else mg
    original, twin = make(lib, name), make(mg, name)
    follow(*original, METRICS[:6])
    lib.save([part.state_dict() for part in original], file := io.BytesIO())
    for part, state in zip(twin, mg.load(io.BytesIO(file.getvalue())), strict=True):
        part.load_state_dict(state)
    np.testing.assert_allclose(follow(*twin, METRICS[6:]), follow(*original, METRICS[6:]), 1e-9, 1e-15)


@pytest.mark.filterwarnings("ignore:.*OneCycleLR changes the momentum")
@pytest.mark.parametrize("name", ["one cycle", "no momentum", "restarts", "warm-up"])
def test_a_replayed_step_follows_the_schedule(name):
    def train(wrap):
        optimizer, scheduler = make(mg, name, "SGD")
        params = [group["params"][0] for group in optimizer.param_groups]

        @wrap
        def step():
            optimizer.zero_grad()
            (params[0] * params[1]).sin().sum().backward()
            optimizer.step()
            scheduler.step()

        for _ in range(14):
            step()
        return [*map(float, params), *scheduler.get_last_lr()]

    with mg.settings(device="cpu"):
        np.testing.assert_allclose(train(mg.compile(replay=True)), train(lambda step: step), 1e-5)


@pytest.mark.filterwarnings("ignore:The epoch parameter")
@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("StepLR", [3]),
        ("MultiStepLR", [[2, 5, 5]]),
        ("ExponentialLR", [0.9]),
        ("LinearLR", []),
        ("ConstantLR", []),
        ("CosineAnnealingLR", [12]),
        ("CosineAnnealingWarmRestarts", [2, 2]),
        ("OneCycleLR", [1.0, 20]),
    ],
)
def test_a_jump_to_an_epoch_matches_pytorch(torch, name, args):
    def rates(lib):
        scheduler = getattr(lib.optim.lr_scheduler, name)(lib.optim.SGD([lib.ones(1)], 0.1), *args)
        epochs = [7, None, 1.5 if "Warm" in name else 1, None, None, 0]
        return [scheduler.step(epoch) or scheduler.get_last_lr() for epoch in epochs]

    np.testing.assert_allclose(rates(mg), rates(torch), 1e-9)


def test_bad_use_is_refused():
    optimizer, scheduler = make(mg, "one cycle")
    with pytest.raises(ValueError, match="step 17 of 16"):
        follow(optimizer, scheduler, range(17))
    with pytest.raises(ValueError, match="total_steps"):
        lr_scheduler.OneCycleLR(optimizer, 0.1, epochs=3)
    with pytest.raises(ValueError, match="1 entries for 2 groups"):
        lr_scheduler.OneCycleLR(optimizer, [0.1], 10)
    with pytest.raises(ValueError, match="one fewer"):
        lr_scheduler.SequentialLR(optimizer, [scheduler], [3])
