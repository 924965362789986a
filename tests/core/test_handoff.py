"""Cheap ops on small tensors that are still on the host run in NumPy."""

import threading

import pytest

import minigrad as mg


@pytest.fixture(autouse=True)
def _handoff():
    with mg.settings(cpu_handoff=128):
        yield


@pytest.fixture
def dispatches(gl_calls):
    def count(action):
        before = gl_calls.dispatches
        action()
        return gl_calls.dispatches - before

    return count


@pytest.mark.parametrize(("size", "expected"), [(1, 0), (127, 0), (128, 1)])
def test_only_tensors_below_the_limit_are_handed_off(dispatches, size, expected):
    x = mg.tensor([1.0] * size)
    assert dispatches(x.neg) == expected
    assert (x.neg().device, x.neg().tolist()) == ("gl", [-1] * size)


def test_the_limit_holds_for_a_block_in_one_thread(dispatches):
    with mg.settings(cpu_handoff=0):
        assert dispatches(mg.tensor([1.0]).neg) == 1
    with mg.settings(cpu_handoff=1000):
        assert dispatches(mg.tensor([1.0] * 999).neg) == 0
        other = threading.Thread(target=mg.tensor([1.0] * 999).neg)
        assert dispatches(lambda: (other.start(), other.join())) == 1
    assert dispatches(mg.tensor([1.0] * 999).neg) == 1


def test_one_input_on_the_gpu_keeps_the_op_there(dispatches, gl_calls):
    computed = mg.tensor([1.0, 2.0]).exp()
    assert dispatches(lambda: computed + mg.tensor([1.0, 2.0])) == 1
    assert gl_calls.downloads == 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: mg.tensor([1.0, 2.0], device="gl"),
        lambda: mg.tensor(1.0, device="gl"),
        lambda: mg.zeros(2, device="gl"),
        lambda: mg.ones((), device=mg.device("gl")),
        lambda: mg.arange(3, device="gl"),
        lambda: mg.tensor([1.0]).to("gl"),
        lambda: mg.tensor([1.0, 2.0], device="gl")[1:],
        lambda: mg.tensor([1.0, 2.0], device="gl").copy_(mg.tensor([3.0, 4.0])),
        lambda: mg.tensor([1.0, 2.0], device="gl").zero_(),
    ],
)
def test_a_tensor_put_on_gl_is_never_handed_off(dispatches, make):
    assert dispatches(make().neg) == 1


def test_matmul_and_gradient_kernels_are_never_handed_off(dispatches):
    assert dispatches(lambda: mg.ones(2, 2) @ mg.ones(2, 2)) == 1
    assert dispatches(lambda: mg.elu_grad(mg.ones(2), mg.ones(2))) == 1
    y = mg.tensor([-1.0, 2.0], requires_grad=True).abs()
    assert dispatches(lambda: y.backward(mg.ones(2))) == 1


def test_writes_are_seen_on_both_sides_of_the_handoff():
    x = mg.zeros(3)
    x[0] = 1
    assert x.exp().log().round().tolist() == [1, 0, 0]
    x[1] = 2
    assert (x.tolist(), (-x).tolist(), x.relu().tolist()) == ([1, 2, 0], [-1, -2, 0], [1, 2, 0])
    large = mg.tensor([0.0] * 200)
    large.exp()
    large[:2] = mg.tensor([5.0, 6.0])
    assert large[:3].tolist() == (large + 0)[:3].tolist() == [5, 6, 0]


@pytest.mark.parametrize("bad", [{"cpu_handoff": -1}, {"cpu_handoff": 1.5}, {"pack": "yes"}, {"tuning": "fast"}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(ValueError, match=f"settings: {next(iter(bad))}"):
        mg.settings(**bad)
