"""An optimizer state from release 0.1.0 resumes, although a layer that replaced a None now comes later."""

import warnings
from pathlib import Path

import pytest

import minigrad as mg
from minigrad import nn

# Release 0.1.0 wrote, for each width: the state dicts after `train`, and the weights after a second `train`.
SAVED = Path(__file__).parents[1] / "data" / "late_head_0.1.0.safetensors"


class LateHead(nn.Module):
    def __init__(self, body, head):
        super().__init__()
        self.head = None
        self.body = body
        self.head = head

    def forward(self, x):
        return self.head(self.body(x).tanh())


def build(width):
    """With a width of 2, all layers have the same shapes."""
    inner = LateHead(nn.Linear(2, width), nn.Linear(width, 2))
    model = nn.Sequential(LateHead(inner, nn.Linear(2, 2)), nn.Linear(2, 2))
    return model, mg.optim.Adam(model.parameters(), lr=0.1)


def train(model, optimizer):
    for _ in range(2):
        optimizer.zero_grad()
        model(mg.tensor([[1.0, -2.0], [0.5, 3.0]])).square().sum().backward()
        optimizer.step()


@pytest.mark.parametrize(("width", "is_ambiguous"), [(3, False), (2, True)])
@pytest.mark.parametrize("saves_again", [False, True])
def test_the_run_goes_on_as_it_did(width, is_ambiguous, saves_again):
    saved = mg.load(SAVED)[width]
    model, optimizer = build(width)
    model.load_state_dict(saved["model"])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        optimizer.load_state_dict(saved["optimizer"])
        if saves_again:
            optimizer.load_state_dict(optimizer.state_dict())
    assert len(caught) == is_ambiguous

    train(model, optimizer)
    for name, weights in model.state_dict().items():
        assert mg.allclose(weights, saved["later"][name], atol=1e-5), name


def test_a_list_in_an_order_of_its_own_is_left_alone():
    model = LateHead(nn.Linear(2, 2), nn.Linear(2, 2))
    params = [*model.head.parameters(), *model.body.parameters()]
    assert "minigrad_order" not in mg.optim.Adam(params).state_dict()["param_groups"][0]
