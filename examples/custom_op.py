"""Declare a new activation, check it, and train a network with it."""

import matplotlib.pyplot as plt
from tqdm import trange

import minigrad as mg
from minigrad import nn


@mg.kernel(kinks=[0])
def softsign(x):
    return x / (1 + x.abs())


class Softsign(nn.Module):
    def forward(self, x):
        return softsign(x)


print("Running on", mg.gl.info()["renderer"] if mg.get_default_device() == "gl" else "the CPU")
print("Orders of derivative checked:", mg.testing.check_op(softsign))

mg.manual_seed(0)
x = mg.linspace(-3, 3, 128).unsqueeze(1)
y = (2 * x).sin()
model = nn.Sequential(nn.Linear(1, 32), Softsign(), nn.Linear(32, 32), Softsign(), nn.Linear(32, 1))
optimizer = mg.optim.Adam(model.parameters(), lr=1e-2)


@mg.compile
def train_step():
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    return loss


for _ in trange(500):
    loss = train_step()
print(train_step.plan)  # The new op is fused into the matmuls.
print(f"Final loss: {loss:.5f}")

plt.plot(x.numpy(), y.numpy(), label="target")
plt.plot(x.numpy(), model(x).numpy(), "--", label="network")
plt.legend()
plt.savefig("custom_op.png")
