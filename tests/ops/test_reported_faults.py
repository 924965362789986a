"""Kinds of fault that users have reported in other tensor frameworks.

Each case returns a list of arrays. data/reported_faults.npz holds what PyTorch returns for the same code.
"""

from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn, optim

INF = float("inf")
NAN = float("nan")


def _const(values):
    return mg.tensor(np.array(values, dtype=np.float32))


def _leaf(values):
    return mg.tensor(np.array(values, dtype=np.float32), requires_grad=True)


def _ints(values):
    return mg.tensor(np.array(values, dtype=np.int64))


def _out(*tensors):
    """Snapshots, so that later in-place changes cannot reach the results."""
    return [np.array(t.detach().numpy()) for t in tensors]


def _grid(*shape):
    """Uneven multiples of 1/4: small sums of products are exact in any order."""
    count = int(np.prod(shape))
    return ((np.arange(count) * 7 % 23 - 11) / 4).astype(np.float32).reshape(shape)


def _value_and_grad(function, values):
    x = _leaf(values)
    y = function(x)
    y.sum().backward()
    return _out(y, x.grad)


def _ratio(array, scale):
    """Bring tiny values near 1, so that atol cannot hide an error in them."""
    return (array / np.asarray(scale, dtype=np.float64)).astype(np.float32)


def _raises(action):
    try:
        action()
    except (RuntimeError, ValueError, IndexError, TypeError):
        return np.array(True)
    return np.array(False)


# Overflow inside activations


def case_tanh_saturates():
    """tanh of a huge input is +-1 with gradient 0, never NaN or 0."""
    sizes = [0.5, 20.0, 44.5, 89.0, 1000.0, 1e30, INF]
    return _value_and_grad(mg.tanh, sizes + [-s for s in sizes])


def case_sigmoid_tails():
    """sigmoid has finite gradients everywhere and an accurate negative tail."""
    points = [-1e4, -250.0, -95.0, -1.0, 0.0, 1.0, 95.0, 250.0, 1e4]
    results = _value_and_grad(mg.sigmoid, points)
    tail = [-12.0, -25.0, -60.0]
    small = _value_and_grad(mg.sigmoid, tail)
    return results + [_ratio(a, np.exp(tail)) for a in small]


def case_softplus_large_input():
    """softplus of a large input is that input, with gradient 1, for any beta."""
    softplus = F.softplus
    points = [-500.0, -1.0, 0.0, 1.0, 19.0, 30.0, 90.0, 1e4]
    plain = _value_and_grad(softplus, points)
    return plain + _value_and_grad(lambda x: softplus(x, beta=6.0), points)


# Cancellation and lost precision


def case_elu_tiny_negative():
    """elu of a tiny negative input is about that input, not 0."""
    points = [-1e-2, -1e-4, -1e-6, -1e-9, -1e-20]
    value, grad = _value_and_grad(F.elu, points)
    return [_ratio(value, points), grad]


def case_logits_with_large_offset():
    """A shared offset changes neither log_softmax nor cross_entropy."""
    rows = [[base + 1.5, base - 0.5, base + 0.25] for base in (0.0, 3e4, 2e6, -2e6)]
    logits = _leaf([*rows, [1000000000.0] * 3])
    loss = F.cross_entropy(logits, _ints([0, 1, 2, 0, 1]))
    loss.backward()
    return _out(F.log_softmax(logits, dim=1), loss, logits.grad)


def case_variance_with_large_mean():
    """var and layer_norm stay accurate when the mean dwarfs the spread."""
    spread = np.array([-97, 71, 85, -67, 109, -79, 93, -115]) / 128
    x = _const([spread, spread + 187.0, spread - 243.0])
    return _out(x.var(dim=1), F.layer_norm(x, (8,)))


def case_long_sum():
    """Long sums and means do not drift, along a strided axis either."""
    x = _const(np.tile([0.1, 0.7, 1.3], (400_000, 1)))
    return _out(x.sum(), x.mean(), x.sum(dim=0), x.mean(dim=0))


# NaN and infinity


def case_activations_keep_nan():
    """Piecewise activations pass NaN on and leave its neighbours alone."""
    x = _const([-2.0, NAN, 3.0, INF, -INF, 7.0, NAN])
    return _out(F.relu(x), F.relu6(x), F.leaky_relu(x, 0.25), F.elu(x))


def case_max_reduction_keeps_nan():
    """max and min give NaN, and argmax and argmin its index, wherever it sits."""
    data = _grid(4, 9)
    data[0, 0] = data[1, 5] = data[2, 8] = NAN
    x = _const(data)
    values = _out(x.max(), x.min(), x.amax(dim=1), x.amin(dim=1))
    return values + _out(x.argmax(dim=1), x.argmin(dim=1))


def case_divide_by_zero():
    """Division by zero gives a signed infinity, and NaN only for 0/0."""
    top = _const([3.0, -3.0, 0.0, 0.0, 6.0])
    bottom = _const([0.0, 0.0, 0.0, 2.0, 6.0])
    return _out(top / bottom, top / 0.0)


def case_softmax_with_minus_inf():
    """A -inf logit gets probability 0; a row of them has NaN softmax, -inf logsumexp."""
    x = _leaf([[-INF, 1.0, 2.0, -INF, 0.5], [-INF, -INF, -INF, -INF, -3.0]])
    p = mg.softmax(x, dim=1)
    (p * _const(_grid(2, 5))).sum().backward()
    loss = F.cross_entropy(x, _ints([2, 4]))
    blank = _const([[-INF] * 3, [0.0, -INF, 0.0]])
    return _out(p, x.grad, loss, mg.softmax(blank, dim=1), mg.logsumexp(blank, dim=1))


def case_pow_negative_base():
    """A negative base takes whole exponents with the right sign; fractions give NaN."""
    bases = [-3.0, -1.25, -0.5, 2.0]
    results = []
    for power in (1, 2, 5, 6.0, -3, 2.5):
        results += _value_and_grad(lambda x, power=power: x**power, bases)
    powers = _const([3.0, 0.5, -2.0, 0.0])
    return results + _out(_const(bases) ** powers)


# Gradients at special points


def case_pow_gradient_at_zero():
    """Gradients of a power at base 0 are finite, for base and exponent alike."""
    results = []
    for power in (0, 1, 2, 3):
        results += _value_and_grad(lambda x, power=power: x**power, [0.0, 1.5])
    base = _leaf([0.0, 0.0, 0.0, 3.0])
    exponent = _leaf([1.0, 2.0, 3.5, 2.0])
    (base**exponent).sum().backward()
    return results + _out(base.grad, exponent.grad)


def case_bce_logits_at_zero():
    """Binary cross entropy has gradient sigmoid(x) - target at 0 and far from it."""
    bce = F.binary_cross_entropy_with_logits
    target = _const([0.0, 1.0, 0.25, 0.0, 1.0, 0.0, 1.0])
    logits = [0.0, 0.0, 0.0, -120.0, -120.0, 120.0, 120.0]
    return _value_and_grad(lambda x: bce(x, target, reduction="none"), logits)


def case_activation_second_derivative():
    """Second derivatives through elu and relu6 exist and obey the chain rule."""
    results = []
    for function in (lambda x: 3 * F.elu(-0.5 * x), lambda x: F.relu6(x * x)):
        x = _leaf([-3.0, -0.5, 0.75, 2.0, 4.0])
        (first,) = mg.autograd.grad(function(x).sum(), x, create_graph=True)
        (second,) = mg.autograd.grad(first.sum(), x)
        results += _out(first, second)
    return results


# Ties


def case_max_gradient_with_ties():
    """Tied maxima share one gradient: evenly for max() and amax, whole for max(dim)."""
    rows = [[4.0, 1.0, 4.0, 4.0], [-2.0, 4.0, 0.0, 3.0], [1.0, 1.0, 1.0, 1.0]]
    results = _value_and_grad(lambda x: x.max(), rows)
    results += _value_and_grad(lambda x: x.amax(dim=1), rows)
    return results + _value_and_grad(lambda x: x.max(dim=1)[0], rows)


# Broadcasting and indexing


def case_broadcast_gradients():
    """A broadcast operand gets its gradient summed back to its own shape."""
    results = []
    for left, right in [((3, 1), (1, 5)), ((1,), (2, 3)), ((), (3,)), ((2, 1, 3), (5, 1))]:
        a, b = _leaf(_grid(*left)), _leaf(_grid(*right) + 0.5)
        (a * b + a - b).sum().backward()
        results += _out(a.grad, b.grad)
    return results


def case_matmul_broadcast_batches():
    """matmul pairs broadcast batches correctly and sums their gradients."""
    results = []
    for left, right in [
        ((3, 2, 5), (5, 3)),
        ((2, 3, 2, 5), (3, 5, 2)),
        ((2, 1, 3, 2), (1, 3, 2, 3)),
        ((1, 3, 2), (2, 5)),
    ]:
        a, b = _leaf(_grid(*left)), _leaf(_grid(*right))
        y = a @ b
        (y * _const(_grid(*y.shape))).sum().backward()
        results += _out(y, a.grad, b.grad)
    return results


def case_repeated_indices():
    """An element picked several times receives the sum of all its gradients."""
    index = _ints([2, 0, 2, 2, 0])
    weights = _const([1.0, 2.0, 4.0, 8.0, 16.0])
    data = [0.5, -1.0, 3.0, 2.0]
    results = _value_and_grad(lambda x: x[index] * weights, data)
    return results + _value_and_grad(lambda x: x.gather(0, index) * weights, data)


def case_index_out_of_range():
    """Negative indices count from the end; indices out of range raise."""
    x = _const(_grid(3, 2))
    return [
        *_out(x[_ints([-1, -3])], x.gather(0, _ints([[2, 0]]))),
        _raises(lambda: _out(x[_ints([0, 3])])),
        _raises(lambda: _out(x[_ints([-4])])),
        _raises(lambda: _out(x.gather(0, _ints([[3, 0]])))),
        _raises(lambda: _out(x.gather(0, _ints([[-1, 0]])))),
    ]


# The tape


def case_reused_intermediate():
    """A reused result gets each path's gradient once, without walking every path."""

    def diamond(x):
        shared = x * x
        return shared * (shared + x) + shared

    def doubling(x):
        for _ in range(40):
            x = (x + x) * 0.5
        return x

    points = [0.5, -2.0, 3.0]
    return _value_and_grad(diamond, points) + _value_and_grad(doubling, points)


def case_backward_twice():
    """A second backward doubles leaf gradients; inner nodes keep nothing over."""
    x = _leaf([1.0, -2.0, 0.5])
    inner = x * x + 1
    loss = (inner * inner).sum()
    loss.backward(retain_graph=True)
    once = _out(x.grad)
    loss.backward()
    return once + _out(x.grad)


def case_deep_graph():
    """backward handles a chain longer than Python's recursion limit."""

    def chain(x):
        total = x
        for _ in range(2500):
            total = total + x
        return total

    return _value_and_grad(chain, [0.25, -1.0])


# Losses and masks


def case_cross_entropy_unreduced():
    """Per-row cross entropy passes each row's own weight back to the logits."""
    logits = _leaf(_grid(3, 5))
    rows = F.cross_entropy(logits, _ints([1, 4, 0]), reduction="none")
    (rows * _const([0.5, 0.0, 2.0])).sum().backward()
    return _out(rows, logits.grad)


def case_float_times_bool():
    """A float tensor times a bool mask stays float, in place too."""
    mask = mg.tensor([True, False, True])
    x = _const([-2.5, 4.0, 1e30])
    results = _out(x * mask, mask * x)
    x *= mask
    return results + _out(x)


# Sizes


def case_sizes_off_the_texel():
    """Padding in the last group of four never leaks into a result."""
    results = []
    for n in (1, 2, 3, 5, 7, 12, 13):
        steps = np.arange(1, 3 * n + 1).reshape(3, n)
        positive, negative = _const(steps), _const(-300.0 - steps / 4)
        quotient = negative / positive
        results += _out(
            quotient.sum(dim=1),
            quotient @ positive.t(),
            negative.amax(dim=1),
            positive.amin(dim=1),
            mg.softmax(negative, dim=1),
        )
    return results


def case_empty_tensors():
    """An empty contraction gives zeros and an empty batch gives zero gradients."""
    hollow = _const(np.zeros((3, 0))) @ _const(np.zeros((0, 5)))
    batch, weight = _leaf(np.zeros((0, 3))), _leaf(_grid(3))
    y = batch @ weight
    y.sum().backward()
    return _out(hollow, y, y.sum(), batch.sum(dim=0), batch.grad, weight.grad)


# Integers


def case_integers_above_2_24():
    """Integers that float32 cannot hold survive slicing, arithmetic and sums."""
    data = np.array([2**24 + 1, 2**24 + 3, -(2**25) - 1, 2**30 + 7], dtype=np.int64)
    x = _ints(data)
    got = _out(x, x[1:3], x + 2, -x, x.sum(), x.max())
    exact = [data, data[1:3], data + 2, -data, data.sum(), data.max()]
    # Differences, because rtol would hide an error of a few units.
    return [np.asarray(g - e) for g, e in zip(got, exact, strict=True)] + _out(x == x - 1)


# Layout, aliasing and in-place changes


def case_strided_numpy_input():
    """Transposed and sliced numpy arrays are read in their logical order."""
    data = _grid(3, 4, 5)
    views = [data.transpose(2, 0, 1), data[:, 2], data[1:, ::2, 1::3], np.asfortranarray(data)]
    return _out(*[mg.from_numpy(v) + 0 for v in views], *[mg.tensor(v) for v in views])


def case_tensor_copies_numpy():
    """tensor() copies: changing the source array later does not change the tensor."""
    results = []
    for size in (3, 4096):
        source = _grid(size)
        x = mg.tensor(source)
        source[:] = 99.0
        results += _out(x)
    return results


def case_writes_through_slices():
    """Writes to a slice reach its base but not clones taken earlier."""
    x = _const([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    upper, lower = x[0].clone(), x[1].clone()
    x[0] = lower
    x[1] = upper
    swapped = _out(x)
    x[1][2] += 10.0
    x[:, :2] *= 2.0
    return swapped + _out(x, upper, lower)


def case_saved_tensor_changed():
    """After a needed tensor is changed in place, backward raises or uses the old value."""
    x, factor = _leaf([1.0, 2.0]), _const([3.0, 4.0])
    (x * factor).sum().backward()
    results = _out(x.grad)
    loss = (x * factor).sum()
    factor += 1.0
    x.grad = None
    sound = _raises(loss.backward) or x.grad.tolist() == [3.0, 4.0]
    return [*results, np.array(sound)]


# Optimizers


def _descend(optimizer, parameter, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        (parameter * parameter).sum().backward()
        optimizer.step()


def case_optimizer_resumes():
    """An optimizer restored from state_dict goes on as if never interrupted."""
    results = []
    for make in (
        lambda p: optim.SGD([p], lr=0.05, momentum=0.75, dampening=0.5),
        lambda p: optim.Adam([p], lr=0.25, betas=(0.75, 0.875)),
    ):
        parameter = nn.Parameter(_const([2.0, -3.0, 5.0]))
        first = make(parameter)
        _descend(first, parameter, 3)
        second = make(parameter)
        second.load_state_dict(first.state_dict())
        _descend(second, parameter, 2)
        results += _out(parameter)
    return results


def case_tied_weights_step_once():
    """A weight shared by two layers is listed once and stepped once."""
    first, second = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)
    first.weight = nn.Parameter(_const(_grid(2, 2)))
    second.weight = first.weight
    model = nn.Sequential(first, second)
    parameters = list(model.parameters())
    optimizer = optim.SGD(parameters, lr=0.125)
    model(_const([[1.0, -2.0]])).sum().backward()
    optimizer.step()
    return [np.array(len(parameters), dtype=np.int64), *_out(first.weight, second.weight)]


CASES = {name.removeprefix("case_"): case for name, case in globals().items() if name.startswith("case_")}
with np.load(Path(__file__).parents[1] / "data" / "reported_faults.npz") as recorded:
    EXPECTED = dict(recorded)


def test_every_recorded_case_is_run():
    assert {key.split(".")[0] for key in EXPECTED} == set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(device, name):
    results = {f"{name}.{number}": result for number, result in enumerate(CASES[name]())}
    assert set(results) == {key for key in EXPECTED if key.startswith(f"{name}.")}
    for key, result in results.items():
        np.testing.assert_allclose(result, EXPECTED[key], rtol=1e-4, atol=1e-6, err_msg=key, strict=True)
