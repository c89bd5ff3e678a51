"""Linear TD and LSTD with tiles, on 2 M recorded steps. Every time includes finding the tiles."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

import vhat
from benchmarks.measure import figure, header, ratio, row, seconds

STEPS, LENGTH, TILINGS, TILES, ALPHA, GAMMA = 2_000_000, 100, 8, 8, 0.1, 0.99
SIZE = TILINGS * (TILES + 1) ** 2
SHIFTS = np.arange(TILINGS)[:, None] * [1, 3] % TILINGS / TILINGS


def recorded():
    """Random walks in the unit square."""
    rng = np.random.default_rng(0)
    moves = rng.normal(0, 0.02, (STEPS // LENGTH, LENGTH, 2))
    points = np.abs((rng.random((STEPS // LENGTH, 1, 2)) + moves.cumsum(axis=1)) % 2 - 1).reshape(-1, 2) * 0.999
    log = vhat.read(
        {"episode": np.arange(STEPS) // LENGTH, "state": points, "reward": np.sin(6 * points[:, 0]) + points[:, 1]}
    )
    return log, points, GAMMA * (np.arange(STEPS) % LENGTH < LENGTH - 1)


def active(points, xp):
    cells = (points[:, None, :] * TILES + xp.asarray(SHIFTS)).astype("i4")
    return cells[..., 0] * (TILES + 1) + cells[..., 1] + xp.arange(TILINGS, dtype="i4") * (TILES + 1) ** 2


@jax.jit
def scanned_td(points, rewards, discounts):
    def step(carry, seen):
        weights, last, change = carry
        weights = weights.at[last].add(change)  # Writing before reading lets XLA update in place.
        here, there, reward, discount = seen
        return (weights, here, ALPHA / TILINGS * (reward + discount * weights[there].sum() - weights[here].sum())), None

    tiles = active(points, jnp)
    return jax.lax.scan(step, (jnp.zeros(SIZE), tiles[0], 0.0), (tiles, jnp.roll(tiles, -1, 0), rewards, discounts))[0][
        0
    ]


def scipy_lstd(points, rewards, discounts):
    tiles, offsets = active(points, np), np.arange(STEPS + 1, dtype="i4") * TILINGS
    here = sparse.csr_array((np.ones(tiles.size), tiles.ravel(), offsets), (STEPS, SIZE))
    there = sparse.csr_array((discounts.repeat(TILINGS), np.roll(tiles, -1, 0).ravel(), offsets), (STEPS, SIZE))
    matrix = (here.T.tocsr() @ (here - there)).toarray()
    return here @ np.linalg.solve(matrix + 1e-6 * np.eye(SIZE), here.T @ rewards)


if __name__ == "__main__":
    log, points, discounts = recorded()
    arrays, tiles = (points, log.rewards, discounts), vhat.Tiles(TILINGS, TILES, low=0, high=1)

    def ours(method):
        return vhat.evaluate(log, method=method, gamma=GAMMA, features=tiles)

    assert np.median(abs(ours(vhat.TD(ALPHA)).weights / TILINGS**0.5 - scanned_td(*arrays))) < 0.01
    assert np.allclose(ours(vhat.BatchTD()).values[log.state_codes], scipy_lstd(*arrays), atol=0.01)
    header("method", "vhat, s", "peer", "its time")
    for name, method, peer, job in (
        ("TD(0)", vhat.TD(ALPHA), "JAX `lax.scan`", lambda: np.asarray(scanned_td(*arrays))),
        ("LSTD, vhat's with intervals", vhat.BatchTD(), "SciPy", lambda: scipy_lstd(*arrays)),
    ):
        own, theirs = seconds(lambda method=method: ours(method), job, repeats=2)
        row(name, figure(own), peer, f"{figure(theirs)} ({ratio(theirs / own)})")
