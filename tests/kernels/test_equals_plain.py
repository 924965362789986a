"""A kernel gives the values and gradients of its plain function, in few dispatches."""

import dataclasses
import functools
import random
import types

import bodies
import numpy as np
import pytest
from bodies import ELEMENTWISE, OTHERS, ROWS, SMALL_VECTORS, as_tuple, inputs, label

import minigrad as mg
import minigrad.nn.functional as F


def derivatives(function, tensors, orders, **attrs):
    """The results, and then each order of their gradients along fixed random directions."""
    rng = np.random.default_rng(0)
    results = as_tuple(function(*tensors, **attrs))
    found = list(results)
    for order in range(1, orders + 1):
        results = [y for y in results if y.requires_grad]
        seeds = [y.new_tensor(rng.normal(size=y.shape).astype(np.float32)) for y in results]
        if results:
            results = mg.autograd.grad(results, tensors, seeds, create_graph=order < orders, materialize_grads=True)
        found += results or map(mg.zeros_like, tensors)
    return [y.detach().numpy() for y in found]


def assert_equals_plain(body, tensors, orders=1, tolerance=2e-5, **attrs):
    """The plain function runs in float64 on NumPy, so that it shares no shader with the kernel."""
    got = derivatives(mg.kernel(body), tensors, orders, **attrs)
    with mg.settings(device="cpu"):
        exact = [x.detach().cpu().double().requires_grad_() for x in tensors]
        want = derivatives(body, exact, orders, **attrs)
    for ours, theirs in zip(got, want, strict=True):
        assert ours.shape == theirs.shape
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * max(scale, 0.1))


@pytest.mark.parametrize(("body", "shapes"), ELEMENTWISE + SMALL_VECTORS + ROWS + OTHERS, ids=label)
def test_values_and_gradients(body, shapes, tuning, strict):
    assert_equals_plain(body, inputs(shapes))


@pytest.mark.parametrize(("body", "shapes"), ELEMENTWISE + SMALL_VECTORS + ROWS + OTHERS, ids=label)
def test_three_orders_in_numpy(body, shapes):
    with mg.settings(device="cpu"):
        assert_equals_plain(body, inputs(shapes, dtype=mg.float64), orders=3, tolerance=1e-9)


@pytest.mark.parametrize(("body", "shapes"), [ELEMENTWISE[0], SMALL_VECTORS[3], ROWS[4]], ids=label)
def test_two_orders_in_shaders(body, shapes):
    assert_equals_plain(body, inputs(shapes), orders=2)


@pytest.mark.parametrize(("body", "shapes"), ELEMENTWISE + SMALL_VECTORS + ROWS, ids=label)
def test_one_dispatch_each_way_and_two_for_a_weight(body, shapes, tuning, gl_calls):
    op, tensors = mg.kernel(body), inputs(shapes)
    seeds = [mg.randn(y.shape) for y in as_tuple(op(*tensors))]
    gl_calls.dispatches = 0
    results = op(*tensors)
    assert gl_calls.dispatches == 1
    mg.autograd.grad(results, tensors, seeds)
    weights = sum(shape[:-1] == () and len(shapes[0]) > 1 and shape == shapes[0][-1:] for shape in shapes)
    assert 2 <= gl_calls.dispatches <= 2 + 2 * weights


def test_the_tails_of_mish(device):
    x = mg.tensor([-1e30, -100, -20, 0, 20, 100, 1e30], requires_grad=True)
    y = mg.kernel(bodies.mish)(x)
    y.sum().backward()
    np.testing.assert_allclose(y.tolist(), [0, 0, -4.1223072e-8, 0, 20, 100, 1e30], rtol=1e-6, atol=1e-37)
    np.testing.assert_allclose(x.grad.tolist(), [0, 0, -3.9161919e-8, 0.6, 1, 1, 1], rtol=1e-6, atol=1e-37)


@pytest.mark.parametrize(
    "body",
    [
        lambda x: x * 0 + 1,
        lambda x: x - x,
        lambda x: x / 3 * 3,
        lambda x: (x + 1e8) - 1e8,
        lambda x: x.exp().log(),
        lambda x: x.sqrt() ** 2,
        lambda x: x.relu() + x.abs() + x.clamp(0, 1),
        lambda x: mg.where(x > 0, x.log(), x),
        lambda x: x.view(-1, 2).norm(dim=-1),
        lambda x: x.view(-1, 2).amax(-1),
        lambda x: x.view(-1, 2).max(-1).values + x.view(-1, 2).argmin(-1),
        lambda x: x.view(-1, 4)[:, [3, -4, 3]].cumsum(1),
    ],
)
def test_no_simplification_changes_a_special_value(body):
    x = mg.tensor([0, 0, 1, 1, -1, 100, -200, 0.3, float("inf"), -float("inf"), float("nan"), 2], requires_grad=True)
    for got, want in zip(derivatives(mg.kernel(body), [x], 1), derivatives(body, [x], 1), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6)


@pytest.mark.parametrize("body", [bodies.mish, bodies.swizzle, bodies.softmax], ids=label)
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:, 2:5],
        lambda x: x[:3].T,
        lambda x: x[2, ::3],
        lambda x: x[:, :1].expand(6, 3),
        lambda x: x[:0, :3],
    ],
    ids=["sliced", "transposed", "one row", "expanded", "empty"],
)
def test_views(body, view, strict):
    assert_equals_plain(body, [view(mg.randn(6, 7)).requires_grad_()])


@pytest.mark.parametrize("index", [1, [], [-1, 0, 0], [[0, 1], [2, 0]], [0, 2] * 9], ids=str)
def test_a_constant_index(index):
    def body(x):
        rows = mg.tensor(index, dtype=mg.int64)
        return x[rows], x[:, rows] * 2, x.index_select(1, rows.flatten() % 3)

    assert_equals_plain(body, inputs([(4, 3)]))


def test_numbers_as_inputs_and_other_dtypes(device):
    snake, x = mg.kernel(bodies.snake), mg.tensor([0.5, 2.0])
    for arguments in (x, 3), (x[0], 0.1), (x.double(), 0.1), (x.half(), x), (x.long(), x):
        got, want = snake(*arguments), bodies.snake(*arguments)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=4 * np.finfo(want.numpy().dtype).eps)


def test_results_that_are_no_floats_have_no_gradient(device):
    @mg.kernel
    def split(x):
        return x > 1, x.floor().long(), x % 1

    x = mg.tensor([0.5, 2.25], requires_grad=True)
    is_large, whole, rest = split(x)
    assert (is_large.tolist(), whole.tolist(), rest.tolist()) == ([False, True], [0, 2], [0.5, 0.25])
    assert [y.requires_grad for y in (is_large, whole, rest)] == [False, False, True]
    assert mg.autograd.grad(rest.sum(), x)[0].tolist() == [1, 1]


def test_one_tensor_given_twice_and_a_result_that_is_unused(device):
    (x,) = inputs([(5,)])
    radius, _ = mg.kernel(bodies.polar)(x, x)
    radius.sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), 2**0.5, rtol=1e-6)


def test_a_kernel_that_calls_kernels(gl_calls):
    mish = mg.kernel(bodies.mish)

    def block(x):
        return F.layer_norm(mish(x), x.shape[-1:]).softmax(-1)

    tensors = inputs([(5, 12)])
    gl_calls.dispatches = 0
    assert_equals_plain(block, tensors)
    assert gl_calls.dispatches == 2


def test_attributes_are_uniforms(gl_calls):
    snake, (x, alpha) = mg.kernel(bodies.snake), inputs([(8,), (8,)])
    derivatives(snake, [x, alpha], 1, gain=0.5)
    gl_calls.compilations = 0
    found = {gain: derivatives(snake, [x, alpha], 1, gain=gain) for gain in (1.0, 2.5, -7)}
    assert gl_calls.compilations == 0
    for gain, got in found.items():
        np.testing.assert_allclose(got, derivatives(bodies.snake, [x, alpha], 1, gain=gain), rtol=1e-5, atol=1e-6)


def test_new_sizes_compile_nothing(gl_calls):
    for body, widths in (bodies.mish, (8, 12, 400)), (bodies.oklab, (3, 3, 3)), (bodies.softmax, (80, 96, 120)):
        op, counts = mg.kernel(body), []
        for rows, width in zip((100, 200, 300), widths, strict=True):
            derivatives(op, inputs([(rows, width)]), 1)
            counts.append(gl_calls.compilations)
        assert counts[0] == counts[-1], body


def test_a_change_to_what_the_body_uses_is_seen(device):
    scale, shift = mg.tensor([1.0, 2.0]), 1

    @mg.kernel
    def affine(x):
        return x * scale + shift

    assert affine(mg.ones(2)).tolist() == [2, 3]
    scale.mul_(2)
    assert affine(mg.ones(2)).tolist() == [3, 5]
    scale, shift = mg.zeros(2), 7
    assert affine(mg.ones(2)).tolist() == [7, 7]


def test_a_change_inside_an_object_is_seen(device):
    config, matrix = types.SimpleNamespace(gain=1.0, more={"shift": 0}), np.ones(1, np.float32)

    class Scale(mg.nn.Module):
        def forward(self, x):
            return self.factor * x * config.gain * mg.tensor(matrix) + config.more["shift"]

    layer, seen = Scale(), []
    layer.factor = 1
    op = mg.kernel(layer.forward)
    for change in (
        lambda: None,
        lambda: setattr(config, "gain", 2.0),
        lambda: setattr(layer, "factor", 3),
        lambda: matrix.fill(5),
        lambda: config.more.update(shift=1),
    ):
        change()
        seen.append(op(mg.ones(1)).item())
    assert seen == [1, 2, 6, 30, 31]


def test_a_change_is_seen_however_the_body_reaches_it(gl_calls):
    class Defaults:
        scale = 1.0

    @dataclasses.dataclass(slots=True)
    class Slots:
        scale: float = 1.0

    defaults, slots, items, table, layer = Defaults(), Slots(), [1.0], {"scale": 1.0}, mg.nn.LeakyReLU(1.0)

    def helper(x, config):
        return x * config["scale"]

    def from_an_attribute(x, *, config=slots):
        return x * config.scale

    for body, change in [
        (lambda x: x * defaults.scale, lambda: setattr(defaults, "scale", 5.0)),
        (lambda x: x * Defaults.scale, lambda: setattr(Defaults, "scale", 5.0)),
        (from_an_attribute, lambda: setattr(slots, "scale", 5.0)),
        (lambda x: x * items[-1], lambda: items.append(5.0)),
        (lambda x: helper(x, table), lambda: table.update(scale=5.0)),
        (lambda x: layer(x), lambda: setattr(layer, "negative_slope", 5.0)),
    ]:
        op, x = mg.kernel(body), mg.tensor([-1.0], requires_grad=True)
        early = op(x)
        assert mg.autograd.grad(op(x), x)[0].item() == 1
        change()
        assert (op(x).item(), mg.autograd.grad(op(x), x)[0].item()) == (-5, 5)
        with pytest.raises(RuntimeError, match="has changed since the forward pass"):
            early.backward()
        gl_calls.compilations = 0
        op(x).backward()
        assert gl_calls.compilations == 0


def test_a_change_that_does_not_matter_is_no_error(device):
    config = {"scale": 2.0, "step": 0}
    x = mg.ones(1, requires_grad=True)
    y = mg.kernel(lambda x: x * config["scale"])(x)
    config["step"] += 1
    y.backward()
    assert x.grad.item() == 2


@pytest.mark.parametrize(
    "body",
    [lambda x, w: x * w / w.numel(), lambda x, w: x * w.view(1, -1) + w, lambda x, w: x * w if w.ndim < 2 else x],
)
def test_a_body_that_looks_at_the_shape_of_a_weight(body):
    assert_equals_plain(body, inputs([(3, 4), (4,)]))


def test_a_named_tuple_keeps_its_names():
    assert mg.kernel(lambda x: x.max(0))(mg.tensor([1.0, 3.0])).indices.item() == 1


@pytest.mark.shaders
def test_a_long_chain_of_sines_is_not_written_four_times():
    def chain(x, *, length):
        return functools.reduce(lambda y, _: y.sin(), range(length), x)

    op = mg.kernel(chain)
    assert ["LANES 4" in mg.gl.source(op, mg.ones(8), length=length) for length in (2, 40)] == [True, False]


def test_the_body_runs_once_each_way_whatever_it_counts_with(device):
    runs, counts, tally = [], {"runs": 0}, 0

    @mg.kernel
    def counted(x):
        nonlocal tally
        runs.append(1)
        counts["runs"] += 1
        tally += 1
        return x.sin()

    x = mg.ones(3, requires_grad=True)
    for _ in range(3):
        counted(counted(x)).sum().backward()
    assert len(runs) == 2


# Each takes two tensors of one shape, and gives another of that shape.
STEPS = [
    lambda a, b: a * b,
    lambda a, b: a - b.tanh(),
    lambda a, b: a / (1 + b * b),
    lambda a, b: mg.where(a > 0.123, a.sin(), b),
    lambda a, b: a + b.sum(-1, keepdim=True) / 4,
    lambda a, b: a * b.mean(-1, keepdim=True),
    lambda a, b: a - b.amax(-1, keepdim=True),
    lambda a, b: a / (1 + b.norm(dim=-1, keepdim=True)),
    lambda a, b: a * b.softmax(-1),
    lambda a, b: a + b.mean(0),
    lambda a, b: a * b.mean(),
    lambda a, b: a * b[..., :1],
    lambda a, b: a + b[..., -1].unsqueeze(-1),
    lambda a, b: a + b[0],
    lambda a, b: a + b.flip(-1),
    lambda a, b: a * b.roll(1, -1),
    lambda a, b: mg.cat([a[..., 1:], b[..., :1]], -1),
    lambda a, b: mg.stack([a, b], -1).prod(-1),
    lambda a, b: mg.stack([a, b]).flatten()[::2].view(a.shape),
    lambda a, b: a + b.transpose(0, -1).reshape(a.shape),
    lambda a, b: a + b.cumsum(-1) / b.shape[-1],
    lambda a, b: a * b.detach(),
    lambda a, b: a - b.max(-1, keepdim=True).values,
    lambda a, b: a + b.min(0).values,
    lambda a, b: a * b[..., [-1, 0, 0]].prod(-1, keepdim=True).tanh(),
    lambda a, b: a.clone().mul_(b),
    lambda a, b: a + b @ mg.linspace(-1, 1, b.shape[-1] ** 2, dtype=b.dtype).view(b.shape[-1], -1) / b.shape[-1],
]


def check_random_body(seed):
    rng = random.Random(seed)
    shape = (*rng.choice([(), (1,), (5,), (3, 4), (70,)]), rng.choice([1, 2, 3, 4, 7, 16, 65, 260]))
    plan = [(rng.choice(STEPS), rng.randrange(2 + n), rng.choice([1 + n, rng.randrange(2 + n)])) for n in range(4)]
    results = rng.choice([1, 2])

    def body(x, y):
        values = [x, y.expand(x.shape)]
        for step, *operands in plan:
            values.append(step(*[values[n] for n in operands]))
        return tuple(values[-results:])

    mg.manual_seed(seed)
    x = rng.choice([mg.randn(shape), mg.randn(shape[::-1]).permute(*reversed(range(len(shape))))])
    y = mg.randn(rng.choice([shape, shape[-1:], (*shape[:-1], 1), ()]))
    with mg.settings(tuning=rng.choice(["software", "hardware"])):
        assert_equals_plain(body, [x.requires_grad_(), y.requires_grad_()], tolerance=1e-4)


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.slow
def test_random_bodies(seed, strict):
    check_random_body(seed)
