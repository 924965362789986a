"""Data-parallel training under a real mpiexec."""

import sys

import pytest

from minigrad import distributed
from minigrad.distributed import DistributedSampler

PRELUDE = """
    import sys
    import minigrad as mg
    from minigrad import distributed, nn
    from minigrad.utils.data import DataLoader
    from minigrad.utils.data import TensorDataset
    rank = distributed.get_rank()
"""


def test_two_ranks_equal_one_process_with_the_doubled_batch(run_python, mpiexec):
    script = """
    def train(seed, batch_size, together):
        mg.manual_seed(0)
        dataset = TensorDataset(mg.randn(24, 3), mg.randint(2, (24,)))
        mg.manual_seed(seed)
        model = nn.Sequential(nn.Linear(3, 5), nn.ELU(), nn.Linear(5, 2))
        model.register_buffer("tag", mg.tensor(2**60 + seed))
        sampler = distributed.DistributedSampler(dataset, *(() if together else (1, 0)))
        if together:
            distributed.broadcast_parameters(model)
        optimizer = mg.optim.SGD(model.parameters(), lr=0.5, momentum=0.9)
        for epoch in range(2):
            sampler.set_epoch(epoch)
            for x, y in DataLoader(dataset, batch_size, sampler=sampler):
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(x), y).backward()
                if together:
                    distributed.average_gradients(model)
                optimizer.step()
        return model

    shared, alone = train(rank, 4, True), train(0, 8, False)
    assert all(mg.allclose(a, b, atol=1e-5) for a, b in zip(shared.parameters(), alone.parameters()))
    assert shared.tag.item() == 2**60 and mg.gl.drivers.current.process.local_rank == rank

    model = nn.Module()
    model.both, model.one, model.neither = (nn.Parameter(mg.ones(2)) for _ in range(3))
    model.precise = nn.Parameter(mg.tensor(1.0, dtype=mg.float64))
    distributed.average_gradients(model)
    (model.both.sum() * (rank + 1) + (model.one.sum() if rank else 0) + model.precise * (1 + 2**-40)).backward()
    distributed.average_gradients(model)
    assert model.both.grad.tolist() == [1.5, 1.5] and model.one.grad.tolist() == [0.5, 0.5]
    assert model.neither.grad is None and model.precise.grad.item() == 1 + 2**-40
    print("agreed")
    """
    assert run_python(PRELUDE + script, prefix=mpiexec).stdout.count("agreed") == 2


@pytest.mark.parametrize(
    "failure, message",
    [
        ("raise ValueError('bad batch')", "bad batch"),
        ("sys.exit(1)", "is at its exit"),
        ("model = nn.Linear(1, 3)", "other shapes"),
    ],
)
def test_a_rank_that_fails_ends_the_job(run_python, mpiexec, failure, message):
    script = f"""
    model = nn.Linear(2, 2)
    if rank == 1:
        {failure}
    distributed.average_gradients(model)
    print("went on")
    """
    done = run_python(PRELUDE + script, prefix=mpiexec, check=False, MINIGRAD_DEVICE="cpu")
    assert done.returncode != 0 and message in done.stderr and "went on" not in done.stdout


def test_importing_chooses_the_gpu_without_starting_mpi(run_python):
    script = """
    import sys
    import minigrad as mg
    print("mpi4py" in sys.modules, mg.gl.drivers.current.process.local_rank)
    """
    assert run_python(script, OMPI_COMM_WORLD_LOCAL_RANK="3").stdout.split() == ["False", "3"]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("size", [1, 9, 10])
def test_shares_match_pytorch(torch, size, drop_last):
    for rank in range(3):
        arguments = range(size), 3, rank, False, 0, drop_last
        ours, theirs = DistributedSampler(*arguments), torch.utils.data.DistributedSampler(*arguments)
        assert (list(ours), len(ours)) == (list(theirs), len(theirs))


def test_shuffled_shares_cover_the_dataset_and_change_with_the_epoch():
    samplers = [DistributedSampler(range(20), 2, rank) for rank in range(2)]
    first = list(samplers[0])
    assert sorted([*first, *samplers[1]]) == list(range(20)) and first == list(samplers[0])
    samplers[0].set_epoch(1)
    assert list(samplers[0]) != first
    with pytest.raises(ValueError, match="rank is 2"):
        DistributedSampler(range(20), 2, 2)


@pytest.mark.parametrize("kind", [ImportError, RuntimeError])
def test_a_missing_mpi_library_is_named(monkeypatch, kind):
    class WithoutLibrary:
        def __getattr__(self, name):
            if name == "MPI":
                raise kind("cannot load MPI library\nlibmpi.so: cannot open shared object file")
            raise AttributeError(name)

    monkeypatch.setitem(sys.modules, "mpi4py", WithoutLibrary())
    with pytest.raises(kind, match=r"\(cannot load MPI library\): install Open MPI or MPICH"):
        distributed.init()
