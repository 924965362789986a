"""A user's mistake is shown in the user's own frames. A bug in minigrad keeps minigrad's."""

import sys
import traceback
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.core import dispatch

PACKAGE = Path(mg.__file__).parent
SLACK = int(sys.version_info < (3, 11))  # Python 3.10 always shows the frame that raises an error again.


@pytest.fixture(autouse=True)
def _short(monkeypatch):
    monkeypatch.delenv("MINIGRAD_TRACEBACK", raising=False)


def frames_of(error):
    """The names of the user's frames, and of minigrad's."""
    users, ours = [], []
    for frame in traceback.extract_tb(error.__traceback__):
        (ours if PACKAGE in Path(frame.filename).parents else users).append(frame.name)
    return users, ours


def raised(function, *args):
    try:
        function(*args)
    except Exception as error:
        return error
    pytest.fail("nothing was raised")


def backward_twice(x):
    loss = x.requires_grad_().exp().sum()
    loss.backward()
    loss.backward()


# Each mistake, and how many of minigrad's frames may follow the user's line.
MISTAKES = {
    "operator": (lambda x: x + mg.ones(4), 0),
    "matmul": (lambda x: x @ x, 0),
    "op": (lambda x: mg.exp("x"), 0),
    "dtype": (lambda x: x & x, 0),
    "in place": (lambda x: x.add_(mg.ones(5)), 0),
    "dim": (lambda x: x.sum(5), 0),
    "reshape": (lambda x: x.reshape(2.5), 0),
    "index": (lambda x: x[mg.tensor([0, 7])], 0),
    "write": (lambda x: x.__setitem__(9, 1), 0),
    "layer": (lambda x: nn.Sequential(nn.Linear(3, 4), nn.Linear(5, 2))(x), 0),
    "loss layer": (lambda x: nn.CrossEntropyLoss()(x, mg.tensor([0, 7])), 0),
    "compiled": (lambda x: mg.compile(nn.Linear(4, 2))(x), 0),
    "replay": (lambda x: mg.compile(lambda: x.sum().item(), replay=True)(), 0),
    "no grad": (lambda x: x.sum().backward(), 0),
    "freed": (backward_twice, 0),
    "label": (lambda x: F.cross_entropy(x, mg.tensor([0, 7])), 2),
    "device": (lambda x: mg.ones(2, device="cuda"), 2),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_ends_at_the_users_line_with_the_same_type_and_message(name, monkeypatch):
    mistake, allowed = MISTAKES[name]
    short = raised(mistake, mg.ones(2, 3))
    monkeypatch.setenv("MINIGRAD_TRACEBACK", "full")
    full = raised(mistake, mg.ones(2, 3))
    assert (type(short), str(short)) == (type(full), str(full))
    assert frames_of(short)[0] == frames_of(full)[0]
    assert len(frames_of(short)[1]) <= allowed + SLACK
    assert len(frames_of(full)[1]) > allowed + 1


def test_the_users_own_frames_stay(own_registry):
    @mg.elementwise(glsl="2.0 * x")
    def doubled(x):
        return 2 * x

    @doubled.gradient("x")
    def rule(grad):
        return grad @ grad

    def hook(grad):
        return {}["missing"]

    class Inner(nn.Module):
        def forward(self, x):
            return x @ x

    @mg.compile
    def step(x):
        return nn.Sequential(nn.ELU(), Inner())(x)

    x = mg.ones(2, 3, requires_grad=True)
    hooked = x * 2
    hooked.register_hook(hook)
    for error, expected in [
        (raised(step, x), ["raised", "step", "forward"]),
        (raised(doubled(x).sum().backward), ["raised", "rule"]),
        (raised(mg.autograd.grad, doubled(x).sum(), x), ["raised", "rule"]),
        (raised(hooked.sum().backward), ["raised", "hook"]),
    ]:
        users, ours = frames_of(error)
        assert users == expected
        assert len(ours) <= SLACK


def test_the_cause_of_an_error_is_short_too():
    error = raised(mg.compile(lambda x: x.sum().item(), replay=True), mg.ones(2))
    users, ours = frames_of(error.__cause__)
    assert users == ["<lambda>"] and len(ours) <= SLACK


@pytest.mark.parametrize("broken", [None, np.linalg.inv], ids=["in minigrad", "in numpy"])
def test_a_bug_keeps_its_frames(monkeypatch, broken):
    model, x = nn.Sequential(nn.ELU()), mg.ones(2, 3)
    monkeypatch.setattr(dispatch, "_run", broken)
    _, ours = frames_of(raised(model, x))
    assert ours[:2] == ["__call__", "forward"] and ours[-2:] == ["apply", "execute"]


def test_a_script_ends_at_its_own_line_and_no_hook_is_set(run_python):
    script = """
        import sys, threading
        hooks = sys.excepthook, threading.excepthook
        import minigrad as mg
        assert hooks == (sys.excepthook, threading.excepthook)
        mg.nn.Linear(4, 2)(mg.ones(2, 3))
    """
    printed = run_python(script, check=False, MINIGRAD_DEVICE="cpu").stderr
    assert printed.count('  File "') == 1 + SLACK
    assert "mg.nn.Linear(4, 2)(mg.ones(2, 3))" in printed and "RuntimeError: matmul: cannot multiply" in printed
