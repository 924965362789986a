"""A small training run, to compare a compiled step with the eager one."""

import numpy as np

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn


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


def same_as_eager(compile, between=None, model=mlp, optimizer=lambda p: mg.optim.Adam(p, lr=0.02), sizes=(12,) * 8):
    """Train twice, calling `between(trainer, step_number)` before each step. Returns the compiled trainer."""
    outcomes = []
    for wrap in (lambda function: function, compile):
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
