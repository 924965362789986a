"""Both matmul kernels, on every way that an operand can lie in memory."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from strict import strict_mode, validate_shaders

import minigrad as mg
from minigrad.core.layout import Layout
from minigrad.core.value import Value
from minigrad.gl import executable as launcher
from minigrad.tape.base import wrap

# For a matrix of (rows, columns), each rounded up to fours: its strides, and what to add to its offset.
ORDERS = {
    "rows": lambda rows, columns: ((columns, 1), 0),
    "columns": lambda rows, columns: ((1, rows), 0),
    "misaligned": lambda rows, columns: ((columns + 1, 1), 1),
    "rows upwards": lambda rows, columns: ((-columns, 1), 0),
    "columns leftwards": lambda rows, columns: ((1, -rows), 0),
    "backwards": lambda rows, columns: ((-2 * columns, -2), 0),
}
SIZES = [(1, 1, 1), (7, 3, 33), (9, 17, 36), (129, 18, 131), (8, 16, 128)]


@pytest.fixture(scope="module", autouse=True)
def _validate_in_one_batch():
    yield
    validate_shaders()


@pytest.fixture(autouse=True)
def _strict_with_each_tuning(tuning):
    with strict_mode(validate=False):
        yield


def whole_numbers(*shape):
    """Their products are exact, in whatever order they are summed."""
    return np.random.default_rng(shape).integers(-8, 9, shape).astype(np.float32)


def among_nans(array, order):
    """A view that holds `array`, in a buffer that is otherwise NaN."""
    strides, shift = ORDERS[order](*[n + 4 - n % 4 for n in array.shape])
    extent = Layout(array.shape, strides).extent
    layout = Layout(array.shape, strides, 8 - extent.start + shift)
    flat = np.full(len(extent) + 17, np.nan, np.float32)
    np.ndarray(array.shape, np.float32, flat, 4 * layout.offset, [4 * n for n in strides])[...] = array
    return wrap(Value(mg.tensor(flat)._value.data, layout))


@pytest.mark.parametrize(("left", "right"), list(itertools.product(ORDERS, ORDERS)))
def test_operand_orders(left, right):
    for rows, depth, columns in SIZES:
        a, b = whole_numbers(rows, depth), whole_numbers(depth, columns)
        assert_array_equal((among_nans(a, left) @ among_nans(b, right)).numpy(), a @ b)


@pytest.mark.shaders
def test_each_tuning_has_its_kernel(tuning):
    source = mg.gl.source(mg.matmul, mg.empty(40, 40), mg.empty(40, 40))
    assert ("barrier();" in source) == (tuning == "hardware")


@pytest.mark.opengl
def test_a_fused_product_reads_through_textures_on_software(tuning, monkeypatch):
    programs, find = [], launcher.program_for
    monkeypatch.setattr(launcher, "program_for", lambda *key: programs.append(find(*key)) or programs[-1])
    x = mg.tensor(whole_numbers(8, 8))
    mg.compile(lambda x: x @ x + 1)(x)  # The function for `add` has parameters named like the two buffers.
    assert [block.name for block in programs[-1].textures] == {"software": ["a", "b"], "hardware": []}[tuning]


@pytest.mark.parametrize("special", [np.nan, np.inf])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(9, 7, 33), (12, 8, 36)])
def test_a_special_value_at_an_edge_reaches_only_its_line(special, rows, depth, columns):
    a, b = np.abs(whole_numbers(rows, depth)) + 1, np.abs(whole_numbers(depth, columns)) + 1
    expected = a @ b
    a[-1, -1] = a[1, 0] = b[-1, -1] = expected[-1] = expected[1] = expected[:, -1] = special
    assert_array_equal((mg.tensor(a) @ mg.tensor(b)).numpy(), expected)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 5, 7), (3, 7, 33)),
        ((5, 8), (3, 8, 36)),
        ((2, 1, 5, 8), (3, 8, 36)),
        ((2, 1, 3, 5, 7), (4, 1, 7, 33)),
        ((2, 3, 4101), (2, 4101, 33)),
        ((130, 4100), (4100, 132)),
        ((4, 0), (0, 36)),
        ((0, 4), (4, 36)),
        ((7,), (7,)),
    ],
)
def test_batches_slices_and_empty_sizes(left, right):
    a, b = whole_numbers(*left), whole_numbers(*right)
    assert_array_equal((mg.tensor(a) @ mg.tensor(b)).numpy(), a @ b)


def test_repeated_rows_and_columns():
    a, b = whole_numbers(1, 12), whole_numbers(12, 1)
    product = mg.tensor(a).expand(9, 12) @ mg.tensor(b).expand(12, 36)
    assert_array_equal(product.numpy(), np.full((9, 36), a @ b))


def test_gradients():
    rng = np.random.default_rng(0)
    a, b, upstream = (rng.normal(size=shape).astype(np.float32) for shape in [(33, 35), (37, 35), (33, 37)])
    x, weight = mg.tensor(a, requires_grad=True), mg.tensor(b, requires_grad=True)
    (x @ weight.T).backward(mg.tensor(upstream))
    assert_allclose(x.grad.numpy(), upstream @ b, atol=2e-5)
    assert_allclose(weight.grad.numpy(), upstream.T @ a, atol=2e-5)
