"""Check gradients against finite differences, and see a wrong one caught."""

import matplotlib.pyplot as plt
from tqdm import tqdm

import minigrad as mg

print("Running on", mg.gl.info()["renderer"] if mg.get_default_device() == "gl" else "the CPU")
mg.manual_seed(0)

x = mg.randn(6, requires_grad=True)
functions = {"elu": mg.elu, "sigmoid": mg.sigmoid, "tanh": mg.tanh, "softmax": lambda x: x.softmax(dim=0)}
for name, function in tqdm(functions.items()):
    first = mg.autograd.gradcheck(function, (x,))
    second = mg.autograd.gradgradcheck(function, (x,))
    tqdm.write(f"{name}: first derivative {first}, second derivative {second}")


class SloppyCube(mg.autograd.Function):
    """x³, with a gradient that is 2% too large."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * 3.06 * x**2


try:
    mg.autograd.gradcheck(SloppyCube.apply, (x,))
except RuntimeError as error:
    print("Caught:", error)

# The same idea by hand: the slope between two close points lies on the curve that backward() gives.
x = mg.linspace(-3, 2, 41, requires_grad=True)
mg.elu(x).sum().backward()
points = x.detach().double()
slopes = (mg.elu(points + 1e-6) - mg.elu(points - 1e-6)) / 2e-6
plt.plot(points.numpy(), x.grad.numpy(), label="gradient of elu")
plt.plot(points.numpy(), slopes.numpy(), ".", label="finite differences")
plt.legend()
plt.savefig("gradient_check.png")
print("Saved gradient_check.png")
