"""Print how time and memory grow when a job gets ten times as large, as Markdown. Neither should pass about twelve."""

import argparse
import gc
import statistics
import time
import tracemalloc
from unittest import mock

import minigrad as mg
import minigrad.nn.functional as F
from minigrad.gl.drivers.pool import pool

GOAL = 12


def leaf(*shape):
    return mg.randn(*shape, requires_grad=True)


def trained(function, *inputs):
    """Forward and backward."""
    return lambda: mg.autograd.grad(function(*inputs).square().sum(), inputs)


def rnn(x, weight):
    h, outs = mg.zeros(x.shape[1:]), []
    for row in x.unbind():
        h = (row + h @ weight / 16).tanh()
        outs.append(h)
    return mg.stack(outs).transpose(0, 1) * 2


def fan_out(pieces):
    return sum(piece.sin() for piece in pieces)


def multinomial(n):
    weights = mg.rand(5000 * n)
    return lambda: mg.multinomial(weights, 5000 * n, replacement=True)


def embedding(n):
    index = mg.randint(2000 * n, (4000 * n,))
    return trained(lambda table: F.embedding(index, table), leaf(2000 * n, 32))


def cross_entropy(n):
    labels = mg.randint(2000 * n, (128,))
    return trained(lambda x: F.cross_entropy(x, labels), leaf(128, 2000 * n))


def optimizer_step(n):
    parameters = [leaf(64) for _ in range(50 * n)]
    for parameter in parameters:
        parameter.grad = mg.randn(64)
    return mg.optim.Adam(parameters).step


# Each makes the work for a job of n times the least size.
JOBS = {
    "RNN, with stack and transpose": lambda n: trained(rnn, leaf(100 * n, 32, 128), leaf(128, 128)),
    "cat of many pieces": lambda n: trained(lambda *xs: mg.cat(xs, 1).T * 2, *[leaf(64, 64) for _ in range(50 * n)]),
    "unbind": lambda n: trained(lambda x: fan_out(x.unbind()), leaf(100 * n, 2048)),
    "split": lambda n: trained(lambda x: fan_out(x.split(32, 1)), leaf(64, 3200 * n)),
    "x[t] in a loop": lambda n: trained(lambda x: fan_out(x[t] for t in range(len(x))), leaf(100 * n, 2048)),
    "multinomial with replacement": multinomial,
    "conv1d, long kernel and stride": lambda n: trained(
        lambda x, weight: F.conv1d(x, weight, stride=80 * n), leaf(4, 2, 16_000 * n), leaf(8, 2, 160 * n)
    ),
    "max_pool1d, long window": lambda n: trained(lambda x: F.max_pool1d(x, 200 * n, 100 * n), leaf(4, 4, 10_000 * n)),
    "avg_pool1d, long window": lambda n: trained(lambda x: F.avg_pool1d(x, 200 * n, 100 * n), leaf(4, 4, 10_000 * n)),
    "uneven adaptive pooling": lambda n: trained(lambda x: F.adaptive_avg_pool1d(x, 300 * n), leaf(8, 16, 1001 * n)),
    "matrix times a batch of vectors": lambda n: trained(mg.matmul, leaf(256, 256), leaf(200 * n, 256, 1)),
    "cdist": lambda n: trained(mg.cdist, leaf(100 * n, 64), leaf(500, 64)),
    "embedding": embedding,
    "cross entropy, many classes": cross_entropy,
    "Adam, many parameters": optimizer_step,
}


def seconds(work):
    start = time.perf_counter()
    work()
    mg.gl.synchronize()
    return time.perf_counter() - start


def peak_bytes(work):
    """The most that a call adds: in Python and NumPy, and in GL buffers that are in use."""
    gc.collect()
    in_use, allocate = [mg.gl.memory_allocated()], pool.allocate

    def watched(nbytes):
        lease = allocate(nbytes)
        in_use.append(pool.total_bytes - pool.idle_bytes)
        return lease

    tracemalloc.start()
    with mock.patch.object(pool, "allocate", watched):
        work()
    _, on_host = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return on_host + max(in_use) - in_use[0]


def growth(job, rounds):
    """The ratios of time, one for each round, and the ratio of memory."""
    small, large = job(1), job(10)
    for work in small, large, small, large:
        seconds(work)
    return [seconds(large) / seconds(small) for _ in range(rounds)], peak_bytes(large) / peak_bytes(small)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=f"some of {list(JOBS)}")
    parser.add_argument("--rounds", type=int, default=7, help="the two sizes take turns this often")
    args = parser.parse_args()

    print("| Ten times the size | gl time | gl memory | cpu time | cpu memory | Met |\n|---|--:|--:|--:|--:|---|")
    for name in args.jobs:
        ratios = []
        for device in "gl", "cpu":
            with mg.settings(device=device, cpu_handoff=0):
                times, memory = growth(JOBS[name], args.rounds)
            ratios += statistics.median(times), memory
        cells = [f"{ratio:.1f}" for ratio in ratios]
        print(f"| {name} | {' | '.join(cells)} | {'yes' if max(ratios) <= GOAL else 'no'} |", flush=True)


if __name__ == "__main__":
    main()
