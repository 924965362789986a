"""Other libraries take minigrad's tensors, and minigrad takes theirs."""

import struct

import einops
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event
from twins import numbers

import minigrad as mg
from minigrad.utils.data import DataLoader
from minigrad.utils.dlpack import to_dlpack
from minigrad.utils.einops import Rearrange, Reduce
from minigrad.utils.tensorboard import SummaryWriter


@pytest.mark.parametrize(
    "function",
    [
        lambda x: einops.rearrange([x, x * 2], "n a (b c) -> c (n b) a", b=2),
        lambda x: einops.repeat(x, "a b -> a (b 2) 3"),
        lambda x: einops.einsum(x, x, "a b, c b -> a c"),
        lambda x: einops.pack([x, x[:, 0]], "a *")[0],
        *[lambda x, how=how: einops.reduce(x, "a (b 2) -> b", how) for how in ("min", "max", "mean", "prod")],
    ],
)
def test_einops_gives_what_it_does_for_arrays(function):
    array = numbers(3, 4)
    result = function(mg.tensor(array, device="cpu", requires_grad=True))
    assert result.requires_grad
    np.testing.assert_allclose(result.numpy(), function(array), rtol=1e-5, strict=True)


def test_einops_layers():
    model = mg.nn.Sequential(Rearrange("a b -> b a"), Reduce("b a -> b", "sum"))
    assert model(mg.ones(2, 3)).tolist() == [2, 2, 2]


@pytest.mark.parametrize("imports", ["minigrad, einops", "einops, minigrad"])
def test_einops_needs_no_setup(run_python, imports):
    script = f"import {imports}; print(einops.rearrange(minigrad.ones(2, 3), 'a b -> b a').shape)"
    assert run_python(script, MINIGRAD_DEVICE="cpu").stdout == "(3, 2)\n"


def test_dlpack_copies_both_ways():
    x = mg.arange(6.0).reshape(2, 3).T
    array = np.from_dlpack(x)
    for source in array, array[::-1][::-1], to_dlpack(x), x:
        assert mg.from_dlpack(source).tolist() == x.tolist()
    with pytest.raises(BufferError, match="copy"):
        mg.from_dlpack(array, copy=False)


def test_pytorchs_tensors_go_both_ways(torch):
    theirs = torch.arange(6.0, requires_grad=True).reshape(2, 3).T
    assert torch.equal(torch.from_dlpack(mg.from_dlpack(theirs)), theirs)
    assert mg.from_dlpack(torch.utils.dlpack.to_dlpack(theirs.detach())).tolist() == theirs.tolist()
    for dtype in "float32", "float64", "int64", "uint8", "bool":
        given = theirs.to(getattr(torch, dtype))
        for ours in mg.tensor(given), mg.as_tensor(list(given)):
            assert ours.dtype == dtype and ours.tolist() == given.tolist()
    assert mg.tensor(theirs.bfloat16()).dtype == mg.float32
    rows, labels = next(iter(DataLoader(torch.utils.data.TensorDataset(theirs, torch.arange(3)), 2)))
    assert isinstance(rows, mg.Tensor) and rows.tolist() == theirs[:2].tolist() and labels.dtype == mg.int64


def test_tensorboard_gets_the_numbers_of_tensors(tmp_path):
    x = mg.linspace(0, 1, 12, requires_grad=True)
    with SummaryWriter(log_dir=tmp_path) as writer:
        writer.add_scalar("loss", x.sum(), 7)
        writer.add_histogram("weights", values=x, global_step=8)
        writer.add_image("picture", x.reshape(3, 2, 2), 9)
        with pytest.warns(UserWarning, match="no graph is logged"):
            writer.add_graph(mg.nn.ReLU(), x)
    (file,) = tmp_path.glob("events.*")
    records, found = file.read_bytes(), {}
    while records:  # A length, its checksum, an event, and the checksum of that.
        (length,) = struct.unpack_from("<Q", records)
        event = Event.FromString(records[12 : 12 + length])
        for value in event.summary.value:
            found[event.step] = value
        records = records[16 + length :]
    assert (found[7].simple_value, found[8].histo.num, found[9].image.width) == (pytest.approx(6), 12, 2)
