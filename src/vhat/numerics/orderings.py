"""Orders in which to solve for the unknowns of x = b + Mx, read from the graph of M.

The graph has an edge from i to j where equation i refers to unknown j. No edge may be listed twice.
"""

from itertools import pairwise

import numpy as np

from vhat.numerics.graph import Sparse
from vhat.runtime.kernels import Flags, Floats, Integers

_SMALL_COMPONENT = 100
"""Components up to this size share a block, since each block costs some calls from Python."""
_STRONG = 0.25
"""An edge is strong if it has this share of its row's largest weight, as is usual in algebraic multigrid."""

_QUICK_WORK = 2e9
"""Multiplications that a factorisation does in about a second."""
_MOST_HUBS, _HUB_DEGREE = 32, 100
_WIDEST_SHEET = 4000
"""The widest front of a breadth-first search on a grid of a million cells, with diagonal moves."""
_PROBES, _RADIUS, _MOST_NEARBY = 16, 12, 1500
"""Within 12 moves of a cell are 625 others on a flat grid with diagonal moves, but 2,625 on a cubic one without."""


def blocks(graph: Sparse) -> list[Integers]:
    """The nodes in groups, such that every edge leads to its own group or to an earlier one.

    A group is one large strongly connected component, or a run of small ones.
    """
    component = _components(graph)
    sizes = np.bincount(component)
    is_large = sizes > _SMALL_COMPONENT
    cuts = np.cumsum(sizes)[:-1][is_large[:-1] | is_large[1:]]
    order = np.argsort(component, kind="stable")
    return [order[first:stop] for first, stop in pairwise([0, *cuts, len(order)])]


def successors_first(graph: Sparse) -> Integers:
    """An order in which most of the weight leads to earlier nodes, so that one sweep carries values down a chain."""
    graph = graph.tocoo()
    largest = graph.max(axis=1).toarray().ravel()
    strong = _with_edges(graph, graph.data >= _STRONG * largest[graph.row]).tocoo()
    component = _components(strong)
    inner = _with_edges(strong, component[strong.row] == component[strong.col])
    place, _ = _breadth_first(inner, component)
    return np.lexsort((-place, component, _components(graph)))


def factors_quickly(graph: Sparse) -> bool:
    """Whether Gaussian elimination fills in little, as it does on chains, narrow bands and flat grids.

    In breadth-first order, eliminating a node costs at most the square of the search's front there (George & Liu's
    envelope). Minimum-degree order does far better than that on a flat grid, but not on a well-mixed graph.
    """
    size = graph.shape[0]
    bandwidth = int(np.abs(graph.indices - np.arange(size).repeat(np.diff(graph.indptr))).max(initial=0))
    if size * bandwidth**2 < _QUICK_WORK:
        return True
    links = (graph + graph.T).tocsr()
    degrees = np.diff(links.indptr).astype(float)
    is_hub = degrees > _HUB_DEGREE
    if 0 < is_hub.sum() <= _MOST_HUBS:
        # A few hubs, such as a start that every fall leads back to, fill in little but are slow to put in order.
        if (degrees[is_hub] ** 2).sum() > _QUICK_WORK:
            return False
        links = links[~is_hub][:, ~is_hub]
    place, parent = _breadth_first(links, _components(links))
    fronts = (place - place[parent]).astype(float)
    if (fronts**2).sum() < _QUICK_WORK:
        return True
    return bool(fronts.max() <= _WIDEST_SHEET) and _is_flat(links, np.cumsum(fronts**2))


def _is_flat(links: Sparse, cumulative_work: Floats) -> bool:
    """Whether neighbourhoods grow as slowly as on a plane, around some nodes chosen where the work lies."""
    for probe in np.searchsorted(cumulative_work, (np.arange(_PROBES) + 0.5) / _PROBES * cumulative_work[-1]):
        nearby = front = {int(probe)}
        for _ in range(_RADIUS):
            rows = (links.indices[links.indptr[node] : links.indptr[node + 1]].tolist() for node in front)
            front = set().union(*rows) - nearby
            nearby = nearby | front
            if len(nearby) > _MOST_NEARBY:
                return False
    return True


def _components(graph: Sparse) -> Integers:
    """Each node's strongly connected component. SciPy numbers them so that no edge leads to a higher number."""
    from scipy.sparse.csgraph import connected_components

    return connected_components(graph, connection="strong")[1]


def _with_edges(graph: Sparse, kept: Flags) -> Sparse:
    from scipy import sparse

    return sparse.csr_array((graph.data[kept], (graph.row[kept], graph.col[kept])), graph.shape)


def _breadth_first(graph: Sparse, component: Integers) -> tuple[Integers, Integers]:
    """Each node's place in a search of one component after another, and its parent there. A root is its own parent.

    No edge may join two components.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import breadth_first_order

    size = len(component)
    roots = np.empty(component.max() + 1, graph.indices.dtype)
    roots[component] = np.arange(size)
    # One more node, which leads to every root, lets a single search cover all components.
    targets = np.concatenate([graph.indices, roots])
    offsets = np.append(graph.indptr, len(targets)).astype(graph.indptr.dtype)
    order, parent = breadth_first_order(
        sparse.csr_array((np.ones(len(targets)), targets, offsets), (size + 1,) * 2), size
    )
    order = order[1:]
    place = np.empty(size, np.int64)
    place[order[np.argsort(component[order], kind="stable")]] = np.arange(size)
    parent[roots] = roots
    return place, parent[:size]
