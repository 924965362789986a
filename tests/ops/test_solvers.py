"""Linear systems and determinants: PyTorch's values and gradients, on any device."""

import numpy as np
import pytest
from twins import compare, numbers

import minigrad as mg
from minigrad import linalg

SQUARES = numbers(2, 3, 3) + 3 * np.eye(3, dtype="float32")
SINGULAR = np.array([[1, 2, 3], [2, 4, 6], [0, 1, 1]], "float32")

CASES = {
    "solve": (lambda lib, a, b: lib.linalg.solve(a, b), SQUARES, numbers(3, 2)),
    "solve vectors": (lambda lib, a, b: lib.linalg.solve(a, b), SQUARES, numbers(2, 3)),
    "solve right": (lambda lib, a, b: lib.linalg.solve(a, b, left=False), SQUARES, numbers(4, 3)),
    "triangular": (lambda lib, a, b: lib.linalg.solve_triangular(a, b, upper=True), SQUARES, numbers(3, 2)),
    "inv": (lambda lib, a: (lib.linalg.inv(a), a.inverse()), SQUARES),
    "det": (lambda lib, a: (lib.linalg.det(a), a.logdet(), lib.linalg.slogdet(-a)), SQUARES),
    "cholesky": (lambda lib, a: lib.linalg.cholesky(a), SQUARES @ SQUARES.mT + np.triu(SQUARES, 1)),
    "cholesky upper": (lambda lib, a: lib.linalg.cholesky(a @ a.mT, upper=True), SQUARES),
    "lstsq tall": (lambda lib, a, b: lib.linalg.lstsq(a, b, driver="gelsd")[:3], numbers(5, 3), numbers(5, 2, seed=1)),
    "lstsq wide": (lambda lib, a, b: lib.linalg.lstsq(a, b).solution, numbers(2, 2, 4), numbers(2, 2, seed=1)),
}


@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients_match_pytorch(torch, case):
    compare(torch, *CASES[case])


def test_a_singular_determinant_has_its_cofactors_as_gradient():
    a = mg.tensor(SINGULAR, requires_grad=True)
    a.det().backward()
    np.testing.assert_allclose(a.grad, [[-2, -2, 2], [1, 1, -1], [0, 0, 0]], atol=1e-5)


def test_lstsq_of_dependent_columns_gives_the_shortest_solution():
    found = linalg.lstsq(mg.ones(3, 2), mg.tensor([1.0, 2.0, 3.0]))
    np.testing.assert_allclose(found.solution, [1, 1], rtol=1e-6)
    assert found.rank == 1 and found.solution.device == mg.get_default_device()


def test_a_replay_solves_for_its_new_numbers():
    solve = mg.compile(lambda a, b: linalg.solve(a * 2, b) + 1, replay=True)
    for scale in 1.0, 2.0, 4.0:
        assert solve(mg.eye(2) * scale, mg.ones(2)).tolist() == [1 + 0.5 / scale] * 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: linalg.inv(mg.tensor(SINGULAR)), linalg.LinAlgError, "singular"),
        (lambda: linalg.cholesky(-mg.eye(2)), linalg.LinAlgError, "not positive-definite"),
        (lambda: linalg.cholesky(mg.eye(2) * mg.nan), linalg.LinAlgError, "not positive-definite"),
        (lambda: linalg.lstsq(mg.eye(2) * mg.nan, mg.ones(2)), linalg.LinAlgError, "NaN"),
        (lambda: linalg.det(mg.ones(2, 3)), RuntimeError, "linalg.det: .* square"),
        (lambda: linalg.inv(mg.eye(2).long()), RuntimeError, r"float\(\)"),
        (lambda: linalg.solve(mg.eye(2), mg.ones(3)), RuntimeError, "as many rows"),
    ],
)
def test_bad_matrices_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
