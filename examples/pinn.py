"""Solve a differential equation with no data: the loss is how far a network's own derivatives are from obeying it.

The equation is a damped spring, u'' + 2 d u' + w² u = 0, let go from rest at u = 1.
"""

import math

import matplotlib.pyplot as plt
from tqdm import trange

import minigrad as mg
from minigrad import nn

print("Running on", mg.gl.info()["renderer"] if mg.get_default_device() == "gl" else "the CPU")
mg.manual_seed(0)

DAMPING = 0.5
FREQUENCY = 2.0
STEPS = 400

net = nn.Sequential(nn.Linear(1, 24), nn.Tanh(), nn.Linear(24, 24), nn.Tanh(), nn.Linear(24, 1))
optimizer = mg.optim.Adam(net.parameters(), lr=0.02, betas=(0.9, 0.99))
scheduler = mg.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=STEPS)
t = mg.linspace(0, 4, 64).unsqueeze(1).requires_grad_()


def derivative(u):
    """du/dt at each time. With create_graph, it can be differentiated again."""
    return mg.autograd.grad(u.sum(), t, create_graph=True)[0]


for _ in trange(STEPS):
    position = net(t - 2)  # Centred inputs train faster.
    velocity = derivative(position)
    residual = derivative(velocity) + 2 * DAMPING * velocity + FREQUENCY**2 * position
    equation_loss = residual.square().mean()
    start_position_loss = (position[0, 0] - 1).square()
    start_velocity_loss = velocity[0, 0].square()
    loss = equation_loss + start_position_loss + start_velocity_loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    scheduler.step()

with mg.no_grad():
    learnt = net(t - 2)
    damped_frequency = math.sqrt(FREQUENCY**2 - DAMPING**2)
    phase = damped_frequency * t
    exact = mg.exp(-DAMPING * t) * (mg.cos(phase) + DAMPING / damped_frequency * mg.sin(phase))
print(f"Largest error: {(learnt - exact).abs().max():.4f}")

plt.plot(t.detach().numpy(), exact.numpy(), label="exact")
plt.plot(t.detach().numpy(), learnt.numpy(), ".", label="network")
plt.xlabel("time")
plt.ylabel("position")
plt.legend()
plt.savefig("pinn.png")
print("Saved pinn.png")
