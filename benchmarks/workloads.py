"""What is timed. Each workload takes a PyTorch-shaped framework, and returns a function to call again and again."""

from itertools import pairwise

import numpy as np

MLPS = {"toy": (32, [2, 32, 32, 2]), "mlp": (128, [784, 256, 128, 10]), "mlp x10": (1280, [784, 256, 128, 10])}


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def mlp_data(name):
    """The batch, its labels and the first weights and biases, which every contestant shares."""
    batch, widths = MLPS[name]
    shapes = [shape for n, m in pairwise(widths) for shape in ((m, n), (m,))]
    labels = np.random.default_rng(0).integers(0, widths[-1], batch)
    return normal(100, batch, widths[0]), labels, [normal(seed, *shape) / 20 for seed, shape in enumerate(shapes)]


def seed_parameters(torch, model):
    with torch.no_grad():
        for seed, parameter in enumerate(model.parameters()):
            parameter.copy_(torch.tensor(normal(seed, *parameter.shape) / 20))


def training_step(torch, wrap, model, x, y):
    """Forward, cross entropy, backward, Adam, and reading the loss."""
    seed_parameters(torch, model)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    x, y = torch.tensor(x), torch.tensor(y)

    @wrap
    def step(x, y):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return lambda: step(x, y).item()


def mlp(name):
    def build(torch, wrap):
        widths, nn = MLPS[name][1], torch.nn
        layers = [layer for n, m in pairwise(widths) for layer in (nn.ELU(), nn.Linear(n, m))]
        return training_step(torch, wrap, nn.Sequential(*layers[1:]), *mlp_data(name)[:2])

    return build


def cnn(torch, wrap):
    nn = torch.nn
    layers = [x for n, m in ((1, 16), (16, 32)) for x in (nn.Conv2d(n, m, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 7 * 7, 10))
    return training_step(torch, wrap, model, normal(100, 32, 1, 28, 28), np.arange(32) % 10)


def transformer(torch, wrap):
    nn, (batch, length, width, heads, words) = torch.nn, (16, 32, 64, 4, 64)

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv, self.out = (
                nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width)),
                nn.Linear(width, width),
            )
            self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 256), nn.GELU(), nn.Linear(256, width))

        def forward(self, x):
            q, k, v = (part.view(batch, length, heads, -1).transpose(1, 2) for part in self.qkv(x).chunk(3, -1))
            mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.out(mixed.transpose(1, 2).reshape(x.shape))
            return x + self.mlp(x)

    model = nn.Sequential(nn.Embedding(words, width), Block(), Block(), nn.Flatten(0, 1), nn.Linear(width, words))
    tokens = np.random.default_rng(0).integers(0, words, (batch, length))
    return training_step(torch, wrap, model, tokens, tokens.ravel())


def distilgpt2(torch, wrap):
    """The logits for 32 tokens, from random weights of that model's sizes: 82 million."""
    F, (length, width, heads, words) = torch.nn.functional, (32, 768, 12, 50_257)
    rng = np.random.default_rng(0)

    def weights(*shape):
        return torch.tensor((rng.random(shape, np.float32) - 0.5) / 16)

    shapes = (3 * width, width), (width, width), (4 * width, width), (width, 4 * width)
    blocks = [[(weights(*shape), weights(shape[0])) for shape in shapes] for _ in range(6)]
    table, places, norm = weights(words, width), weights(1024, width), ((width,), 1 + weights(width), weights(width))
    tokens = torch.tensor(rng.integers(0, words, length))

    @wrap
    def forward(tokens):
        x = F.embedding(tokens, table) + places[:length]
        for qkv, out, up, down in blocks:
            parts = F.linear(F.layer_norm(x, *norm), *qkv).chunk(3, -1)
            q, k, v = (part.view(length, heads, -1).transpose(0, 1) for part in parts)
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + F.linear(mixed.transpose(0, 1).reshape(x.shape), *out)
            x = x + F.linear(F.gelu(F.linear(F.layer_norm(x, *norm), *up), approximate="tanh"), *down)
        return F.linear(F.layer_norm(x, *norm), table)

    return lambda: forward(tokens)


def policy_action(torch, wrap):
    """From an observation in NumPy to the best of four actions, as a Python number."""
    nn, observation = torch.nn, normal(100, 8)
    model = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 4))
    seed_parameters(torch, model)
    act = wrap(torch.no_grad()(lambda x: model(x).argmax()))
    return lambda: act(torch.tensor(observation)).item()


def scatter_add(torch, wrap):
    index = torch.tensor(np.random.default_rng(0).integers(0, 32_768, 131_072))
    table, rows = torch.zeros(32_768, 2), torch.tensor(normal(0, 131_072, 2))
    run = wrap(lambda table, index, rows: table.index_add(0, index, rows))
    return lambda: run(table, index, rows)


def stack_of_slices(torch, wrap):
    """A batch for a language model, as tutorials draw it. It reads each start, so there is nothing to compile."""
    text = torch.arange(100_000)

    def draw():
        batch = torch.stack([text[i : i + 8] for i in torch.randint(len(text) - 8, (32,))]).cpu().numpy()
        return batch - batch[:, :1]  # Each framework has its own random starts.

    if wrap(draw) is not draw:
        return None
    # Arithmetic on single integers is what the handoff to NumPy is for, so this one row leaves it as users have it.
    return torch.settings(cpu_handoff=128)(draw) if hasattr(torch, "settings") else draw


def kernel(function, *shapes, read_back=False):
    def build(torch, wrap):
        inputs, run = [torch.tensor(normal(seed, *shape)) for seed, shape in enumerate(shapes)], wrap(function)
        return (lambda: run(*inputs).cpu().numpy()) if read_back else (lambda: run(*inputs))

    return build


def chain(x):
    return ((((x * 1.5 + 0.25).relu() - 0.5).abs() * x + 1.0).square() * 0.5).neg()


def mish(torch):
    def mish(x):
        return x * torch.nn.functional.softplus(x).tanh()

    return mish, [normal(0, 2**20)]


def oklab(torch):
    to_cones = torch.tensor([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]])
    to_lab = torch.tensor([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])

    def oklab(rgb):
        linear = torch.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
        return (linear @ to_cones.T) ** (1 / 3) @ to_lab.T

    return oklab, [np.abs(np.tanh(normal(0, 2**20 // 3, 3)))]


def rms_norm(torch):
    def rms_norm(x, weight):
        return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight

    return rms_norm, [normal(0, 4096, 256), normal(1, 256)]


def forward_and_backward(make, as_kernel):
    def build(torch, wrap):
        if as_kernel and not hasattr(torch, "kernel"):
            return None
        function, arrays = make(torch)
        function = torch.kernel(function) if as_kernel else function
        inputs = [torch.tensor(array, requires_grad=True) for array in arrays]
        seed = torch.tensor(normal(2, *arrays[0].shape))

        @wrap
        def run(*inputs):
            y = function(*inputs)
            return y.detach(), *torch.autograd.grad(y, inputs, seed)

        return lambda: run(*inputs)

    return build


BIG = (2048, 2048)  # 4M floats.

WORKLOADS = {
    **{name: mlp(name) for name in MLPS},
    "cnn": cnn,
    "transformer": transformer,
    "distilgpt2 forward": distilgpt2,
    "policy action": policy_action,
    "stack of slices": stack_of_slices,
    "scatter-add": scatter_add,
    "matmul 512": kernel(lambda a, b: a @ b, (512, 512), (512, 512), read_back=True),
    "copy": kernel(lambda x: x.clone(), BIG),
    "one op": kernel(lambda x: x * 1.5, BIG),
    "ten ops": kernel(chain, BIG),
    "softmax": kernel(lambda x: x.softmax(1), BIG),
    "sum of rows": kernel(lambda x: x.sum(1), BIG),
    "sum of columns": kernel(lambda x: x.sum(0), BIG),
    **{
        make.__name__ + suffix: forward_and_backward(make, as_kernel=bool(suffix))
        for make in (mish, oklab, rms_norm)
        for suffix in ("", " kernel")
    },
}

# Large enough to time a real GPU rather than its launches.
GPU_WORKLOADS = {
    "matmul 4096": kernel(lambda a, b: a @ b, (4096, 4096), (4096, 4096)),
    "copy 32M": kernel(lambda x: x.clone(), (2**25 - 256,)),
    "one op 32M": kernel(lambda x: x * 1.5, (2**25 - 256,)),
}
