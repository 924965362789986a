"""Print minigrad's times beside those of each installed peer, and the ratios between them, as Markdown."""

import argparse
import gc
import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import moderngl
import numpy as np
from workloads import GPU_WORKLOADS, WORKLOADS, chain, mlp_data, normal

import minigrad as mg

HERE = Path(__file__).parent
TFJS, FIRST = "TensorFlow.js", "first mlp step"
WARM = {"MINIGRAD_CPU_HANDOFF": "0", "DEV": "CPU"}  # DEV and CACHELEVEL are tinygrad's.
COLD = WARM | {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0", "CACHELEVEL": "0"}

# The time of the first (contestant, workload) over that of the second, and the goal for it.
GOALS = [
    ((TFJS, "matmul 512"), ("gl", "matmul 512"), ">=", 2),
    ((TFJS, "mlp"), ("gl", "mlp"), ">=", 2.5),
    ((TFJS, "toy"), ("gl", "toy"), ">=", 5),
    (("HIPS autograd", "mlp"), ("cpu", "mlp"), ">=", 1),
    (("HIPS autograd", "toy"), ("cpu", "toy"), ">=", 1),
    ((TFJS, "mlp"), ("gl compiled", "mlp"), ">=", 3.5),
    (("tinygrad", "mlp"), ("gl compiled", "mlp"), ">=", 3.5),
    ((TFJS, "toy"), ("gl compiled", "toy"), ">=", 12),
    ((TFJS, FIRST), ("gl compiled", FIRST), ">=", 1),
    (("tinygrad", FIRST), ("gl compiled", FIRST), ">=", 1),
    (("gl compiled", "ten ops"), ("gl compiled", "one op"), "<=", 2),
    (("gl compiled", "mlp x10"), ("gl compiled", "mlp"), "<=", 11),
    (("PyTorch GPU", "matmul 4096"), ("gl", "matmul 4096"), ">=", 0.6),
    (("PyTorch GPU", "copy 32M"), ("gl", "one op 32M"), ">=", 0.85),
    (("PyTorch GPU", "mlp"), ("gl compiled", "mlp"), ">=", 1),
    (("PyTorch GPU", "toy"), ("gl compiled", "toy"), ">=", 1),
]


def installed_peers(node_folder):
    found = {
        TFJS: shutil.which("chromium") and (node_folder / "node_modules/@tensorflow/tfjs").exists(),
        "tinygrad": find_spec("tinygrad") and shutil.which("clang"),
        "HIPS autograd": find_spec("autograd"),
        "PyTorch CPU": find_spec("torch"),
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


def counts_and_memory():
    """What needs no peer: dispatches in each compiled function, and memory over a long run."""
    calls, run = [], moderngl.ComputeShader.run
    x, fused = mg.ones(2048, 2048), mg.compile(chain)
    steps = {name: WORKLOADS[name](mg, mg.compile) for name in ("toy", "mlp")} | {"ten ops": lambda: fused(x)}
    for name, step in steps.items():
        step(), step()
        moderngl.ComputeShader.run = lambda *args: calls.append(run(*args))
        step()
        moderngl.ComputeShader.run = run
        print(f"- Dispatches, compiled {name}: {len(calls)}")
        calls.clear()
    sizes = []
    for count in 1000, 10_000:
        for _ in range(count):
            steps["toy"]()
        gc.collect()
        sizes.append([mg.gl.memory_allocated() + mg.gl.memory_cached(), sys.getallocatedblocks()])
    print("- Growth over 10,000 compiled toy steps: {} GL bytes, {} Python objects".format(*np.diff(sizes, axis=0)[0]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"some of {list(WORKLOADS)}")
    parser.add_argument("--rounds", type=int, default=3, help="the contestants take turns this often")
    parser.add_argument("--only", nargs="+", help="these contestants")
    parser.add_argument("--node-folder", type=Path, default=Path.cwd(), help="where TensorFlow.js is installed")
    args = parser.parse_args()

    print(f"{mg.gl.info()['renderer']}, {mg.gl.info()['version']}, {os.cpu_count()} cores")
    contestants = args.only or ["gl", "gl compiled", "cpu", *installed_peers(args.node_folder)]
    names = args.workloads or [*WORKLOADS, *(GPU_WORKLOADS if "PyTorch GPU" in contestants else ())]
    samples, expected = {}, {}
    for _ in range(args.rounds):
        for contestant in contestants:
            for name, found in measure(contestant, names, WARM, args.node_folder).items():
                reference = expected.setdefault(name, found["results"])
                np.testing.assert_allclose(found["results"], reference, 2e-3, err_msg=f"{contestant}: {name}")
                if mg.gl.info()["renderer"].split()[0] not in found.get("renderer", mg.gl.info()["renderer"]):
                    sys.exit(f"{contestant} runs on another driver: {found['renderer']}")
                samples.setdefault((contestant, name), []).append(found["ms"])
            if "mlp" in names:
                first = measure(contestant, ["mlp"], COLD, args.node_folder)["mlp"]["first ms"]
                samples.setdefault((contestant, FIRST), []).append(first)
    # Other work on the machine only ever adds time, so each contestant keeps its best round.
    ms = {key: min(times) for key, times in samples.items()}

    print(f"| ms | {' | '.join(contestants)} |\n|---|{'--:|' * len(contestants)}")
    for name in [*names, *[FIRST] * ("mlp" in names)]:
        cells = [f"{ms[c, name]:.{2 if ms[c, name] < 10 else 0}f}" if (c, name) in ms else "" for c in contestants]
        print(f"| {name} | {' | '.join(cells)} |")
    print("\n| Time of | over that of | Ratio | Goal | Met |\n|---|---|--:|---|---|")
    for top, bottom, sense, goal in GOALS:
        if top in ms and bottom in ms:
            ratio = ms[top] / ms[bottom]
            met = "yes" if (ratio >= goal if sense == ">=" else ratio <= goal) else "no"
            print(f"| {', '.join(top)} | {', '.join(bottom)} | {ratio:.2f} | {sense} {goal} | {met} |")
    if not args.workloads:
        print()
        counts_and_memory()


if __name__ == "__main__":
    main()
