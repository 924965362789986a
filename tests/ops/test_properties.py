"""gl agrees with cpu, on shapes, broadcasts and index expressions that hypothesis chooses."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import minigrad as mg

shapes = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6)
filled_shapes = arrays.array_shapes(min_dims=1, max_dims=3, min_side=1, max_side=9)
dtypes = st.sampled_from([np.float32, np.int64, np.bool_])


def numbers(shape, dtype=np.float32, seed=0):
    """Multiples of 1/4, so that ties are common and short sums are exact."""
    quarters = np.random.default_rng(seed).integers(-8, 9, shape)
    return np.asarray(quarters > 0 if dtype is np.bool_ else quarters / 4 if dtype is np.float32 else quarters, dtype)


def agree(function, *inputs, pack=True):
    """Compare the result and all gradients, and return the result."""
    found = []
    for device in "gl", "cpu":
        with mg.settings(device=device, pack=pack):
            xs = [mg.tensor(x, requires_grad=x.dtype == np.float32) for x in inputs]
            y = function(*xs)
            if y.requires_grad:
                y.backward(mg.tensor(numbers(y.shape, seed=9)))
            found.append([y.numpy(), *[x.grad.numpy() for x in xs if x.grad is not None]])
    for got, expected in zip(*found, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5, strict=True)
    return found[0][0]


@given(
    st.sampled_from([mg.add, mg.mul, mg.div, mg.maximum, mg.le, lambda a, b: mg.where(a > 0, a, b)]),
    arrays.mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0, max_side=8),
    dtypes,
    dtypes,
    st.booleans(),
)
def test_broadcasting_and_promotion(function, broadcast, first, second, pack):
    left, right = broadcast.input_shapes
    result = agree(function, numbers(left, first), numbers(right, second, 1), pack=pack)
    assert result.shape == broadcast.result_shape


@given(st.sampled_from([mg.elu, mg.sigmoid, mg.abs, mg.clone, mg.floor]), shapes, st.booleans(), st.data())
def test_elementwise_ops_on_views(function, shape, pack, data):
    order = data.draw(st.permutations(range(len(shape))))
    key = data.draw(arrays.basic_indices(tuple(shape[d] for d in order), allow_newaxis=True))
    agree(lambda x: function(x.permute(order)[key]), numbers(shape), pack=pack)


@given(st.sampled_from([mg.sum, mg.mean, mg.prod, mg.logsumexp, mg.any]), shapes, dtypes, st.booleans(), st.data())
def test_reductions(function, shape, dtype, keepdim, data):
    dims = data.draw(arrays.valid_tuple_axes(len(shape)))
    agree(lambda x: function(x, dims, keepdim), numbers(shape, dtype))


@given(
    st.sampled_from([mg.cumsum, mg.cumprod, mg.softmax, mg.amax, mg.argmin, mg.argsort, lambda x, d: x.max(d).values]),
    filled_shapes,
    dtypes,
    st.data(),
)
def test_ops_along_a_dimension(function, shape, dtype, data):
    dim = data.draw(st.integers(-len(shape), len(shape) - 1))
    agree(lambda x: function(x, dim), numbers(shape, dtype))


@given(arrays.mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, min_side=0, max_side=9))
def test_matmul(broadcast):
    a, b = numbers(broadcast.input_shapes[0]), numbers(broadcast.input_shapes[1], seed=1)
    np.testing.assert_array_equal(agree(mg.matmul, a, b), a @ b)


@st.composite
def keys(draw, shape):
    """Plain keys, masks, or integer arrays among slices."""
    mixed = [
        st.one_of(
            st.slices(n), arrays.arrays(np.int64, st.sampled_from([(3,), (2, 1)]), elements=st.integers(-n, n - 1))
        )
        for n in shape
    ]
    mask = arrays.arrays(np.bool_, shape[: draw(st.integers(1, len(shape)))])
    return draw(st.one_of(arrays.basic_indices(shape, allow_newaxis=True), mask, st.tuples(*mixed)))


@given(filled_shapes, dtypes, st.data())
def test_reading_by_index(shape, dtype, data):
    array, key = numbers(shape, dtype), data.draw(keys(shape))
    np.testing.assert_array_equal(agree(lambda x: x[key], array), array[key], strict=True)


@given(filled_shapes, dtypes, st.booleans(), st.data())
def test_writing_by_index(shape, dtype, one_number, data):
    array, key = numbers(shape, dtype), data.draw(keys(shape))
    source = numbers(() if one_number else array[key].shape, dtype, 1)

    def written(x, source):
        x = x.clone()
        x[key] = source
        return x

    result = agree(written, array, source)
    array[key] = source
    np.testing.assert_array_equal(result, array)
