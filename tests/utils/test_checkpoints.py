"""Checkpoints round-trip, open in PyTorch, survive interruption, notice damage and refuse what they cannot hold."""

import gzip
import io
import json
import os
import pickle
import shutil
import threading
import tracemalloc
import types

import numpy as np
import pytest
import safetensors.numpy

import minigrad as mg
from minigrad import nn
from minigrad.checkpoint import load, save


def saved(thing):
    file = io.BytesIO()
    save(thing, file)
    return file.getvalue()


def round_trip(thing, **options):
    return load(io.BytesIO(saved(thing)), **options)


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


@pytest.mark.shaders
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

    def with_header(header, data=b""):
        text = json.dumps(header).encode()
        return len(text).to_bytes(8, "little") + text + data

    def entry(shape, start, stop, dtype="U8"):
        return {"dtype": dtype, "shape": shape, "data_offsets": [start, stop]}

    whole = saved({"x": mg.ones(4)})
    for content, message in [
        *[(whole[:end], "truncated") for end in (0, 5, 30, -1)],
        (whole[:-8] + bytes(8), "damaged.*checksum"),
        (whole + b"\0", "more bytes follow"),
        (with_header([]), "not a JSON object"),
        (with_header({"__metadata__": {"minigrad.version": 1}}), "not all strings"),
        (with_header({"x": entry([-1, -1], 0, 1)}, b"1"), "not all counts"),
        (with_header({"x": entry([1], 0, 1), "y": entry([1], 0, 1)}, b"12"), "'y' does not start"),
        (with_header({"x": entry([2**60], 0, 2**60)}), "truncated"),
        (with_header({"x": entry([0, 2**70], 0, 0)}), "no array can have"),
        (with_header({"x": entry([1], 0, 1, "F8_E4M3")}, b"1"), "F8_E4M3.*float32"),
        (pickle.dumps({"x": 1}), "not a safetensors checkpoint"),
        (with_metadata("2", "1"), "version 2.*upgrade"),
        (with_metadata("1", '{"array": "absent"}'), "damaged"),
        (with_metadata("1", '{"call": "print"}'), "damaged"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            load(io.BytesIO(content))


def test_no_flipped_bit_loads_as_something_else():
    numbers = np.random.default_rng(0).random((2, 2), np.float32)
    thing = {"epoch": 37, "w": mg.tensor(numbers, device="cpu"), "v": numbers.view(np.uint32), "u": np.empty((0, 2))}
    content, expected = saved(thing), repr(thing)
    unnoticed = set()
    for position in range(len(content)):
        for bit in range(8):
            damaged = bytearray(content)
            damaged[position] ^= 1 << bit
            try:
                got = load(io.BytesIO(damaged))
            except RuntimeError:
                continue
            assert repr(got) == expected and got["w"].tolist() == numbers.tolist()
            unnoticed.add(position)
    # Under another name the checksum is ignored, but then all the rest is whole.
    key = content.index(b"minigrad.checksum")
    assert unnoticed <= set(range(key, key + len("minigrad.checksum")))


def test_another_tool_may_rewrite_a_file_but_an_edit_must_drop_the_checksum(tmp_path):
    save({"epoch": 3, "a": np.array([1, 2], "u1"), "b": np.array([3], "u1")}, tmp_path / "run")
    with safetensors.safe_open(tmp_path / "run", "numpy") as file:
        metadata = file.metadata() | {"format": "pt"}
    header = {
        "b": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
        "__metadata__": metadata,
        "a": {"dtype": "U8", "shape": [2], "data_offsets": [1, 3]},
    }
    text = json.dumps(header, indent=1).encode()
    reordered = len(text).to_bytes(8, "little") + text + bytes([3, 1, 2])
    assert repr(load(io.BytesIO(reordered))) == repr(load(tmp_path / "run"))

    edited = safetensors.numpy.load(reordered) | {"b": np.array([4], "u1")}
    with pytest.raises(RuntimeError, match=r'on purpose.*without "minigrad\.checksum"'):
        load(io.BytesIO(safetensors.numpy.save(edited, metadata)))
    del metadata["minigrad.checksum"]
    got = load(io.BytesIO(safetensors.numpy.save(edited, metadata)))
    assert (got["epoch"], got["b"].tolist()) == (3, [4])


class Trickle(io.RawIOBase):
    """An unbuffered file that moves seven bytes at a time. After `room` bytes it answers `when_stuck`."""

    def __init__(self, content=b"", room=10**6, when_stuck=0):
        self.inner, self.room, self.when_stuck = io.BytesIO(content), room, when_stuck

    def write(self, content):
        return self.inner.write(content[:7]) if self.inner.tell() < self.room else self.when_stuck

    def readinto(self, buffer):
        return self.inner.readinto(memoryview(buffer)[:7]) if self.inner.tell() < self.room else self.when_stuck


def test_partial_writes_and_reads_are_continued():
    file = Trickle()
    save(mg.arange(9), file)
    assert load(Trickle(file.inner.getvalue())).tolist() == list(range(9))


@pytest.mark.parametrize(("when_stuck", "error"), [(0, RuntimeError), (None, BlockingIOError)])
def test_a_file_that_stops_part_way_raises(when_stuck, error):
    with pytest.raises(OSError, match="save: the file took only 70 of"):
        save(mg.arange(9), Trickle(room=70, when_stuck=when_stuck))
    with pytest.raises(error, match="load: "):
        load(Trickle(saved(mg.arange(9)), room=70, when_stuck=when_stuck))


def test_files_need_not_seek_or_count(tmp_path):
    numbers, pieces = np.arange(100_000), []  # More than a pipe holds.
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=save, args=(numbers, tmp_path / "pipe"), daemon=True)
    writer.start()
    with open(tmp_path / "pipe", "rb", buffering=0) as pipe:
        assert np.array_equal(load(pipe), numbers)
    writer.join()

    save(numbers, types.SimpleNamespace(write=pieces.append, flush=lambda: None))
    with gzip.open(io.BytesIO(gzip.compress(b"".join(pieces), 1))) as file:
        assert np.array_equal(load(file), numbers)


def test_what_is_not_a_binary_file_is_refused():
    with pytest.raises(TypeError, match=r"save: f is a dict: give a path"):
        save("path", {"swapped": 1})
    with pytest.raises(TypeError, match=r"load: f is a StringIO.*binary mode"):
        load(io.StringIO())


def test_the_home_folder_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    save(1, "~/run")
    assert load("~/run") == load(tmp_path / "run") == 1


@pytest.mark.parametrize("name", ["runs/", "runs/.", "old/", "folder", "", "~"])
def test_a_folder_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    os.mkdir("folder")
    save("old", "old")
    with pytest.raises(IsADirectoryError, match="names a folder: give a file"):
        save("new", name)
    assert sorted(os.listdir()) == ["folder", "old"] and load("old") == "old"


def test_a_read_only_file_is_kept(tmp_path):
    best, link = tmp_path / "best", tmp_path / "link"
    save("old", best)
    best.chmod(0o444)
    link.symlink_to(best)
    for path in best, link:
        with pytest.raises(PermissionError, match="is read-only"):
            save("new", path)
    assert load(best) == "old"


def test_what_would_lose_its_meaning_is_refused(tmp_path):
    class Quantity(np.ndarray):
        pass

    length = np.ones(2).view(Quantity)
    assert round_trip(length).tolist() == [1, 1]
    length.unit = "km"
    for thing, message in [
        (np.ma.array([1.0, -999.0], mask=[False, True]), "a masked array"),
        (np.ma.masked, "a masked array"),
        (length, "a Quantity.*'unit'"),
        (np.dtype([("x", "f4")]), "the dtype"),
        (np.dtype(("f4", 3)), "the dtype"),
    ]:
        with pytest.raises(TypeError, match=rf"obj\['x'\]\[0\] is {message}"):
            saved({"x": [thing]})
    assert round_trip(np.memmap(tmp_path / "mapped", "f4", "w+", shape=2)).tolist() == [0, 0]


def test_what_is_loaded_can_be_written_to(device):
    x, array = round_trip([mg.zeros(2), np.zeros(2)])
    x[0] = array[0] = 1
    assert x.tolist() == array.tolist() == [1, 0]


@pytest.mark.parametrize("count", [1, 64])
@pytest.mark.parametrize("convert", [mg.tensor, np.asarray])
def test_loading_takes_little_more_memory_than_the_file(device, convert, count, tmp_path):
    path = tmp_path / "large"
    path.write_bytes(saved([convert(part) for part in np.ones((count, 2**21 // count), np.float32)]))
    with path.open("rb") as file:
        for source in path, file:
            tracemalloc.start()
            try:
                load(source)
                _, peak = tracemalloc.get_traced_memory()
            finally:
                tracemalloc.stop()
            assert peak < 1.1 * path.stat().st_size


def refuse(*paths):
    raise PermissionError(13, "Access is denied")


def test_saving_over_a_file_that_windows_holds_open(tmp_path, monkeypatch):
    path = tmp_path / "model.safetensors"
    save({"step": 1}, path)
    monkeypatch.setattr(os, "replace", refuse)
    save({"step": 2}, path)
    assert load(path) == {"step": 2}
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_that_cannot_be_replaced_at_all_loses_neither_checkpoint(tmp_path, monkeypatch):
    path = tmp_path / "model.safetensors"
    save({"step": 1}, path)
    monkeypatch.setattr(os, "replace", refuse)
    monkeypatch.setattr(shutil, "copyfile", refuse)
    with pytest.raises(PermissionError, match="close the program that has the file open") as raised:
        save({"step": 2}, path)
    (kept,) = set(tmp_path.iterdir()) - {path}
    assert kept.name in str(raised.value)
    assert (load(path), load(kept)) == ({"step": 1}, {"step": 2})


def test_a_checkpoint_without_tensors_from_an_old_safetensors():
    save({"step": 1}, file := io.BytesIO())
    header = b"{}," + file.getvalue()[9:].rstrip()
    assert load(io.BytesIO(len(header).to_bytes(8, "little") + header)) == {"step": 1}
