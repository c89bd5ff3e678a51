"""Chances of moving between states, in shapes that are hard for one kind of solver or another."""

import numpy as np
from scipy import sparse


def normalised(graph):
    return (sparse.diags_array(1 / np.maximum(graph.sum(axis=1), 1e-300)) @ graph).tocsr()


def edges(size, sources, targets):
    return sparse.csr_array((np.ones(len(sources)), (sources, targets)), (size, size))


def mixed(size, degree=5):
    targets = np.random.default_rng(size).integers(size, size=degree * size)
    return edges(size, np.arange(size).repeat(degree), targets)


def chain(size):
    return sparse.eye_array(size, k=1)


def grid(*sides):
    walks = [chain(side) + chain(side).T for side in sides]
    graph = walks[0]
    for walk in walks[1:]:
        graph = sparse.kronsum(graph, walk)
    return graph


def layers(depth, width):
    return sparse.kron(chain(depth), mixed(width, 3))


def joined(*parts, closed=False):
    """The last state of each part leads to the first of the next and, if `closed`, round to the very first."""
    graph = sparse.block_diag(parts, "csr")
    ends = np.cumsum([part.shape[0] for part in parts])[: None if closed else -1]
    return graph + edges(graph.shape[0], ends - 1, ends % graph.shape[0])


def with_jumps(graph, weight, targets):
    size = graph.shape[0]
    return normalised(graph) + weight * edges(size, np.arange(size), np.resize(targets, size))


def shuffled(graph):
    order = np.random.default_rng(0).permutation(graph.shape[0])
    return graph.tocsr()[order][:, order]


SHAPES = {
    "a chain after": lambda n: joined(mixed(n), chain(n)),
    "a chain before": lambda n: joined(chain(n), mixed(n)),
    "a chain between": lambda n: joined(mixed(n), chain(n), mixed(n)),
    "a chain that leads back": lambda n: joined(mixed(n), chain(n), closed=True),
    "a walk that leads back": lambda n: joined(mixed(n), grid(n), closed=True),
    "a corridor that leads back": lambda n: joined(mixed(n), grid(n // 8, 8), closed=True),
    "a grid after": lambda n: joined(mixed(n), grid(int(n**0.5), int(n**0.5))),
    "a grid that leads back": lambda n: joined(mixed(n), grid(int(n**0.5), int(n**0.5)), closed=True),
    "small components": lambda n: joined(mixed(n), *[grid(10)] * (n // 10)),
    "mixed parts in a row": lambda n: joined(*[mixed(n // 10)] * 30),
    "mixed parts in a ring": lambda n: joined(*[mixed(n // 10)] * 30, closed=True),
    "wide layers": lambda n: layers(100, n // 10),
    "wide layers in a ring": lambda n: sparse.kron(joined(chain(100), closed=True), mixed(n // 10, 3)),
    "wide layers with resets": lambda n: with_jumps(layers(100, n // 10), 0.001, [0]),
    "a cycle with rare jumps": lambda n: with_jumps(joined(chain(n), closed=True), 0.001, mixed(n).indices),
    "a walk with rare jumps": lambda n: with_jumps(grid(n), 1e-4, mixed(n).indices),
    "a walk with resets": lambda n: with_jumps(grid(10 * n), 1e-5, [0]),
    "a cube": lambda n: grid(*[int((5 * n) ** (1 / 3))] * 3),
}
