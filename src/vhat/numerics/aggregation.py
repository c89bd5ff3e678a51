"""A small system in which each cluster of unknowns is one unknown.

Where well-mixed clusters are joined by rare moves, sweeps soon settle the differences within each, but hardly move
their levels. The small system finds those levels (two-level aggregation; Simon & Ando 1961).
"""

from collections.abc import Callable

import numpy as np

from vhat.numerics.graph import Sparse
from vhat.runtime.kernels import Floats, Integers

_MOST_CLUSTERS = 1500
"""So few that even a full system factors in a fraction of a second."""
_MIXING_STEPS = 60
"""Enough for a well-mixed cluster to forget where it began."""


def coarse_inverse(matrix: Sparse) -> Callable[[Floats], Floats]:
    """Solves x = b + Mx roughly, among the x whose shape within each cluster is the one that M settles on."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    cluster, nodes = _clusters(matrix), np.arange(matrix.shape[0])
    gather = sparse.csr_array((_settled(matrix.T, cluster), (cluster, nodes)))
    spread = sparse.csr_array((_settled(matrix, cluster), (nodes, cluster)))
    factors = splu((gather @ (spread - matrix @ spread)).tocsc())
    return lambda b: spread @ factors.solve(gather @ b)


def _settled(matrix: Sparse, cluster: Integers) -> Floats:
    """Roughly the leading eigenvector, scaled to add up to 1 in each cluster. Half steps damp any cycles."""
    vector = np.ones(len(cluster))
    for _ in range(_MIXING_STEPS):
        vector = (vector + matrix @ vector) / 2
    return vector / np.bincount(cluster, vector)[cluster]


def _clusters(matrix: Sparse) -> Integers:
    """Each node's cluster. Every cluster joins its closest neighbour, over and over, until few are left."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    links, cluster = (matrix + matrix.T).tocoo(), np.arange(matrix.shape[0])
    while (count := links.shape[0]) > _MOST_CLUSTERS:
        # Dividing by size keeps one cluster from swallowing the rest, and chance breaks ties.
        closeness = links.data / np.bincount(cluster)[links.col] * np.random.default_rng(0).uniform(1, 1.01, links.nnz)
        closeness[links.row == links.col] = 0
        closest = np.zeros(count)
        np.maximum.at(closest, links.row, closeness)
        chosen = (closeness == closest[links.row]) & (closeness > 0)
        partner = np.full(count, closest.argmin())  # Clusters with no neighbour join each other.
        partner[links.row[chosen]] = links.col[chosen]
        pairs = sparse.csr_array((np.ones(count), (np.arange(count), partner)), links.shape)
        count, merged = connected_components(pairs, directed=False)
        links = sparse.csr_array((links.data, (merged[links.row], merged[links.col])), (count, count)).tocoo()
        cluster = merged[cluster]
    return cluster
