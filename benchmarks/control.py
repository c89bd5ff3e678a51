"""Q-learning and Sarsa, with tables and with features, and planning on sparse models.

With the argument "learning" or "planning", only that part is run.
"""

import sys
from functools import partial

import gymnasium as gym
import numpy as np
from numba import njit
from scipy import sparse

import vhat
from benchmarks.measure import alone, figure, header, ratio, row, seconds
from benchmarks.worlds import U, alias_rows, below, large_lake, outcome_arrays, splitmix

ALPHA, EPSILON, GAMMA = 0.1, 0.1, 0.99


@njit(inline="always")
def greedy(q, s, counter):
    counter, high, low = splitmix(counter)
    if low < EPSILON * 2**32:
        return counter, np.int64(below(high, q.shape[1]))
    best, ties = q[s, 0], 0
    for a in range(1, q.shape[1]):
        best = max(best, q[s, a])
    for a in range(q.shape[1]):
        ties += q[s, a] == best
    skipped = np.int64(below(high, ties))
    for a in range(q.shape[1]):
        skipped -= q[s, a] == best
        if skipped < 0:
            break
    return counter, a


@njit
def fused(threshold, alias, following, reward, ends, starts, limit, steps, sarsa):
    q = np.zeros(threshold.shape[:2])
    counter, s, a, age = U(1), starts[0], 0, 0
    for _ in range(steps):
        counter, high, low = splitmix(counter)
        k = below(high, threshold.shape[2])
        k = k if low < threshold[s, a, k] else U(alias[s, a, k])
        to, end, ahead = following[s, a, k], ends[s, a, k], 0
        if sarsa:
            counter, ahead = greedy(q, to, counter)
        best = q[to, ahead]
        for other in range(1, 0 if sarsa else q.shape[1]):
            best = max(best, q[to, other])
        q[s, a] += ALPHA * (reward[s, a, k] + (0.0 if end else GAMMA * best) - q[s, a])
        s, a, age = to, ahead, age + 1
        if end or age == limit:
            counter, high, low = splitmix(counter)
            s, age = starts[below(high, len(starts))], 0
        if not sarsa or not age:
            counter, a = greedy(q, s, counter)
    return q


def scanned(threshold, alias, following, reward, ends, starts, limit, steps, sarsa):
    import jax
    import jax.numpy as jnp

    def choose(values, draw):
        options = (values == values.max()) | (draw[0] < EPSILON)
        return jnp.argmax(jnp.cumsum(options) > draw[1] * options.sum())

    def step(carry, draw):
        q, s, a, age, value, last = carry
        q = q.at[last].set(value)  # Writing before reading lets XLA update in place.
        scaled = draw[2] * threshold.shape[2]
        k = scaled.astype(jnp.int32)
        k = jnp.where(scaled - k < threshold[s, a, k], k, alias[s, a, k])
        to, end = following[s, a, k], ends[s, a, k]
        over = end | (age + 1 == limit)
        again = jnp.where(over, starts[((scaled * 1024 % 1) * len(starts)).astype(jnp.int32)], to)
        ahead = choose(q[again], draw)
        best = q[to, ahead] if sarsa else q[to].max()
        value = q[s, a] + ALPHA * (reward[s, a, k] + jnp.where(end, 0, GAMMA * best) - q[s, a])
        return (q, again, ahead, jnp.where(over, 0, age + 1), value, (s, a)), None

    first = jnp.zeros(threshold.shape[:2]), starts[0], 0, 0, 0.0, (starts[0], 0)
    return jax.lax.scan(step, first, jax.random.uniform(jax.random.key(0), (steps, 3)))[0][0]


def gymnasium_loop(env, steps):
    q, rng = np.zeros((env.observation_space.n, env.action_space.n)), np.random.default_rng(0)
    s, _ = env.reset(seed=0)
    for explores, other in zip(rng.random(steps) < EPSILON, rng.integers(q.shape[1], size=steps).tolist(), strict=True):
        a = other if explores else int(q[s].argmax())
        to, reward, terminated, truncated, _ = env.step(a)
        q[s, a] += ALPHA * (reward + (0 if terminated else GAMMA * q[to].max()) - q[s, a])
        s = env.reset()[0] if terminated or truncated else to


def learning(name, env, method):
    import jax

    probability, *outcomes, starts = outcome_arrays(env)
    threshold, alias = (x.reshape(probability.shape) for x in alias_rows(probability.reshape(-1, probability.shape[2])))
    tables, limit, sarsa = [alias, *outcomes, starts], env.spec.max_episode_steps, method is vhat.Sarsa
    on_device = [
        jax.numpy.asarray(x.astype(np.int32) if x.dtype == np.uint32 else x) for x in (threshold / 2**32, *tables)
    ]
    counts, scan = (40_000_000, 40_000_000, 2_000_000, 15_000), jax.jit(scanned, static_argnums=(6, 7, 8))
    times = seconds(
        lambda: vhat.optimize(env, method=method(ALPHA, EPSILON), gamma=GAMMA, steps=counts[0], seed=0),
        lambda: fused(threshold, *tables, limit, counts[1], sarsa),
        lambda: scan(*on_device, limit, counts[2], sarsa).block_until_ready(),
        lambda: gymnasium_loop(env, counts[3]),
        repeats=2,
    )
    speeds(f"{method.__name__}, {name}", counts, times)


def speeds(name, counts, times):
    ours, *peers = (count / time / 1e6 for count, time in zip(counts, times, strict=True))
    row(name, figure(ours), *(f"{figure(peer)} ({ratio(ours / peer)})" for peer in peers))


def shop_step(stock, order, rng):
    stock = min(stock + order, 20)
    sold = min(stock, rng.integers(0, 8))
    return stock - sold, 3.0 * sold - order - 0.1 * stock - 2 * (order > 0), False


def shop_loop(step, choose):
    """Q-learning by someone who knows that the stock indexes a table of 21 rows."""

    def loop(steps, rng):
        q, counter, stock = np.zeros((21, 9)), U(1), 10
        for t in range(steps):
            stock = stock if t % 100 else 10
            counter, order = choose(q, stock, counter, rng)
            left, reward, _ = step(stock, order, rng)
            best = q[left, 0]
            for other in range(1, 9):
                best = max(best, q[left, other])
            q[stock, order] += ALPHA * (reward + GAMMA * best - q[stock, order])
            stock = left
        return q

    return loop


def on_a_simulation(scale=1.0):
    shop = vhat.Simulation(lambda rng: 10, shop_step, actions=9, max_steps=100)
    compiled = njit(shop_loop(njit(shop_step), njit(lambda q, s, counter, rng: greedy(q, s, counter))))
    plain = shop_loop(shop_step, lambda q, s, _, rng: (0, rng.integers(9) if rng.random() < EPSILON else q[s].argmax()))
    counts, method = [int(scale * n) for n in (20e6, 20e6, 50e3)], vhat.QLearning(ALPHA, EPSILON)
    times = seconds(
        lambda: vhat.optimize(shop, method=method, gamma=GAMMA, steps=counts[0], seed=0),
        lambda: compiled(counts[1], np.random.default_rng(0)),
        lambda: plain(counts[2], np.random.default_rng(0)),
        repeats=2,
    )
    speeds("QLearning, an inventory `Simulation`", counts, times)


@njit(inline="always")
def car_tiles(place, speed, tiles):
    for k in range(8):
        tiles[k] = (
            81 * k + 9 * int((place + 1.2) * (8 / 1.8) + k / 8) + int((speed + 0.07) * (7.999 / 0.14) + 3 * k % 8 / 8)
        )


@njit
def fused_car(steps, lam, sarsa):
    """Semi-gradient control with 8 tilings written for MountainCar, and replacing traces over all 1,944 weights."""
    w, z, q = np.zeros((648, 3)), np.zeros((648, 3)), np.zeros((1, 3))
    tiles, following, counter, age = np.zeros(8, np.uint32), np.zeros(8, np.uint32), U(1), 0
    for _ in range(steps):
        if not age:
            counter, _, low = splitmix(counter)
            place, speed, a = -0.6 + 0.2 * low / 2**32, 0.0, 1
            car_tiles(place, speed, tiles)
            z[:] = 0
        speed = min(max(speed + (a - 1) * 0.001 - 0.0025 * np.cos(3 * place), -0.07), 0.07)
        place = min(max(place + speed, -1.2), 0.6)
        speed = 0.0 if place == -1.2 and speed < 0 else speed
        car_tiles(place, speed, following)
        for each in range(3):
            q[0, each] = 0
            for k in range(8):
                q[0, each] += w[following[k], each]
        counter, ahead = greedy(q, 0, counter)
        error = -1.0 + (place < 0.5) * (q[0, ahead] if sarsa else max(q[0, 0], q[0, 1], q[0, 2]))
        for k in range(8):
            error -= w[tiles[k], a]
        for k in range(8):
            if lam:
                z[tiles[k], a] = 1
            else:
                w[tiles[k], a] += ALPHA / 8 * error
            tiles[k] = following[k]
        if lam:
            flat_w, flat_z = w.reshape(-1), z.reshape(-1)
            for i in range(1944):
                flat_w[i] += ALPHA / 8 * error * flat_z[i]
                flat_z[i] *= lam
        a, age = ahead, 0 if place >= 0.5 or age == 199 else age + 1
    return w


def gymnasium_car(steps, lam, sarsa):
    env, rng, w, z = gym.make("MountainCar-v0"), np.random.default_rng(0), np.zeros((648, 3)), np.zeros((648, 3))
    tiles, following, a = np.zeros(8, np.int64), np.zeros(8, np.int64), 1
    car_tiles(*env.reset(seed=0)[0], tiles)
    for _ in range(steps):
        observation, reward, terminated, truncated, _ = env.step(a)
        car_tiles(*observation, following)
        q = w[following].sum(axis=0)
        ahead = int(rng.integers(3) if rng.random() < EPSILON else q.argmax())
        error = reward + (not terminated) * (q[ahead] if sarsa else q.max()) - w[tiles, a].sum()
        if lam:
            z[tiles, a] = 1
            w += ALPHA / 8 * error * z
            z *= lam * (not (terminated or truncated))
        else:
            w[tiles, a] += ALPHA / 8 * error
        tiles, following, a = following, tiles, ahead
        if terminated or truncated:
            car_tiles(*env.reset()[0], tiles)


def with_tiles(name, method, scale=1.0, source="MountainCar-v0", steps=5e6):
    counts = [int(scale * n) for n in (steps, 5e6, 20e3)]
    settings = float(getattr(method, "lam", 0)), isinstance(method, vhat.Sarsa)
    times = seconds(
        lambda: vhat.optimize(source, method=method, features=vhat.Tiles(), steps=counts[0], seed=0),
        lambda: fused_car(counts[1], *settings),
        lambda: gymnasium_car(counts[2], *settings),
        repeats=2,
    )
    speeds(name, counts, times)


def beyond_models(scale=1.0):
    header("M steps/s", "vhat", "Numba loop for this one problem", "Python loop")
    on_a_simulation(scale)
    sarsa = vhat.Sarsa(ALPHA, EPSILON)
    with_tiles("Sarsa, MountainCar, tiles", sarsa, scale)
    with_tiles("Sarsa(0.9), MountainCar, tiles", vhat.Sarsa(ALPHA, EPSILON, lam=0.9, traces="replacing"), scale)
    with_tiles("QLearning, MountainCar, tiles", vhat.QLearning(ALPHA, EPSILON), scale)
    with_tiles("Sarsa, MountainCar stepped live, tiles", sarsa, scale, gym.Wrapper(gym.make("MountainCar-v0")), 20e3)


def random_mdp(states, actions=4, successors=5):
    rng, offsets = np.random.default_rng(0), np.arange(states + 1, dtype=np.int32) * successors

    def matrix():
        to = rng.integers(states, size=states * successors, dtype=np.int32)
        return sparse.csr_array((rng.dirichlet(np.ones(successors), states).ravel(), to, offsets), (states, states))

    return [matrix() for _ in range(actions)], rng.normal(size=(states, actions))


def slippery_grid(side):
    """Each step costs 1 until the far corner, and slips to either side with chance 0.1."""
    rows, columns = np.divmod(np.arange(side**2, dtype=np.int32), side)
    moves = [
        np.clip(rows + r, 0, side - 1) * side + np.clip(columns + c, 0, side - 1)
        for r, c in ((-1, 0), (0, 1), (1, 0), (0, -1))
    ]
    chances, offsets, rewards = (
        np.tile([0.1, 0.8, 0.1], side**2),
        np.arange(side**2 + 1, dtype=np.int32) * 3,
        np.full((side**2, 4), -1.0),
    )
    for move in moves:
        move[-1] = side**2 - 1
    rewards[-1] = 0
    targets = (np.column_stack([moves[a - 1], moves[a], moves[(a + 1) % 4]]).ravel() for a in range(4))
    return [sparse.csr_array((chances, to, offsets), (side**2, side**2)) for to in targets], rewards


def costly_grid(side, actions=4):
    """Each move has a random cost, and goes its own way with chance 0.7, or else to another of the 8 neighbours."""
    rows, columns = np.divmod(np.arange(side**2, dtype=np.int32), side)
    ways = (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)
    to = np.column_stack([np.clip(rows + r, 0, side - 1) * side + np.clip(columns + c, 0, side - 1) for r, c in ways])
    offsets = np.arange(side**2 + 1, dtype=np.int32) * 8
    chances = (np.where(np.arange(8) == action * 8 // actions, 0.7, 0.3 / 7) for action in range(actions))
    matrices = [sparse.csr_array((np.tile(each, side**2), to.ravel(), offsets), (side**2,) * 2) for each in chances]
    return matrices, -np.random.default_rng(0).random((side**2, actions))


def planned(transitions, rewards):
    return vhat.optimize(vhat.Model.from_arrays(transitions, rewards), method=vhat.DP(tolerance=1e-6), gamma=GAMMA)


def with_quantecon(transitions, rewards, solver):
    from quantecon.markov import DiscreteDP

    states, actions = np.divmod(np.arange(rewards.size), rewards.shape[1])
    matrix = sparse.vstack(transitions, format="csr")[actions * len(rewards) + states]
    return (
        DiscreteDP(rewards.ravel(), sparse.csr_matrix(matrix), GAMMA, states, actions)
        .solve(solver, epsilon=2e-6, max_iter=10**5)
        .v
    )


def planning(name, arrays, solvers):
    assert np.allclose(planned(*arrays).estimate.values.max(axis=1), with_quantecon(*arrays, solvers[0]), atol=1e-5)
    own, *peers = seconds(
        partial(planned, *arrays), *(partial(with_quantecon, *arrays, each) for each in solvers), repeats=2
    )
    row(name, figure(own), f"{figure(min(peers))} ({ratio(min(peers) / own)})", solvers[np.argmin(peers)])


def all_planning():
    # Exact policy iteration is left out as far slower, and so is value iteration on all but the first.
    header("100,000 states, γ = 0.99, to 10⁻⁶", "vhat, s", "QuantEcon's fastest", "its solver")
    modified = ["modified_policy_iteration"]
    planning("slippery grid", slippery_grid(316), [*modified, "value_iteration"])
    planning("grid with random costs, 8 successors", costly_grid(316), modified)
    planning("random MDP, 5 successors", random_mdp(100_000), modified)
    planning("random MDP, 8 successors", random_mdp(100_000, successors=8), modified)
    header("1 M states", "seconds", "peak MB")
    for name, arrays in (("slippery grid", "slippery_grid(1000)"), ("random MDP", "random_mdp(10**6)")):
        row(name, *map(figure, alone(f"from benchmarks.control import *; planned(*{arrays})")))


def all_learning():
    header("M steps/s", "vhat", "fused Numba loop", "JAX `lax.scan`", "Gymnasium loop")
    for name, env in (("Taxi", gym.make("Taxi-v4")), ("128×128 lake", large_lake())):
        for method in (vhat.QLearning, vhat.Sarsa):
            learning(name, env, method)
    beyond_models()


if __name__ == "__main__":
    for part in sys.argv[1:] or ["learning", "planning"]:
        {"learning": all_learning, "planning": all_planning}[part]()
