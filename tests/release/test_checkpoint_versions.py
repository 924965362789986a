"""Files in every released format still open. Never rewrite one: add a file for a new version."""

from pathlib import Path

import numpy as np
import pytest
import safetensors

import minigrad as mg
from minigrad.checkpoint import load, save

DATA = Path(__file__).parents[1] / "data"


@pytest.mark.parametrize("name", ["checkpoint_v1", "checkpoint_v1_checksum"])
def test_version_1(device, name):
    got = load(DATA / f"{name}.safetensors")
    weight, tied = got["model"]["weight"], got["model"]["tied"]
    assert isinstance(weight, mg.nn.Parameter) and weight.requires_grad and got["again"] is weight
    assert (weight.dtype, weight.device, weight.tolist()) == (mg.float32, device, [[1.5, -2], [0.25, 3]])
    tied.zero_()
    assert not weight.any()
    assert (got[0].device, got[0].item()) == ("cpu", 2**60 + 1)
    assert got["plain"] == [None, True, 7, 0.1, mg.inf, "é", b"\xff", (1, 2), mg.float32]
    assert repr(got["numpy"]) == repr([np.array([1, 2], "int16"), np.float32(0.5)])


@pytest.mark.shaders
def test_a_new_file_differs_from_the_first_release_only_by_its_checksum(tmp_path):
    def contents(path):
        with safetensors.safe_open(path, "numpy") as file:
            keys = file.keys()
            return {key: repr(file.get_tensor(key)) for key in keys}, file.metadata()

    save(load(DATA / "checkpoint_v1.safetensors"), tmp_path / "new")
    arrays, metadata = contents(tmp_path / "new")
    del metadata["minigrad.checksum"]
    assert (arrays, metadata) == contents(DATA / "checkpoint_v1.safetensors")
