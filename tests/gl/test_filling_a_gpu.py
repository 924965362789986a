"""What makes the hardware tuning fast on a GPU, and can be counted on any driver."""

import signal

import moderngl
import numpy as np
import pytest
from calls import submit
from drivers import DRIVER

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import __main__ as command
from minigrad.core.layout import ceil_div
from minigrad.gl import executable
from minigrad.gl.drivers import pool
from minigrad.gl.drivers.current import driver
from minigrad.ops.linalg import matmul_kernel, tiling
from minigrad.testing import trials

pytestmark = pytest.mark.shaders


@pytest.fixture(autouse=True)
def _hardware_tuning():
    with mg.settings(tuning="hardware"):
        yield
        submit()


@pytest.fixture
def launches(monkeypatch, fresh_plans):
    """The invocations and the workgroups of each launch that is prepared."""
    sizes, prepare = [], executable.Step.__init__

    def noting(step, name, launch, *arguments):
        sizes.append((launch.threads, ceil_div(launch.threads, executable.program_of(launch).group_size)))
        prepare(step, name, launch, *arguments)

    monkeypatch.setattr(executable.Step, "__init__", noting)
    return sizes


@pytest.mark.parametrize(
    ("function", "shapes", "invocations", "workgroups"),
    [
        (F.linear, [(128, 784), (128, 784)], 4096, 32),
        (F.linear, [(32, 784), (256, 784)], 4096, 32),
        (F.linear, [(64, 784), (10, 784)], 1024, 16),
        (F.linear, [(1, 784), (256, 784)], 1024, 16),
        (lambda x: x.sum(0), [(128, 128)], 1024, 4),
        (lambda x: x.sum(), [(2**16,)], 4096, 16),
        (lambda x: x.argmax(1), [(128, 1000)], 4096, 32),
        (lambda x: x.softmax(1), [(128, 100)], 2048, 32),
        (lambda x, w: F.conv2d(x, w, padding=1), [(32, 16, 14, 14), (32, 16, 3, 3)], 4096, 32),
    ],
)
def test_a_small_layer_is_shared_out_widely(launches, function, shapes, invocations, workgroups):
    arrays = [np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32) for shape in shapes]
    got = function(*map(mg.tensor, arrays)).numpy()
    expected = function(*[mg.tensor(x, device="cpu") for x in arrays]).numpy()
    np.testing.assert_allclose(got, expected, rtol=1e-5)
    assert max(launches) >= (invocations, 0)
    assert max(launches)[1] >= workgroups


@pytest.mark.slow
def test_the_check_tries_every_tiling_in_every_layout(monkeypatch, fresh_plans):
    seen, operand_macros = [], matmul_kernel._operand_macros

    def noting(name, x, chosen):
        seen.append((chosen, matmul_kernel._load_order(x)))
        return operand_macros(name, x, chosen)

    monkeypatch.setattr(matmul_kernel, "_operand_macros", noting)
    trials.run_trials("matmul", "hardware")
    on_a_gpu = {value for value in vars(tiling).values() if isinstance(value, tiling.Tiling)} - {tiling.IN_SOFTWARE}
    assert len(set(zip(seen[::2], seen[1::2], strict=True))) == 9 * len(on_a_gpu)


def test_the_check_finds_a_fault_in_a_later_pass_of_a_loop(monkeypatch, fresh_plans, capsys):
    source = tiling.Tiling.source
    monkeypatch.setattr(tiling.Tiling, "source", lambda self: source(self).replace("k += 16", "k += 32"))
    with mg.settings(tuning="auto"):
        assert command.check(["linear"]) == 1
    assert "FAIL  linear: AssertionError: linear (70x150x10, hardware tuning)" in capsys.readouterr().out


@pytest.fixture
def submissions(monkeypatch):
    """A list that grows with each submission. On OpenGL, that is each time the context is given up."""
    made = []
    submit()
    owner, name = (driver(), "_unbind") if DRIVER == "opengl" else (driver().device.queue, "submit")
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: made.append(name) or original(*args))
    return made


def test_twenty_eager_ops_and_a_read_are_one_submission(submissions):
    def twenty_ops():
        x = mg.tensor(np.zeros(300, np.float32))
        for _ in range(20):
            x = x + 1
        return x.numpy()

    twenty_ops()
    submissions.clear()
    assert twenty_ops().tolist() == [20] * 300
    assert len(submissions) == 1


def test_waiting_launches_keep_their_order_with_uploads():
    """Each buffer goes back to the pool, and is uploaded into, while a launch that reads it still waits."""
    for size in 300, 30_000:
        results = [mg.tensor(np.full(size, n, np.float32)) * 2 for n in range(40)]
        assert [result[-1].item() for result in results] == list(range(0, 80, 2))


def test_freeing_a_buffer_waits_for_the_launches_that_use_it():
    result = mg.tensor(np.ones(300, np.float32)).exp().log() + 1
    mg.gl.empty_cache()
    assert result.tolist() == pytest.approx([2] * 300)


def test_a_failed_submission_spoils_only_its_own_results(monkeypatch):
    x = mg.ones(300) * 2
    submit()
    y = x + 1
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(driver().batch, "_carry_out", lambda tasks: np.empty(2**60, np.uint8))
        y.numpy()
    for use in y.numpy, y.exp:
        with pytest.raises(RuntimeError, match="never computed"):
            use()
    assert (x + 1).tolist() == [3] * 300


def test_ctrl_c_during_a_submission_loses_no_launch(monkeypatch):
    carry_out = driver().batch._carry_out
    y = mg.ones(300) * 2 + 1
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            driver().batch, "_carry_out", lambda tasks: signal.raise_signal(signal.SIGINT) or carry_out(tasks)
        )
        y.numpy()
    assert y.tolist() == [3] * 300


@pytest.fixture
def allocations(monkeypatch):
    made, new_buffer = [], driver().new_buffer
    mg.gl.empty_cache()
    monkeypatch.setattr(pool, "MAX_CACHED_BYTES", 2**16)
    monkeypatch.setattr(driver(), "new_buffer", lambda capacity: made.append(capacity) or new_buffer(capacity))
    return made


def test_steady_training_allocates_nothing_however_small_the_cap(allocations):
    nn = mg.nn
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8 * 15 * 15, 10))
    optimizer, x = mg.optim.Adam(model.parameters()), mg.randn(16, 3, 32, 32)
    for step in range(8):
        if step == 4:
            assert mg.gl.memory_cached() > 10 * pool.MAX_CACHED_BYTES
            allocations.clear()
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
    assert allocations == []


def test_a_loop_over_many_sizes_settles(allocations):
    for _ in range(6):
        allocations.clear()
        for size in range(10_000, 200_000, 10_000):
            mg.rand(size)
    assert allocations == []


@pytest.mark.opengl
def test_only_the_staging_buffer_is_ever_read(monkeypatch):
    read, read_into = set(), moderngl.Buffer.read_into
    monkeypatch.setattr(moderngl.Buffer, "read_into", lambda self, *args: read.add(self) or read_into(self, *args))
    large = np.arange(3 * 2**20 + 5, dtype=np.float32)
    assert np.array_equal((mg.tensor(large) + 1)[3:].numpy(), large[3:] + 1)
    assert read == {driver().staging}
