"""Weight norm and spectral norm have PyTorch's state dicts, values and gradients."""

import copy

import pytest
from twins import assert_close, compare_modules, numbers

import minigrad as mg
from minigrad import nn


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.utils.weight_norm(nn.Conv1d(2, 3, 2)),
        lambda nn: nn.utils.weight_norm(nn.Linear(4, 3), dim=None),
        lambda nn: nn.utils.spectral_norm(nn.Linear(4, 3), n_power_iterations=2),
        lambda nn: nn.utils.spectral_norm(nn.ConvTranspose1d(2, 3, 2)),
    ],
)
def test_two_calls_and_one_in_eval_mode_match_pytorch(torch, make):
    with mg.settings(device="cpu"):
        ours, theirs = compare_modules(torch, make, lambda lib, m, x: (m(x), m(x), m.eval()(x)), numbers(2, 4))
    assert_close(list(ours.buffers()), list(theirs.buffers()))


def test_weight_norm_comes_and_goes_without_changing_the_layer():
    layer, x = nn.Linear(4, 3), mg.randn(2, 4)
    expected = layer(x)
    assert mg.allclose(copy.deepcopy(nn.utils.weight_norm(layer))(x), expected, atol=1e-6)
    assert mg.allclose(nn.utils.remove_weight_norm(layer)(x), expected, atol=1e-6)
    assert list(layer.state_dict()) == ["bias", "weight"]
