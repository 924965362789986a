"""Checkpoints round-trip, open in PyTorch, survive interruption and refuse what they cannot hold."""

import io
import os
import pickle

import numpy as np
import pytest
import safetensors.numpy

import minigrad as mg
from minigrad import nn
from minigrad.checkpoint import load, save


def round_trip(thing, **options):
    file = io.BytesIO()
    save(thing, file)
    file.seek(0)
    return load(file, **options)


def test_plain_values_keep_their_types():
    thing = {
        0: [None, True, 1, 1.0, -0.0, 0.1, 2**200, mg.inf, -mg.inf, mg.nan],
        "0": ("é", b"\0\xff", (), [], {}, {"tuple": [1]}),
        (1, None): [np.float64(0.1), np.float32(2), np.uint64(2**63), np.bool_(True), mg.float32],
        "arrays": [np.arange(6, dtype="int16").reshape(2, 3).T, np.array(1.5), np.empty((0, 2))],
    }
    assert repr(round_trip(thing)) == repr(thing)
    assert round_trip(np.arange(3, dtype=">i4")).tolist() == [0, 1, 2]


@pytest.mark.parametrize("dtype", [mg.bool, mg.uint8, mg.int32, mg.int64, mg.float16, mg.float32, mg.float64])
def test_tensors_of_every_dtype_and_layout(device, dtype):
    x = mg.arange(12).reshape(3, 4).to(dtype)
    for view in x, x.T, x[1:, ::2], x[1, 2], x[:0], x[0].expand(2, 4):
        got = round_trip(view)
        assert (got.dtype, got.shape, got.device, got.tolist()) == (dtype, view.shape, device, view.tolist())


def test_keys_that_would_collide_stay_apart():
    one, two = mg.tensor(1), mg.tensor(2)
    thing = {"a/b": one, "a": {"b": two}, 1: one + 2, "1": two + 2, "__metadata__": two + 3}
    assert repr(round_trip(thing)) == repr(thing)


def test_tied_weights_stay_tied(device):
    weight = nn.Parameter(mg.ones(2))
    first, again, alias, result = round_trip([weight, weight, weight.detach(), weight * 2])
    assert first is again and type(first) is nn.Parameter and first.requires_grad and result.requires_grad
    alias.zero_()
    assert first.tolist() == [0, 0] and type(alias) is mg.Tensor


@pytest.mark.parametrize(
    "location, devices", [(None, ["gl", "cpu"]), ("cpu", ["cpu", "cpu"]), ({"cpu": "gl"}, ["gl", "gl"])]
)
def test_map_location(location, devices):
    assert [x.device for x in round_trip([mg.ones(1), mg.ones(1).cpu()], map_location=location)] == devices


def test_training_resumes_exactly(device, tmp_path):
    def build():
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1))
        optimizer = mg.optim.AdamW(model.parameters(), lr=0.1)
        return model, optimizer, mg.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)

    def train(model, optimizer, scheduler):
        for _ in range(3):
            optimizer.zero_grad()
            model(mg.randn(8, 3)).square().mean().backward()
            optimizer.step()
            scheduler.step()
        return [x.tolist() for x in model.state_dict().values()]

    original, resumed = build(), build()
    train(*original)
    save(([part.state_dict() for part in original], mg.get_rng_state()), tmp_path / "run")
    expected = train(*original)
    states, random_state = load(str(tmp_path / "run"))
    for part, state in zip(resumed, states, strict=True):
        part.load_state_dict(state)
    mg.set_rng_state(random_state)
    assert train(*resumed) == expected


def test_state_dicts_travel_to_and_from_pytorch(torch, tmp_path):
    from safetensors.torch import load_file, save_file

    ours, theirs = (lib.nn.Sequential(lib.nn.Linear(3, 3), lib.nn.BatchNorm1d(3)) for lib in (mg, torch))
    ours[1].bias = ours[0].bias
    save(ours.state_dict(), tmp_path / "ours")
    theirs.load_state_dict(load_file(tmp_path / "ours"))
    assert theirs[0].weight.tolist() == ours[0].weight.tolist() and theirs[1].bias.tolist() == ours[0].bias.tolist()

    for dtype in torch.float32, torch.float16, torch.bfloat16:
        state = theirs.to(dtype).state_dict()
        save_file(state, tmp_path / "theirs")
        got = load(tmp_path / "theirs")
        assert {key: x.tolist() for key, x in got.items()} == {key: x.tolist() for key, x in state.items()}
        assert {x.dtype for x in got.values()} == {mg.float32, mg.int64}


def test_a_failed_save_leaves_the_previous_file(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    path, loop = tmp_path / "model", []
    loop.append(loop)
    save("old", path)
    with pytest.raises(TypeError, match=r"obj\['net'\]\[0\] is a Linear.*state_dict"):
        save({"net": [nn.Linear(1, 1)]}, path)
    with pytest.raises(ValueError, match="contain itself"):
        save(loop, path)
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save("new", path)
    assert load(path) == "old" and list(tmp_path.iterdir()) == [path]


def test_saving_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    save(1, real)
    real.chmod(0o600)
    link.symlink_to(real)
    save(2, link)
    assert load(real) == 2 and link.is_symlink() and real.stat().st_mode & 0o777 == 0o600


def test_bad_files_get_clear_errors():
    def with_metadata(version, tree):
        return safetensors.numpy.save({}, {"minigrad.version": version, "minigrad.tree": tree})

    file = io.BytesIO()
    save({"x": mg.ones(4)}, file)
    for content, message in [
        *[(file.getvalue()[:end], "truncated") for end in (0, 5, 30, -1)],
        (pickle.dumps({"x": 1}), "not a safetensors checkpoint"),
        (with_metadata("2", "1"), "version 2.*upgrade"),
        (with_metadata("1", '{"array": "absent"}'), "damaged"),
        (with_metadata("1", '{"call": "print"}'), "damaged"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            load(io.BytesIO(content))
