"""`load` reads what `torch.save` wrote, runs none of it, and refuses a damaged or oversized file quickly."""

import argparse
import collections
import contextlib
import io
import os
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg

SAVED = (Path(__file__).parents[1] / "data" / "from_pytorch_2.13.pt").read_bytes()
with zipfile.ZipFile(io.BytesIO(SAVED)) as archive:
    MEMBERS = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def load(content, *args):
    return mg.load(io.BytesIO(content), *args)


def with_members(changes, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, content in (MEMBERS | changes).items():
            if content is not None:
                archive.writestr(f"archive/{name}", content)
    return file.getvalue()


def pushed(thing):
    """The instructions that put `thing` on a pickle's stack."""
    return pickle.dumps(thing, 2)[2:-1]


def with_tensor(shape, strides, offset=0, count=12, device="cpu"):
    """A file that holds one view of the sample's first storage, which has the numbers from 0 up to 12."""
    storage = b"(" + pushed("storage") + b"ctorch\nFloatStorage\n" + b"".join(map(pushed, ["0", device, count])) + b"tQ"
    arguments = b"".join(map(pushed, [offset, shape, strides, False, None]))
    return with_members({"data.pkl": b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + arguments + b"tR."})


def test_a_file_from_pytorch_opens_without_it(device):
    saved = load(SAVED)
    model, weight = saved["model"], np.arange(12).reshape(3, 4)
    assert model["weight"].tolist() == model["brain"].tolist() == model["half"].T.tolist() == weight.tolist()
    assert [x.dtype for x in model.values()] == ["float32"] * 3 + ["float16", "float32"]
    assert model["weight"] is model["tied"] and model["weight"].device == device
    model["column"].neg_()
    assert model["weight"][:, 2].tolist() == [2, -6, -10]
    assert isinstance(saved["param"], mg.nn.Parameter) and saved["param"].requires_grad
    assert saved["steps"].item() == 7 and saved["mask"].tolist() == (weight > 5).tolist()
    assert saved["args"] == argparse.Namespace(lr=0.5, name="é")
    assert saved["plain"] == [None, True, 2**70, (b"\xff", {3}), (2,), mg.float64, "cuda:0"]


@pytest.mark.parametrize("protocol", [2, 4])
def test_training_resumes_from_pytorchs_checkpoint(torch, protocol, tmp_path):
    def make(lib):
        model = lib.nn.Sequential(lib.nn.Linear(2, 3), lib.nn.BatchNorm1d(3))
        optimizer = lib.optim.Adam(model.parameters(), lr=0.1, eps=0.01)
        return model, optimizer, lib.optim.lr_scheduler.MultiStepLR(optimizer, [3])

    def train(lib, model, optimizer, scheduler):
        for _ in range(2):
            optimizer.zero_grad()
            model(lib.tensor([[1.0, 2.0], [0.0, -1.0], [3.0, 1.0]])).exp().sum().backward()
            optimizer.step()
            scheduler.step()
        return np.concatenate([x.numpy().ravel() for x in model.state_dict().values()])

    theirs, ours = make(torch), make(mg)
    train(torch, *theirs)
    torch.save([part.state_dict() for part in theirs], tmp_path / "run.pt", pickle_protocol=protocol)
    for part, state in zip(ours, mg.load(tmp_path / "run.pt"), strict=True):
        part.load_state_dict(state)
    np.testing.assert_allclose(train(mg, *ours), train(torch, *theirs), atol=1e-4)


def test_what_else_pytorch_writes_is_refused_by_name(torch):
    for thing, options, message in [
        (torch.nn.Linear(1, 1), {}, "torch.nn.modules.linear.Linear.*state_dict"),
        (torch.eye(2).to_sparse(), {}, "_rebuild_sparse_tensor"),
        (torch.ones(1, dtype=torch.complex64), {}, "ComplexFloatStorage"),
        (torch.ones(1), {"_use_new_zipfile_serialization": False}, "before PyTorch 1.6"),
    ]:
        torch.save(thing, file := io.BytesIO(), **options)
        with pytest.raises(RuntimeError, match=message):
            load(file.getvalue())


def test_map_location_places_tensors_from_a_gpu():
    content = with_tensor((2,), (3,), 1, device="cuda:0")
    assert load(content).device == mg.get_default_device()
    for location in "cpu", mg.device("cpu"), {"cuda:0": "cpu"}, lambda storage, location: storage:
        loaded = load(content, location)
        assert loaded.device == "cpu" and loaded.tolist() == [1, 4]


def test_a_pipe_and_a_compressed_copy_open():
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        pipe.write(with_members({}, zipfile.ZIP_DEFLATED))
    with open(reading, "rb") as pipe:
        assert mg.load(pipe)["steps"] == 7


def test_save_keeps_a_namespace():
    args = argparse.Namespace(lr=0.1, sizes=(1, 2), inner=argparse.Namespace(device=mg.device("cpu")))
    mg.save({"args": args}, file := io.BytesIO())
    assert load(file.getvalue()) == {"args": args}


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_call_in_the_pickle_is_never_made(protocol, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(RuntimeError, match=r"holds '(posix|nt)\.mkdir'"):
        mg.load(io.BytesIO(with_members({"data.pkl": pickle.dumps([Call()], protocol)})), weights_only=False)
    assert list(tmp_path.iterdir()) == []


DOUBLED = b"N" + b"q\x00h\x00\x86" * 80  # A tuple of 2^80 parts.
COPIED = pushed([0] * 50_000) + b"\x85q\x01" + b"ctorch\nSize\nh\x01R" * 5000

DAMAGED = {
    "a missing storage": (lambda: with_members({"data/0": None}), "no member 'data/0'"),
    "a short storage": (lambda: with_members({"data/0": bytes(8)}), "does not match its bytes"),
    "a huge storage": (lambda: with_tensor((2,), (1,), count=10**12), "does not match its bytes"),
    "past the end": (lambda: with_tensor((3, 4), (4, 1), offset=1), "past the end"),
    "a negative stride": (lambda: with_tensor((2,), (-1,)), "not all counts"),
    "repeated numbers": (lambda: with_tensor((10**6, 10**6), (0, 0)), "oversized"),
    "a zip bomb": (lambda: with_members({"data/0": bytes(2**26 + 1)}, zipfile.ZIP_DEFLATED), "oversized"),
    "a pickle bomb": (lambda: with_members({"data.pkl": b"]" * 10**7}, zipfile.ZIP_DEFLATED), "oversized"),
    "a long string": (lambda: with_members({"data.pkl": b"X\xff\xff\xff\x7f."}), "malformed"),
    "a huge key": (lambda: with_members({"data.pkl": b"}" + DOUBLED + b"Ns."}), "too large"),
    "many copies": (lambda: with_members({"data.pkl": COPIED + b"."}), "oversized"),
    "attributes": (lambda: with_members({"data.pkl": b"ctorch\nSize\n}b."}), "sets attributes"),
    "another byte order": (lambda: with_members({"byteorder": b"big"}), "little-endian"),
    "a program": (lambda: with_members({"constants.pkl": b""}), "TorchScript"),
    "another zip": (lambda: with_members({"data.pkl": None}), "no member 'data.pkl'"),
}


@pytest.mark.parametrize("fault", DAMAGED)
def test_a_bad_file_is_refused_before_memory_is_taken(fault):
    make, message = DAMAGED[fault]
    content = make()
    tracemalloc.start()
    try:
        with pytest.raises(RuntimeError, match=message):
            load(content, "cpu")
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def summary(thing):
    if isinstance(thing, dict):
        return {key: summary(item) for key, item in thing.items()}
    return (thing.dtype, thing.tolist()) if mg.is_tensor(thing) else thing


def edits_of(content):
    return st.lists(st.tuples(st.integers(0, len(content) - 1), st.integers(0, 255)), min_size=1, max_size=3)


def edited(content, edits):
    result = bytearray(content)
    for position, byte in edits:
        result[position] = byte
    return bytes(result)


@given(st.integers(0, len(SAVED) - 1))
def test_a_truncated_file_is_refused(length):
    with pytest.raises(RuntimeError, match=r"^load: "):
        load(SAVED[:length], "cpu")


@settings(max_examples=300)
@given(edits_of(SAVED))
def test_a_damaged_file_gives_the_same_numbers_or_an_error(edits):
    try:
        loaded = load(edited(SAVED, edits), "cpu")
    except RuntimeError as error:
        assert str(error).startswith("load: ")
    else:
        assert summary(loaded) == summary(load(SAVED, "cpu"))


@settings(max_examples=300)
@given(edits_of(MEMBERS["data.pkl"]))
def test_a_damaged_pickle_with_a_right_checksum_gives_no_other_error(edits):
    try:
        load(with_members({"data.pkl": edited(MEMBERS["data.pkl"], edits)}), "cpu")
    except RuntimeError as error:
        assert str(error).startswith("load: ")


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 5)), max_size=3), st.integers(0, 12))
def test_any_view_gives_its_elements_or_is_refused(dims, offset):
    shape, strides = tuple(size for size, _ in dims), tuple(stride for _, stride in dims)
    expected = offset + np.tensordot(np.array(strides, int), np.indices(shape), 1)
    with pytest.raises(RuntimeError, match="past the end") if (expected >= 12).any() else contextlib.nullcontext():
        np.testing.assert_array_equal(load(with_tensor(shape, strides, offset), "cpu"), expected)


KEYS = st.none() | st.booleans() | st.integers(-(2**100), 2**100) | st.text() | st.binary()
PLAIN = st.recursive(
    KEYS | st.floats(allow_nan=False) | st.sets(KEYS),
    lambda inner: (
        st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(KEYS, inner).map(collections.OrderedDict)
    ),
    max_leaves=10,
)


@given(PLAIN, st.sampled_from([2, 3, 4, 5]))
def test_plain_values_come_back_as_they_were(thing, protocol):
    assert load(with_members({"data.pkl": pickle.dumps(thing, protocol)})) == thing
