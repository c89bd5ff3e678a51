import numpy as np
import pytest
from scipy import sparse

from vhat.numerics.solver import Solver


def well_mixed(size):
    columns = np.random.default_rng(0).integers(size, size=5 * size)
    return sparse.csr_array((np.full(5 * size, 0.999 / 5), (np.arange(size).repeat(5), columns)), (size, size))


def walk(size):
    return (sparse.eye_array(size, k=1) + sparse.eye_array(size, k=-1)) / 2


@pytest.mark.parametrize("matrix", [well_mixed(50), well_mixed(30_000), walk(50), walk(5000)])
@pytest.mark.parametrize("scale", [1, 1e-30])
def test_the_solver_finds_a_planted_solution(matrix, scale):
    x = scale * np.random.default_rng(1).normal(size=(matrix.shape[0], 2))
    np.testing.assert_allclose(Solver(matrix).solve(x - matrix @ x), x, atol=1e-8 * scale)
