"""The examples that bring their own GLSL run, learn, and draw what they should."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def last_figure(tmp_path):
    def run(name, *arguments, prefix=()):
        command = [*prefix, sys.executable, Path(__file__).parents[2] / f"examples/{name}.py", *arguments]
        done = subprocess.run(command, env=os.environ | {"MPLBACKEND": "agg"}, cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return float(done.stdout.split()[-1])

    return run


def test_a_custom_op_trains(last_figure):
    assert last_figure("custom_op") < 1e-3


@pytest.mark.opengl
@pytest.mark.slow
def test_the_distance_field_is_drawn_as_a_ring(last_figure, tmp_path):
    assert last_figure("sdf") < 0.02
    is_shape = np.asarray(Image.open(tmp_path / "sdf.png"))[..., 2] < 200
    assert 0.1 < is_shape.mean() < 0.3
    assert np.abs(np.diff(is_shape[:, 85].astype(int))).sum() == 4  # In, out through the hole, in and out.


@pytest.mark.opengl
def test_the_headless_animation_sharpens(last_figure, tmp_path):
    assert last_figure("live_image", "--headless", "frames.gif", "--frames", "60", "--size", "24") < 0.01
    animation = Image.open(tmp_path / "frames.gif")
    first = np.asarray(animation.convert("L")).std()
    animation.seek(animation.n_frames - 1)
    assert np.asarray(animation.convert("L")).std() > 3 * first


@pytest.mark.opengl
def test_the_window_under_a_virtual_display(last_figure):
    if not os.environ.get("CI"):
        pytest.importorskip("moderngl_window")
        if not shutil.which("xvfb-run"):
            pytest.skip("xvfb-run is not installed")
    assert last_figure("live_image", "--frames", "60", "--size", "24", prefix=("xvfb-run", "-a")) < 0.01
