"""Convolution and pooling give PyTorch's results on every path: direct or unfolded, whole or in pieces."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from strict import strict_mode

import minigrad as mg
import minigrad.nn.functional as F

# The shapes of the input and the weight, and the other arguments.
CONVOLUTIONS = {
    "same": ((3, 5, 9, 14), (19, 5, 3, 3), {"padding": 1}),
    "rows in fours": ((2, 1, 5, 12), (6, 1, 3, 3), {"padding": 1}),
    "narrow": ((2, 7, 6, 5), (3, 7, 2, 3), {}),
    "even": ((2, 2, 5, 9), (1, 2, 4, 2), {"padding": "same"}),
    "strided": ((2, 3, 11, 21), (9, 3, 5, 5), {"padding": 2, "stride": (3, 2)}),
    "more padding than kernel": ((1, 2, 4, 5), (3, 2, 2, 3), {"padding": (3, 4), "dilation": (2, 1)}),
    "grouped": ((2, 6, 7, 9), (10, 3, 3, 3), {"padding": 1, "groups": 2}),
    "depthwise": ((2, 5, 7, 9), (5, 1, 3, 3), {"groups": 5}),
    "dilated": ((2, 3, 9, 11), (4, 3, 3, 3), {"dilation": 2, "padding": 1}),
    "pointwise": ((2, 6, 5, 7), (4, 3, 1, 1), {"groups": 2}),
    "pointwise with a stride": ((2, 3, 5, 7), (4, 3, 1, 1), {"stride": 2}),
    "long signal": ((2, 2, 1300), (3, 2, 3), {"padding": 1}),
    "long kernel": ((2, 2, 700), (3, 2, 41), {"stride": 16, "padding": 5}),
    "no images": ((0, 2, 5, 5), (3, 2, 3, 3), {}),
}

POOLINGS = {
    "tiles": ((3, 5, 8, 12), {"kernel_size": 2}),
    "with a rest": ((2, 3, 7, 11), {"kernel_size": (2, 3)}),
    "overlapping": ((2, 3, 9, 11), {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
    "dense": ((2, 3, 6, 7), {"kernel_size": (3, 5), "stride": 1, "padding": (1, 2)}),
    "with gaps": ((2, 3, 9, 11), {"kernel_size": 2, "stride": (3, 4)}),
    "dilated": ((2, 3, 9, 11), {"kernel_size": 2, "dilation": 2, "padding": 1}),
}


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def result_and_gradients(lib, function, arrays, wrap=lambda function: function):
    def run(*inputs):
        y = function(lib.nn.functional, *inputs)
        return y.detach(), *lib.autograd.grad(y, inputs, lib.tensor(noise(*y.shape)))

    return [x.numpy() for x in wrap(run)(*[lib.tensor(array, requires_grad=True) for array in arrays])]


def assert_like_pytorch(torch, function, *arrays, **options):
    expected = result_and_gradients(torch, function, arrays)
    for got, right in zip(result_and_gradients(mg, function, arrays, **options), expected, strict=True):
        assert_allclose(got, right, rtol=1e-5, atol=1e-5 * np.abs(right).max(initial=1))


def convolution(case):
    x, weight, options = CONVOLUTIONS[case]
    name = f"conv{len(x) - 2}d"
    return lambda f, *inputs: getattr(f, name)(*inputs, **options).relu(), noise(*x), noise(*weight), noise(weight[0])


def pooling(case):
    shape, options = POOLINGS[case]
    return lambda f, x: f.max_pool2d(x.relu(), **options), noise(*shape).round(1)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolution(torch, device, strict, case):
    assert_like_pytorch(torch, *convolution(case))


@pytest.mark.parametrize("case", ["same", "rows in fours", "dilated", "pointwise"])
@pytest.mark.slow
def test_convolution_with_an_epilogue(torch, strict, tuning, case):
    assert_like_pytorch(torch, *convolution(case), wrap=mg.compile)


@pytest.mark.parametrize(
    ("case", "block"),
    [("same", 8192), ("strided", 2048), ("more padding than kernel", 2048), ("dilated", 2048), ("long signal", 2048)],
)
@pytest.mark.slow
def test_convolution_in_pieces(torch, case, block):
    with strict_mode(max_block_bytes=block):
        assert_like_pytorch(torch, *convolution(case))


@pytest.mark.parametrize("options", [{}, {"padding": 1, "groups": 2}, {"stride": 2, "output_padding": 1}])
def test_transposed_convolution(torch, device, strict, options):
    x, weight = noise(2, 4, 5, 6), noise(4, 3, 3, 3)
    assert_like_pytorch(torch, lambda f, x, weight: f.conv_transpose2d(x, weight, **options), x, weight)


def test_an_infinite_pixel_reaches_only_its_own_windows(device):
    x = mg.zeros(1, 1, 4, 6)
    x[0, 0, 1, 5] = float("inf")
    expected = np.zeros((4, 6))
    expected[:3, 4:] = np.inf
    assert_array_equal(F.conv2d(x, mg.ones(1, 1, 3, 3), padding=1)[0, 0].numpy(), expected)


def test_a_convolution_keeps_no_unfolded_copy_for_backward():
    x, weight = mg.randn(8, 16, 32, 32, requires_grad=True), mg.randn(16, 16, 3, 3, requires_grad=True)
    before = mg.gl.memory_allocated()
    y = F.conv2d(x, weight, dilation=2, padding=2)
    assert mg.gl.memory_allocated() - before < 2 * 4 * y.numel()


@pytest.mark.parametrize("case", POOLINGS)
def test_max_pooling(torch, device, strict, case):
    assert_like_pytorch(torch, *pooling(case))


@pytest.mark.parametrize("case", ["tiles", "overlapping", "with gaps"])
@pytest.mark.parametrize("block", [2048, 8192])
@pytest.mark.slow
def test_max_pooling_in_pieces(torch, case, block):
    function, _ = pooling(case)
    with strict_mode(max_block_bytes=block):
        assert_like_pytorch(torch, function, noise(4, 2, 30, 14).round(1), wrap=mg.compile)


def test_max_pooling_is_one_launch_each_way(gl_calls):
    x, dy = mg.randn(2, 3, 8, 8, requires_grad=True), mg.randn(2, 3, 4, 4)
    gl_calls.dispatches = 0
    F.max_pool2d(x, 2).backward(dy)
    assert gl_calls.dispatches == 2


def test_a_window_with_very_many_taps(torch, device, strict):
    assert_like_pytorch(torch, lambda f, x: f.max_pool1d(x, 70_000, 100), noise(1, 2, 70_150))


@pytest.mark.parametrize("size", [(3, 4), (7, 1), (13, 30)])
def test_uneven_adaptive_pooling(torch, device, size):
    assert_like_pytorch(torch, lambda f, x: f.adaptive_avg_pool2d(x, size), noise(2, 3, 10, 17))


def test_the_launches_of_adaptive_pooling_do_not_grow_with_its_bins(gl_calls):
    counts = []
    for bins in 30, 300:
        x = mg.randn(2, 3, 3 * bins + 1)
        gl_calls.dispatches = 0
        F.adaptive_avg_pool1d(x, bins)
        counts.append(gl_calls.dispatches)
    assert 0 < counts[0] == counts[1]


def test_mixed_dtypes_are_refused_by_name(device):
    with pytest.raises(RuntimeError, match="conv2d: the input is float32 and the weight float64"):
        F.conv2d(mg.ones(1, 1, 3, 3), mg.ones(1, 1, 2, 2, dtype=mg.float64))
