"""Attention and transformers give PyTorch's results. `.ci/check_module_db.py` tries many more options."""

import numpy as np
import pytest
from twins import compare_modules, numbers

import minigrad as mg
from minigrad import nn

pytestmark = pytest.mark.filterwarnings("ignore:.*(mismatched|nested.tensor)")

PADDING = np.array([[False, False, False, True], [False, True, False, False]])
HIDDEN = np.triu(np.ones((3, 4), bool), 2)


@pytest.mark.parametrize(
    ("options", "mask"),
    [
        (dict(), HIDDEN),
        (dict(add_bias_kv=True, add_zero_attn=True, bias=False), numbers(4, 3, 4)),
        (dict(kdim=5, vdim=5), numbers(3, 4)),
    ],
)
def test_attention_matches_pytorch_under_both_masks(torch, options, mask):
    def attend(lib, layer, query, memory, padding, mask):
        return layer(query, memory, -memory, padding, attn_mask=mask, average_attn_weights=bool(options))

    arrays = numbers(3, 2, 6), numbers(4, 2, options.get("kdim", 6), seed=1), PADDING, mask
    with mg.settings(device="cpu" if options else None):
        compare_modules(torch, lambda nn: nn.MultiheadAttention(6, 2, **options), attend, *arrays)


@pytest.mark.parametrize("options", [dict(), dict(norm_first=True, activation="gelu", bias=False)])
def test_a_transformer_matches_pytorch(torch, options):
    def translate(lib, model, source, target, padding):
        causal = model.generate_square_subsequent_mask(3)
        masks = dict(src_key_padding_mask=padding, memory_key_padding_mask=padding)
        return model(source, target, tgt_mask=causal, tgt_is_causal=True, **masks)

    def make(nn):
        return nn.Transformer(6, 2, 2, 1, 8, dropout=0.0, batch_first=True, **options)

    with mg.settings(device="cpu" if options else None):
        compare_modules(torch, make, translate, numbers(2, 4, 6), numbers(2, 3, 6, seed=1), PADDING)


def test_the_layers_of_a_stack_start_equal_and_train_apart():
    first, second = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8), 2).layers
    assert mg.equal(first.linear1.weight, second.linear1.weight)
    nn.init.zeros_(first.linear1.weight)
    assert second.linear1.weight.any()


def test_dropout_drops_attention_weights_only_in_training():
    layer, x = nn.MultiheadAttention(4, 1, dropout=0.5), mg.randn(8, 4)
    assert (layer(x, x, x)[1] == 0).any()
    assert mg.allclose(layer.eval()(x, x, x)[1].sum(-1), mg.ones(8))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(attn_mask=np.zeros((1, 3), bool)), r"attn_mask is .* \(3, 3\) or \(4, 3, 3\)"),
        (dict(key_padding_mask=np.zeros((3, 2), bool)), r"key_padding_mask is .* \(2, 3\)"),
        (dict(key_padding_mask=np.zeros((2, 3), int)), "bools or floats"),
        (dict(key=np.zeros((3, 1, 4), "float32"), value=np.zeros((3, 1, 4), "float32")), "one batch size"),
        (dict(is_causal=True), "pass one too"),
    ],
)
def test_bad_input_is_refused(options, message):
    x = mg.zeros(3, 2, 4)
    given = {name: mg.tensor(each) if isinstance(each, np.ndarray) else each for name, each in options.items()}
    with pytest.raises(RuntimeError, match=message):
        nn.MultiheadAttention(4, 2)(**dict(query=x, key=x, value=x) | given)
