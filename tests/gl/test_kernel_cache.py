"""A kernel is planned once: new numbers, attributes and offsets reuse it, and nothing stale is ever reused."""

import gc
import types
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from strict import strict_mode

import minigrad as mg
from minigrad.core.op import Call
from minigrad.core.value import Data, Value
from minigrad.gl import backend as gl_backend
from minigrad.gl.backend import backend
from minigrad.nn import functional as F

pytestmark = pytest.mark.shaders

WEIGHTED = """
layout(local_size_x = 64) in;
readonly buffer X { float x[]; };
writeonly buffer Result { float result[]; };
uniform int threads;
uniform float weights[3];
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < threads) result[i] = x[i] * weights[i % 3u];
}
"""
FROM_OFFSET = """
layout(local_size_x = 64) in;
readonly buffer X { float x[]; };
writeonly buffer Result { float result[]; };
uniform int threads, start;
void main() {
    int i = int(gl_GlobalInvocationID.x);
    if (i < threads) result[i] = x[start + i];
}
"""


@pytest.fixture(autouse=True)
def _own_registry_and_cache(own_registry, monkeypatch):
    monkeypatch.setattr(backend, "_executables", {})


@pytest.fixture
def planned(monkeypatch):
    """The schedule of each kernel that is planned."""
    schedules, plan = [], gl_backend.schedule_for

    def recorded(*args):
        schedules.append(plan(*args))
        return schedules[-1]

    monkeypatch.setattr(gl_backend, "schedule_for", recorded)
    return schedules


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def call_of(name, *inputs, **attrs):
    op = mg.get_op(name)
    return Call(op, inputs, attrs, [Value(Data(*op.infer(inputs, attrs), "gl"))])


def prepared(*calls):
    """The calls as one kernel: a function of tensors, which gives the last call's result as an array."""
    made = [call.out.data for call in calls]
    inputs = list(dict.fromkeys(x for call in calls for x in call.inputs if x.data not in made))
    runner = backend.prepare(calls, inputs, made[-1:], {x.data for x in inputs if x.data.is_number})
    first_attrs, result = [call.attrs for call in calls], made[-1]

    def run(*tensors, attrs=first_attrs):
        out = result.placeholder()
        runner([x._value for x in tensors], attrs, [out])
        return Value(out).array()

    return run


# Eager calls


def test_new_numbers_and_attributes_plan_nothing(planned):
    array = noise(7)
    x = mg.tensor(array)
    for number in 0.5, -2.0, 0.25, float("nan"), float("nan"):
        assert_array_equal((x * number).numpy(), array * number)
        assert_array_equal(F.leaky_relu(x, number).numpy(), np.where(array > 0, array, array * number))
    assert len(planned) == 2


SLIDING = {
    "elementwise": (lambda x, i: x[i : i + 5].exp(), (40,)),
    "two slices": (lambda x, i: x[i : i + 8] - x[2 * i : 2 * i + 8], (40,)),
    "one element": (lambda x, i: x[i] * x[:3], (40,)),
    "flipped": (lambda x, i: x[i : i + 5].flip(0) + 1, (40,)),
    "columns": (lambda x, i: x[:, i : i + 4] * 2, (3, 16)),
    "sum": (lambda x, i: x[i : i + 300].sum(), (320,)),
    "sum of columns": (lambda x, i: x[i : i + 24].view(6, 4).sum(0), (40,)),
    "matmul": (lambda x, i: x[:, i : i + 8] @ x[i : i + 8].T[:8], (20, 20)),
    "long matmul": (lambda x, i: x[:, i : i + 4100] @ x[:, i + 1 : i + 4101].T / 64, (2, 4120)),
    "linear": (lambda x, i: F.linear(x[i : i + 3], x[i + 1 : i + 5], x[i, 1:5]), (16, 6)),
    "take from a slice": (lambda x, i: x[i : i + 12].view(3, 4)[[2, 0]], (40,)),
    "take by a slice": (lambda x, i: x[mg.arange(20, device=x.device)[i : i + 3]], (20, 2)),
    "index_add": (lambda x, i: x[i : i + 3].index_add(0, mg.tensor([2, 2], device=x.device), x[i : i + 2]), (20, 3)),
    "cumsum": (lambda x, i: x[i : i + 5].cumsum(0), (40,)),
    "sort": (lambda x, i: x[i : i + 5].sort().values, (40,)),
    "softmax": (lambda x, i: x[i : i + 40].softmax(0), (60,)),
    "long softmax": (lambda x, i: x[i : i + 140].softmax(0), (160,)),
    "cross entropy": (lambda x, i: F.cross_entropy(x[i : i + 2], (x[:, 0] > 0).long()[i : i + 2]), (20, 3)),
    "convolution": (lambda x, i: F.conv2d(x[i : i + 2], x[:1, :, :2, :2]), (16, 1, 3, 3)),
}


@pytest.mark.parametrize("case", SLIDING)
def test_a_sliding_slice_is_planned_once_for_each_alignment(case, planned, gl_calls):
    function, shape = SLIDING[case]
    on_gl, on_cpu = mg.tensor(noise(*shape)), mg.tensor(noise(*shape), device="cpu")

    def check(offsets):
        for i in offsets:
            assert_allclose(function(on_gl, i).numpy(), function(on_cpu, i).numpy(), atol=2e-5)

    with strict_mode():
        check([4, 5, 6, 7])
        before = len(planned), gl_calls.compilations
        check([0, 1, 2, 3, 8, 9, 11])
    assert before[0] > 0
    assert (len(planned), gl_calls.compilations) == before


@pytest.mark.parametrize("width", [3, 8])
@pytest.mark.parametrize("wrap", [lambda function: function, mg.compile], ids=["eager", "compiled"])
def test_writing_rows_is_planned_once_for_each_alignment(width, wrap, planned, gl_calls):
    def reversed_rows(x):
        result = mg.zeros_like(x)
        for i in range(40):
            result[i] = x[39 - i]
        return result

    array = noise(40, width)
    with strict_mode():
        x = mg.tensor(array)
        assert_array_equal(wrap(reversed_rows)(x).numpy(), array[::-1])
    assert len(planned) <= 5  # The zeros, and two alignments each of the row and of its place.
    assert gl_calls.dispatches == 41


def test_a_slice_of_data_that_is_too_large_to_bind_follows_its_offset():
    array = noise(9000)
    with strict_mode(max_block_bytes=8192):
        x = mg.tensor(array)
        run = prepared(call_of("neg", x[:8]._value))
        for i in 0, 1, 4, 5000, 8992, 1:
            assert_array_equal((-x[i : i + 8]).numpy(), -array[i : i + 8])
            assert_array_equal(run(x[i : i + 8]), -array[i : i + 8])


def test_a_kernel_function_that_reads_the_offset_is_right():
    def launch(gl, out, x):
        gl.launch(FROM_OFFSET, out.size, {"x": x, "result": out, "start": x.layout.offset})

    op = mg.shader(glsl=launch, shape=lambda x: x.shape)(lambda x: x)
    x = mg.arange(20.0)
    run = prepared(call_of(op, x[:3]._value))
    for i in 0, 4, 1, 2, 17:
        assert op(x[i : i + 3]).tolist() == run(x[i : i + 3]).tolist() == [i, i + 1, i + 2]


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(gl_backend, "MAX_CACHED_KERNELS", 5)
    for size in range(1, 12):
        x = mg.tensor(noise(size))
        assert_array_equal((-x).numpy(), -noise(size))
        assert_array_equal(prepared(call_of("abs", x._value))(x), np.abs(noise(size)))
    assert len(backend._executables) == 5


# Attributes of other ops


def op_that_notes(seen):
    """An op whose kernel notes the attribute that it is planned with."""

    def launch(gl, out, x, *, option):
        seen.append(option)
        gl.call("clone", x, out=out)

    return mg.shader(glsl=launch, shape=lambda x, option: x.shape)(lambda x, *, option: x)


@pytest.mark.parametrize(
    "make",
    [
        lambda: [1, 1.0, True, np.float32(1), np.int32(1), "1", None],
        lambda: [0.0, -0.0, float("nan"), np.float32("nan"), np.float32(0.0), np.float32(-0.0), 0j, -0j],
        lambda: [(1,), (1.0,), (True,), ((1,),), ([1],), (float("nan"),), ()],
        lambda: [np.zeros(2), np.zeros((1, 2)), np.zeros(2, int), np.ones(2), [np.ones(2)], np.array([[], 1], object)],
        lambda: [{"a": 1}, {"a": 1.0}, {"b": 1}, {"a": np.ones(2)}, {1}, {1.0}, {1, 2}],
    ],
    ids=["ones", "zeros and NaN", "tuples", "arrays", "dicts and sets"],
)
def test_attributes_that_a_kernel_can_tell_apart_are_planned_once_each(make):
    seen, x = [], mg.ones(2)
    op = op_that_notes(seen)
    for option in make() + make():
        op(x, option=option)
    assert len(seen) == len(make())


@pytest.mark.parametrize("make", [types.SimpleNamespace, type("Options", (), {}), mg.nn.ReLU, lambda: mg.ones(2)])
def test_an_attribute_that_cannot_be_compared_is_planned_each_time(make):
    seen, option = [], make()
    op = op_that_notes(seen)
    op(mg.ones(2), option=option)
    op(mg.ones(2), option=option)
    assert len(seen) == 2


@pytest.mark.parametrize("kind", ["whole shader", "function"])
def test_an_array_attribute_follows_its_contents(kind, device):
    def launch(gl, out, x, *, weights):
        gl.launch(WEIGHTED, out.size, {"x": x, "result": out, "weights": weights})

    @mg.shader(glsl=WEIGHTED if kind == "whole shader" else launch, shape=lambda x, weights: x.shape)
    def weighted(x, *, weights):
        return x * np.ravel(weights)

    x, weights = mg.ones(3), np.array([1.0, 2.0, 3.0])
    assert weighted(x, weights=weights).tolist() == [1, 2, 3]
    weights[1] = 5
    assert weighted(x, weights=weights).tolist() == [1, 5, 3]
    assert weighted(x, weights=[np.array([4.0]), np.array([5.0]), np.array([6.0])]).tolist() == [4, 5, 6]


def test_a_whole_shader_is_planned_again_only_for_a_new_shape_or_new_derived_uniforms(planned):
    @mg.shader(
        glsl=WEIGHTED.replace("x[i] *", "x[i + skip] * gain *").replace("threads;", "threads, skip, gain;"),
        shape=lambda x, size, **_: (size,),
        uniforms=lambda x, options, **_: {"gain": options["gain"]},
    )
    def cut(x, *, size, skip, weights, options): ...

    x, options = mg.tensor([1.0, 2.0, 3.0, 4.0]), {"gain": 1}
    assert cut(x, size=2, skip=0, weights=(1, 1, 1), options=options).tolist() == [1, 2]
    assert cut(x, size=2, skip=2, weights=(1, 2, 1), options=options).tolist() == [3, 8]
    assert len(planned) == 1
    assert cut(x, size=3, skip=0, weights=(1, 1, 1), options=options).tolist() == [1, 2, 3]
    options["gain"] = 10
    assert cut(x, size=3, skip=0, weights=(1, 1, 1), options=options).tolist() == [10, 20, 30]


# Prepared kernels


def test_a_prepared_group_takes_new_numbers_and_attributes(planned):
    array = noise(4, 4)
    x = mg.tensor(array)
    product = call_of("matmul", *[x._value] * 2, transposed="")
    scaled = call_of("mul", product.out, mg.tensor(1.0)._value)
    run = prepared(product, scaled, call_of("leaky_relu", scaled.out, negative_slope=0.1))
    for scale, slope in (1.0, 0.1), (-3.0, 0.5), (2.0, 0.0):
        got = run(x, mg.tensor(scale), attrs=[product.attrs, {}, {"negative_slope": slope}])
        wanted = array @ array * scale
        assert_allclose(got, np.where(wanted > 0, wanted, slope * wanted), atol=1e-5)
    assert len(planned) == 1


def test_a_prepared_kernel_follows_attributes_that_need_another_schedule(planned):
    array = noise(4, 4)
    x = mg.tensor(array)
    run = prepared(call_of("sum", x._value, dim=(0,)))
    for dim in 0, 1, 0, 1:
        assert_allclose(run(x, attrs=[{"dim": (dim,)}]), array.sum(dim), atol=1e-6)
    assert len(planned) == 2


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "attrs"),
    [
        ("neg", (20,), np.float32, {}),
        ("neg", (20, 2), np.float32, {}),
        ("neg", (20, 3), np.float32, {}),
        ("neg", (20, 8), np.float32, {}),
        ("neg", (20,), np.int64, {}),
        ("sum", (20, 2, 6), np.float32, {"dim": (0,)}),
        ("cumsum", (20, 3), np.float32, {"dim": 0}),
    ],
)
def test_a_prepared_slice_slides_on_one_program(name, shape, dtype, attrs, planned, gl_calls):
    array = (noise(*shape) * 9).round().astype(dtype)
    x = mg.tensor(array)
    run = prepared(call_of(name, x[:8]._value, **attrs))
    compilations = gl_calls.compilations
    for i in range(13):
        assert_array_equal(run(x[i : i + 8]), mg.get_kernel(name, "cpu")(array[i : i + 8], **attrs))
    assert (len(planned), gl_calls.compilations) == (1, compilations)


def test_a_prepared_slice_of_rows_loads_fours(planned, software_tuning):
    array = noise(20, 8)
    x, weight = mg.tensor(array), mg.tensor(noise(8, 4))
    run = prepared(call_of("matmul", x[:5]._value, weight._value, transposed=""))
    for i in range(6):
        assert_allclose(run(x[i : i + 5], weight), array[i : i + 5] @ noise(8, 4), atol=1e-5)
    assert ["#define A_TYPE vec4" in schedule.launches[0].source for schedule in planned] == [True]


def test_a_prepared_slice_that_only_looks_like_rows_is_still_right():
    array = noise(4, 8)
    flat = mg.tensor(array).view(-1)
    run = prepared(call_of("neg", flat[:8]._value))
    for i in range(6):
        assert_array_equal(run(flat[i : i + 8]), -array.ravel()[i : i + 8])


def test_a_prepared_slice_of_columns_slides_on_one_program(planned):
    array = noise(5, 24)
    x, weight = mg.tensor(array), mg.tensor(noise(8, 4))
    run = prepared(call_of("matmul", x[:, :8]._value, weight._value, transposed=""))
    for i in 0, 8, 16, 3, 4, 5:
        assert_allclose(run(x[:, i : i + 8], weight), array[:, i : i + 8] @ noise(8, 4), atol=1e-5)
    assert len(planned) == 1


def test_plans_and_eager_calls_share_kernels(planned):
    x, y = mg.tensor(noise(6)), mg.tensor(noise(6) + 1)

    def difference_of(swap):
        first = call_of("sub", x._value, y._value)
        operands = [first.inputs[0], first.out] if swap else [first.out, first.inputs[0]]
        return prepared(first, call_of("sub", *operands))(x, y)

    assert_array_equal(prepared(call_of("sub", x._value, y._value))(x, y), (x - y).numpy())
    assert len(planned) == 1
    for _ in range(2):
        assert_allclose(difference_of(swap=True), y.numpy(), atol=1e-6)
        assert_allclose(difference_of(swap=False), -y.numpy(), atol=1e-6)
    assert len(planned) == 3


def test_a_prepared_kernel_keeps_its_settings(planned):
    x = mg.tensor(noise(4, 8)).view(-1)
    with mg.settings(pack=False, tuning="hardware"):
        run = prepared(call_of("neg", x[:8]._value))
    with mg.settings(pack=True, tuning="software"):
        assert_array_equal(run(x[1:9]), -noise(4, 8).ravel()[1:9])
    assert [(schedule.target.pack, schedule.target.software_tuning) for schedule in planned] == [(False, False)] * 2


def test_a_prepared_kernel_keeps_no_numbers_alive():
    x = mg.tensor(noise(4, 8)) + 1
    lease = weakref.ref(x._value.data.remote)
    run = prepared(call_of("sum", x[:2]._value, dim=(0,)))
    assert run(x[1:3]).shape == (8,)
    del x
    gc.collect()
    assert lease() is None
