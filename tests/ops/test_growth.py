"""No cost grows faster than its job. What is counted here is the elements that kernels write, and the launches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg
import minigrad.nn.functional as F
from minigrad.core import dispatch


def leaf(*shape):
    return mg.randn(*shape, requires_grad=True)


def fan_out(pieces):
    return sum(piece.sin() for piece in pieces)


JOBS = {
    "stack": lambda n: mg.stack([leaf(3, 4) for _ in range(10 * n)]).transpose(0, 1) * 2,
    "cat": lambda n: mg.cat([leaf(3, 4) for _ in range(10 * n)], 1).T * 2,
    "unbind": lambda n: fan_out(leaf(10 * n, 8).unbind()),
    "split": lambda n: fan_out(leaf(3, 40 * n).split(4, 1)),
    "multinomial": lambda n: leaf(100 * n)[mg.multinomial(mg.rand(100 * n), 100 * n, replacement=True)],
    "adaptive pooling": lambda n: F.adaptive_avg_pool1d(leaf(2, 2, 101 * n), 30 * n),
}


@pytest.fixture
def written():
    """The size of each result of a kernel."""
    sizes = []

    def count(name, backend, work):
        results = work()
        sizes.extend(data.size for data in results)
        return results

    dispatch.hooks.append(count)
    yield sizes
    dispatch.hooks.remove(count)


@pytest.mark.parametrize("job", JOBS)
def test_ten_times_the_size_is_about_ten_times_the_work(device, written, job):
    totals = []
    for n in 1, 10:
        written.clear()
        JOBS[job](n).square().sum().backward()
        totals.append(sum(written))
    assert 0 < totals[1] <= 12 * totals[0]


@pytest.mark.parametrize(
    ("left", "right"), [((40, 30), (50, 30, 1)), ((1, 40, 30), (5, 10, 30, 2)), ((50, 1, 30), (1, 30, 40))]
)
def test_a_shared_matrix_gets_one_gradient_and_not_one_for_each_vector(torch, device, written, left, right):
    arrays = [np.random.default_rng(0).normal(size=shape).astype(np.float32) for shape in (left, right)]

    def results(lib):
        a, b = [lib.tensor(array, requires_grad=True) for array in arrays]
        y = a @ b
        assert y.is_contiguous()
        return [x.detach().numpy() for x in (y, *lib.autograd.grad(y.sin().sum(), (a, b)))]

    for got, expected in zip(results(mg), results(torch), strict=True):
        assert_allclose(got, expected, atol=1e-4)
    assert max(written) <= 4000


def test_a_product_of_integers_takes_a_few_rows_at_a_time(device, written):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 200, 200))
    assert_array_equal((mg.tensor(a) @ mg.tensor(b)).numpy(), a @ b)
    assert max(written) < 200**3


def test_the_gradient_of_distances_in_several_runs_of_rows(torch, device):
    arrays = [np.random.default_rng(0).normal(size=shape).astype(np.float32) for shape in ((2, 90, 64), (500, 64))]

    def results(lib, dtype):
        a, b = [lib.tensor(array, dtype=dtype, requires_grad=True) for array in arrays]
        return [x.numpy() for x in lib.autograd.grad(lib.cdist(a, b).sin().sum(), (a, b))]

    for got, expected in zip(results(mg, mg.float32), results(torch, torch.float64), strict=True):
        assert_allclose(got, expected, atol=1e-4)


def test_many_slices_of_one_tensor_are_stacked_by_one_launch(gl_calls):
    array, starts = np.arange(5000), np.random.default_rng(0).integers(0, 4990, 32).tolist()
    text = mg.tensor(array)
    gl_calls.dispatches = 0
    batch = mg.stack([text[i : i + 8] for i in starts])
    assert gl_calls.dispatches == 1
    assert_array_equal(batch.numpy(), np.stack([array[i : i + 8] for i in starts]))


@pytest.mark.parametrize("scale", [1e-30, 1, 1e37])
def test_many_samples_follow_their_weights(device, scale):
    weights = np.array([[0, 1, 0, 3, 0, 6, 0], [5, 0, 0, 0, 0, 0, 5]])
    samples = mg.multinomial(mg.tensor(weights * scale, dtype=mg.float32), 20_000, replacement=True).numpy()
    shares = np.array([np.bincount(row, minlength=7) for row in samples]) / 20_000
    assert_array_equal(shares == 0, weights == 0)
    assert_allclose(shares, weights / 10, atol=0.012)


def test_light_weights_after_a_heavy_one_are_still_drawn(device):
    weights = mg.full((400_001,), 2.5e-8)  # Each is less than a float32 total could feel, and together they are 1%.
    weights[0] = 0.99
    assert 0.008 < (mg.multinomial(weights, 50_000, replacement=True) > 0).float().mean().item() < 0.012
