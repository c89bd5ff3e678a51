"""Which states can reach which, in a sparse matrix of transitions."""

from typing import Any, TypeAlias

import numpy as np

from vhat.runtime.kernels import Flags, Integers, Places, kernel

Sparse: TypeAlias = Any
"""A SciPy sparse array. SciPy is imported late, and has no type stubs of its own."""


def reached_from(graph: Sparse, sources: Flags) -> Flags:
    """The sources, and every node that a path leads to from one."""
    graph = graph.tocsr()
    return _search(graph.indptr.astype(np.int64), graph.indices.astype(np.int32, copy=False), sources.copy())


def leading_to(graph: Sparse, targets: Flags) -> Flags:
    """The targets, and every node from which a path leads to one."""
    return reached_from(graph.T, targets)


def endless(graph: Sparse, exits: Flags, earns: Flags) -> tuple[Flags, Flags]:
    """Two kinds of node that never reach an exit: the idle, which earn nothing more, and the trapped.

    A trapped node can reach neither an exit nor an idle node, so it has no value without discounting.
    """
    leaves = leading_to(graph, exits)
    if leaves.all():
        return ~leaves, ~leaves
    idle = ~leaves & ~leading_to(graph, earns)
    return idle, ~leading_to(graph, leaves | idle)


def without_rows(graph: Sparse, rows: Flags) -> Sparse:
    """The graph with no edge out of these nodes."""
    if not rows.any():
        return graph
    graph = graph.tocsr(copy=True)
    graph.data[np.repeat(rows, np.diff(graph.indptr))] = 0
    graph.eliminate_zeros()
    return graph


def on_cycles(graph: Sparse) -> Flags:
    """The nodes from which a path leads back to themselves."""
    from scipy.sparse.csgraph import connected_components

    _, component = connected_components(graph, connection="strong")
    return (np.bincount(component)[component] > 1) | (graph.diagonal() > 0)


def closed_classes(graph: Sparse) -> Integers:
    """For each node, the number of its strongly connected component if no edge leaves that, or else −1."""
    from scipy.sparse.csgraph import connected_components

    count, component = connected_components(graph, connection="strong")
    sources, targets = (component[nodes] for nodes in graph.nonzero())
    is_closed = np.ones(count, bool)
    is_closed[sources[sources != targets]] = False
    return np.where(is_closed, is_closed.cumsum() - 1, -1)[component]


@kernel
def _search(offsets: Integers, neighbours: Places, seen: Flags) -> Flags:
    stack = np.empty(len(seen), np.int64)
    top = 0
    for node in range(len(seen)):
        stack[top] = node
        top += seen[node]
    while top:
        top -= 1
        node = stack[top]
        for k in range(offsets[node], offsets[node + 1]):
            if not seen[neighbours[k]]:
                seen[neighbours[k]] = True
                stack[top] = neighbours[k]
                top += 1
    return seen
