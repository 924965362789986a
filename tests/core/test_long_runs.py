"""Long runs neither grow nor slow down, and repeat exactly."""

import gc
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def trainer():
    model = nn.Sequential(nn.Linear(6, 16), nn.ELU(), nn.Dropout(0.1), nn.Linear(16, 3))
    optimizer = optim.Adam(model.parameters())

    def step(batch):
        x = mg.randn(batch, 6)
        loss = nn.functional.cross_entropy(model(x), x[:, :3].argmax(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def check_a_long_run(compile_shader, steps):
    def gl_bytes():
        return mg.gl.memory_allocated() + mg.gl.memory_cached()

    gc.disable()
    step, rng = trainer(), np.random.default_rng(0)
    step(32)
    step(32)  # Now with the optimizer's state.
    compilations = compile_shader.call_count
    for batch in range(1, 65):  # Fills the pool and the cache of plans.
        step(batch)
    gc.collect()  # Also empties Python's lists of spare objects, which would count as allocated.
    allocated, held, objects = mg.gl.memory_allocated(), gl_bytes(), sys.getallocatedblocks()
    resident = resident_bytes() if sys.platform == "linux" else 0

    for _ in range(steps):
        assert np.isfinite(step(int(rng.integers(1, 65))))
    step(64)
    assert compile_shader.call_count == compilations > 0
    assert (mg.gl.memory_allocated(), gl_bytes()) == (allocated, held)
    assert gc.collect() == 0
    assert sys.getallocatedblocks() < objects + 300  # Less than one for each step.
    assert not resident or resident_bytes() < resident + 4 * 2**20


@pytest.mark.opengl  # WebGPU's cache of bind groups is bounded, but takes thousands of steps to fill.
@pytest.mark.parametrize("steps", [400, pytest.param(10_000, marks=pytest.mark.slow)])
def test_memory_stays_flat_and_nothing_is_compiled(run_python, steps):
    """In a process of its own: in the heap that other tests leave, the resident size moves by megabytes."""
    script = f"""
        from unittest import mock
        from calls import entry_points
        from test_long_runs import check_a_long_run

        owner, method = entry_points()["compilations"]
        with mock.patch.object(owner, method, autospec=True, side_effect=getattr(owner, method)) as spy:
            check_a_long_run(spy, {steps})
    """
    folders = os.pathsep.join(map(str, Path(__file__).parents[:2]))
    run_python(script, timeout=600, PYTHONPATH=folders, MINIGRAD_TUNING="software")  # A GPU's tiles suit the batch.


@pytest.mark.parametrize(
    ("device", "depth"), [("cpu", 100_000), ("gl", 10_000), pytest.param("gl", 100_000, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("backward", [True, False], ids=["backward", "dropped"])
def test_a_deep_tape(no_collector, device, depth, backward):
    x, minus_one = mg.ones(2, device=device, requires_grad=True), mg.full((2,), -1.0, device=device)
    (x * minus_one).sum().item()
    objects, allocated = sys.getallocatedblocks(), mg.gl.memory_allocated()
    y = x
    for _ in range(depth + 1):
        y = y * minus_one
    if backward:
        y.sum().backward()
        assert x.grad.tolist() == [-1, -1]
    x.grad = y = None
    assert mg.gl.memory_allocated() == allocated
    assert sys.getallocatedblocks() < objects + depth // 2


def test_backward_does_linear_work():
    def calls(depth):
        y = mg.ones(2, device="cpu", requires_grad=True)
        for _ in range(depth):
            y = y + y * 0.001  # Each node is reached twice.
        count = 0

        def tick(*_):
            nonlocal count
            count += 1

        sys.setprofile(tick)
        try:
            y.sum().backward()
        finally:
            sys.setprofile(None)
        return count

    assert calls(2000) < 10.5 * calls(200)


def test_the_same_seed_gives_the_same_bits(run_python):
    source = """
        import hashlib, os, minigrad as mg
        from minigrad import nn, optim

        mg.manual_seed(int(os.environ["SEED"]))
        model = nn.Sequential(nn.Embedding(10, 8), nn.Dropout(0.2), nn.Linear(8, 40), nn.Tanh(), nn.Linear(40, 10))
        optimizer = optim.Adam(model.parameters())
        for _ in range(10):
            tokens = mg.randint(10, (700,))
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(tokens), tokens).backward()
            optimizer.step()
        print(hashlib.sha256(b"".join(p.detach().numpy().tobytes() for p in model.parameters())).hexdigest())
    """
    first, again, other = (
        run_python(source, SEED=str(seed), LP_NUM_THREADS=str(threads)).stdout
        for seed, threads in [(3, 1), (3, 4), (4, 4)]
    )
    assert first == again != other
