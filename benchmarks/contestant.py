"""Time one contestant, in a process of its own, and print JSON: contestant.py NAME WORKLOAD ..."""

import time

START = time.perf_counter()

import json  # noqa: E402
import statistics  # noqa: E402
import sys  # noqa: E402

import numpy as np  # noqa: E402
from workloads import GPU_WORKLOADS, MLPS, WORKLOADS, mlp_data  # noqa: E402

ALL = WORKLOADS | GPU_WORKLOADS


def minigrad(device, compiled=False, replay=False):
    import minigrad as mg

    mg.set_default_device(device)
    wrap = mg.compile(replay=replay) if compiled else lambda function: function
    return lambda name: ALL[name](mg, wrap), mg.gl.synchronize if device == "gl" else lambda: None


def pytorch(device):
    import torch

    torch.set_default_device(device)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    return lambda name: ALL[name](torch, lambda function: function), getattr(torch, device).synchronize


def hips():
    import autograd.numpy as anp
    from autograd import value_and_grad

    def build(name):
        x, labels, parameters = mlp_data(name)
        moments, steps = [[np.zeros_like(p), np.zeros_like(p)] for p in parameters], [0]

        @value_and_grad
        def loss(parameters):
            h = x
            for layer, (weight, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
                h = anp.dot(anp.where(h > 0, h, anp.expm1(h)) if layer else h, weight.T) + bias
            h = h - anp.max(h, axis=1, keepdims=True)
            return anp.mean(anp.log(anp.sum(anp.exp(h), axis=1)) - h[np.arange(len(labels)), labels])

        def step():
            value, grads = loss(parameters)
            steps[0] += 1
            for p, grad, moment in zip(parameters, grads, moments, strict=True):
                m, v = moment[:] = 0.9 * moment[0] + 0.1 * grad, 0.999 * moment[1] + 0.001 * grad * grad
                p -= 1e-3 * (m / (1 - 0.9 ** steps[0])) / (np.sqrt(v / (1 - 0.999 ** steps[0])) + 1e-8)
            return float(value)

        return step

    return lambda name: build(name) if name in MLPS else None, lambda: None


def tinygrad():
    from tinygrad import Context, Tensor, TinyJit, nn

    def build(name):
        x, labels, arrays = mlp_data(name)
        x, labels, parameters = Tensor(x), Tensor(labels.astype(np.int32)), [Tensor(array) for array in arrays]
        optimizer = nn.optim.Adam(parameters, lr=1e-3)

        @TinyJit
        @Context(TRAINING=1)
        def step(h, labels):
            optimizer.zero_grad()
            for layer, (weight, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
                h = (h.elu() if layer else h).linear(weight.T, bias)
            loss = h.sparse_categorical_crossentropy(labels).backward()
            return loss.realize(*optimizer.schedule_step())

        return lambda: step(x, labels).item()

    return lambda name: build(name) if name in ("toy", "mlp") else None, lambda: None


CONTESTANTS = {
    "gl": lambda: minigrad("gl"),
    "gl compiled": lambda: minigrad("gl", compiled=True),
    "gl replayed": lambda: minigrad("gl", compiled=True, replay=True),
    "cpu": lambda: minigrad("cpu"),
    "tinygrad": tinygrad,
    "HIPS autograd": hips,
    "PyTorch CPU": lambda: pytorch("cpu"),
    "PyTorch GPU": lambda: pytorch("cuda"),
}


def summary(result):
    """One number that depends on every element and on its place."""
    if isinstance(result, tuple):
        return float(np.prod([summary(part) for part in result]))
    flat = np.ravel(result.cpu().numpy() if hasattr(result, "cpu") else result).astype(np.float64)
    return float(np.mean(np.abs(flat) * (1 + np.arange(flat.size) % 7)))


def measure(work, drain):
    results = [work()]
    drain()
    first = time.perf_counter() - START
    results += [work() for _ in range(3)]
    drain()
    times, deadline = [], time.perf_counter() + 0.5
    while len(times) < 7 or time.perf_counter() < deadline:
        start = time.perf_counter()
        work()
        drain()
        times.append(time.perf_counter() - start)
    return {"ms": 1000 * statistics.median(times), "first ms": 1000 * first, "results": list(map(summary, results))}


if __name__ == "__main__":
    build, drain = CONTESTANTS[sys.argv[1]]()
    print(json.dumps({name: measure(work, drain) for name in sys.argv[2:] if (work := build(name))}))
