"""Each training example runs as a script, learns, names the renderer and saves a picture."""

import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(tmp_path):
    def run(name, *arguments, prefix=(), device=os.environ["MINIGRAD_DEVICE"]):
        command = [*prefix, sys.executable, EXAMPLES / f"{name}.py", *arguments]
        env = os.environ | {"MPLBACKEND": "agg", "MINIGRAD_DEVICE": device}
        del env["MINIGRAD_CPU_HANDOFF"]  # As a user runs them.
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        assert f"Running on {mg.gl.info()['renderer'] if device == 'gl' else 'the CPU'}" in done.stdout
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        return done.stdout

    return run


def figures(output, label):
    return [float(number) for number in re.findall(rf"{label} (-?[\d.]+)", output)]


@pytest.mark.parametrize("where", [pytest.param("gl", marks=pytest.mark.shaders), "cpu"])
def test_xor(run_example, where):
    assert figures(run_example("xor", device=where), "=") == pytest.approx([0, 1, 1, 0], abs=0.05)


def test_spirals(run_example):
    assert figures(run_example("spirals"), "accuracy:")[-1] >= 98


def test_digits(run_example):
    assert figures(run_example("digits"), "Test accuracy:")[-1] >= 96


@pytest.mark.slow
def test_pinn(run_example):
    assert figures(run_example("pinn"), "Largest error:")[-1] < 0.05


def test_gradient_check(run_example):
    output = run_example("gradient_check")
    assert output.count("first derivative True, second derivative True") == 4 and "Caught:" in output


def test_the_code_of_the_lesson(run_python):
    """tests/outside runs it in Jupyter, and looks at what it shows."""
    cells = json.loads((EXAMPLES / "lesson.ipynb").read_text("utf-8"))["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    assert "mish_grad" in run_python(f"{code}\nprint(profile)", MINIGRAD_CPU_HANDOFF=None).stdout


@pytest.mark.slow
def test_data_parallel(run_example, mpiexec):
    output = run_example("data_parallel", prefix=mpiexec)
    assert "rank 1 of 2" in output and figures(output, "Mean squared error:")[-1] < 0.05


@pytest.mark.parametrize("name, suffix", [("fashion_mnist", ".gz"), ("fashion_cnn", "")])
@pytest.mark.slow
def test_fashion_examples_learn_from_idx_files(run_example, tmp_path, name, suffix):
    rng = np.random.default_rng(0)
    for part, count in ("train", 400), ("t10k", 50):
        labels = rng.integers(10, size=count, dtype=np.uint8)
        images = rng.integers(100, size=(count, 28, 28), dtype=np.uint8)
        images[np.arange(count), 4 + 2 * labels] = 255  # The height of a stripe tells the class.
        for kind, array in ("images", images), ("labels", labels):
            content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
            path = tmp_path / f"{part}-{kind}-idx{array.ndim}-ubyte{suffix}"
            path.write_bytes(gzip.compress(content) if suffix else content)
    assert figures(run_example(name, tmp_path, "--epochs", "5"), "Test accuracy:")[-1] >= 90
