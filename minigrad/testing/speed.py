"""A short benchmark that any user can run: the same work on `gl` and on `cpu`, by turns."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator

import numpy as np

from minigrad import nn, optim
from minigrad.compiler.compiled import compile
from minigrad.core.layout import Shape
from minigrad.core.state import Override
from minigrad.gl.drivers.current import synchronize
from minigrad.ops.creation import tensor
from minigrad.tensor import Tensor

ROUNDS = 5
WRONG = "FAIL: gl and cpu give different results"

Work = Callable[[], Tensor]


def _normal(shape: Shape, seed: int = 0) -> Tensor:
    return tensor(np.random.default_rng(seed).normal(size=shape).astype(np.float32))


def _applying(function: Callable[[Tensor], Tensor], shape: Shape) -> Work:
    x = _normal(shape)
    return lambda: function(x)


def _training(model: nn.Module, shape: Shape, is_compiled: bool) -> Work:
    for seed, parameter in enumerate(model.parameters()):
        parameter.data = _normal(parameter.shape, seed + 1) / 20
    optimizer = optim.Adam(model.parameters())
    x, labels = _normal(shape), tensor(np.arange(shape[0]) % 10)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    return compile(step) if is_compiled else step


def _mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10))


def _cnn() -> nn.Module:
    first = nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(32 * 7 * 7, 10))


WORKLOADS: dict[str, Callable[[], Work]] = {
    "exp of 1,000": lambda: _applying(Tensor.exp, (1000,)),
    "softmax of 4096 x 1024": lambda: _applying(lambda x: x.softmax(1), (4096, 1024)),
    "matmul of 1024 x 1024": lambda: _applying(lambda x: x @ x, (1024, 1024)),
    "MLP step, batch 128": lambda: _training(_mlp(), (128, 784), is_compiled=False),
    "MLP step, compiled": lambda: _training(_mlp(), (128, 784), is_compiled=True),
    "CNN step, batch 32, compiled": lambda: _training(_cnn(), (32, 1, 28, 28), is_compiled=True),
}


def table(seconds: float) -> Iterator[str]:
    """Lines with the median time of each workload. One whose result differs between the devices is not timed."""
    yield f"{'':30}{'gl, ms':>10}{'cpu, ms':>10}{'cpu / gl':>10}"
    for name, build in WORKLOADS.items():
        works = {device: Override(device=device)(build)() for device in ("gl", "cpu")}
        if _agree(works):
            on_gl, on_cpu = _medians(works, seconds / len(WORKLOADS))
            yield f"{name:30}{1000 * on_gl:10.3f}{1000 * on_cpu:10.3f}{on_cpu / on_gl:10.2f}"
        else:
            yield f"{name:30}{WRONG}"


def _agree(works: dict[str, Work]) -> bool:
    """Whether the third calls give the same. By then everything has been compiled."""
    results = []
    for device, work in works.items():
        with Override(device=device):
            results.append([work().detach().numpy() for _ in range(3)][-1])
    on_gl, on_cpu = results
    return np.allclose(on_gl, on_cpu, rtol=1e-3, atol=1e-4 * np.abs(on_cpu).max())


def _medians(works: dict[str, Work], seconds: float) -> list[float]:
    times: dict[str, list[float]] = {device: [] for device in works}
    for _ in range(ROUNDS):
        for device, work in works.items():
            with Override(device=device):
                times[device].append(_time_of_a_call(work, seconds / ROUNDS / len(works)))
    return [statistics.median(rounds) for rounds in times.values()]


def _time_of_a_call(work: Work, seconds: float) -> float:
    """Calls come in growing bursts. So a fast GPU is kept busy, and a slow one is not left with minutes of work."""
    start, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - start < seconds:
        burst = calls // 4 + 1
        for _ in range(burst):
            work()
        synchronize()
        calls += burst
    return (time.perf_counter() - start) / calls
