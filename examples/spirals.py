"""Tell two spirals apart, and draw the decision boundary."""

import matplotlib.pyplot as plt
from tqdm import trange

import minigrad as mg
from minigrad import nn

print("Running on", mg.gl.info()["renderer"] if mg.get_default_device() == "gl" else "the CPU")
mg.manual_seed(0)

radius = mg.linspace(0.3, 3, 200)
arm = mg.stack([radius * mg.cos(3.5 * radius), radius * mg.sin(3.5 * radius)], dim=1)
points = mg.cat([arm, -arm]) + 0.07 * mg.randn(400, 2)
labels = mg.arange(400) // 200

model = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 2))
optimizer = mg.optim.Adam(model.parameters(), lr=0.02)

for _ in trange(250):
    loss = nn.functional.cross_entropy(model(points), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

with mg.no_grad():
    accuracy = (model(points).argmax(dim=1) == labels).float().mean()
    x, y = mg.meshgrid(mg.linspace(-3.5, 3.5, 200), mg.linspace(-3.5, 3.5, 200), indexing="xy")
    grid = mg.stack([x, y], dim=-1)
    probability = model(grid).softmax(dim=-1)[..., 1]  # Of the second spiral.
print(f"Training accuracy: {accuracy:.1%}")

plt.figure(figsize=(5, 5), layout="tight")
plt.contourf(x.numpy(), y.numpy(), probability.numpy(), levels=20, cmap="coolwarm", alpha=0.6)
plt.scatter(points[:, 0].numpy(), points[:, 1].numpy(), c=labels.numpy(), cmap="coolwarm", edgecolors="white")
plt.savefig("spirals.png")
print("Saved spirals.png")
