"""Print minigrad's times beside those of each installed peer, and the ratios between them, as Markdown."""

import argparse
import gc
import json
import os
import shutil
import statistics
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import moderngl
import numpy as np
from workloads import GPU_WORKLOADS, WORKLOADS, mlp_data, normal

import minigrad as mg

HERE = Path(__file__).parent
TFJS, TORCH, FIRST = "TensorFlow.js", "PyTorch CPU", "first mlp step"
WARM = {"MINIGRAD_CPU_HANDOFF": "0", "DEV": "CPU"}  # DEV and CACHELEVEL are tinygrad's.
COLD = WARM | {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0", "CACHELEVEL": "0"}

# The time of the first (contestant, workload) over that of the second, and the goal for it.
GOALS = [
    ((TFJS, "matmul 512"), ("gl", "matmul 512"), ">=", 2),
    ((TFJS, "mlp"), ("gl", "mlp"), ">=", 2.5),
    ((TFJS, "toy"), ("gl", "toy"), ">=", 7),
    (("HIPS autograd", "mlp"), ("cpu", "mlp"), ">=", 1),
    (("HIPS autograd", "toy"), ("cpu", "toy"), ">=", 1),
    ((TFJS, "mlp"), ("gl compiled", "mlp"), ">=", 3.5),
    ((TFJS, "mlp"), ("gl replayed", "mlp"), ">=", 5),
    (("tinygrad", "mlp"), ("gl replayed", "mlp"), ">=", 3.5),
    ((TFJS, "toy"), ("gl compiled", "toy"), ">=", 10),
    ((TFJS, "toy"), ("gl replayed", "toy"), ">=", 20),
    ((TFJS, FIRST), ("gl compiled", FIRST), ">=", 1),
    (("tinygrad", FIRST), ("gl compiled", FIRST), ">=", 1),
    (("gl compiled", "cnn"), (TORCH, "cnn"), "<=", 2.5),
    (("gl compiled", "transformer"), (TORCH, "transformer"), "<=", 3.5),
    (("cpu", "cnn"), (TORCH, "cnn"), "<=", 2),
    (("cpu", "transformer"), (TORCH, "transformer"), "<=", 3),
    *[((device, "stack of slices"), (TORCH, "stack of slices"), "<=", 6) for device in ("gl", "cpu")],
    (("gl", "softmax"), ("gl", "copy"), "<=", 2),
    (("gl", "scatter-add"), ("cpu", "scatter-add"), "<=", 8),
    (("gl compiled", "ten ops"), ("gl compiled", "one op"), "<=", 2),
    (("gl compiled", "mlp x10"), ("gl compiled", "mlp"), "<=", 11),
    *[(("gl", name), ("gl", f"{name} kernel"), ">=", 2.5) for name in ("mish", "oklab", "rms_norm")],
    (("PyTorch GPU", "matmul 4096"), ("gl", "matmul 4096"), ">=", 0.6),
    (("PyTorch GPU", "copy 32M"), ("gl", "one op 32M"), ">=", 0.85),
    (("PyTorch GPU", "mlp"), ("gl replayed", "mlp"), ">=", 1),
    (("PyTorch GPU", "toy"), ("gl replayed", "toy"), ">=", 1),
]
MOST_DISPATCHES = {"toy": 12, "cnn": 24, "transformer": 80}  # In a compiled step.


def installed_peers(node_folder):
    found = {
        TFJS: shutil.which("chromium") and (node_folder / "node_modules/@tensorflow/tfjs").exists(),
        "tinygrad": find_spec("tinygrad") and shutil.which("clang"),
        "HIPS autograd": find_spec("autograd"),
        TORCH: find_spec("torch"),
        "PyTorch GPU": find_spec("torch") and __import__("torch").cuda.is_available(),
    }
    print("Not found:", ", ".join(name for name, present in found.items() if not present) or "nothing", end="\n\n")
    return [name for name, present in found.items() if present]


def tfjs_input(names):
    def packed(array):
        return {"shape": array.shape, "values": array.ravel().tolist()}

    workloads = {}
    for name in names:
        if name in ("toy", "mlp"):
            x, labels, parameters = mlp_data(name)
            workloads[name] = {
                "x": packed(x),
                "labels": labels.tolist(),
                "parameters": [packed(p.T) for p in parameters],
            }
        elif name == "matmul 512":
            workloads[name] = {"operands": [packed(normal(seed, 512, 512)) for seed in range(2)]}
    return json.dumps(workloads)


def measure(contestant, names, variables, node_folder):
    # Those two variables pin OpenBLAS to a slow kernel.
    env = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")} | variables
    if contestant == TFJS:
        command, options = ["node", HERE / "tfjs.js"], {"input": tfjs_input(names), "cwd": node_folder}
    else:
        command, options = [sys.executable, HERE / "contestant.py", contestant, *names], {}
    return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True, **options).stdout)


def dispatches(work):
    work(), work()
    with mock.patch.object(moderngl.ComputeShader, "run", autospec=True, side_effect=moderngl.ComputeShader.run) as run:
        work()
    return run.call_count


def growth(step):
    """The GL bytes and Python objects that 10,000 steps add, after 1,000 to settle."""
    sizes = []
    for count in 1000, 10_000:
        for _ in range(count):
            step()
        gc.collect()
        sizes.append([mg.gl.memory_allocated() + mg.gl.memory_cached(), sys.getallocatedblocks()])
    return np.diff(sizes, axis=0)[0]


@mg.settings(cpu_handoff=0)
def print_counts():
    """What needs no peer: the dispatches in each step, and memory over a long run."""
    modes = {"gl": lambda function: function, "gl compiled": mg.compile, "gl replayed": mg.compile(replay=True)}
    print(f"\n| Dispatches | {' | '.join(modes)} | Goal, compiled |\n|---|{'--:|' * len(modes)}--:|")
    for name in "toy", "mlp", "cnn", "transformer", "ten ops":
        counts = [str(dispatches(WORKLOADS[name](mg, wrap))) for wrap in modes.values()]
        print(f"| {name} | {' | '.join(counts)} | {MOST_DISPATCHES.get(name, '')} |")
    print()
    for mode in "gl compiled", "gl replayed":
        gl_bytes, objects = growth(WORKLOADS["toy"](mg, modes[mode]))
        print(f"- Growth over 10,000 toy steps, {mode}: {gl_bytes} GL bytes, {objects} Python objects")


def print_times(samples, contestants, names):
    print(f"| ms | {' | '.join(contestants)} |\n|---|{'--:|' * len(contestants)}")
    for name in names:
        medians = [statistics.median(samples[c, name]) if (c, name) in samples else None for c in contestants]
        cells = ["" if ms is None else f"{ms:.2f}" if ms < 10 else f"{ms:.0f}" for ms in medians]
        print(f"| {name} | {' | '.join(cells)} |")


def print_ratios(samples):
    """The machine's speed drifts, so each ratio is taken within a round."""
    print("\n| Time of | over that of | Median ratio | Range | Goal | Met |\n|---|---|--:|--:|---|---|")
    for top, bottom, sense, goal in GOALS:
        if top in samples and bottom in samples:
            ratios = np.divide(samples[top], samples[bottom])
            ratio = np.median(ratios)
            is_met = ratio >= goal if sense == ">=" else ratio <= goal
            cells = [", ".join(top), ", ".join(bottom), f"{ratio:.2f}", f"{ratios.min():.1f} to {ratios.max():.1f}"]
            print(f"| {' | '.join(cells)} | {sense} {goal} | {'yes' if is_met else 'no'} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"some of {list(WORKLOADS)}")
    parser.add_argument("--rounds", type=int, default=5, help="the contestants take turns this often")
    parser.add_argument("--only", nargs="+", help="these contestants")
    parser.add_argument("--node-folder", type=Path, default=Path.cwd(), help="where TensorFlow.js is installed")
    args = parser.parse_args()

    print(f"{mg.gl.info()['renderer']}, {mg.gl.info()['version']}, {os.cpu_count()} cores")
    contestants = args.only or ["gl", "gl compiled", "gl replayed", "cpu", *installed_peers(args.node_folder)]
    names = args.workloads or [*WORKLOADS, *(GPU_WORKLOADS if "PyTorch GPU" in contestants else ())]
    samples, expected = {}, {}
    for _ in range(args.rounds):
        for contestant in contestants:
            for name, found in measure(contestant, names, WARM, args.node_folder).items():
                reference = expected.setdefault(name.removesuffix(" kernel"), found["results"])
                np.testing.assert_allclose(found["results"], reference, 2e-3, err_msg=f"{contestant}: {name}")
                if mg.gl.info()["renderer"].split()[0] not in found.get("renderer", mg.gl.info()["renderer"]):
                    sys.exit(f"{contestant} runs on another driver: {found['renderer']}")
                samples.setdefault((contestant, name), []).append(found["ms"])
            if "mlp" in names:
                first = measure(contestant, ["mlp"], COLD, args.node_folder)["mlp"]["first ms"]
                samples.setdefault((contestant, FIRST), []).append(first)

    print_times(samples, contestants, [*names, FIRST] if "mlp" in names else names)
    print_ratios(samples)
    if not args.workloads:
        print_counts()


if __name__ == "__main__":
    main()
