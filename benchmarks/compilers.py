"""Print what AMD's and Intel's compilers make of the hot kernels, as Markdown. It needs no GPU, and times nothing.

benchmarks/get_mesa.sh ~/mesa intel
python benchmarks/compilers.py ~/mesa
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import minigrad as mg
import minigrad.nn.functional as F
from minigrad.core.layout import ceil_div
from minigrad.core.op import Registry
from minigrad.gl import executable
from minigrad.gl.backend import backend
from minigrad.gl.drivers.opengl.driver import GlDriver

# The shim that stands in for each GPU, and the variables that make its driver print statistics as it compiles.
GPUS = {
    "amd": ("libamdgpu_noop_drm_shim.so", {"AMDGPU_GPU_ID": "navi21", "AMD_DEBUG": "cs,stats"}),
    "intel": (
        "libintel_noop_drm_shim.so",
        {"INTEL_STUB_GPU_PLATFORM": "tgl", "INTEL_DEBUG": "cs", "sync_compile": "true"},
    ),
}
LEAST_MATMUL_WAVES, LEAST_MATMUL_SIMD = 8, 16


def forward(function, *shapes):
    inputs = [mg.empty(shape) for shape in shapes]
    return lambda: function(*inputs)


def backward(function, *shapes, of=0):
    inputs = [mg.empty(shape, requires_grad=position == of) for position, shape in enumerate(shapes)]
    result = function(*inputs)
    seed = mg.empty(result.shape)
    return lambda: mg.autograd.grad(result, inputs[of], seed)


def convolve(x, weight):
    return F.conv2d(x, weight, padding=1)


def layer_norm(x):
    return F.layer_norm(x, x.shape[1:])


def adam():
    parameter = mg.empty(256, 784, requires_grad=True)
    parameter.grad = mg.empty(256, 784)
    optimizer = mg.optim.Adam([parameter])
    optimizer.step()
    return optimizer.step


def cross_entropy():
    logits, labels = mg.empty(128, 10), mg.zeros(128, dtype=mg.int64)
    return lambda: F.cross_entropy(logits, labels, reduction="none")


HIDDEN = (128, 784), (128, 784), (128,)
IMAGES = (32, 16, 14, 14), (32, 16, 3, 3)
KERNELS = {
    "matmul: linear, 128x784x128": lambda: forward(F.linear, *HIDDEN),
    "matmul: its input's gradient": lambda: backward(F.linear, *HIDDEN),
    "matmul: its weight's gradient": lambda: backward(F.linear, *HIDDEN, of=1),
    "matmul: linear, 64x784x10": lambda: forward(F.linear, (64, 784), (10, 784), (10,)),
    "matmul: 1024x1024x1024": lambda: forward(mg.matmul, (1024, 1024), (1024, 1024)),
    "matmul: 101x103x105, unaligned": lambda: forward(mg.matmul, (101, 103), (103, 105)),
    "matmul: 4096 of 4x4x4": lambda: forward(mg.matmul, (4096, 4, 4), (4096, 4, 4)),
    "sum of 128x128, by column": lambda: forward(lambda x: x.sum(0), (128, 128)),
    "sum of 4096x1024, by row": lambda: forward(lambda x: x.sum(1), (4096, 1024)),
    "argmax of 128x1000": lambda: forward(lambda x: x.argmax(1), (128, 1000)),
    "softmax of 512x1024": lambda: forward(lambda x: x.softmax(1), (512, 1024)),
    "layer_norm of 512x64": lambda: forward(layer_norm, (512, 64)),
    "its gradient": lambda: backward(layer_norm, (512, 64)),
    "cross_entropy of 128x10": cross_entropy,
    "conv2d, 32x16x14x14 to 32": lambda: forward(convolve, *IMAGES),
    "its input's gradient": lambda: backward(convolve, *IMAGES),
    "its weight's gradient": lambda: backward(convolve, *IMAGES, of=1),
    "conv2d, 32x64x8x8 to 64": lambda: forward(convolve, (32, 64, 8, 8), (64, 64, 3, 3)),
    "max_pool2d of 32x16x28x28": lambda: forward(lambda x: F.max_pool2d(x, 2), (32, 16, 28, 28)),
    "gelu of 512x256": lambda: forward(F.gelu, (512, 256)),
    "Adam, 256x784": adam,
}


def environment(mesa, gpu):
    """The variables under which a process computes nothing, on that GPU's real driver."""
    shim, variables = GPUS[gpu]
    libraries = Path(mesa).resolve() / "lib"
    if not (libraries / shim).exists():
        sys.exit(f"{libraries / shim} is missing: run benchmarks/get_mesa.sh {mesa} intel")
    paths = {"LD_PRELOAD": libraries / shim, "LD_LIBRARY_PATH": libraries, "LIBGL_DRIVERS_PATH": libraries / "dri"}
    settings = {"MINIGRAD_DEVICE": "gl", "MINIGRAD_DRIVER": "opengl", "MESA_SHADER_CACHE_DISABLE": "true"}
    return os.environ | {name: str(path) for name, path in paths.items()} | settings | variables


def statistics(gpu, log):
    """The figures of the last shader in a compiler's log."""
    if gpu == "amd":
        pattern = r"VGPRS: (\d+) .* Scratch: (\d+) Max Waves: (\d+) Spilled SGPRs: (\d+) Spilled VGPRs: (\d+)"
        registers, scratch, waves, *spills = map(int, re.findall(pattern, log)[-1])
        return {"registers": registers, "waves": waves, "spills": sum(spills) + scratch}
    width, spills = map(int, re.findall(r"SIMD(\d+) shader: .* (\d+):\d+ spills:fills", log)[-1])
    return {"width": width, "spills": spills}


def listening(gpu, compile_shader, *arguments):
    """A program, and the figures that the driver printed while it compiled that."""
    with tempfile.TemporaryFile("w+") as log:
        original = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            program = compile_shader(*arguments)
        finally:
            os.dup2(original, 2)
            os.close(original)
        log.seek(0)
        return program, statistics(gpu, log.read())


def survey(gpu):
    """For each kernel, the size and the statistics of each launch. Run it under `environment`."""
    if mg.gl.info()["software"]:
        sys.exit("the shim did not take the place of a GPU")
    compile_shader, prepare_step, compiled, launches = GlDriver.compile, executable.Step.__init__, {}, []

    def compile_and_listen(*arguments):
        program, compiled[program] = listening(gpu, compile_shader, *arguments)
        return program

    def prepare_and_note(step, name, launch, *arguments):
        prepare_step(step, name, launch, *arguments)
        program = step.dispatch.program
        sizes = {"threads": launch.threads, "group": program.group_size, "work": launch.threads * launch.work}
        launches.append(sizes | compiled[program])

    found = {}
    with mock.patch.object(GlDriver, "compile", compile_and_listen), mg.settings(cpu_handoff=0):
        for name, build in KERNELS.items():
            run = build()
            launches.clear()
            with mock.patch.object(executable.Step, "__init__", prepare_and_note), unplanned():
                run()
            found[name] = list(launches)
    return found


def unplanned():
    """Forget all launches that have been prepared."""
    Registry.version += 1
    return mock.patch.object(backend, "_executables", {})


def survey_in_a_process(mesa, gpu):
    command = [sys.executable, __file__, mesa, "--survey", gpu]
    done = subprocess.run(command, env=environment(mesa, gpu), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    return json.loads(done.stdout.splitlines()[-1])


def row(name, surveys):
    """The cells for a kernel's largest launch, and the goals that any of its launches misses."""
    first = next(iter(surveys.values()))[name]
    largest = max(range(len(first)), key=lambda position: first[position]["work"])
    threads, group = first[largest]["threads"], first[largest]["group"]
    cells, missed = [name, len(first), f"{ceil_div(threads, group):,} of {group}"], []
    for gpu, found in surveys.items():
        figures, spills = found[name][largest], sum(launch["spills"] for launch in found[name])
        if gpu == "amd":
            cells += [figures["registers"], figures["waves"], spills]
            is_narrow = figures["waves"] < LEAST_MATMUL_WAVES
        else:
            cells += [f"SIMD{figures['width']}", spills]
            is_narrow = figures["width"] < LEAST_MATMUL_SIMD
        if spills or (is_narrow and name.startswith("matmul")):
            missed.append(f"{name} on {gpu}")
    return cells, missed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mesa", help="the folder that get_mesa.sh has filled")
    parser.add_argument("--only", choices=GPUS, help="ask one compiler")
    parser.add_argument("--survey", choices=GPUS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.survey:
        print(json.dumps(survey(args.survey)))
        return
    surveys = {gpu: survey_in_a_process(args.mesa, gpu) for gpu in ([args.only] if args.only else GPUS)}
    columns = {"amd": ["AMD registers", "AMD waves", "AMD spills"], "intel": ["Intel width", "Intel spills"]}
    headings = ["Kernel", "Launches", "Workgroups", *[heading for gpu in surveys for heading in columns[gpu]]]
    print(f"| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    all_missed = []
    for name in KERNELS:
        cells, missed = row(name, surveys)
        print(f"| {' | '.join(map(str, cells))} |")
        all_missed += missed
    if all_missed:
        sys.exit(f"These spill, or are matmuls that fill too little of the GPU: {'; '.join(all_missed)}")


if __name__ == "__main__":
    main()
