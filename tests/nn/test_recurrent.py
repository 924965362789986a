"""Recurrent layers and packed sequences give PyTorch's results. `.ci/check_module_db.py` tries many more options."""

import numpy as np
import pytest
from twins import compare, compare_modules, numbers

import minigrad as mg
from minigrad import nn
from minigrad.nn.utils import rnn

LAYERS = [
    ("RNN", dict(nonlinearity="relu", bias=False)),
    ("GRU", dict(num_layers=2, batch_first=True)),
    ("LSTM", dict(num_layers=2, bidirectional=True, proj_size=2)),
]


@pytest.mark.parametrize(("name", "options"), LAYERS)
def test_a_layer_matches_pytorch_and_goes_on_from_its_state(torch, name, options):
    def twice(lib, layer, x):
        output, state = layer(x)
        return output, layer(x.flip(0), state), layer(x[0])

    ours, theirs = compare_modules(torch, lambda nn: getattr(nn, name)(3, 4, **options), twice, numbers(3, 2, 3))
    assert repr(ours) == repr(theirs)


@pytest.mark.parametrize(("name", "options"), LAYERS)
def test_packed_sequences_match_pytorch(torch, name, options):
    def packed(lib, layer, x):
        sequences = lib.nn.utils.rnn.pack_padded_sequence(x, [2, 4, 1], enforce_sorted=False)
        output, state = layer(sequences, layer(sequences)[1])
        return lib.nn.utils.rnn.pad_packed_sequence(output, True, -1.0, total_length=5), state, output.batch_sizes

    with mg.settings(device="cpu"):
        compare_modules(torch, lambda nn: getattr(nn, name)(3, 4, **options), packed, numbers(4, 3, 3))


@pytest.mark.parametrize("name", ["RNNCell", "GRUCell", "LSTMCell"])
def test_a_cell_matches_pytorch(torch, name):
    def two_steps(lib, cell, x):
        return cell(x[1], cell(x[0]))

    ours, theirs = compare_modules(torch, lambda nn: getattr(nn, name)(3, 4), two_steps, numbers(2, 2, 3))
    assert repr(ours) == repr(theirs)


def test_padding_and_packing_lists_match_pytorch(torch):
    def program(lib, a, b):
        tools = lib.nn.utils.rnn
        rebuilt = tools.PackedSequence(*tools.pack_sequence([b, a, a[:2]], enforce_sorted=False)[:3])
        with_empty = tools.pad_sequence([lib.tensor([1, 2]), lib.tensor([])])
        return (
            tools.pad_packed_sequence(rebuilt),
            with_empty,
            tools.pad_sequence([a, b], True, 7.0, "left"),
            tools.pack_sequence([a, b]),
        )

    compare(torch, program, numbers(3, 2), numbers(1, 2))


@pytest.mark.parametrize("name", ["GRU", "LSTM"])
def test_a_layer_has_first_and_second_derivatives(name):
    with mg.settings(device="cpu"):
        layer, x = getattr(nn, name)(2, 2), mg.randn(2, 1, 2, requires_grad=True)
        assert mg.autograd.gradcheck(lambda x: layer(x)[0], [x])
        assert mg.autograd.gradgradcheck(lambda x: layer(x)[0], [x])


@pytest.mark.shaders
@pytest.mark.parametrize("name", ["GRU", "LSTM"])
def test_a_step_takes_few_launches_and_reads_nothing_back(name, gl_calls):
    layer, counts = getattr(nn, name)(3, 4), []
    for steps in 2, 5:
        x, before = mg.randn(steps, 2, 3), gl_calls.dispatches
        layer(x)
        counts.append(gl_calls.dispatches - before)
    assert counts[1] - counts[0] <= 3 * 4 and gl_calls.downloads == 0


def test_dropout_acts_between_layers_and_only_in_training():
    layer, x = nn.GRU(3, 4, 2, dropout=1.0), mg.randn(3, 2, 3)
    assert mg.equal(layer(x)[0], layer(-x)[0]) and layer(x)[0].count_nonzero() == 24
    assert not mg.allclose(layer.eval()(x)[0], layer(-x)[0])
    with pytest.warns(UserWarning, match="one layer"):
        nn.LSTM(3, 4, dropout=0.5)


def test_a_replayed_step_equals_the_eager_one():
    layer = nn.LSTM(3, 4)
    replayed = mg.compile(lambda x: layer(x)[0], replay=True)
    with mg.no_grad():
        for x in mg.randn(3, 3, 2, 3):
            np.testing.assert_allclose(replayed(x.clone()), layer(x)[0], atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.LSTM(3, 4)(mg.zeros(5, 2, 2)), "LSTM: .* 2 features"),
        (lambda: nn.LSTM(3, 4)(mg.zeros(0, 2, 3)), "LSTM: .* 0 steps"),
        (lambda: nn.LSTM(3, 4)(mg.zeros(5, 2, 3), mg.zeros(2, 1, 2, 4)), "needs a pair"),
        (lambda: nn.GRU(3, 4, batch_first=True)(mg.zeros(5, 2, 3), mg.zeros(1, 1, 4)), r"shape \(1, 5, 4\)"),
        (lambda: nn.GRUCell(3, 4)(mg.zeros(2, 3), mg.zeros(1, 4)), r"shape \(2, 4\)"),
        (lambda: nn.RNN(3, 4)(mg.zeros(3)), "RNN: the input"),
        (lambda: nn.RNN(3, 4, nonlinearity="gelu"), "nonlinearity"),
        (lambda: nn.GRU(3, 4, proj_size=2), "only an LSTM"),
        (lambda: rnn.pack_padded_sequence(mg.zeros(3, 2), [1, 2]), "enforce_sorted=False"),
        (lambda: rnn.pack_padded_sequence(mg.zeros(3, 2), [4, 2]), "from 1 to 3"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        call()
