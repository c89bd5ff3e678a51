from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import linalg

from tests.numerics import shapes
from vhat import InputError
from vhat.numerics import orderings, preconditioners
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


@pytest.fixture
def work(monkeypatch):
    """Counts the entries of every sparse factorisation, and the unknowns that every iteration updates."""
    done, splu, bicgstab = SimpleNamespace(entries=0, updates=0), linalg.splu, linalg.bicgstab

    def factored(*arguments, **options):
        factors = splu(*arguments, **options)
        done.entries = max(done.entries, factors.nnz)
        return factors

    def count(x):
        done.updates += len(x)

    monkeypatch.setattr(linalg, "splu", factored)
    monkeypatch.setattr(linalg, "bicgstab", lambda *given, **options: bicgstab(*given, **options, callback=count))
    return done


@pytest.mark.parametrize("shape", shapes.SHAPES)
@pytest.mark.parametrize("backwards", [False, True])
def test_every_mix_of_shapes_is_solved_with_little_fill_and_few_iterations(shape, backwards, work):
    matrix = (1 - 1e-6) * shapes.shuffled(shapes.normalised(shapes.SHAPES[shape](5000)))
    matrix = matrix.T if backwards else matrix
    x = np.random.default_rng(1).normal(3, 1, matrix.shape[0])
    np.testing.assert_allclose(Solver(matrix).solve(x - matrix @ x), x, atol=1e-4)
    assert work.entries < 2e6  # Factoring one mixed part alone would make some 7 million.
    assert work.updates < 1000 * len(x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_right_hand_sides_keep_their_precision_and_their_order(dtype):
    matrix = 0.999 * shapes.normalised(shapes.SHAPES["a chain that leads back"](4000))
    solver = Solver(matrix)
    solver.solve(np.ones(8000))
    b = np.random.default_rng(1).normal(size=(8000, 127)).astype(dtype)
    x = solver.solve(b, 1e-4)
    assert x.dtype == dtype
    assert np.linalg.norm(x - matrix @ x - b) < 2e-4 * np.linalg.norm(b)


def test_no_edge_leads_to_a_later_block():
    graph = shapes.shuffled(shapes.joined(shapes.mixed(500), shapes.chain(50), shapes.mixed(900, 2), shapes.grid(200)))
    block = np.empty(graph.shape[0])
    for number, nodes in enumerate(orderings.blocks(graph)):
        block[nodes] = number
    sources, targets = graph.nonzero()
    assert block.max() >= 3
    assert (block[targets] <= block[sources]).all()


@pytest.mark.parametrize(
    ("graph", "is_quick"),
    [
        (shapes.chain(100_000), True),
        (shapes.grid(500, 500), True),
        (shapes.with_jumps(shapes.grid(100, 100), 0.1, [0]), True),
        (shapes.grid(40, 40, 40), False),
        (shapes.layers(100, 1000), False),
        (shapes.joined(shapes.grid(500, 500), shapes.mixed(6000)), False),
    ],
)
def test_only_chains_and_flat_grids_are_factored(graph, is_quick):
    assert orderings.factors_quickly(shapes.shuffled(graph)) == is_quick


def test_an_incomplete_factorisation_with_room_for_everything_is_exact():
    matrix = 0.99 * shapes.normalised(shapes.mixed(60))
    *_, fullest = preconditioners._sweeps(matrix)
    x = np.random.default_rng(1).normal(size=(60, 2))
    np.testing.assert_allclose(fullest(x - matrix @ x), x, atol=1e-6)


def test_a_state_that_never_leaves_is_an_error_in_a_large_system_too():
    matrix = shapes.normalised(shapes.joined(shapes.mixed(6000), shapes.chain(500), sparse.eye_array(1)))
    with pytest.raises(InputError, match="smaller gamma"):
        Solver(matrix).solve(np.ones(6501))
