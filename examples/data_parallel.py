"""Train one model in several processes, each on its share of every batch.

Install MPI and mpi4py, then run: mpiexec -n 2 python examples/data_parallel.py
"""

import matplotlib.pyplot as plt
from tqdm import trange

import minigrad as mg
from minigrad import distributed, nn
from minigrad.utils.data import DataLoader, TensorDataset

rank = distributed.get_rank()
world_size = distributed.get_world_size()
renderer = mg.gl.info()["renderer"] if mg.get_default_device() == "gl" else "the CPU"
print(f"Running on {renderer}, as rank {rank} of {world_size}")
mg.manual_seed(0)

x = mg.linspace(-3, 3, 256).unsqueeze(1)
y = mg.sin(2 * x)
dataset = TensorDataset(x, y)
sampler = distributed.DistributedSampler(dataset)
loader = DataLoader(dataset, batch_size=max(64 // world_size, 1), sampler=sampler)

model = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 1))
distributed.broadcast_parameters(model)  # So that all ranks start from the same weights.
optimizer = mg.optim.Adam(model.parameters(), lr=0.03)

for epoch in trange(50, unit="epoch", disable=rank > 0):
    sampler.set_epoch(epoch)
    for inputs, targets in loader:
        optimizer.zero_grad()
        nn.functional.mse_loss(model(inputs), targets).backward()
        distributed.average_gradients(model)  # So that all ranks take the same step.
        optimizer.step()

if rank == 0:
    fitted = model(x).detach()
    print(f"Mean squared error: {nn.functional.mse_loss(fitted, y):.4f}")
    plt.plot(x.numpy(), y.numpy(), label="target")
    plt.plot(x.numpy(), fitted.numpy(), label="model")
    plt.legend()
    plt.savefig("data_parallel.png")
    print("Saved data_parallel.png")
