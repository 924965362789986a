"""An ordinary program, for the type checkers. They must report each line that ends in "wrong", and no other."""

from collections.abc import Callable
from typing import Any

from typing_extensions import assert_type

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import Tensor, nn
from minigrad.utils.data import DataLoader, TensorDataset


class Masked(nn.Module):
    scale: Tensor  # mypy needs this for a buffer that is assigned from itself.
    extra: nn.Tanh

    def __init__(self, size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(size, size)
        self.norm = nn.BatchNorm1d(size)
        self.head = nn.Sequential(nn.ELU(), nn.Linear(size, 2))
        self.blocks = nn.ModuleList([nn.Linear(size, size)])
        self.register_buffer("mask", mg.ones(size))
        self.register_buffer("scale", mg.ones(size))
        self.register_buffer("count", mg.zeros(()))
        self.register_parameter("gain", nn.Parameter(mg.ones(size)))
        self.add_module("extra", nn.Tanh())

    def masked(self, x: Tensor) -> Tensor:
        return self.mask * x

    def projected(self, x: Tensor) -> Tensor:
        return self.linear(x)

    def forward(self, x: Tensor) -> Tensor:
        self.count += 1
        self.mask[0] = 1
        self.mask.mul_(1)
        self.scale = 0.9 * self.scale
        x = self.extra(self.norm(self.projected(self.masked(x)))) * self.gain * self.scale
        x = x.masked_fill(self.mask[: x.shape[1]] == 0, 0.0)
        for block in self.blocks:
            x = block(x)
        return self.head(x)


class Logged(nn.Module):
    def __init__(self, inner: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.inner = mg.compile(inner)
        self.pool = nn.MaxPool1d(2)
        self.plan = ["warm up"]

    def forward(self, x: Tensor) -> Tensor:
        print(self.plan[0], self.inner.plan)
        return self.pool(self.inner(x))


class Doubled(mg.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return 2 * x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return 2 * grad


model = Masked(4)
optimizer = mg.optim.Adam(model.parameters())
loss_function = nn.CrossEntropyLoss()
loader = DataLoader(TensorDataset(mg.randn(8, 4), mg.randint(2, (8,))), batch_size=4)


@mg.compile
def step(x: Tensor, y: Tensor) -> Tensor:
    optimizer.zero_grad()
    loss = loss_function(model(Doubled.apply(x)), y)
    loss.backward()
    optimizer.step()
    return loss


@mg.compile(replay=True)
def predict(x: Tensor) -> Tensor:
    return F.softmax(x, dim=1)


class Trainer:
    @mg.compile
    def loss(self, x: Tensor) -> Tensor:
        return x.square().mean()


def initialize(module: nn.Module) -> None:
    nn.init.zeros_(module.bias)
    module.weight.data.normal_()


@mg.no_grad()
def evaluate(network: nn.Module, x: Tensor) -> float:
    return float(network(x).mean())


def main() -> None:
    assert step.plan is None
    train()
    show()


def train() -> None:
    initialize(model.linear)
    for x, y in loader:
        assert_type(step(x, y), Tensor)
        assert_type(predict(x), Tensor)
        assert_type(model(x), Tensor)
        evaluate(model, x)
        print((model(x).argmax(1) == y).float().mean().item(), (y != 0).sum(), (1 - x**2 >= -x).all())
    print(len(loader), len(loader.dataset), model.mask.shape, model.head[1].weight)


def show() -> None:
    x = mg.ones(2, 4)
    print(step.plan.glsl().splitlines()[0], len(step.plan))
    compiled = mg.compile(model)
    assert_type(compiled(x), Tensor)
    print(compiled.plan.glsl().upper()[:8], compiled.linear.weight.shape)
    assert_type(Logged(model)(x), Tensor)
    trainer = Trainer()
    assert_type(trainer.loss(x), Tensor)
    print(len(trainer.loss.plan))
    with mg.autograd.keep_values(), mg.profile() as profile:
        loss = model(x).sum()
    print(mg.autograd.graph(loss, dict(model.named_parameters())).source[:7], profile.events[0].kernel)
    print(mg.gl.source(loss.backward).count("#version"))


def mistakes(x: Tensor) -> None:
    step(x)  # wrong
    step(x, "labels")  # wrong
    predict(x).itme()  # wrong
    step.plan.gsl()  # wrong
    print(step.plna)  # wrong
    Trainer().loss(x, x)  # wrong
    model(x, x)  # wrong
    model.linear("x")  # wrong
    model(x).itme()  # wrong
    model.mask.itme()  # wrong
    model.trian()  # wrong
    model.train("yes")  # wrong
    x.itme()  # wrong


if __name__ == "__main__":
    main()
