"""The founding kernels, against what TensorFlow.js returns."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg

TFJS = json.loads((Path(__file__).parents[1] / "data" / "tfjs_values.json").read_text())
X = np.array(TFJS["x"], np.float32)
FUNCTIONS = {
    "elu": mg.elu,
    "step": mg.step,
    "step_0.3": lambda x: mg.step(x, 0.3),
    "leakyRelu": lambda x: mg.leaky_relu(x, 0.2),
    "leakyRelu_0.01": mg.leaky_relu,
    "neg": mg.neg,
    "abs": mg.abs,
    "relu": mg.relu,
    "relu6": mg.relu6,
    "sigmoid": mg.sigmoid,
    "clone": mg.clone,
}
# Where minigrad follows PyTorch instead: (op, what, x) gives 0.
ZERO_IN_PYTORCH = [("abs", "grad", 0), ("relu6", "grad", 6), ("relu", "value", -np.inf), ("relu6", "value", -np.inf)]
NAMES = ["elu", "step", "leaky_relu", "neg", "abs", "relu", "relu6", "sigmoid", "clone", "identity"]


@pytest.fixture(params=["packed", "scalar", "cpu"])
def kernels(request):
    with mg.settings(device="cpu" if request.param == "cpu" else "gl", pack=request.param == "packed"):
        yield


@pytest.mark.parametrize("name", TFJS["ops"])
def test_values_and_gradients_match_tensorflow_js(kernels, name):
    expected = {what: np.array(numbers, np.float32) for what, numbers in TFJS["ops"][name].items()}
    for op, what, at in ZERO_IN_PYTORCH:
        if op == name:
            expected[what][at == X] = 0
    x = mg.tensor(X, requires_grad=True)
    y = FUNCTIONS[name](x)
    y.backward(mg.ones_like(y))
    assert_allclose(y.numpy(), expected["value"], rtol=1e-5, atol=1e-7)
    assert_allclose(x.grad.numpy()[~np.isnan(X)], expected["grad"][~np.isnan(X)], rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("name", NAMES)
def test_function_and_method_pass_nan_at_every_size(kernels, name):
    for size in range(1, 10):
        x = mg.linspace(-2, 7, size)
        x[-1] = mg.nan
        y = getattr(mg, name)(x)
        assert y.isnan().tolist() == [False] * (size - 1) + [True]
        assert_allclose(getattr(x, name)().numpy(), y.numpy(), rtol=0)


@pytest.mark.parametrize("name", NAMES)
def test_complex_input_is_a_type_error(name):
    for number in 1j, np.array([1 + 2j]), np.complex64(1):
        with pytest.raises(TypeError, match="complex"):
            getattr(mg, name)(number)


def test_elu_grad_works_from_the_output(kernels):
    dy, y = mg.tensor([2.0, 2.0, 2.0, 2.0, mg.nan]), mg.tensor([1.0, 0.0, -0.25, mg.nan, 1.0])
    assert_allclose(mg.elu_grad(dy, y).numpy(), [2, 2, 1.5, np.nan, np.nan])
    assert_allclose(dy.elu_grad(y, alpha=2.0).numpy()[:3], [2, 2, 3.5])


@pytest.mark.parametrize("alpha", [2.0, 0.0, -1.5])
def test_elu_takes_any_alpha(kernels, alpha):
    x = mg.tensor([-1.0, -1e-8, 2.0], requires_grad=True)
    y = mg.elu(x, alpha)
    y.sum().backward()
    assert_allclose(y.numpy(), [alpha * np.expm1(-1), alpha * -1e-8, 2], rtol=1e-5)
    assert_allclose(x.grad.numpy(), [alpha * np.exp(-1), alpha, 1], rtol=1e-5)


def test_step_keeps_the_dtype_and_leaky_relu_gives_floats(kernels):
    for dtype in mg.int64, mg.int32, mg.float64, mg.float32:
        y = mg.tensor([-2, 0, 3], dtype=dtype).step(-1)
        assert (y.dtype, y.tolist()) == (dtype, [-1, -1, 1])
    assert mg.tensor([True, False]).step().tolist() == [True, False]
    y = mg.tensor([-2, 3]).leaky_relu(0.25)
    assert (y.dtype, y.tolist()) == (mg.float32, [-0.5, 3])
