"""Tensors work from any thread; fork is refused and spawn works; Ctrl-C and exit are harmless."""

import gc
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad.gl.drivers.opengl import native

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def on_another_thread(function):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


def test_threads_compute_at_once(frequent_switches):
    shared = np.random.default_rng(0).normal(size=(20, 20)).astype(np.float32)
    weight = mg.tensor(shared)

    def work(n):
        x = mg.full((n % 7 + 1, 20), float(n), requires_grad=True)
        (mg.leaky_relu(-x, negative_slope=n) @ weight).sum().backward()
        assert_allclose(x.grad.numpy(), np.tile(-n * shared.sum(1), (len(x), 1)), rtol=1e-4)
        return n

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(work, range(200))) == list(range(200))


def test_threads_accumulate_into_one_gradient(frequent_switches):
    weight = mg.ones(5, requires_grad=True)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: (weight * n).sum().backward(), range(100)))
    assert weight.grad.tolist() == [4950] * 5


def test_grad_mode_is_per_thread():
    x = mg.ones(3, requires_grad=True)
    with mg.no_grad():
        assert on_another_thread(lambda: (x * 2).requires_grad)
        assert not (x * 2).requires_grad


def test_no_context_is_left_current():
    before = native.current()
    mg.ones(3).exp().numpy()
    assert native.current() == before


@pytest.mark.shaders
def test_collection_on_another_thread_leaks_nothing():
    gc.collect()
    before = mg.gl.memory_allocated()
    plain, cycle = [mg.rand(1000) for _ in range(20)], [mg.rand(1000)]
    cycle.append(cycle)
    assert mg.gl.memory_allocated() >= before + 21 * 4000
    del cycle
    on_another_thread(lambda: (plain.clear(), gc.collect()))
    assert mg.gl.memory_allocated() == before


def test_a_bad_index_is_reported_to_the_worker_that_used_it():
    x = mg.arange(5.0).to("gl")
    with ThreadPoolExecutor(1) as culprit, ThreadPoolExecutor(1) as bystander:
        spoilt = culprit.submit(lambda: x[mg.tensor([4]) + 1]).result()
        assert bystander.submit(lambda: x[mg.tensor([3]) + 1].item()).result() == 4
        with pytest.raises(IndexError, match="5 is out of range"):
            culprit.submit(spoilt.item).result()

        spoilt = culprit.submit(lambda: x[mg.tensor([4]) + 2]).result()
        assert threading.current_thread() is threading.main_thread()
        with pytest.raises(IndexError, match="6 is out of range"):
            spoilt.item()


def test_the_first_thread_may_end_and_several_may_race_to_start(run_python):
    run_python("""
        from concurrent.futures import ThreadPoolExecutor
        import minigrad as mg

        with ThreadPoolExecutor(4) as threads:
            tensors = list(threads.map(lambda n: mg.ones(300) * n, range(4)))
        assert sum(tensors).sum().item() == 1800
    """)


@pytest.mark.shaders
@needs_fork
@pytest.mark.parametrize(
    "parent",
    [
        "x = mg.rand(300); x.sum().item()",
        pytest.param(
            "import moderngl; moderngl.create_context(standalone=True, backend='egl', libegl='libEGL.so.1')",
            marks=pytest.mark.opengl,
        ),
    ],
    ids=["minigrad's context", "another context"],
)
def test_a_forked_child_is_told_to_spawn(run_python, parent):
    source = f"""
        import os, sys, signal, pytest, minigrad as mg
        {parent}
        if os.fork() == 0:
            signal.alarm(20)  # A hang must not leave an orphan.
            with pytest.raises(RuntimeError, match="spawn"):
                mg.rand(300).sum().item()
            assert not mg.gl.is_available()
            assert mg.ones(300, device="cpu").sum().item() == 300
            # lavapipe's own clean-up crashes in a child. multiprocessing skips it in the same way.
            (os._exit if os.environ.get("MINIGRAD_DRIVER") == "webgpu" else sys.exit)(7)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
        assert mg.ones(300).sum().item() == 300
    """
    run_python(source)


@pytest.mark.shaders
@needs_fork
def test_spawn_works_and_so_does_a_fork_before_first_use(run_python):
    run_python("""
        import multiprocessing
        import minigrad as mg

        def double(x):
            return mg.as_tensor(x) * 2

        if __name__ == "__main__":
            for method in "fork", "spawn":
                with multiprocessing.get_context(method).Pool(1) as pool:
                    result = pool.apply(double, [[1.0, 2.0] if method == "fork" else result])
                assert result.device == "gl"
            assert result.tolist() == [4, 8]
    """)


@pytest.mark.skipif(sys.platform == "win32", reason="needs setitimer")
def test_ctrl_c_at_any_moment(run_python):
    done = run_python("""
        import random, signal
        from concurrent.futures import ThreadPoolExecutor
        import minigrad as mg

        def step():
            weight = mg.ones(8, 8, requires_grad=True)
            (mg.elu(mg.ones(4, 8) @ weight) * 3).sum().backward()
            with mg.no_grad():
                weight -= weight.grad
            return weight.sum().item()

        expected = step()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
        random.seed(0)
        with ThreadPoolExecutor(1) as other:
            for _ in range(400):
                try:
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-3))
                    for _ in range(1000):
                        step()
                    raise SystemExit("an interrupt was swallowed")
                except KeyboardInterrupt:
                    mg.set_grad_enabled(True)  # As with any `with` block, Ctrl-C can land inside its __exit__.
                assert other.submit(step).result() == expected
                assert step() == expected
    """)
    assert not done.stderr


def test_exit_is_clean(run_python):
    done = run_python("""
        import atexit, threading
        atexit.register(lambda: print((kept * 2).sum().item()))
        import minigrad as mg

        def forever():
            while True:
                (mg.rand(50, 50) @ mg.rand(50, 50)).sum().item()
                started.set()

        kept, started = mg.ones(300, requires_grad=True) * 1, threading.Event()
        cycle = [kept.exp()]
        cycle.append(cycle)
        threading.Thread(target=forever, daemon=True).start()
        started.wait()
    """)
    assert (done.stdout, done.stderr) == ("600.0\n", "")
