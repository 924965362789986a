"""Layers give PyTorch's values and gradients, and refuse what makes no sense."""

import itertools
import math

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn

IMAGES, SIGNALS = (2, 4, 7, 6), (2, 4, 9)

# Each is a class name, its arguments, its keyword arguments and the shape of an input.
LAYERS = [
    ("Linear", (6, 3), {}, IMAGES),
    ("Linear", (5, 3), {"bias": False}, (5,)),
    ("Identity", (3,), {"unused": 1}, (5,)),
    ("Flatten", (), {}, IMAGES),
    ("Unflatten", (1, (2, 2)), {}, SIGNALS),
    ("Conv1d", (4, 6, 3), {"stride": 2, "padding": 2, "groups": 2}, SIGNALS),
    ("Conv1d", (4, 2, 4), {"padding": "same", "padding_mode": "circular"}, SIGNALS[1:]),
    ("Conv2d", (4, 3, 3), {}, IMAGES),
    ("Conv2d", (4, 8, (3, 2)), {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": 4}, IMAGES),
    ("Conv2d", (4, 2, (2, 3)), {"padding": "same", "dilation": (3, 2), "bias": False}, IMAGES),
    ("Conv2d", (4, 2, 1), {"padding": "valid"}, IMAGES[1:]),
    ("Conv2d", (4, 2, 3), {"padding": (1, 2), "padding_mode": "reflect"}, IMAGES),
    ("Conv2d", (4, 2, (2, 3)), {"padding": "same", "padding_mode": "replicate"}, IMAGES),
    ("ConvTranspose2d", (4, 3, 4, 2, 1), {}, IMAGES),
    ("ConvTranspose2d", (4, 6, (3, 2), (3, 1), (1, 0), (2, 1)), {"groups": 2, "dilation": 2}, IMAGES[1:]),
    ("MaxPool1d", (3, 2, 1), {"dilation": 2}, SIGNALS),
    ("MaxPool2d", (2,), {}, IMAGES),
    ("MaxPool2d", ((2, 3),), {}, (2, 3, 4, 9)),
    ("MaxPool2d", ((3, 2), 2, 1), {"ceil_mode": True}, IMAGES[1:]),
    ("AvgPool1d", (4, 3, 2), {"ceil_mode": True, "count_include_pad": False}, SIGNALS),
    ("AvgPool1d", (3,), {}, SIGNALS),
    ("AvgPool2d", (2,), {}, IMAGES),
    ("AvgPool2d", (3, 2, 1), {"ceil_mode": True}, IMAGES),
    ("AvgPool2d", (3,), {"divisor_override": 2}, IMAGES[1:]),
    ("AdaptiveAvgPool1d", (4,), {}, SIGNALS),
    ("AdaptiveAvgPool2d", (1,), {}, IMAGES),
    ("AdaptiveAvgPool2d", ((9, None),), {}, IMAGES[1:]),
    ("BatchNorm1d", (4,), {}, (5, 4)),
    ("BatchNorm1d", (4,), {"momentum": None, "affine": False}, SIGNALS),
    ("BatchNorm2d", (4,), {"momentum": 0.3, "eps": 0.1}, IMAGES),
    ("BatchNorm2d", (4,), {"track_running_stats": False}, IMAGES),
    ("LayerNorm", (9,), {}, SIGNALS),
    ("LayerNorm", ([7, 6],), {"bias": False}, IMAGES),
    ("LayerNorm", (9,), {"elementwise_affine": False}, (9,)),
    ("RMSNorm", (9,), {}, SIGNALS),
    ("RMSNorm", ([7, 6],), {"eps": 0.1, "elementwise_affine": False}, IMAGES),
    ("ConvTranspose1d", (4, 2, 3, 2, 1, 1), {"groups": 2}, SIGNALS),
    ("GroupNorm", (2, 4), {}, SIGNALS),
    ("InstanceNorm1d", (4,), {"affine": True, "track_running_stats": True}, SIGNALS),
    ("Upsample", (), {"scale_factor": 2}, SIGNALS),
    ("Upsample", (5,), {"mode": "linear"}, SIGNALS),
    ("PixelShuffle", (2,), {}, IMAGES[1:]),
    ("ReflectionPad1d", (2,), {}, SIGNALS),
    ("AdaptiveMaxPool2d", ((3, None),), {}, IMAGES),
    ("Unfold", (2,), {"stride": 2}, IMAGES),
    ("Fold", ((4, 4), 2), {}, SIGNALS),
    ("PReLU", (4,), {}, SIGNALS),
    *[(name, (), {}, SIGNALS) for name in ("SELU", "Mish", "Hardswish", "Hardtanh", "Softsign")],
    ("Dropout", (0.0,), {}, SIGNALS),
    ("Dropout2d", (1.0,), {}, IMAGES),
    *[(name, (), {}, SIGNALS) for name in ("ReLU", "ReLU6", "SiLU", "Sigmoid", "LogSigmoid", "Tanh", "GELU")],
    ("ELU", (0.5,), {}, SIGNALS),
    ("LeakyReLU", (0.2,), {}, SIGNALS),
    ("GELU", ("tanh",), {}, SIGNALS),
    ("Softplus", (2.0, 15.0), {}, SIGNALS),
    ("Softmax", (1,), {}, SIGNALS),
    ("LogSoftmax", (-1,), {}, SIGNALS),
]
each_layer = pytest.mark.parametrize(("name", "args", "kwargs", "shape"), LAYERS, ids=[row[0] for row in LAYERS])


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def outcome(lib, function, *arrays):
    """The result, and the gradients of a random mix of it."""
    inputs = [lib.tensor(array, requires_grad=array.dtype.kind == "f") for array in arrays]
    result = function(*inputs)
    (result * lib.tensor(numbers(*result.shape, seed=9))).sum().backward()
    return [result, *[x.grad for x in inputs if x.requires_grad]]


def assert_same(ours, theirs):
    for mine, reference in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine.numpy(), reference.detach().numpy(), rtol=1e-4, atol=2e-5, strict=True)


def compare(torch, function, *arrays):
    """`function` gets a library's functional module, then the tensors."""
    ours = outcome(mg, lambda *inputs: function(F, *inputs), *arrays)
    assert_same(ours, outcome(torch, lambda *inputs: function(torch.nn.functional, *inputs), *arrays))


@each_layer
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_a_layer_matches_pytorch(torch, device, name, args, kwargs, shape):
    ours, theirs = getattr(nn, name)(*args, **kwargs), getattr(torch.nn, name)(*args, **kwargs)
    for seed, parameter in enumerate(theirs.parameters()):
        parameter.data += torch.tensor(numbers(*parameter.shape, seed=seed)) / 4
    ours.load_state_dict({key: mg.tensor(value.numpy()) for key, value in theirs.state_dict().items()})
    for seed, training in enumerate([True, True, False]):
        x = 2 * numbers(*shape, seed=seed)
        assert_same(outcome(mg, ours.train(training), x), outcome(torch, theirs.train(training), x))
    for mine, reference in zip(ours.parameters(), theirs.parameters(), strict=True):
        np.testing.assert_allclose(mine.grad.numpy(), reference.grad.numpy(), rtol=1e-4, atol=1e-4)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert_same(ours.state_dict().values(), theirs.state_dict().values())
    if "Norm" not in name:  # PyTorch's text for these depends on its version.
        assert repr(ours) == repr(theirs)


@each_layer
def test_a_layer_passes_gradcheck(name, args, kwargs, shape):
    layer = getattr(nn, name)(*args, **kwargs)
    x = mg.tensor(numbers(*shape), requires_grad=True)
    assert mg.autograd.gradcheck(layer, [x])


@each_layer
def test_a_layer_reads_nothing_back(gl_calls, name, args, kwargs, shape):
    layer = getattr(nn, name)(*args, **kwargs)
    layer(mg.randn(shape, requires_grad=True)).sum().backward()
    assert gl_calls.downloads == 0


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, w, b: F.conv2d(x, w, b, 2, 1, groups=2).tanh(), [(1, 2, 4, 3), (2, 1, 2, 2), (2,)]),
        (lambda x, w: F.conv_transpose2d(x, w, stride=2).tanh(), [(1, 2, 2, 2), (2, 1, 3, 2)]),
        (lambda x, w, b: F.layer_norm(x, (4,), w, b), [(2, 4), (4,), (4,)]),
        (lambda x, w: F.rms_norm(x, (4,), w), [(2, 4), (4,)]),
        (lambda x, w, b: F.batch_norm(x, None, None, w, b, True), [(5, 2), (2,), (2,)]),
        (lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True), [(3, 2)] * 3),
    ],
)
def test_weights_have_first_and_second_derivatives(function, shapes):
    inputs = [mg.randn(shape, requires_grad=True) for shape in shapes]
    assert mg.autograd.gradcheck(function, inputs)
    assert mg.autograd.gradgradcheck(function, inputs)


def test_pooling_geometry_matches_pytorch(torch, device):
    for size, kernel, stride, padding, ceil in itertools.product([3, 5, 6], [2, 3], [1, 2, 4], [0, 1], [False, True]):
        x = numbers(1, 2, size, 7)
        results = [
            [
                *functional.max_pool2d(lib.tensor(x), kernel, stride, padding, 1, ceil, return_indices=True),
                *functional.max_pool1d(lib.tensor(x[0]), kernel, stride, padding, 2, ceil, return_indices=True),
                functional.avg_pool2d(lib.tensor(x), kernel, stride, padding, ceil, True),
                functional.avg_pool2d(lib.tensor(x), kernel, stride, padding, ceil, False),
            ]
            for lib, functional in [(mg, F), (torch, torch.nn.functional)]
        ]
        assert_same(*results)


def test_max_pooling_gives_a_tie_to_the_first_and_keeps_nan(torch, device):
    x = np.zeros((1, 1, 4, 4), np.float32)
    x[0, 0, 3, 2] = np.nan
    compare(torch, lambda f, x: f.max_pool2d(x, 2), x)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1, 2, 7), {"kernel_size": 3, "stride": 2, "padding": 1}),
        ((2, 7), {"kernel_size": 4, "stride": 1, "padding": 2, "dilation": 2}),
        ((1, 2, 5, 6), {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
        ((2, 5, 6), {"kernel_size": (2, 3), "stride": 1, "padding": (0, 1), "dilation": 2}),
        ((2, 5, 6), {"kernel_size": 3, "stride": 1, "padding": 1, "dilation": (2, 3)}),
    ],
)
def test_a_masked_window_gives_its_gradient_to_a_real_element(torch, device, shape, options):
    masked = numbers(*shape)
    masked[masked < 1] = -math.inf
    name = "max_pool1d" if shape[-1] == 7 else "max_pool2d"
    outcomes = []
    for lib in mg, torch:
        x = lib.tensor(masked, requires_grad=True)
        values, indices = getattr(lib.nn.functional, name)(x, return_indices=True, **options)
        values.backward(lib.ones_like(values))
        outcomes.append([values.tolist(), indices.tolist(), x.grad.tolist()])
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize(("name", "shape"), [("BatchNorm1d", SIGNALS), ("BatchNorm2d", IMAGES)])
@pytest.mark.parametrize(
    "changes",
    [
        {"num_batches_tracked": None},
        {"num_batches_tracked": None, "momentum": None},
        {"running_mean": None, "running_var": None},
        {"track_running_stats": False},
    ],
)
def test_batch_norm_without_some_of_its_buffers_matches_pytorch(torch, device, name, shape, changes):
    outcomes = []
    for lib in mg, torch:
        layer, x = getattr(lib.nn, name)(4), lib.tensor(numbers(*shape) + 3)
        for attribute, value in changes.items():
            setattr(layer, attribute, value)
        outcomes.append([layer(x), layer.eval()(x), *layer.buffers()])
    for ours, theirs in zip(*outcomes, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.detach().numpy(), rtol=1e-4, atol=1e-5)


def test_an_empty_batch_passes_through(device):
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3))
    assert model(mg.zeros(0, 1, 6, 6)).shape == (0, 3)
    assert model[1].running_var.tolist() == [1, 1]


def test_a_transposed_convolution_reaches_a_requested_size():
    layer = nn.ConvTranspose2d(1, 1, 3, stride=2, padding=1)
    assert layer(mg.ones(1, 1, 4, 4), output_size=(1, 1, 8, 7)).shape == (1, 1, 8, 7)
    with pytest.raises(ValueError, match="output_size"):
        layer(mg.ones(1, 1, 4, 4), output_size=(9, 9))


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("amounts", [(2, 1, 0, 3), (-1, 2, 3, -2), (0, 0, 0, 0), (-1, -1, 0, -2)])
def test_pad_matches_pytorch(torch, device, mode, amounts):
    compare(torch, lambda f, x: f.pad(x, amounts, mode, 1.5 if mode == "constant" else None), numbers(*IMAGES))


@pytest.mark.parametrize("amounts", [(0, 0), (-1, 0), (1, 1)])
def test_pad_returns_a_copy_in_the_same_dtype(amounts):
    x = mg.arange(4)
    assert F.pad(x, amounts).zero_().dtype == mg.int64
    assert x.tolist() == [0, 1, 2, 3]


def test_embedding_sums_repeats_and_spares_the_padding_row(torch, device):
    index = np.array([[0, 4, 4], [2, 0, 1]])
    compare(torch, lambda f, i, w: f.embedding(i, w), index, numbers(5, 3))
    compare(torch, lambda f, i, w: f.embedding(i, w, -1), index, numbers(5, 3))
    layer = nn.Embedding(5, 3, padding_idx=-1)
    assert layer(mg.tensor(4)).tolist() == [0, 0, 0]
    assert repr(layer) == repr(torch.nn.Embedding(5, 3, padding_idx=-1))
    frozen = nn.Embedding.from_pretrained(mg.eye(3))
    assert frozen(mg.tensor([2])).tolist() == [[0, 0, 1]]
    assert not frozen.weight.requires_grad


def test_one_hot(device):
    assert F.one_hot(mg.tensor([[1], [0]])).tolist() == [[[0, 1]], [[1, 0]]]
    assert F.one_hot(mg.tensor(1), 3).tolist() == [0, 1, 0]
    assert F.one_hot(mg.tensor(1), 3).dtype == mg.int64


def test_normalize_and_cosine_similarity_match_pytorch(torch, device):
    compare(torch, lambda f, x: f.normalize(x), numbers(3, 4))
    compare(torch, lambda f, x: f.normalize(x, 1, 0), numbers(3, 4))
    compare(torch, lambda f, x: f.normalize(x, eps=0.5), np.zeros((2, 3), np.float32))
    compare(torch, lambda f, x, y: f.cosine_similarity(x, y, -1), numbers(3, 1, 4), numbers(2, 4, seed=1))


def test_logsigmoid_is_accurate_far_from_zero(device):
    points = np.array([-200, -30, 0, 30], np.float32)
    np.testing.assert_allclose(F.logsigmoid(mg.tensor(points)).numpy(), -np.logaddexp(0, -points), rtol=1e-5)


def test_attention_matches_pytorch(torch, device):
    qkv = numbers(2, 2, 3, 4), numbers(2, 2, 5, 4, seed=1), numbers(2, 2, 5, 6, seed=2)
    allowed = numbers(3, 5) > 0
    allowed[1] = False
    compare(torch, lambda f, *x: f.scaled_dot_product_attention(*x, scale=0.3), *qkv)
    compare(torch, lambda f, *x: f.scaled_dot_product_attention(*x, is_causal=True), *qkv)
    compare(torch, lambda f, *x: f.scaled_dot_product_attention(*x, dropout_p=1.0), *qkv)
    for mask in allowed, np.where(allowed, numbers(3, 5), -np.inf):
        compare(torch, lambda f, *x: f.scaled_dot_product_attention(*x), *qkv, mask)


def test_dropout_zeroes_a_share_and_scales_the_rest(device):
    x = mg.ones(20_000, requires_grad=True)
    layer = nn.Dropout(0.75)
    y = layer(x)
    y.sum().backward()
    assert set(y.tolist()) == {0, 4}
    assert abs(y.mean().item() - 1) < 0.05
    assert mg.equal(x.grad, y)
    assert not mg.equal(layer(x), y)
    assert layer.eval()(x) is x


def test_dropout2d_drops_whole_channels(device):
    channels = nn.Dropout2d()(mg.ones(8, 8, 3, 3)).flatten(2).sum(2)
    assert set(channels.flatten().tolist()) == {0, 18}


@pytest.mark.parametrize("name", ["ReLU", "ReLU6", "ELU", "LeakyReLU", "SiLU", "Dropout"])
def test_inplace_overwrites_the_input_and_keeps_the_gradient(device, name):
    results = []
    for inplace in False, True:
        mg.manual_seed(0)
        x = mg.tensor(numbers(12), requires_grad=True)
        hidden = 3 * x
        y = getattr(nn, name)(inplace=inplace)(hidden)
        assert (y is hidden) == inplace
        y.square().sum().backward()
        results.append((y.tolist(), x.grad.tolist()))
    assert results[0] == results[1]


def test_softmax_without_a_dim_guesses_and_warns():
    with pytest.warns(UserWarning, match="taken to be 1"):
        assert F.softmax(mg.zeros(1, 2)).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.Linear(3, 2)(mg.ones(4, 5)), RuntimeError, "inner sizes 5 and 3"),
        (lambda: nn.Conv2d(3, 2, 3)(mg.ones(IMAGES)), RuntimeError, "has 4 channels.*needs 3"),
        (lambda: nn.Conv2d(4, 2, 7)(mg.ones(IMAGES)), RuntimeError, "does not fit"),
        (lambda: nn.Conv2d(4, 2, 1)(mg.ones(4, 4)), RuntimeError, "give .batch, channels, height, width"),
        (lambda: nn.Conv2d(4, 2, 1)(mg.ones(IMAGES).long()), TypeError, "floats"),
        (lambda: nn.Conv2d(4, 3, 1, groups=2), ValueError, "2 groups"),
        (lambda: nn.Conv2d(4, 2, 3, stride=0), ValueError, "stride is 0"),
        (lambda: nn.Conv2d(4, 2, 3, stride=2, padding="same"), ValueError, "stride"),
        (lambda: nn.Conv2d(4, 2, 3, padding="full"), ValueError, "'full'"),
        (lambda: nn.ConvTranspose2d(4, 2, 3, output_padding=1)(mg.ones(IMAGES)), RuntimeError, "output_padding"),
        (lambda: F.max_pool2d(mg.ones(IMAGES), 2, padding=2), RuntimeError, "half of the kernel"),
        (lambda: nn.BatchNorm1d(3)(mg.ones(1, 3)), ValueError, "one value per channel"),
        (lambda: nn.BatchNorm2d(1)(mg.ones(IMAGES)), RuntimeError, r"is \(1,\).*needs \(4,\)"),
        (lambda: nn.BatchNorm2d(4)(mg.ones(SIGNALS)), ValueError, "4 dimensions"),
        (lambda: nn.LayerNorm(1)(mg.ones(2, 3)), RuntimeError, "must end in"),
        (lambda: nn.Embedding(3, 2)(mg.tensor([3])), IndexError, "index 3 is out of range"),
        (lambda: nn.Embedding(3, 2)(mg.tensor([-1])), IndexError, "index -1 is out of range"),
        (lambda: nn.Embedding(3, 2)(mg.tensor([1.0])), TypeError, "integer"),
        (lambda: F.one_hot(mg.tensor([3]), 3), IndexError, "label 3"),
        (lambda: nn.Dropout(1.5), ValueError, "probability"),
        (lambda: F.pad(mg.ones(3), (1, 1, 1)), RuntimeError, "one pair"),
        (lambda: F.pad(mg.ones(1, 3), (3, 0), "reflect"), RuntimeError, "too short"),
        (lambda: F.gelu(mg.ones(1), "fast"), RuntimeError, "'fast'"),
        (lambda: nn.init.xavier_normal_(mg.ones(3)), ValueError, "two dimensions"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "make",
    [
        lambda nn, w: nn.Linear(200, 100).weight,
        lambda nn, w: nn.Linear(5, 20_000).bias,
        lambda nn, w: nn.Conv2d(60, 80, 3, groups=2).weight,
        lambda nn, w: nn.ConvTranspose2d(80, 30, 3).weight,
        lambda nn, w: nn.Embedding(200, 100).weight,
        lambda nn, w: nn.init.uniform_(w, -1, 3),
        lambda nn, w: nn.init.normal_(w, 2, 0.5),
        lambda nn, w: nn.init.trunc_normal_(w, 0.5, 2),
        lambda nn, w: nn.init.xavier_uniform_(w, nn.init.calculate_gain("tanh")),
        lambda nn, w: nn.init.xavier_normal_(w),
        lambda nn, w: nn.init.kaiming_uniform_(w, a=math.sqrt(5)),
        lambda nn, w: nn.init.kaiming_normal_(w, mode="fan_out", nonlinearity="relu"),
        lambda nn, w: nn.init.orthogonal_(w, 2),
        lambda nn, w: nn.init.constant_(w, 3),
    ],
)
def test_initial_weights_are_distributed_as_in_pytorch(torch, make):
    torch.manual_seed(0)
    ours, theirs = (make(lib.nn, lib.zeros(100, 50, 4, requires_grad=True)) for lib in (mg, torch))
    assert ours.requires_grad
    assert ours.is_leaf
    levels, theirs = [0.05, 0.25, 0.5, 0.75, 0.95], theirs.detach().numpy()
    np.testing.assert_allclose(np.quantile(ours.numpy(), levels), np.quantile(theirs, levels), atol=0.06 * theirs.std())


def test_orthogonal_and_eye_give_orthonormal_matrices():
    wide, tall = nn.init.orthogonal_(mg.zeros(3, 5)), nn.init.orthogonal_(mg.zeros(5, 3))
    for product in wide @ wide.T, tall.T @ tall:
        assert mg.allclose(product, nn.init.eye_(mg.ones(3, 3)), atol=1e-6)
