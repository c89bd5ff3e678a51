"""Sums and products of sparse matrices, against SciPy's."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from vhat.numerics import products, sparse_sum
from vhat.numerics.products import product
from vhat.numerics.sparse_sum import Entries, SparseSum

WAYS = {
    "dense at once": ((20, 30), {}),
    "hashed, then dense": ((500, 400), {}),
    "hashed": ((5000, 4000), {}),
    "collected": ((5000, 40), {"_MOST_DENSE": 0, "_MOST_HASHED": 100}),
    "merged now and then": ((300, 40), {"_MOST_DENSE": 0, "_MOST_HASHED": 100, "_MOST_PENDING": 2500}),
}


@pytest.mark.parametrize(("shape", "limits"), WAYS.values(), ids=WAYS)
def test_every_way_of_summing_gives_the_same_matrix(monkeypatch, shape, limits):
    for name, limit in limits.items():
        monkeypatch.setattr(sparse_sum, name, limit)
    rng, total, expected = np.random.default_rng(0), SparseSum(*shape), sparse.csr_array(shape)
    for count in (1000, 0, 1, 1000, 2000, 1000, 3):
        rows, columns = (rng.integers(size, size=count) for size in shape)
        weights = rng.normal(size=count) if count != 2000 else 0.5
        total.add(Entries.at(rows, columns, weights))
        expected += sparse.csr_array((np.broadcast_to(weights, count), (rows, columns)), shape)

    for found in (total, pickle.loads(pickle.dumps(total))):
        assert abs(found.matrix() - expected).max() < 1e-12
        assert found.matrix().nnz == expected.nnz


def test_a_sum_of_nothing_is_empty():
    total = SparseSum(4, 3)
    total.add(Entries.at(np.zeros(0, int), np.zeros(0, int), 1.0))
    assert not total
    assert total.matrix().nnz == 0


@pytest.mark.parametrize("shape", [(900,), (900, 61)])
def test_a_product_with_empty_and_long_rows(monkeypatch, shape):
    monkeypatch.setattr(products, "_WORTH_A_KERNEL", 0)
    rng = np.random.default_rng(0)
    lengths = rng.choice([0, 1, 3, 4, 7, 900], 600)
    lengths[[0, -1]] = 0
    matrix = sparse.csr_array(rng.random((600, 900)) * (np.arange(900) < lengths[:, None]))
    x = rng.normal(size=shape)
    assert np.allclose(product(matrix, x), matrix.toarray() @ x, rtol=0, atol=1e-11)
