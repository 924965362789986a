"""Functions of tensors to declare with `kernel`, and inputs for them."""

import math

import minigrad as mg
import minigrad.nn.functional as F

TO_CONES = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]]
TO_LAB = [[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]


def mish(x):
    return x * F.softplus(x).tanh()


def snake(x, alpha, *, gain=1.0):
    return x + gain * (alpha * x).sin() ** 2 / alpha


def polar(x, y):
    return (x * x + y * y).sqrt(), mg.atan2(y, x)


def oklab(rgb):
    linear = mg.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    cones = linear @ rgb.new_tensor(TO_CONES).T
    return cones ** (1 / 3) @ rgb.new_tensor(TO_LAB).T


def ggx(normal, light, view, roughness):
    half = light + view
    half = half / half.norm(dim=-1, keepdim=True)
    n_h, n_l, n_v = ((normal * other).sum(-1) for other in (half, light, view))
    squared = roughness * roughness
    spread = squared / (math.pi * (n_h * n_h * (1 - squared) + 1) ** 2)
    return spread * n_l / (n_l + squared) * n_v / (n_v + squared)


def rotate(quaternion, v):
    w, axis = quaternion[..., :1], quaternion[..., 1:]
    twice = 2 * mg.cross(axis, v, dim=-1)
    return v + w * twice + mg.cross(axis, twice, dim=-1)


def swizzle(v):
    x, y, z = v.unbind(-1)
    return mg.cat([mg.stack([x * y, z.exp()], -1), v[..., 1:] * v[..., :1]], -1)


def rms_normed(x, weight, *, eps=1e-6):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * weight


def layer_normed(x, weight, bias):
    centered = x - x.mean(-1, keepdim=True)
    return centered / (centered.square().mean(-1, keepdim=True) + 1e-5).sqrt() * weight + bias


def softmax(x):
    powers = (x - x.amax(-1, keepdim=True)).exp()
    return powers / powers.sum(-1, keepdim=True)


def channels(rgb):
    top, low = rgb.max(-1), rgb.min(-1)
    return rgb[..., [2, 0, 0]] * rgb.cumsum(-1), (top.values - low.values) * rgb.prod(-1) + top.indices


def below_the_top(x):
    return (x - x.max(-1, keepdim=True).values).exp()


def attention(q, k):
    return (q @ k.T).softmax(-1).cumsum(0).sort(-1).values


# Each body, with the shapes of its inputs.
ELEMENTWISE = [(mish, [(1001,)]), (snake, [(7, 9), (7, 9)]), (polar, [(5, 13), (5, 13)])]
SMALL_VECTORS = [
    (oklab, [(5, 7, 3)]),
    (ggx, [(33, 3), (33, 3), (33, 3), (33,)]),
    (rotate, [(33, 4), (33, 3)]),
    (swizzle, [(33, 3)]),
    (channels, [(5, 7, 3)]),
]
ROWS = [
    (softmax, [(9, 301)]),
    (softmax, [(2, 5000)]),
    (below_the_top, [(50, 96)]),
    (snake, [(300, 16), (16,)]),
    (rms_normed, [(3000, 20), (20,)]),
    (layer_normed, [(4, 5, 37), (37,), (37,)]),
]
OTHERS = [(attention, [(6, 20), (7, 20)]), (snake, [(4, 1, 5), (3, 1)])]


def label(value):
    """A test's id."""
    return getattr(value, "__name__", None) or "x".join(map(str, value[0]))


def inputs(shapes, **options):
    """Numbers from 0.1 to 1, which every body takes."""
    return [(0.1 + 0.9 * mg.rand(shape, **options)).requires_grad_() for shape in shapes]


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)
