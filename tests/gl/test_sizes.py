"""Large tensors give right results, in bounded dispatches, or a quick refusal that names the limit."""

import sys

import numpy as np
import pytest
from calls import note_dispatches, submit
from numpy.testing import assert_allclose, assert_array_equal
from strict import strict_mode

import minigrad as mg
import minigrad.nn.functional as F
from minigrad.gl import executable as launcher
from minigrad.gl.drivers import pool
from minigrad.gl.drivers.current import driver, on_driver
from minigrad.ops.linalg import patches

pytestmark = pytest.mark.shaders

LONG = 200_000
SMALL_BLOCK = 8192  # Bytes, so 2,048 floats.


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).random(shape, np.float32) - np.float32(0.5)


@pytest.fixture(autouse=True)
def _give_memory_back():
    yield
    mg.gl.empty_cache()


@pytest.fixture
def dispatched(monkeypatch):
    """The number of workgroups in each dispatch."""
    return note_dispatches(monkeypatch)


# Long dimensions


def test_sum_of_fifty_million():
    array = np.random.default_rng(0).random(50_000_000, np.float32)
    array[-3] = 1e5
    x = mg.tensor(array)
    assert_allclose(x.sum().item(), array.sum(dtype=np.float64), rtol=1e-6)
    assert_allclose(x.mean().item(), array.mean(dtype=np.float64), rtol=1e-6)
    assert x.max().item() == 1e5


def test_matmul_with_a_long_inner_size(strict, tuning):
    a, b = noise(5, LONG) + 0.5, noise(LONG, 36) + 0.5
    assert_allclose((mg.tensor(a) @ mg.tensor(b)).numpy(), a.astype(float) @ b, rtol=1e-5)


@pytest.mark.parametrize(("shape", "dim"), [((2, LONG), 1), ((LONG, 2), 0)])
def test_cumsum_and_softmax_along_a_long_dimension(strict, shape, dim):
    array = noise(*shape) * 8 + 4
    x, powers = mg.tensor(array), np.exp(array.astype(float))
    shares = powers / powers.sum(dim, keepdims=True)
    assert_allclose(x.cumsum(dim).numpy(), array.cumsum(dim, float), rtol=1e-5)
    assert_allclose(x.softmax(dim).numpy(), shares, rtol=1e-5)
    assert_allclose(x.log_softmax(dim).numpy(), np.log(shares), rtol=1e-5)
    assert_array_equal(x.argmax(dim).numpy(), array.argmax(dim))


def test_long_sort(strict):
    array = noise(LONG).round(4)
    values, indices = mg.tensor(array).sort()
    assert_array_equal(indices.numpy(), array.argsort(kind="stable"))
    assert_array_equal(values.numpy(), np.sort(array))


def test_embedding_gradient_from_many_indices(strict):
    index = np.random.default_rng(0).zipf(1.8, LONG) % 50  # Half of them name one row.
    weight, upstream = mg.zeros(60, 4, requires_grad=True), noise(LONG, 4) + 0.5
    weight[mg.tensor(index)].backward(mg.tensor(upstream))
    expected = np.zeros((60, 4))
    np.add.at(expected, index, upstream.astype(float))
    assert_allclose(weight.grad.numpy(), expected, rtol=1e-5)


def test_more_workgroups_than_one_dispatch_may_have(dispatched):
    array = noise(65_540 * 256)
    with mg.settings(pack=False):
        assert_array_equal((mg.tensor(array) + 1).numpy(), array + 1)
    assert sum(dispatched) == 65_540
    assert max(dispatched) <= mg.gl.info()["max_workgroups"]


@pytest.mark.opengl
def test_matrix_wider_than_the_largest_texture(strict, tuning):
    width = on_driver(lambda: driver().ctx.info["GL_MAX_TEXTURE_SIZE"])() * 4 + 3
    a, b = noise(3, 5), noise(5, width)
    assert_allclose((mg.tensor(a) @ mg.tensor(b)).numpy(), a @ b, atol=1e-6)
    assert_array_equal(mg.tensor(b).T.contiguous().numpy(), b.T)


def test_fold_with_a_wide_dilation(strict):
    windows = patches.Windows((600, 600), (300, 300), (2, 2), (1, 1), (0, 0), (300, 300))
    array = noise(1, 1, 4, 300, 300)
    expected = array.reshape(2, 2, 300, 300).transpose(0, 2, 1, 3).reshape(1, 1, 600, 600)
    assert_array_equal(patches.fold(mg.tensor(array), windows=windows).numpy(), expected)


def test_a_data_set_larger_than_a_storage_block():
    array, weight = np.random.default_rng(0).random((60_000, 784), np.float32), noise(784, 10)
    X, index = mg.tensor(array, device="gl"), np.array([0, 59_999, 42_799, 42_800, 7])
    assert_array_equal(X[mg.tensor(index)].numpy(), array[index])
    assert_array_equal((X[59_000:59_128] + 0).numpy(), array[59_000:59_128])
    assert_allclose((X @ mg.tensor(weight)).numpy(), array @ weight, atol=1e-4)
    assert np.abs((X / 255).numpy() - array / 255).max() < 1e-9


# Work that is split to fit the driver. Small limits take the same paths as large tensors.

SPLIT = {
    "elementwise": (lambda x, y: x * y + 1, (9001,), (9001,)),
    "broadcast": (lambda x, y: x + y, (101, 1), (103,)),
    "few long rows": (lambda x, y: x - y, (3, 5001), (5001,)),
    "transposed": (lambda x, y: x.T + y, (67, 131), (131, 67)),
    "strided": (lambda x: x[5::3, 7] * 2, (901, 11)),
    "to bool and int64": (lambda x: (x > 0) * 3, (5003,)),
    "sum": (lambda x: x.sum(), (20_001,)),
    "sum of rows": (lambda x: x.sum(1), (301, 31)),
    "sum of long rows": (lambda x: x.sum(1), (3, 5001)),
    "sum of columns": (lambda x: x.sum(0), (1001, 7)),
    "sum of wide columns": (lambda x: x.sum(0), (300, 131)),
    "mean of a few wide rows": (lambda x: x.mean(0), (3, 5001)),
    "sum of two runs": (lambda x: x.sum((0, 2)), (7, 33, 41)),
    "tall product": (lambda a, b: a @ b, (501, 13), (13, 7)),
    "wide product": (lambda a, b: a @ b, (7, 13), (13, 501)),
    "deep product": (lambda a, b: a.T @ b, (901, 7), (901, 9)),
    "very deep product": (lambda a, b: a @ b, (2, 9000), (9000, 3)),
    "large result": (lambda a, b: a @ b, (90, 4), (4, 92)),
    "batched product": (lambda a, b: a @ b, (5, 1, 20, 30), (3, 30, 36)),
    "deep and wide product": (lambda a, b: a @ b, (70, 301), (301, 67)),
    "cumsum of rows": (lambda x: x.cumsum(1), (31, 301)),
    "cumprod of columns": (lambda x: (x / 8 + 1).cumprod(0), (31, 301)),
    "argmax of rows": (lambda x: x.argmax(1), (31, 301)),
    "argmin in the middle": (lambda x: x.argmin(1), (2, 31, 301)),
    "argsort of rows": (lambda x: x.argsort(1), (61, 101)),
    "take": (lambda x: x[np.arange(700) * 37 % 301], (301, 21)),
    "take by a long index": (lambda x: x[np.arange(2500) * 37 % 301], (301, 3)),
    "sort of rows": (lambda x: x.sort(1).values if mg.is_tensor(x) else np.sort(x), (61, 101)),
    "stack of its own slices": (lambda x: mg.stack(x.unbind(1)) if mg.is_tensor(x) else x.T, (101, 31)),
    "take in fours": (lambda x: x[3:][np.arange(200) * 37 % 298], (301, 24)),
}


@pytest.mark.parametrize("case", SPLIT)
@pytest.mark.slow
def test_split_to_fit_a_block(case, tuning, dispatched):
    function, *shapes = SPLIT[case]
    arrays = [noise(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    with strict_mode(max_block_bytes=SMALL_BLOCK):
        got = function(*map(mg.tensor, arrays)).numpy()
    assert_allclose(got, function(*[x.astype(float) for x in arrays]), rtol=1e-5, atol=1e-5)
    assert dispatched


@pytest.mark.parametrize("where", [np.s_[8:13], np.s_[4:5003], np.s_[3::7], np.s_[8996:]])
def test_a_write_into_a_split_tensor_spares_its_neighbours(where):
    array = noise(9001)
    with strict_mode(max_block_bytes=SMALL_BLOCK):
        x = mg.tensor(array) * 1
        x[where] = mg.tensor(array[where] + 5)
        array[where] += 5
        assert_array_equal(x.numpy(), array)


@pytest.mark.parametrize(("rows", "step"), [(700, 1), (3, 1000)], ids=["input", "bias"])
def test_split_linear(rows, step):
    x, weight, biases = noise(rows, 5), noise(6, 5), noise(6 * step)
    with strict_mode(max_block_bytes=SMALL_BLOCK):
        got = mg.nn.functional.linear(mg.tensor(x), mg.tensor(weight), mg.tensor(biases)[::step])
        assert_allclose(got.numpy(), x @ weight.T + biases[::step], atol=1e-6)


def test_a_deep_product_whose_slices_do_not_fit():
    a, b = noise(1, 5000), noise(5000, 1)
    with strict_mode(max_block_bytes=32_768):
        product = mg.tensor(a).expand(70, -1) @ mg.tensor(b).expand(-1, 70)
        assert_allclose(product.numpy(), np.full((70, 70), a.astype(float) @ b), atol=1e-4)


@pytest.mark.parametrize(
    "function",
    [lambda a, b: a.expand(70, -1) @ b.expand(-1, 70) + 1, lambda a, b: a.expand(9, -1).sum(1) + 1],
    ids=["matmul", "sum"],
)
def test_a_compiled_epilogue_survives_a_split(function):
    a, b = noise(1, 5000), noise(5000, 1)
    expected = function(mg.tensor(a, device="cpu"), mg.tensor(b, device="cpu")).numpy()
    with strict_mode(max_block_bytes=32_768):
        assert_allclose(mg.compile(function)(mg.tensor(a), mg.tensor(b)).numpy(), expected, atol=1e-4)


def test_split_random_numbers_are_the_same():
    with strict_mode(max_block_bytes=SMALL_BLOCK):
        mg.manual_seed(1)
        split = mg.rand(9001).numpy()
    mg.manual_seed(1)
    assert_array_equal(split, mg.rand(9001, device="cpu").numpy())


@pytest.mark.parametrize("batch", [(5, 3), (1, 15)])
def test_split_patches(batch):
    windows = patches.Windows((13, 14), (7, 12), (3, 3), (2, 1), (1, 0), (1, 1))

    def there_and_back(device):
        unfolded = patches.unfold(mg.tensor(noise(*batch, 13, 14), device=device), windows=windows)
        return patches.fold(unfolded, windows=windows).numpy()

    with strict_mode(max_block_bytes=SMALL_BLOCK):
        assert_allclose(there_and_back("gl"), there_and_back("cpu"), atol=1e-5)


def test_split_softmax_and_embedding_gradient():
    index, array = np.arange(301) * 7 % 20, noise(301, 21)

    def results(device):
        weight, x = mg.zeros(20, 21, device=device, requires_grad=True), mg.tensor(array, device=device)
        weight[mg.tensor(index, device=device)].backward(x)
        return np.vstack([weight.grad.numpy(), x.softmax(1).numpy()])

    with strict_mode(max_block_bytes=SMALL_BLOCK):
        assert_allclose(results("gl"), results("cpu"), atol=1e-5)


@pytest.mark.parametrize("classes", [11, 333])
def test_split_cross_entropy(classes):
    array, labels = noise(9000 // classes, classes), np.arange(9000 // classes) * 5 % classes

    def results(device):
        x = mg.tensor(array, device=device, requires_grad=True)
        losses = F.cross_entropy(x, mg.tensor(labels, device=device), reduction="none", ignore_index=5)
        losses.backward(mg.tensor(noise(len(labels)), device=device))
        return np.column_stack([losses.detach().numpy(), x.grad.numpy(), x.detach().max(1).values.numpy()])

    with strict_mode(max_block_bytes=SMALL_BLOCK):
        assert_allclose(results("gl"), results("cpu"), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("shape", [(5001,), (901, 7), (301, 24)])
@pytest.mark.slow
def test_scatter_add_into_a_split_table(shape):
    table, index = noise(*shape), np.arange(1500) ** 2 % shape[0]
    rows, expected = noise(1500, *shape[1:]), table.astype(float)
    np.add.at(expected, index, rows)
    with strict_mode(max_block_bytes=SMALL_BLOCK):
        assert_allclose(mg.tensor(table).index_add(0, mg.tensor(index), mg.tensor(rows)).numpy(), expected, atol=1e-5)


def test_more_inputs_than_blocks(strict, own_registry):

    @mg.elementwise(glsl="a + b + c + d + e + f + g + h - i")
    def nine(a, b, c, d, e, f, g, h, i):
        return a + b + c + d + e + f + g + h - i

    with mg.settings(tuning="hardware"):
        assert nine(*[mg.full((3, 5), 2.0**n) for n in range(9)]).tolist() == [[-1] * 5] * 3


def test_every_kernel_can_run_in_pieces(tuning, dispatched):
    array = noise(300, 260)

    def results(device):
        x = mg.tensor(array, device=device)
        parts = x.exp(), x @ x.T, x.cumsum(1), x.sum(1), x.argmax(0), x[:9].argsort(), x[:, :9].softmax(1)
        return np.concatenate([part.numpy().ravel() for part in parts])

    with strict_mode(max_groups=2):
        assert_allclose(results("gl"), results("cpu"), atol=1e-4)
    assert max(dispatched) == 2


def test_the_work_in_a_dispatch_is_bounded(tuning, monkeypatch):
    groups = note_dispatches(monkeypatch, run=False)
    x = mg.ones(1, 1).expand(4096, 4096)
    x @ x
    submit()
    multiplications = 4096**3 * max(groups) / sum(groups)
    assert multiplications <= 8 * launcher.MAX_WORK < 1e10


# Sizes that ordinary models have


@pytest.mark.slow
def test_cross_entropy_over_a_vocabulary():
    row, labels = noise(50_257) * 8, np.arange(1024) * 49
    x = mg.tensor(row).repeat(1024, 1).requires_grad_()
    loss = F.cross_entropy(x, mg.tensor(labels))
    loss.backward()
    shares = np.exp(row.astype(float)) / np.exp(row.astype(float)).sum()
    assert_allclose(loss.item(), -np.log(shares[labels]).mean(), rtol=1e-6)
    for index in 0, 600, 1023:
        assert_allclose(x.grad[index].numpy() * 1024, shares - (np.arange(50_257) == labels[index]), rtol=1e-5)


def test_convolution_of_a_batch_of_photos():
    image, weight = mg.tensor(noise(1, 64, 224, 224)), mg.tensor(noise(8, 64, 3, 3))
    y = F.conv2d(image * mg.arange(20).reshape(20, 1, 1, 1), weight, padding=1)
    expected = F.conv2d(image.cpu(), weight.cpu(), padding=1)[0].numpy()
    for index in 1, 10, 19:
        assert_allclose(y[index].numpy() / index, expected, atol=2e-5)


def test_distances_between_thousands_of_rows():
    array = noise(3000, 64)
    distances = mg.cdist(mg.tensor(array), mg.tensor(array)).numpy()
    for index in 0, 1234, 2999:
        assert_allclose(distances[index], np.linalg.norm(array - array[index], axis=1), rtol=1e-6)


@pytest.mark.parametrize("equation", ["ij,kl,jk->il", "ij,kl,mn->in", "ij,kl,lj->"])
def test_einsum_makes_no_needless_outer_product(device, equation):
    arrays = [noise(500, 500, seed=seed) for seed in range(3)]
    expected = np.einsum(equation, *[x.astype(float) for x in arrays], optimize=True)
    assert_allclose(mg.einsum(equation, *map(mg.tensor, arrays)).numpy(), expected, atol=1e-4 * np.abs(expected).max())


# Refusals


@pytest.mark.parametrize("op", ["cumsum", "argsort", "argmax"])
def test_past_the_block_size(op, dispatched):
    x = mg.tensor(noise(3000))
    message = f"^{op}: a tensor of 12,000 bytes is past this driver's limit of {SMALL_BLOCK:,}"
    with strict_mode(max_block_bytes=SMALL_BLOCK), pytest.raises(RuntimeError, match=message):
        getattr(x, op)(0)
    assert not dispatched


@pytest.mark.parametrize("function", [mg.exp, mg.sum, lambda x: x @ x])
def test_past_the_largest_buffer(function):
    with pytest.raises(MemoryError, match="4,000,000,000,000 bytes is past the limit of 2,147,483,647"):
        function(mg.tensor([[1.0]]).expand(10**6, 10**6))


TOO_LARGE = {
    "gelu": lambda x: F.gelu(x),
    "softmax": lambda x: x.softmax(0),
    "logsumexp": lambda x: x.logsumexp(0),
    "conv1d": lambda x: F.conv1d(x[:1, None], x[:, None, :3]),
    "nn.Linear": lambda x: mg.nn.Linear(1, len(x))(x[:, :1]),
}


@pytest.mark.parametrize("name", TOO_LARGE)
@pytest.mark.parametrize("wrap", [lambda function: function, mg.compile], ids=["eager", "compiled"])
def test_a_refusal_names_what_the_user_called(name, wrap):
    with pytest.raises(MemoryError, match=f"^{name}: a tensor of [0-9,]+ bytes is past the limit"):
        wrap(lambda x: TOO_LARGE[name](x).sum().item())(mg.ones(1, 1).expand(30_000, 30_000))


def test_the_largest_rank(strict):
    array = noise(*[2] * 16)
    assert_array_equal((mg.tensor(array).permute(*range(15, -1, -1)) + 1).numpy(), array.T + 1)
    with pytest.raises(RuntimeError, match="17 dimensions is past the limit of 16"):
        mg.tensor(array).unsqueeze(0) + 1


@pytest.mark.parametrize("kind", ["elementwise", "shader"])
def test_a_declared_loop_is_right_or_refused(kind, own_registry, software_tuning):
    helpers = "float count_to(float n) { float y = 0.0; while (y < n) y += 1.0; return y; }"
    whole = f"""
        layout(local_size_x = 1) in;
        readonly buffer X {{ float x[]; }};
        writeonly buffer Result {{ float result[]; }};
        {helpers}
        void main() {{ result[gl_GlobalInvocationID.x] = count_to(x[gl_GlobalInvocationID.x]); }}
    """
    declare = {
        "elementwise": mg.elementwise(glsl="count_to(x)", helpers=helpers),
        "shader": mg.shader(glsl=whole, shape=lambda x: x.shape),
    }[kind]

    @declare
    def count(x):
        return np.ceil(x)

    assert count(mg.tensor([3.0, 60_000.0])).tolist() == [3, 60_000]
    try:
        assert count(mg.tensor([3.0, 70_000.0])).tolist() == [3, 70_000]
    except RuntimeError as error:
        assert "count: its shader loops more than 65,535 times" in str(error)
    assert count(mg.tensor([3.0, 4.0])).tolist() == [3, 4]


def test_the_cache_is_capped_by_what_was_in_use_at_once(monkeypatch):
    monkeypatch.setattr(pool, "MAX_CACHED_BYTES", 2**20)
    mg.gl.empty_cache()
    in_use = mg.gl.memory_allocated()
    sizes = [int(10_000 * 1.15**power) for power in range(35)]
    for size in sizes:
        mg.rand(size)
    assert mg.gl.memory_cached() <= 2 * in_use + 4 * 4 * sizes[-1]  # Without a cap, it would be six times the last.


@pytest.mark.opengl
@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_out_of_memory(run_python):
    if not driver().limits.is_software:
        pytest.skip("a GPU's memory is not in the address space")
    run_python(
        """
        import resource, pytest, minigrad as mg

        def megabytes(n):
            return mg.rand(n * 2**18)

        megabytes(1)[:5].sum().item()
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 150 * 2**20, resource.RLIM_INFINITY))

        megabytes(96)
        assert mg.gl.memory_cached() > 96 * 2**20
        kept = megabytes(80)  # Fits only once the cache is freed.
        assert mg.gl.memory_cached() < 2**20
        with pytest.raises(MemoryError, match="out of memory"):
            megabytes(96)
        assert 0 < kept[:5].sum().item() < 5
        del kept
        assert 0 < megabytes(96)[:5].sum().item() < 5
        """,
        MALLOC_ARENA_MAX="1",
    )
