"""LBFGS takes PyTorch's steps, with and without its line search."""

import io

import numpy as np
import pytest

import minigrad as mg


def rosenbrock(lib, dtype="float64", **options):
    """The parameters, the optimizer, a closure, and the list of the losses that it has seen."""
    params = [lib.tensor(np.array(start, dtype), requires_grad=True) for start in ([-1.2, 0.5, -0.3], [1.0])]
    unused = lib.tensor(np.ones(2, dtype), requires_grad=True)
    optimizer, losses = lib.optim.LBFGS([*params, unused], **options), []

    def closure():
        optimizer.zero_grad()
        x = lib.cat(params)
        loss = (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
        loss.backward()
        losses.append(loss.item())
        return loss

    return params, optimizer, closure, losses


@pytest.mark.parametrize(
    "options",
    [
        dict(lr=0.1, max_iter=5),
        dict(line_search_fn="strong_wolfe", max_iter=7, history_size=3),
        dict(line_search_fn="strong_wolfe", max_iter=4, lr=30, max_eval=20),
        dict(line_search_fn="strong_wolfe", max_iter=3, lr=1e-3, max_eval=3),
        dict(line_search_fn="strong_wolfe", max_iter=1),
    ],
)
def test_every_evaluation_is_pytorchs(torch, options):
    runs = []
    for lib in mg, torch:
        _, optimizer, closure, losses = rosenbrock(lib, **options)
        returned = [optimizer.step(closure).item() for _ in range(3)]
        runs.append(losses + returned)
    np.testing.assert_allclose(*runs, rtol=1e-6)


def test_it_finds_the_minimum_in_float32():
    params, optimizer, closure, _ = rosenbrock(
        mg, "float32", line_search_fn="strong_wolfe", max_iter=60, history_size=5
    )
    optimizer.step(closure)
    np.testing.assert_allclose(mg.cat(params).detach(), 1, atol=1e-2)


def test_a_saved_state_resumes_exactly():
    params, optimizer, closure, losses = rosenbrock(mg, max_iter=4, lr=0.1)
    optimizer.step(closure)
    mg.save([params, optimizer.state_dict()], file := io.BytesIO())
    saved_params, state = mg.load(io.BytesIO(file.getvalue()))
    twins, twin, twin_closure, twin_losses = rosenbrock(mg)
    mg.nn.utils.vector_to_parameters(mg.cat(saved_params), twins)
    twin.load_state_dict(state)
    losses.clear()
    optimizer.step(closure)
    twin.step(twin_closure)
    assert twin_losses == losses and len(losses) == 4


def test_bad_use_is_refused():
    params, optimizer, _, _ = rosenbrock(mg)
    with pytest.raises(TypeError, match="needs a closure"):
        optimizer.step()
    with pytest.raises(TypeError, match="return the loss"):
        optimizer.step(lambda: None)
    with pytest.raises(ValueError, match="one group"):
        mg.optim.LBFGS([{"params": [param]} for param in params])
