"""NumPy and matplotlib read tensors, and NumPy warns where it would drop a gradient."""

import operator

import numpy as np
import pytest
from matplotlib.figure import Figure

import minigrad as mg

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ARRAY = np.array([[1, 2], [4, 3]], np.float32)


def recorded():
    return mg.tensor(ARRAY, requires_grad=True)


def assert_same(got, expected):
    assert type(got) is type(expected)
    np.testing.assert_equal(got, expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.exp(x),
        lambda x: np.exp(x[0, 0]),
        lambda x: np.multiply(ARRAY, x),
        lambda x: np.maximum(mg.ones(2), x),
        lambda x: np.add(x, np.ma.masked_equal(ARRAY, 2)),
        lambda x: np.add.reduce(x),
        lambda x: np.dot(ARRAY, x),
        lambda x: np.concatenate([ARRAY, x]),
        lambda x: np.where(ARRAY > 2, x, 0),
        lambda x: np.clip(x, 2, 3),
        lambda x: np.take(x, 1),
        lambda x: np.linalg.norm(x=x),
    ],
)
def test_computing_with_a_recorded_tensor_warns_once_at_that_line(call):
    expected = call(ARRAY)
    with pytest.warns(RuntimeWarning, match="no gradient flows back") as caught:
        assert_same(call(recorded()), expected)
    assert [(warning.filename, warning.lineno) for warning in caught] == [(__file__, call.__code__.co_firstlineno)]
    assert_same(call(recorded().detach()), expected)
    with mg.no_grad():
        assert_same(call(recorded()), expected)


@pytest.mark.parametrize(
    "read",
    [
        np.asarray,
        np.isfinite,
        np.argmax,
        np.zeros_like,
        np.histogram,
        np.median,
        lambda x: np.allclose(x, ARRAY),
        lambda x: np.testing.assert_allclose(x, ARRAY),
    ],
)
def test_reading_does_not_warn(read):
    assert_same(read(recorded()), read(ARRAY))


@pytest.mark.parametrize("combine", [operator.mul, operator.sub, operator.pow, operator.iadd])
@pytest.mark.parametrize("left", [ARRAY, np.float32(2)])
def test_an_array_on_the_left_of_an_operator_gives_a_recorded_tensor(combine, left):
    result = combine(left.copy(), recorded())
    assert result.requires_grad
    np.testing.assert_allclose(result, combine(left.copy(), ARRAY), rtol=1e-6)


@pytest.mark.parametrize("convert", [float, int, bool, mg.Tensor.item])
@pytest.mark.parametrize("kind", [RuntimeError, ValueError])
def test_several_elements_are_not_one_number(convert, kind):
    with pytest.raises(kind, match=r"shape \(2,\)"):
        convert(mg.ones(2))


def test_matplotlib_draws_recorded_tensors():
    axes, x = Figure().subplots(), recorded()
    assert [line.get_ydata().tolist() for line in axes.plot(x)] == ARRAY.T.tolist()
    assert axes.imshow(x).get_array().tolist() == ARRAY.tolist()
    assert axes.scatter(x[0], x[1]).get_offsets().tolist() == ARRAY.T.tolist()
    assert [bar.get_height() for bar in axes.bar(x[0], x[1])] == [4, 3]
