"""Making tensors, and getting numbers out of them."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg

CLEAN = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize(
    "data",
    [
        np.asfortranarray(CLEAN),
        CLEAN[::-1].copy()[::-1],
        CLEAN.astype(">f4"),
        np.frombuffer(CLEAN.tobytes(), np.float32).reshape(3, 4),
        np.frombuffer(b"." + CLEAN.tobytes(), np.float32, offset=1).reshape(3, 4),
        CLEAN.tolist(),
        list(CLEAN),
        [list(row) for row in CLEAN],
    ],
)
def test_any_form_of_the_same_numbers_gives_the_same_tensor(device, data):
    x = mg.tensor(data)
    assert x.dtype is mg.float32
    assert_array_equal((x + 1).numpy(), CLEAN + 1, strict=True)


def test_arrays_are_copied_both_ways(device):
    array = CLEAN.copy()
    x = mg.from_numpy(array)
    array[0] = x.numpy()[1] = np.asarray(x)[2] = -1
    assert_array_equal(x.numpy(), CLEAN)


def test_images_of_bytes_convert(device):
    images = mg.from_numpy(np.array([[0, 51], [255, 102]], np.uint8))
    assert_allclose((images[mg.tensor([1, 0]) + 0].float() / 255).numpy(), [[1, 0.4], [0, 0.2]], rtol=1e-6)
    assert mg.tensor(np.array([2**32 - 1], np.uint32)).tolist() == [2**32 - 1]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: mg.tensor([1j]), TypeError, "complex128 data is not supported"),
        (lambda: mg.tensor([1j], dtype=mg.float32), TypeError, "complex128"),
        (lambda: mg.tensor(None), TypeError, "object data"),
        (lambda: mg.tensor([[1], [2, 3]]), ValueError, "equal lengths"),
        (lambda: mg.tensor([2**63]), OverflowError, "does not fit in int64"),
        (lambda: mg.tensor([2**31], dtype=mg.int32), OverflowError, "int32"),
        (lambda: mg.full((1,), 256, dtype=mg.uint8), OverflowError, "256 does not fit in uint8"),
        (lambda: mg.tensor([1], requires_grad=True), RuntimeError, "int64 tensors have no gradients"),
        (lambda: mg.zeros(2, device="cuda"), RuntimeError, "no device 'cuda'"),
        (lambda: mg.zeros(2, -1), RuntimeError, "negative size"),
        (lambda: mg.zeros(2, colour="red"), TypeError, "colour"),
        (lambda: mg.zeros_like(CLEAN), TypeError, "zeros_like: input must be a tensor, not ndarray"),
        (lambda: mg.from_numpy([1]), TypeError, "expected an array"),
        (lambda: mg.rand(2, dtype=mg.int64), TypeError, "use randint"),
        (lambda: mg.randint(300, (4,), dtype=mg.uint8), RuntimeError, "0 up to 300 do not fit in uint8"),
        (lambda: mg.randint(2**63 - 1, 2**63 + 1, (4,)), RuntimeError, "do not fit in int64"),
        (lambda: mg.randint_like(mg.ones(2).bool(), 3), RuntimeError, "do not fit in bool"),
        (lambda: mg.ones(2).byte().random_(-1, 2), RuntimeError, "do not fit in uint8"),
        (lambda: mg.ones(2).half().random_(70_000), RuntimeError, "do not fit in float16"),
        (lambda: mg.ones(2).half().random_(2049, 2050), RuntimeError, "float16 holds no integer"),
        (lambda: mg.randperm(257, dtype=mg.uint8), RuntimeError, "randperm: .* do not fit in uint8"),
        (lambda: mg.randperm(2050, dtype=mg.float16), RuntimeError, "float16 cannot tell"),
        (lambda: mg.ones(2).uniform_(-3e38, 3e38), RuntimeError, "does not fit in float32"),
        (lambda: mg.ones(2).half().uniform_(0, 1e5), RuntimeError, "does not fit in float16"),
        (lambda: mg.normal(0, 1), TypeError, "give a size"),
    ],
)
def test_bad_input_is_named(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_typed_constructors(device):
    assert (mg.Tensor([1, 2]).dtype, mg.Tensor(2, 3).shape) == (mg.float32, (2, 3))
    assert isinstance(mg.LongTensor([2**40]), mg.LongTensor)
    assert not isinstance(mg.FloatTensor([1]), mg.LongTensor)


def test_sizes_that_are_joined_or_repeated_stay_sizes():
    shape = mg.ones(2, 3).shape
    first = shape[:1]
    for size, expected in [
        (first + (4,), (2, 4)),  # noqa: RUF005
        ((4,) + first, (4, 2)),  # noqa: RUF005
        (first + shape, (2, 2, 3)),
        (first * 2, (2, 2)),
        (2 * first, (2, 2)),
    ]:
        assert mg.FloatTensor(size).shape == expected
    assert mg.FloatTensor(first + (0.5,)).tolist() == [2, 0.5]  # noqa: RUF005


def _draws():
    mg.manual_seed(3)
    weights = mg.tensor([0.0, 1.0, 2.0, 3.0])
    exact = [mg.rand(9), mg.randint(-5, 2**40, (9,)), mg.randperm(9), mg.multinomial(weights, 9, True)]
    return [*exact, mg.zeros(9).random_(4)], mg.randn(999)


def test_one_seed_gives_the_same_numbers_on_both_backends():
    exact, normal = _draws()
    with mg.settings(device="cpu"):
        exact_on_cpu, normal_on_cpu = _draws()
    assert [x.tolist() for x in exact] == [x.tolist() for x in exact_on_cpu]
    assert_allclose(normal.numpy(), normal_on_cpu.numpy(), atol=1e-5)


def test_random_numbers_have_their_distributions(device):
    count = 20_000
    for x, mean, variance in [
        (mg.rand(count), 0.5, 1 / 12),
        (mg.randn(count), 0, 1),
        (mg.normal(2, 3, (count,)), 2, 9),
        (mg.randint_like(mg.zeros(count), 1, 4), 2, 2 / 3),
        (mg.zeros(count).uniform_(-1, 3), 1, 4 / 3),
        (mg.zeros(count).exponential_(2), 0.5, 0.25),
        (mg.bernoulli(mg.full((count,), 0.2)), 0.2, 0.16),
        (mg.multinomial(mg.tensor([0.0, 3.0, 1.0]), count, replacement=True).float(), 1.25, 3 / 16),
    ]:
        assert x.mean().item() == pytest.approx(mean, abs=4 * (variance / count) ** 0.5)
        assert x.var().item() == pytest.approx(variance, rel=0.08)
    assert sorted(mg.randperm(50).tolist()) == list(range(50))


@pytest.mark.parametrize(
    ("draw", "low", "high"),
    [
        (lambda x: x.uniform_(100_000, 100_001), 100_000, 100_001),
        (lambda x: x.uniform_(-100_001, -100_000), -100_001, -100_000),
        (lambda x: x.double().uniform_(1e15, 1e15 + 1), 1e15, 1e15 + 1),
        (lambda x: x.half().uniform_(-60_000, 60_000), -60_000, 60_000),
        (lambda x: mg.rand_like(x.half()), 0, 1),
        (lambda x: x.random_(2**24 + 1, 2**24 + 8), 2**24 + 1, 2**24 + 8),
        (lambda x: x.half().random_(4096), 0, 4096),
        (lambda x: x.byte().random_(256), 0, 256),
        (lambda x: x.half().exponential_(1e4), 1e-9, 1),
        (lambda x: mg.bernoulli(x.half() + 1), 1, 2),
        (lambda x: mg.nn.init.trunc_normal_(x, a=10, b=12).mean(), 10.09, 10.11),
        (lambda x: mg.nn.init.trunc_normal_(x, a=-12, b=-10).mean(), -10.11, -10.09),
    ],
)
def test_rounding_keeps_random_numbers_in_their_range(device, draw, low, high):
    numbers = draw(mg.zeros(20_000)).numpy().astype(float)
    assert low <= numbers.min() and numbers.max() < high


def test_uniform_numbers_are_even_where_floats_are_sparse(device):
    numbers, counts = np.unique(mg.zeros(4000).uniform_(2**22, 2**22 + 1).numpy(), return_counts=True)
    assert numbers.tolist() == [2**22, 2**22 + 0.5]
    assert_allclose(counts, 2000, atol=150)
    assert mg.zeros(2).uniform_(3, 3).tolist() == [3, 3]


@pytest.mark.parametrize(
    ("size", "dtype"), [(8e37, mg.float32), (1e-37, mg.float32), (1e300, mg.float64), (1e-300, mg.float64)]
)
def test_multinomial_takes_weights_of_any_size(device, size, dtype):
    weights = mg.tensor([size, 0, 3 * size], dtype=dtype)
    for draws in mg.multinomial(weights, 4000, True), mg.multinomial(weights.expand(4000, 3), 1):
        assert_allclose(np.bincount(draws.numpy().ravel()), [1000, 0, 3000], rtol=0.1)


def test_multinomial_draws_a_tiny_weight_before_a_zero(device):
    assert mg.multinomial(mg.tensor([[0, 1e-37, 1e38]] * 20), 2).tolist() == [[2, 1]] * 20


def test_a_generator_is_a_stream_of_its_own(device):
    state = mg.get_rng_state()
    first = mg.rand(3, generator=mg.Generator().manual_seed(1))
    assert mg.get_rng_state() == state
    assert mg.equal(first, mg.rand(3, generator=mg.Generator().manual_seed(1)))
    assert not mg.equal(mg.rand(3), mg.rand(3))


def test_python_sees_numbers(device):
    x = mg.tensor(2.5, requires_grad=True) * 1
    assert (float(x), int(x), bool(x), f"{x:.2f}", f"{x}") == (2.5, 2, True, "2.50", "2.5")
    assert ["a", "b"][mg.tensor(1)] == "b"
    assert 2 in mg.arange(3)
    assert {x: 1}[x] == 1
    assert np.mean([x, x]) == 2.5


@pytest.mark.shaders
def test_repr():
    assert repr(mg.tensor([[1.0, 2.5], [3.0, 4.0]])) == "tensor([[1. , 2.5],\n        [3. , 4. ]])"
    assert repr(mg.tensor(1.0, requires_grad=True)) == "tensor(1., requires_grad=True)"
    assert repr(mg.ones(1, requires_grad=True) * 2) == "tensor([2.], grad_fn=<mul>)"
    assert repr(mg.ones(1, dtype=mg.uint8, device="cpu")) == "tensor([1], device='cpu', dtype=uint8)"
    assert repr(mg.ones(0, 2)) == "tensor([], size=(0, 2))"
    assert len(repr(mg.zeros(100, 100))) < 400


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_alike_and_independent(device, duplicate):
    for x in mg.rand(2, 3, requires_grad=True), mg.arange(6).view(2, 3).t(), mg.tensor(True), mg.ones(0).double():
        x.note = ["kept"]
        before, y = x.tolist(), duplicate(x)
        assert (y.tolist(), y.dtype, y.device, y.requires_grad) == (before, x.dtype, x.device, x.requires_grad)
        assert y.note == x.note and y.note is not x.note
        y.data[..., None][:1] = 0
        assert x.tolist() == before


def test_deepcopy_keeps_views_together_and_copies_gradients(device):
    x = mg.ones(2, 2, requires_grad=True)
    x.sum().backward()
    whole, row = copy.deepcopy([x, x.data[0]])
    row += 1
    whole.grad.zero_()
    assert (whole.tolist(), x.tolist(), x.grad.tolist()) == ([[2, 2], [1, 1]], [[1, 1]] * 2, [[1, 1]] * 2)


@pytest.mark.shaders
def test_the_usual_device_idiom_selects_numpy():
    mg.cuda.manual_seed_all(0)
    device = mg.device("cuda" if mg.cuda.is_available() else "cpu")
    assert mg.ones(1).to(device).device.type == "cpu"
    assert (mg.ones(1, device=device) + mg.ones(1)).device == "gl"
