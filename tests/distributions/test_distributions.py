"""Distributions give PyTorch's numbers and gradients, and their samples have the right statistics."""

import numpy as np
import pytest
from twins import compare, numbers

import minigrad as mg
from minigrad import distributions as D


def lower(b):
    return b.diag_embed().exp().tril()


def square(b):
    return lower(b) @ lower(b).mT


# Each gets a library's distributions and two tensors of shape (2, 3), and gives a distribution and a value for it.
MAKERS = {
    "normal": lambda D, a, b: (D.Normal(a, b[0].exp()), b),
    "normal of a number": lambda D, a, b: (D.Normal(a, 2), b),
    "uniform": lambda D, a, b: (D.Uniform(a - 1, a + b.exp()), a.detach()),
    "classes by logits": lambda D, a, b: (D.Categorical(logits=a), b.argmax(-1).expand(4, 2)),
    "classes by probs": lambda D, a, b: (D.Categorical(a.exp()), b.argmax(-1).float()),
    "coin by logits": lambda D, a, b: (D.Bernoulli(logits=a), (b > 0).float()),
    "coin by probs": lambda D, a, b: (D.Bernoulli(a.sigmoid()), (b[0] > 0).float()),
    "independent": lambda D, a, b: (D.Independent(D.Normal(a, b.exp()), 1), b),
    "by factor": lambda D, a, b: (D.MultivariateNormal(a, scale_tril=lower(b[0])), b),
    "by covariance": lambda D, a, b: (D.MultivariateNormal(a[0], square(b)), b[0]),
    "by precision": lambda D, a, b: (D.MultivariateNormal(a, precision_matrix=square(b)), b),
}
A, B = numbers(2, 3), numbers(2, 3, seed=1) / 2
ON_SHADERS = {"normal", "classes by logits"}  # The others only combine ops that have tests of their own there.


@pytest.fixture(params=MAKERS)
def make(request):
    with mg.settings(device=None if request.param in ON_SHADERS else "cpu"):
        yield MAKERS[request.param]


def test_values_and_gradients_match_pytorch(torch, make):
    def program(lib, a, b):
        p, value = make(lib.distributions, a, b)
        q, _ = make(lib.distributions, a / 2, b + 1)
        results = [p.log_prob(value), p.entropy(), lib.distributions.kl_divergence(p, q).clamp(max=99)]
        results += [each.detach() for each in (p.mean, p.mode, p.variance, p.stddev)]
        results += [getattr(p, name, None) for name in ("probs", "logits", "scale_tril", "precision_matrix")]
        if isinstance(p, (lib.distributions.Normal, lib.distributions.Uniform)):
            results += [p.cdf(value), p.icdf(b.sigmoid())]
        larger = p.expand((4, *p.batch_shape))
        return results, larger.entropy(), larger.log_prob(value), lib.tensor(larger.sample((5,)).shape)

    compare(torch, program, A, B)


def test_samples_have_the_entropy_as_their_mean_surprise(make):
    p, _ = make(D, mg.tensor(A, requires_grad=True), mg.tensor(B))
    samples = p.sample((20_000,))
    assert samples.shape == (20_000, *p.batch_shape, *p.event_shape) and not samples.requires_grad
    np.testing.assert_allclose(-p.log_prob(samples).mean(0).detach(), p.entropy().detach(), atol=0.04)
    if not isinstance(p, D.Categorical):
        np.testing.assert_allclose(samples.var(0), p.variance.detach(), rtol=0.08)
    assert p.has_rsample == (not isinstance(p, (D.Categorical, D.Bernoulli)))
    assert not p.has_rsample or p.rsample().requires_grad


def test_mixed_and_impossible_outcomes_match_pytorch(torch):
    def program(lib, a):
        D = lib.distributions
        masked = D.Categorical(logits=a.masked_fill(lib.tensor([False, True, False]), -np.inf))
        plain, box = D.Categorical(logits=a), D.Uniform(a, a + 2)
        pairs = (masked, plain), (plain, masked), (box, D.Normal(0.5, 2)), (D.Normal(a, 1), box)
        return masked.entropy(), [D.kl_divergence(*pair).detach() for pair in pairs], plain.enumerate_support()

    with mg.settings(device="cpu"):
        compare(torch, program, A)


def test_a_use_under_no_grad_does_not_cost_later_gradients(make):
    grads = []
    for is_used_first in False, True:
        a, b = mg.tensor(A, requires_grad=True), mg.tensor(B, requires_grad=True)
        p, value = make(D, a, b)
        if is_used_first:
            with mg.no_grad():
                p.log_prob(p.sample())
        grads.append(mg.autograd.grad(p.entropy().sum() + p.log_prob(value).sum(), a)[0].tolist())
    assert grads[0] == grads[1]


def test_a_multivariate_normal_takes_float64_data():
    density = D.MultivariateNormal(mg.zeros(2), mg.eye(2)).log_prob(mg.zeros(2).double())
    assert density.dtype == mg.float64 and density.item() == pytest.approx(-np.log(2 * np.pi))


def test_a_masked_class_is_never_drawn_and_costs_no_nan():
    logits = mg.tensor([0.0, -np.inf, 1.0], requires_grad=True)
    p = D.Categorical(logits=logits)
    assert p.sample((2000,)).unique().tolist() == [0, 2]
    (p.entropy() + D.kl_divergence(p, D.Categorical(mg.ones(3)))).backward()
    assert logits.grad.isfinite().all()


@pytest.mark.shaders
def test_a_policy_step_reads_nothing_back(gl_calls):
    logits = mg.randn(2, 3, requires_grad=True)
    for p in D.Categorical(logits=logits), D.Normal(logits, logits[0].exp()):
        (p.log_prob(p.sample()) + p.entropy()).sum().backward()
    assert gl_calls.downloads == 0


def test_a_users_distribution_gets_checks_and_a_divergence():
    class Shifted(D.Normal):
        pass

    D.register_kl(Shifted, D.Uniform)(lambda p, q: p.loc)
    assert D.kl_divergence(Shifted(3.0, 1.0), D.Uniform(0, 1)) == 3
    assert D.kl_divergence(Shifted(3.0, 1.0), D.Normal(3.0, 1.0)) == 0
    with pytest.raises(NotImplementedError, match="Shifted and Bernoulli"):
        D.kl_divergence(Shifted(0, 1), D.Bernoulli(0.5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: D.Normal(0.0, 0.0), "Normal: scale must be above 0"),
        (lambda: D.Normal(mg.zeros(2).log() * 0, 1.0), "Normal: loc must be a number"),
        (lambda: D.Normal(mg.zeros(2), 1.0).log_prob(mg.zeros(3)), r"shape \(3,\)"),
        (lambda: D.Normal(0.0, 1.0).log_prob(0.5), r"minigrad.tensor\(\)"),
        (lambda: D.Uniform(1, 1), "high - low"),
        (lambda: D.Categorical(mg.tensor([2.0, -1.0])), "probs must be"),
        (lambda: D.Categorical(mg.ones(2)).log_prob(mg.tensor(0.5)), "whole number from 0 to 1"),
        (lambda: D.Categorical(), "either probs or logits"),
        (lambda: D.Bernoulli(1.5), "from 0 to 1"),
        (lambda: D.MultivariateNormal(mg.zeros(2), mg.ones(2, 2)), "positive-definite"),
        (lambda: D.MultivariateNormal(mg.zeros(2), mg.ones(2, 2).tril()), "symmetric"),
        (lambda: D.Independent(D.Normal(0, 1), 1), "no 1 dimensions"),
    ],
)
def test_bad_input_is_refused(device, call, message):
    with pytest.raises(ValueError, match=message):
        call()
        (mg.ones(2) + 1).tolist()  # An error from a shader comes at the next read.


def test_the_checks_can_be_turned_off():
    assert D.Uniform(0, 1, validate_args=False).log_prob(mg.tensor(2.0)) == -np.inf
