"""The same lines of Python give the same results and gradients in minigrad and in PyTorch."""

# ruff: noqa: E501 (a case is one line)

import math

import numpy as np
import pytest

import minigrad as mg

_rng = np.random.default_rng(0)
ARRAYS = {
    "a": _rng.normal(size=(3, 4)).astype("f"),
    "b": _rng.normal(size=(3, 4)).astype("f"),
    "c": _rng.normal(size=(2, 3, 4)).astype("f"),
    "v": _rng.normal(size=4).astype("f"),
    "p": _rng.uniform(0.1, 0.9, (3, 4)).astype("f"),  # Positive.
    "s": np.array(1.5, "f"),
    "z": np.array([0, 2, 0, -1, 2], "f"),  # Zeros and ties.
    "e": np.zeros((0, 4), "f"),
    "n": np.array([np.nan, np.inf, -np.inf, 0, -1, 2.5], "f"),
    "d": _rng.normal(size=4),
    "h": np.array([1, -2, 0.5, 3], "f2"),
    "i": np.array([2, 0, 2, 1]),
    "j": np.array([[1, 3], [0, 0], [2, 1]]),
    "k": np.array([7, -7, 2**40 + 1, -(2**53) - 1]),
    "w": np.array([5, -3, 9, 1], "i4"),
    "u": np.array([0, 255, 128, 3], "u1"),
    "m": _rng.random((3, 4)) < 0.5,
}
LEAVES = "abcvpszed"

# One case a line. The last expression is the result.
MATHS = """
a + b, a - v, a * s, a / p, 2 - a, 2 / p, -a, +a, abs(a)
a // p, a % p, a.fmod(p), (-3) % p, k // 3, k % -3, k.fmod(3), k.fmod(-3), w.fmod(2), u.fmod(7), -7 // (i + 1)
torch.div(k, 2, rounding_mode="trunc"), torch.div(k, -2, rounding_mode="floor"), a.div(p, rounding_mode="trunc")
a.add(b, alpha=2), torch.sub(a, other=b, alpha=0.5), a.addcmul(b, p, value=2), a.addcdiv(b, p, value=-1)
torch.exp(input=a), a.mul(other=2), torch.maximum(input=a, other=b), a.eq(other=b), a.gt(other=0), a.atan2(other=b)
a**2, a**3, p**0.5, p**-1.5, 2**a, p**a, i**2, 2**i, i**i, i**0.5, i**2.0, z**0, z**1, a.pow(exponent=4)
a.exp(), a.expm1(), p.log(), p.log1p(), p.log2(), p.log10(), p.sqrt(), p.rsqrt(), a.square(), p.reciprocal()
a.sin(), a.cos(), p.tan(), a.atan(), p.asin(), (-p).acos(), a.sinh(), a.cosh(), a.tanh(), a.erf(), p.logit(0.2)
n.exp(), n.expm1(), n.log(), n.log1p(), n.log2(), n.log10(), n.sqrt(), n.rsqrt(), n.reciprocal(), n**3, n**-2, n**0
n.sin(), n.cos(), n.atan(), n.asin(), n.acos(), n.sinh(), n.cosh(), n.tanh(), n.erf(), n.sigmoid(), n.logit()
n.floor(), n.ceil(), n.round(), n.trunc(), n.sign(), n % 2, n // 2, 2 % n, n.fmod(2), n.clamp(-1, 1), n.maximum(-n)
n.isnan(), n.isinf(), n.isfinite(), n == n, n != n, n < 0, n >= 0, n.bool(), n.isclose(n), n.nan_to_num(1, 2, 3)
(a * 3).floor(), (a * 3).ceil(), (z * 1.25).round(), a.round(decimals=1), a.sign(), k.sign(), k.floor(), k.abs()
z.abs(), z.relu(), z.clamp(0, 2), z.clamp(min=0), z.clamp_max(max=0), z.maximum(z.flip(0)), torch.min(z, other=-z)
a.clamp(min=-p, max=p), a.clip(1, 0), i.clamp(0.5, 1.5), k.clamp(-8, 2**40), torch.max(a, v)
a.lerp(b, 0.3), torch.lerp(a, end=b, weight=p), torch.where(m, a, v), a.where(m, 0.0), torch.where(m, 1, 2.0)
a.masked_fill(m, -math.inf).softmax(0).nan_to_num().detach(), a.masked_fill(m[0], s), d.masked_fill(m[0], np.float64(0.1))
m & ~m[0], m | m[0], m ^ True, k & 255, ~k, m.logical_and(a), torch.logical_or(z, z), i.logical_not(), m + m, m * m
k << 3, k >> i, 1 << i, -99 >> i, m << 2, w << i, u << 1, u >> 1, torch.bitwise_left_shift(k, other=i), k.bitwise_right_shift(2)
y = torch.cat([torch.arange(-2, 67), k, i << 32])[:, None]; k << y, k >> y, w << y.int(), w >> y.int(), u << y.byte(), u >> y.byte()
y = k.clone(); x = y[1:]; x <<= 33; x >>= i[1:]; y.bitwise_left_shift_(1).bitwise_right_shift_(i)
torch.allclose(a, a + 1e-9), torch.equal(a, a), torch.equal(a, v), u.isclose(u.flip(0), atol=4), k.isclose(k)
i + 1, i + 1.5, i / 2, i * v, m + 1, m * 2.5, m + i, i + s, v + d, v * d[0], i * d[0], h * 2, h + v, h * s, h + i
u + 1, u + u, u / 255, u * 0.5, u + i, u + w, u + i[0], w + i, w * 2, w / w, u > 3, u.float(), -u, u // 2, u & 1
u.sum(), w.sum(), m.sum(), u.max(), u.argmax(), u.cumsum(0), h.sum(), u.sort().values, u[i], torch.cat([u, w])
a.long(), a.int(), a.bool(), a.double(), a.half(), (p * 255).byte(), m.float(), k.double(), a.to(i), i.type_as(d)
k + 1, k * 3, k - k.flip(0), -k, k.sum(), k.cumsum(0), k.max(), k == k + 1, k.sort(), k[None] @ i[:, None]
i.exp(), i.sqrt(), m.sigmoid(), u.sin(), i.relu(), m.logsumexp(0), i.tanh(), w.log1p(), i.reciprocal(), u.sinh()
v.add(u, alpha=2), i.sub(u, alpha=3), v.addcmul(u, u), v.add(2, alpha=3), a.add(b, alpha=np.float32(2))
m.clamp_min(m[0]), m.clamp_max(m[0]), (h * 1000).round(decimals=2), a.round(decimals=-1)
y = torch.tensor([-128, -100, 100], dtype=torch.int8); y.isclose(y.flip(0)), y.isclose(y + 1, 0.1), (i * 0 - 2**62).isclose(i + 2**62)
a * np.float32(2), np.float64(2) * a, np.int64(2) + i, a + np.bool_(True), i * np.float64(0.5)
"""
REDUCTIONS = """
c.sum(), c.sum(1), c.sum((0, -1), keepdim=True), c.sum(axis=0, keepdims=True), c.sum(dtype=torch.float64), s.sum(0)
c.mean(), c.mean([0, 2]), i.mean(dtype=torch.float32), c.prod(), c.prod(1, keepdim=True), z.prod(), z[1:].prod()
c.var(), c.var(1), c.var(False), c.var((0, 1), correction=2), c.std(-1, unbiased=False, keepdim=True), z[:1].var(False)
c.norm(), c.norm(dim=1), c.norm(1), c.norm(p=3, dim=(0, 1)), c.norm(math.inf, -1), z.norm(0), (z * 0).norm()
torch.linalg.norm(c), torch.linalg.norm(a, 1), torch.linalg.norm(a, math.inf), torch.linalg.norm(c, dim=(1, 2))
torch.linalg.norm(a, ord=1, dim=1, keepdim=True), torch.linalg.vector_norm(c, 3, 1), torch.cdist(c, b), torch.linalg.norm(s)
c.max(), c.min(), c.max(1), c.min(dim=-1, keepdim=True), c.amax((0, 2)), z.amax(), z.max(0), s.max(0), m.max(1), m.amin()
c.argmax(), c.argmin(1), c.argmax(keepdim=True), z.argmax(), n.argmin(), s.argmax(), n.max(0), n.sum(), n.amin(0)
m.any(), m.all(1), a.any(0, keepdim=True), m.all((0, 1)), z.count_nonzero(), m.count_nonzero(1), e.all(), e.any(0)
c.logsumexp(1), c.logsumexp((0, 2), True), n[2:].logsumexp(0), e.logsumexp(0), c.softmax(1), c.log_softmax(dim=0)
s.softmax(0), e.softmax(1), e.softmax(0), n[2:].log_softmax(0), a.softmax(1, torch.float64)
c.cumsum(1), c.cumprod(-1), z.cumprod(0), z[1:].cumprod(0), m.cumsum(1), s.cumsum(0), e.cumsum(0), e.cumprod(0)
c.sort(1), z.sort(descending=True, stable=True), n.sort(), c.argsort(0, True), c.topk(2), a.topk(1, 0, False), s.sort()
a.topk(0), e.sort(0), a.median(), c.median(2), a.median(0, True), n.median(), a.trace(), c.diff(), a.diff(2, 0), m.diff()
m.prod(dtype=torch.bool), m.prod(1, dtype=torch.bool), m.any(()), a.all([]), m.any((), True), m.count_nonzero(())
m.sum_to_size(1, 4), m.sum_to_size(3, 4), m[0, 0].sum_to_size(()), u.sum_to_size(1), torch.einsum("ij->j", w[None])
y = h * 200; y.norm(), y.std(), y.repeat(9).div(8).var(), y.new_ones(70_000).softmax(0)[0]
y = h.repeat(17_500).requires_grad_(); torch.autograd.grad(y.mean(), y)[0][0]
y = h.view(2, 2) * 200; torch.nn.functional.scaled_dot_product_attention(y, y, y)
e.sum(), e.sum(0), e.mean(0), e.prod(0), e.amax(1), e.argmax(1), e.norm(), e.max(1), e.mean(1)
"""
SHAPES = """
c.view(-1, 4), c.reshape(shape=(4, 6)), c.mT.reshape(-1), c.view(size=[24]), c.flatten(1), s.flatten(), s.view(1, 1)
c.unflatten(2, (2, -1)), a[None, :, None].squeeze(), a[None].squeeze(0), a.squeeze(1), a.unsqueeze(-1), s.squeeze(0)
a[None].squeeze(()), a[None].squeeze([]), a[None, :1].squeeze((0, 2)), a.flip(())
c.permute(2, 0, 1), torch.permute(c, (1, 0, 2)), c.transpose(0, -1), a.t(), a.T, v.t(), c.movedim(0, 2), c.swapaxes(0, 1)
v.expand(3, -1), s.expand(2, 2), v.expand_as(c), torch.broadcast_to(v, size=(2, 4)), a.t().contiguous(), a.view_as(b)
a.repeat(2, 1, 2), s.repeat(3), a.tile(2), a.repeat(0, 1), a.repeat_interleave(2), a.repeat_interleave(i, 1), e.repeat(2, 2)
c.flip(0, 2), torch.flip(a, [1]), a.roll(1), c.roll((1, -5), (1, 2)), s.flip(0), e.flip(0), e.roll(1, 0)
torch.cat([a, b]), torch.cat((a, m, a), dim=-1), torch.cat([e, a]), torch.cat([torch.tensor([]), a], 1), torch.cat([e, e], 1)
torch.stack([a, b], -1), torch.stack([s, s]), torch.vstack([v, a]), torch.hstack([v, s]), torch.concatenate([a, b], axis=1)
a.chunk(2), a.chunk(3, 1), a.split(2), a.split(split_size=[1, 3], dim=1), c.unbind(1), e.chunk(2), e.split(2), tuple(a)
a.narrow(1, -3, 2), c.select(1, -1), a.diagonal(), c.diagonal(1, 2, 1), a.diagonal(9), v.diag(-1), a.diag(1), a.diag_embed()
a.tril(), c.triu(1), m.tril(-1), a.sum_to_size(1, 4), torch.meshgrid(v, z, indexing="xy"), torch.meshgrid([v, z, s], indexing="ij")
a @ b.T, a @ v, v @ a.T, v @ v, c @ a.T, a @ c.mT, c @ v, v @ c.mT, e @ v, e.T @ e, j.T @ j, d @ d
a.mm(b.T), c.bmm(c.mT), a.mv(v), v.dot(v), v.outer(z), torch.addmm(v, a.T, b, beta=2, alpha=3)
y = c[..., :3]; y.cross(a[None, :, 1:], 1), torch.cross(y, y.exp(), dim=2), torch.linalg.cross(a[:, :3], b[:1, 1:]), i[1:].cross(k[:3], 0)
torch.einsum("ij,kj->ik", a, b), torch.einsum("bij,bkj", c, c), torch.einsum("...j,j", c, v), torch.einsum("ii", a[:, :3])
torch.einsum("bi,ij,bj->b", a, a.T @ b, b), torch.einsum("ijk->kj", [c]), torch.einsum("i,j", v, z), torch.einsum("ij,kj", e, a)
c.size(), c.size(-1), c.dim(), c.numel(), torch.numel(c), len(c), c.stride(), c.mT.is_contiguous(), a.element_size()
"""
INDEXING = """
c[1], c[-1, 1:], c[..., ::2], c[None, :, None, 1], c[:, 5:], c[0, 1, 2], s[...], s[None], c[()], c[np.int64(1)], c[:, : i[0]]
a[i], a[:, i], a[i, i], c[:, i, i], c[0, :, i], c[i % 2, :, i], c[:, None, i], a[j % 3, j], a[[0, -1]], a[[], :], a[range(2), [1, 2]]
a[np.array([1, 1])], a[w % 3], c[..., j], c[:, i[:, None], i], k[i], m[i], d[i], e[i[:0]], e[:, i], a[True], a[False]
a[m], c[:, m], a[m[:, 0]], a[:, m[0]], a[a > 9], s[s > 0], c[1, m], a[m[:, 0], 1], a[m.numpy()], a.masked_select(m[0])
a[v[:3].argmax()], c[(i + 0)[1], :, i], c[:, (i + 0)[0], j], m.nonzero(), torch.where(m), s.nonzero(), z.nonzero(as_tuple=True)
a.gather(1, j), a.gather(1, j[:, :1]), torch.gather(a, dim=0, index=i[None]), a.gather(-1, j[:2]), s.gather(0, i[1]), k.gather(0, i)
a.scatter(1, j[::2], b[:2, :2]), a.scatter(1, j, 2.0), a.scatter(1, j, value=3), a.scatter_add(1, j, b[:, :2]), k.scatter_add(0, i, k)
a.index_select(1, i), c.index_select(1, i[0]), a.index_select(0, i[:0]), a.index_add(1, i, b, alpha=2), m.scatter(1, j, True)
y = a * 1; y[0] = v; y[1:, 2] = s; y[2, 3] = 7; y
y = torch.zeros(3, 4); y[:, ::2] = a[:, 1::2]; y[0] += v; y[None, 2] = v[None, None]; y
y = a * 1; y[m] = 0; y[~m] *= 2; y[0, m[0]] = s; y
y = a * 1; y[m] = b[m]; y[[2, 0]] = b[:2]; y[:, [1]] = p[:, :1]; y
y = c * 1; y[[1, 0], :, [0, 3]] = a[:2, :3]; y[:, [0, 2], [1, 1]] += s; y[..., j[0]] = 1; y
y = i.clone(); y[0] = 2.7; y[1:3] = v[:2].detach(); y[y > 1] = True; y[-1] = 2**40; y
y = a * 1; y[v[:3].argmax()][1] = 9; y[(i + 0)[1]].mul_(2); y
"""
IN_PLACE = """
y = a * 1; y += b; y -= 1; y *= m; y /= 2; y.add_(v, alpha=2).neg_().relu_(); y
y = a * 1; row = y[1]; y.mul_(3); row.add_(v); y, row
y = a * 1; t = y.t(); t[0] = 0; y.view(-1)[5:7].exp_(); t * 2
y = torch.zeros(3, 4); row = y[1]; y[1:] += v; y, row
y = torch.zeros(4, 3).t(); y.copy_(a); y[0].copy_(s); y
y = (a * 1).t().detach()[1:]; y[0] = v[:3]; y[1:].add_(s); y
y = a * 1; y.detach()[0].zero_(); y.data[1] += 1; y
y = a * 1; y.fill_(2); x = b * 1; x.zero_(); x += a; t = p * 1; t.fill_(s); y, x, t
y = a * 1; y.masked_fill_(m, 1).clamp_(max=0.5).scatter_add_(1, j, b[:, :2]).index_add_(1, i, p).tril_(1).fill_diagonal_(3); y
y = a * 1; y.unsqueeze_(0); y[0, 1] = v; y.squeeze_().t_(); y[0] *= 2; y.transpose_(0, 1)
y = a * 1; t = y[1:]; t.t_(); t[0] += s; y, t
y = a * 1; y[0] = y[1]; y[:, 1] += y[:, 0]; y[[1, 2]] = y[[2, 1]]; y
y = i.clone(); y //= 2; y **= 2; y |= 4; y %= 3; x = m.clone(); x &= m[0]; x ^= True; y, x, z.detach().clone().gt_(0)
y = u.clone(); y += 1; y[0] = 7; x = v * 1; x += d; t = h.clone(); t[1:] *= 2; y, x, t
y = s * 1; y += 1; y[...] = y * 3; x = e * 1; x += 1; x[:] = v; y, x
a.data.mul_(2); a.data[0] = 1; b.detach().add_(a.data); v.data = v.data * 3; a * b * v
"""
CREATION = """
torch.tensor(1), torch.tensor([1.0, 2]), torch.tensor([True]), torch.tensor([]), torch.tensor([[], []]), torch.tensor(range(3))
torch.tensor(np.float64(1)), torch.tensor([np.float32(1)]), torch.tensor([np.float64(1)]), torch.tensor((True, 2)), torch.tensor([1.9], dtype=torch.long)
torch.tensor([i[0], i[1]]), torch.tensor([s.detach(), s.detach()]), torch.tensor([m[0, 0]]), torch.tensor([i[:1], i[1:2]])
torch.tensor([np.float32(0), 0.5]), torch.tensor([np.int64(0), 0.5]), torch.tensor([(1.0, np.float64(2))]), torch.tensor([i[0], 0.5])
torch.Tensor([1, 2]), torch.Tensor(np.ones(2)), torch.Tensor(), torch.Tensor(2, 3).shape, torch.LongTensor([[1]]), torch.BoolTensor([0, 2])
torch.as_tensor(a), torch.as_tensor(a, dtype=torch.float64), torch.as_tensor([1], dtype=float), i.type(torch.FloatTensor)
torch.zeros(2, 3), torch.ones((2,), dtype=torch.bool), torch.zeros(()), torch.ones(size=[1]), torch.zeros(a.shape), torch.zeros(i[0])
torch.full((2,), 1), torch.full((2,), 1.0), torch.full((), True), torch.full((2,), i[0]), torch.full_like(i, 2.5), torch.ones_like(u)
d.new_zeros(2), i.new_ones(2, 1), m.new_full((2,), 1), u.new_tensor([1, 2]), a.new_empty(0), torch.eye(2, 3), torch.eye(0)
torch.arange(4), torch.arange(1, 2, 0.3), torch.arange(5, 0, -2), torch.arange(3.0), torch.arange(end=2), torch.arange(0), torch.arange(3, dtype=torch.float32)
torch.arange(0, -8.1, -4, dtype=torch.long), torch.arange(0.1, -7.9, -4.0, dtype=torch.long), torch.arange(-1.5, 5, 1.5, dtype=torch.int32)
torch.linspace(4.3, -3, 50, dtype=torch.long), torch.logspace(0, 1.2, 2, dtype=torch.long), torch.logspace(1.5, 3, 1, dtype=torch.int32)
torch.linspace(0, 1, 5), torch.linspace(2, 3, steps=1), torch.linspace(0, 1, 0), torch.logspace(0, 2, 3), torch.finfo(a.dtype).max
"""
AUTOGRAD = """
torch.autograd.grad((a**3).sum(), a, create_graph=True), torch.autograd.grad([a * b, v], [a, v], [b, v], True, True, True)
(g,) = torch.autograd.grad((a @ b.T).tanh().logsumexp(0).prod(), a, create_graph=True); g
(g,) = torch.autograd.grad(torch.cat([a[i], b]).cumprod(0).norm(), a, create_graph=True); g
y = a * 1; y[0] = v**2; y[m] = s; (g,) = torch.autograd.grad(y.std(), v, create_graph=True); g
y = a * 2; y.retain_grad(); y.register_hook(lambda g: g * 3); y += 1; y.square().sum().backward(); y.grad, a.grad.clone()
F = torch.autograd.functional; F.jacobian(lambda x, y: (x @ y, x.sum()), (a, v)), F.jacobian(torch.sin, v, create_graph=True)
F = torch.autograd.functional; F.hessian(lambda x, y: (x * y).exp().sum(), (v, s)), F.hessian(torch.sum, v), F.hvp(torch.prod, v, v)
F = torch.autograd.functional; F.jvp(torch.mul, (a, v), (b, v)), F.jvp(torch.exp, s, create_graph=True), F.vjp(torch.tanh, a, b, True)
"""
# Both libraries refuse these.
REFUSED = """
a + z
a @ b
a @ d
a.view(5)
a.t().view(-1)
e.view(-1, 0)
a.sum(2)
a.sum((0, 0))
a.sum(1.0)
a.softmax(None)
e.max()
e.argmax(0)
a.topk(5)
a[3]
a[0, 0, 0]
a[1.0]
a[v]
a[m.T]
a[i + 1].tolist()
a[i, j[0]]
s[0]
s.unbind()
s.split(1)
s.size(0)
len(s)
a.diagonal(0, 1, 1)
a.gather(1, i)
a.gather(1, j + 1).tolist()
a.scatter(1, j, j)
a.index_select(0, j)
a.item()
bool(a)
a += 1
a[0] = 1
a[0].zero_()
i += 0.5
i /= 2
i[0] = math.nan
i[:2] = i
i.fill_(i)
i.expand(2, 4).add_(1)
i.view(4, 1).add_(i)
i.requires_grad_()
(i // 0).tolist()
(i % i).tolist()
i ** -1
v & v
torch.cat([a, v])
torch.cat([])
torch.stack([a, a.T])
torch.where(a, a, a)
torch.zeros(-1)
torch.zeros(2.0)
torch.tensor([[1], [1, 2]])
torch.tensor("1")
torch.tensor([2**40], dtype=torch.int32)
torch.tensor([2**64])
torch.arange(0, 1, 0)
torch.arange(0, 2, 0.5, dtype=torch.long)
torch.linspace(0, 300, 3, dtype=torch.uint8)
a.softmax(0, dtype=torch.long)
a.mean(dtype=torch.long)
a.norm(dtype=torch.long)
a.movedim((0, 1), (0, 0))
a.isclose(b, atol=-1)
torch.randint(0, (2,))
torch.multinomial(-p, 1).tolist()
torch.einsum("ij,jk", a, b)
a.backward()
i.sum().backward()
y = a.exp().sum(); y.backward(); y.backward()
torch.autograd.grad(s * 2, v)
a.grad = v
"""


def _lines(*tables):
    return [line for table in tables for line in table.strip().splitlines()]


def _flattened(result):
    return [x for part in result for x in _flattened(part)] if isinstance(result, tuple | list) else [result]


def _names(library):
    tensors = {name: library.tensor(array, requires_grad=name in LEAVES) for name, array in ARRAYS.items()}
    return tensors | {"torch": library, "np": np, "math": math}


def _run(library, line):
    """Each result, followed by the gradient of a weighted sum of it for every leaf that the line names."""
    names = _names(library)
    *statements, last = line.split("; ")
    exec("\n".join(statements), names)
    code = compile(line, "case", "exec")
    leaves = [name for name in LEAVES if name in code.co_names]
    found = {}
    for number, y in enumerate(_flattened(eval(last, names))):
        found[f"result {number}"] = y.detach().numpy().copy() if library.is_tensor(y) else np.array(float(y))
        # PyTorch records floor division, but has no rule for it.
        if library.is_tensor(y) and y.requires_grad and "NotImplemented" not in repr(y.grad_fn):
            weights = library.tensor(np.cos(np.arange(y.numel())).reshape(y.shape), dtype=y.dtype)
            grads = library.autograd.grad(y, [names[x] for x in leaves], weights, True, materialize_grads=True)
            found |= {f"result {number} by {x}": g.detach().numpy() for x, g in zip(leaves, grads, strict=True)}
    return found


@pytest.mark.parametrize("line", _lines(MATHS, REDUCTIONS, SHAPES, INDEXING, IN_PLACE, CREATION, AUTOGRAD))
def test_same_values_dtypes_and_gradients(torch, device, line):
    expected, got = _run(torch, line), _run(mg, line)
    for key, want in expected.items():
        if key in got or want.any():  # A gradient of zero may be left unrecorded.
            assert (got[key].dtype, got[key].shape) == (want.dtype, want.shape), key
            if want.dtype.kind == "f":
                np.testing.assert_allclose(got[key], want, 2e-3 if want.itemsize == 2 else 1e-4, 1e-6, err_msg=key)
            else:
                np.testing.assert_array_equal(got[key], want, err_msg=key)


@pytest.mark.parametrize("line", _lines(REFUSED))
def test_both_refuse(torch, line):
    for library in torch, mg:
        with pytest.raises((RuntimeError, IndexError, TypeError, ValueError, OverflowError)):
            exec(line, _names(library))
