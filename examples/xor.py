"""Learn XOR, the smallest function that needs a hidden layer."""

import matplotlib.pyplot as plt
from tqdm import trange

import minigrad as mg
from minigrad import nn

print("Running on", mg.gl.info()["renderer"] if mg.get_default_device() == "gl" else "the CPU")
mg.manual_seed(0)

# Naming the device keeps even these tiny tensors on it, so every op is a shader.
device = mg.get_default_device()
inputs = mg.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], device=device)
targets = mg.tensor([[0.0], [1.0], [1.0], [0.0]], device=device)

model = nn.Sequential(nn.Linear(2, 8), nn.ELU(), nn.Linear(8, 1)).to(device)
optimizer = mg.optim.Adam(model.parameters(), lr=0.05)

losses = []
for _ in trange(150):
    loss = nn.functional.mse_loss(model(inputs), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())

for (a, b), (output,) in zip(inputs.tolist(), model(inputs).tolist(), strict=True):
    print(f"{a:.0f} xor {b:.0f} = {output:.3f}")

plt.semilogy(losses)
plt.xlabel("step")
plt.ylabel("mean squared error")
plt.savefig("xor.png")
print("Saved xor.png")
