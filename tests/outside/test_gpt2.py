"""The language model example downloads DistilGPT2, and continues a text on the GPU."""

import subprocess
import sys
from pathlib import Path

import minigrad as mg

EXAMPLE = Path(__file__).parents[2] / "examples" / "gpt2.py"


def test_the_likeliest_tokens_are_those_that_transformers_finds():
    command = [
        sys.executable,
        EXAMPLE,
        "The best way to learn about computer graphics is",
        "--tokens",
        "5",
        "--top-k",
        "1",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    renderer, text = done.stdout.splitlines()
    assert renderer == f"Running on {mg.gl.info()['renderer']}"
    assert text.endswith("graphics is to read the latest version")  # From transformers 5.27 on PyTorch 2.13.
