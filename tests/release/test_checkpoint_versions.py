"""Files in every released format still open. Never rewrite one: add a file for a new version."""

from pathlib import Path

import numpy as np

import minigrad as mg
from minigrad.checkpoint import load


def test_version_1(device):
    got = load(Path(__file__).parents[1] / "data" / "checkpoint_v1.safetensors")
    weight, tied = got["model"]["weight"], got["model"]["tied"]
    assert isinstance(weight, mg.nn.Parameter) and weight.requires_grad and got["again"] is weight
    assert (weight.dtype, weight.device, weight.tolist()) == (mg.float32, device, [[1.5, -2], [0.25, 3]])
    tied.zero_()
    assert not weight.any()
    assert (got[0].device, got[0].item()) == ("cpu", 2**60 + 1)
    assert got["plain"] == [None, True, 7, 0.1, mg.inf, "é", b"\xff", (1, 2), mg.float32]
    assert repr(got["numpy"]) == repr([np.array([1, 2], "int16"), np.float32(0.5)])
