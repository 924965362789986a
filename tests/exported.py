"""Models to export, and a fragment shader that runs an exported function. Tests run it in GL and in a browser."""

import bodies
import numpy as np

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn


def fragment_shader(source, n_inputs, n_outputs, header="#version 330"):
    """Pixel (i, j) gets the bits of output i for the input in row j of the texture `points`."""
    inputs = ", ".join(f"texelFetch(points, ivec2({i}, pixel.y), 0).r" for i in range(n_inputs))
    outputs = "".join(f"bits.x |= uint(pixel.x == {i}) * floatBitsToUint(y[{i}]);\n" for i in range(n_outputs))
    return f"""{header}
    {source}
    uniform highp sampler2D points;
    out highp uvec4 bits;
    void main() {{
        highp ivec2 pixel = ivec2(gl_FragCoord.xy);
        highp float x[{n_inputs}] = float[]({inputs}), y[{n_outputs}];
        net(x, y);
        bits = uvec4(0u);
        {outputs}
    }}"""


def export(model, form, n_inputs=3):
    """The text in one of three forms, and the textures that it reads."""
    if form == "texture":
        source, weights = mg.gl.to_glsl_and_texture(model, n_inputs)
        return source, {"net_weights": weights}
    return mg.gl.to_glsl(model, n_inputs, fast_math=form == "fast_math"), {}


def as_texture(x):
    return np.repeat(x.numpy()[..., None], 4, axis=-1)


def expected(model, x):
    """The model's output for each row of x by itself."""
    return np.stack([model(row).detach().numpy().ravel() for row in x.split(1)])


@mg.elementwise(
    glsl="fma(ripple(x, omega), 1e-1, 0) * 10",
    helpers="""
    #if defined(GL_ES) || __VERSION__ < 400
    #define BELL(x) exp(-pow(x, 2))
    #else
    #define BELL(x) exp(-x * x)
    #endif
    float ripple(float x, float w) { return sin(w * x) * BELL(x); }  // 1 / 2 is no division of integers here.
    """,
)
def wavelet(x, *, omega=3.0):
    return np.sin(omega * x) * np.exp(-x * x)


@mg.elementwise(
    glsl="bend(Arc(x, vec2(KNOTS[0], KNOTS[1])))",
    helpers="""
    precision mediump float;
    const float KNOTS[2] = float[2](0.123456, 1.234567);
    struct Arc { float t; vec2 ends; };
    mediump float bend(const in Arc arc) { lowp float t = arc.t * arc.t; return mix(arc.ends.x, arc.ends.y, t); }
    """,
)
def bend(x):
    return 0.123456 + (1.234567 - 0.123456) * x * x


@mg.reduction(identity="0.0", each="x * x", combine="a + b", finish="sqrt(total / count)")
def root_mean_square(x, *, dim):
    return np.sqrt(np.mean(x * x, dim))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(3, 10), nn.Linear(5, 2, bias=False)
        self.norm, self.drop = nn.BatchNorm1d(10), nn.Dropout()
        self.gain, self.mix = nn.Parameter(mg.randn(5)), nn.Parameter(mg.randn(5, 5))

    def forward(self, x):
        left, right = self.drop(self.norm(self.first(x))).chunk(2, dim=1)
        hidden = wavelet(left, omega=2) + mg.where(right > 0, right, -right % 0.3) * self.gain.exp()
        return self.last((self.mix @ hidden.t()).t() ** 3 / 10).clamp(max=float("inf")) + bend(x[:, :1])


def residual():
    return Residual().eval()


def activations():
    layers = nn.ELU(0.5), nn.GELU(), nn.SiLU(), nn.Softplus(), nn.Tanh(), nn.Sigmoid(), nn.LeakyReLU(), nn.ReLU6()
    return nn.Sequential(nn.Linear(3, 3), *[x for layer in layers for x in (layer, nn.Linear(3, 3))], nn.Linear(3, 2))


def fourier_features():
    head = nn.Sequential(nn.Linear(15, 10), nn.LayerNorm(10), nn.ReLU(), nn.Linear(10, 3))

    def model(x):
        angles = x.unsqueeze(-1) * 2.0 ** mg.arange(2)
        logits = head(mg.cat([x, mg.stack([angles.sin(), angles.cos()], -1).flatten(1)], 1))
        return mg.cat([logits.softmax(1), F.log_softmax(50 * logits, 1) / 50], 1)

    return model


def reductions():
    layer = nn.Linear(3, 6)

    def model(x):
        h = layer(x).view(2, 3)
        parts = [h.sum(0), h.mean(1), h.amax(), h.amin(0), h.prod(1), h.var(1), h.norm(dim=0), F.normalize(h)]
        parts += [h.logsumexp(1), *h.max(1), h.argmin(0), (h > 0).any(0), (h > 0).sum(), h.softmax(0)]
        parts += [root_mean_square(h, 1), h.cumsum(1), h.cumprod(0), h[:, :0].sum(1)]
        return mg.cat([part.float().flatten() for part in parts])

    return model


def products():
    matrices, narrow = mg.randn(2, 3, 5), mg.randn(2, 3)

    def model(x):
        rows = mg.cat([x, x * x])
        parts = [rows @ rows.t(), x[0].dot(x[0]), rows @ matrices, matrices.mT @ rows.t(), narrow @ x[0]]
        parts += [mg.einsum("ni,mi->nm", rows, rows), F.scaled_dot_product_attention(rows, rows, rows, is_causal=True)]
        return mg.cat([part.flatten() for part in parts])

    return model


def writes():
    def model(x):
        h = x.repeat(2, 1)
        h[0, 1] = 5
        h[:, [2, 0]] = h[:, :2] * 2
        h[1] += x[0].flip(0)
        h[h < -1] = 0
        scale = mg.ones(3)
        for _ in range(2):
            h = h * scale
            scale[1] += 1
        return F.pad(h.roll(1, 1)[:, [2, 2, 0]], (1, 1), value=0.5).to("gl")

    return model


def lookups():
    tables, embedding = [mg.randn(9, width) for width in (1, 3, 4, 6)], nn.Embedding(9, 2, padding_idx=4)

    def model(x):
        index = (x[0] * 4).floor().long()  # From -4 up to 4.
        parts = [table[index[0]] for table in tables]
        parts += [embedding(index[:2] + 4), tables[1].gather(0, index[None] + 4), tables[3].t()[index[0], index[1]]]
        return mg.cat([part.flatten() for part in parts])

    return model


def other_lookups():
    """In tables that are not floats, and in the input itself."""
    shuffled, is_odd = mg.randperm(9) - 2**40, mg.arange(9) % 2 == 1
    quantised, labels = mg.randint(256, (9,)).to(mg.uint8), mg.tensor([1, -100])

    def model(x):
        a, b, c = (x[0] * 4).floor().long().split(1)
        parts = [shuffled[a] + 2**40, is_odd[b], quantised[c.int()], x.index_select(1, a % 3), F.one_hot(b % 2, 2)]
        parts += [F.nll_loss(x.expand(2, 3), labels, reduction="none")]
        return mg.cat([part.float().flatten() for part in parts])

    return model


def hash_grid():
    tables, sizes, resolutions = mg.randn(2, 64, 2), [64, 61], mg.tensor([7, 1000])
    corners = mg.tensor([[0, 0, 0], [1, 1, 0], [0, 1, 1]])

    def model(x):
        features = []
        for level, size in enumerate(sizes):
            a, b, c = ((x * resolutions[level].item()).floor().long() + corners).unbind(1)
            features.append(tables[level][(a ^ b * 2654435761 ^ c * 805459861) % size])
        return mg.cat(features)

    return model


def latent_texture(mode="bilinear", padding_mode="zeros", align_corners=False, shape=(1, 3, 4, 5)):
    latent, axes = mg.randn(shape), len(shape) - 2

    def model(x):
        grid = 1.5 * x[:, :axes].view(*[1] * (axes + 1), axes)
        return F.grid_sample(latent, grid, mode, padding_mode, align_corners)

    return model


def normals():
    """The gradient of a field, by the backward pass."""
    field = nn.Sequential(nn.Linear(3, 5), nn.Softplus(), nn.Linear(5, 1))

    @mg.enable_grad()
    def model(x):
        x = x.detach().requires_grad_()
        (gradient,) = mg.autograd.grad(field(x).sum(), x)
        return F.normalize(gradient)

    return model


def after_a_layer():
    """With a texture, a layer is a loop. Its results are read inside that loop and after it, in every order."""
    layer, row, column = nn.Linear(3, 6), mg.randn(3), mg.randn(2, 1)

    def model(x):
        h = layer(x).view(2, 3)
        inside = (h * row + column).abs() * h
        return mg.cat([inside, h * h[:, -1:], h + h.flip(1), h.view(3, 2).t() + h, h[(h[:, 0] > 0).long()]])

    return model


def integers():
    """Exact results of 64-bit and narrower arithmetic, cut into pieces that a float holds."""

    def model(x):
        a, b, c = (x[0] * 1e6).long()
        big = a * 2654435761 * 3674653429 ^ b * 805459861
        parts = [big, big % 2**40, big % 16777213, big % (2**31 - 1), big // c.abs().clamp_min(1), big >> (c & 63)]
        parts += [a << 37, a.int() * 805459861, b.to(mg.uint8) + 200, big.float() / 2**40]
        return ((mg.stack([part.long() for part in parts])[:, None] >> mg.tensor([0, 22, 44])) & (2**22 - 1)).float()

    return model


mish, snake, polar, oklab, rotate = map(
    mg.kernel, [bodies.mish, bodies.snake, bodies.polar, bodies.oklab, bodies.rotate]
)


def kernels():
    """With attributes, several results, weights as arguments, a tensor from outside, and a gradient kernel."""
    layer, norm, outside = nn.Linear(3, 4), nn.RMSNorm(4), mg.randn(4)
    nn.init.normal_(norm.weight)
    shifted = mg.kernel(lambda h, gain: (h * gain.exp() + outside, gain.sum()))

    def model(x):
        h = mish(layer(x))
        parts = [snake(h, norm.weight, gain=0.5), *polar(h, h.flip(1)), oklab(x.abs()), rotate(h, x), norm(h)]
        parts += [*shifted(h, layer.bias), mish.gradient_op(1)(h, h)]
        return mg.cat([part.flatten() for part in parts])

    return model


MODELS = [
    *[activations, residual, fourier_features, reductions, products, writes],
    *[lookups, other_lookups, hash_grid, latent_texture, after_a_layer, integers, normals, kernels],
]


def points():
    return 2 * mg.rand(16, 3) - 1


def every_elementwise_op():
    """All built-in elementwise ops, on each dtype that they take."""
    ops = [op for op in map(mg.get_op, mg.list_ops()) if op.__module__.startswith("minigrad.ops.")]
    ops = [op for op in ops if hasattr(op, "masks") and not op.masks]
    assert len(ops) > 50

    def model(x):
        first, second = x[0, 0] * 0.4 + 0.5, x[0, 1] * 0.4 + 0.5
        operands = {mg.float32: [first, second], mg.int64: [(9 * first).long(), (9 * second).long() + 1]}
        operands[mg.bool] = [first > 0.5, second > 0.5]
        results = []
        for op in ops:
            for dtype in op.dtypes:
                inputs = (2 * operands[dtype])[: len(op.inputs)]
                results.append(op(*inputs, **dict.fromkeys(op.attributes, 1)).float())
        return mg.stack(results)

    return model
