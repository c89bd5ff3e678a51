"""TD(0), MC and the default on simulators, sampling included.

The peers get their tables ready-made, while vhat's time includes compiling the environment's model.
Every peer can follow any tabular policy, as vhat can.
"""

from functools import partial

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from numba import njit

import vhat
from benchmarks.measure import alone, figure, header, ratio, row, seconds
from benchmarks.worlds import U, alias_rows, below, large_lake, outcome_arrays, short_lake, splitmix

ALPHA, GAMMA = 0.1, 0.99


@njit
def fused_td(threshold, alias, following, reward, ends, starts, limit, steps):
    values = np.zeros(len(threshold))
    counter, s, age = U(1), starts[0], 0
    for _ in range(steps):
        counter, high, low = splitmix(counter)
        k = below(high, threshold.shape[1])
        k = k if low < threshold[s, k] else U(alias[s, k])
        to, end = following[s, k], ends[s, k]
        values[s] += ALPHA * (reward[s, k] + (0.0 if end else GAMMA * values[to]) - values[s])
        s, age = to, age + 1
        if end or age == limit:
            counter, high, low = splitmix(counter)
            s, age = starts[below(high, len(starts))], 0
    return values


@partial(jax.jit, static_argnums=(6, 7))
def scanned_td(threshold, alias, following, reward, ends, starts, limit, steps):
    def step(carry, draw):
        values, s, age, value, last = carry
        values = values.at[last].set(value)  # Writing before reading lets XLA update in place.
        scaled = draw * threshold.shape[1]
        k = scaled.astype(jnp.int32)
        k = jnp.where(scaled - k < threshold[s, k], k, alias[s, k])
        to, end = following[s, k], ends[s, k]
        value = values[s] + ALPHA * (reward[s, k] + jnp.where(end, 0, GAMMA * values[to]) - values[s])
        over = end | (age + 1 == limit)
        again = starts[((scaled * 1024 % 1) * len(starts)).astype(jnp.int32)]
        return (values, jnp.where(over, again, to), jnp.where(over, 0, age + 1), value, s), None

    draws = jax.random.uniform(jax.random.key(0), (steps,))
    return jax.lax.scan(step, (jnp.zeros(len(threshold)), starts[0], 0, 0.0, starts[0]), draws)[0][0]


def gymnasium_loop(env, steps, learn):
    values = [0.0] * env.observation_space.n
    s, _ = env.reset(seed=0)
    for action in np.random.default_rng(1).integers(env.action_space.n, size=steps).tolist():
        to, reward, terminated, truncated, _ = env.step(action)
        if learn:
            values[s] += ALPHA * (reward + (0 if terminated else GAMMA * values[to]) - values[s])
        s = env.reset()[0] if terminated or truncated else to


@njit(inline="always")
def draw_onto(counter, total, ace):
    counter, bits, _ = splitmix(counter)
    card = min(np.int64(below(bits, 13)) + 1, 10)
    return counter, total + card, ace | (card == 1)


@njit(inline="always")
def best(total, ace):
    return total + 10 * (ace & (total <= 11))


@njit
def dealt_mc(episodes):
    """Sticks on 20. A hand is its total with aces as 1, and whether it has an ace."""
    sums, counts, seen = np.zeros(22 * 11 * 2), np.zeros(22 * 11 * 2), np.zeros(24, np.uint32)
    counter = U(1)
    for _ in range(episodes):
        counter, shown, dealer_ace = draw_onto(counter, 0, False)
        counter, dealer, dealer_ace = draw_onto(counter, shown, dealer_ace)
        counter, total, ace = draw_onto(counter, 0, False)
        counter, total, ace = draw_onto(counter, total, ace)
        if best(total, ace) == 21:
            continue
        n = 0
        while total <= 21:
            hand = best(total, ace)
            seen[n] = (hand * 11 + shown) * 2 + (hand != total)
            n += hand >= 12
            if hand >= 20:
                break
            counter, total, ace = draw_onto(counter, total, ace)
        reward = -1.0
        if total <= 21:
            while best(dealer, dealer_ace) < 17:
                counter, dealer, dealer_ace = draw_onto(counter, dealer, dealer_ace)
            reward = 1.0 if dealer > 21 else float(np.sign(best(total, ace) - best(dealer, dealer_ace)))
        for i in range(n):
            sums[seen[i]] += reward
            counts[seen[i]] += 1
    return sums / np.maximum(counts, 1)


def peer_tables(env):
    probability, *outcomes, starts = outcome_arrays(env)
    states, actions, _ = probability.shape
    threshold, alias = alias_rows(probability.reshape(states, -1) / actions)
    return threshold, [alias, *(array.reshape(states, -1) for array in outcomes), starts]


def td(name, env):
    threshold, tables = peer_tables(env)
    on_device = [jnp.asarray(x.astype(np.int32) if x.dtype == np.uint32 else x) for x in (threshold / 2**32, *tables)]
    limit, counts = env.spec.max_episode_steps, (200_000_000, 50_000_000, 10_000_000, 30_000)
    times = seconds(
        lambda: vhat.evaluate(env, method=vhat.TD(ALPHA), gamma=GAMMA, steps=counts[0], seed=0),
        lambda: fused_td(threshold, *tables, limit, counts[1]),
        lambda: scanned_td(*on_device, limit, counts[2]).block_until_ready(),
        lambda: gymnasium_loop(env, counts[3], learn=True),
        repeats=3,
    )
    ours, *peers = (count / time / 1e6 for count, time in zip(counts, times, strict=True))
    row(name, figure(ours), *(f"{figure(peer)} ({ratio(ours / peer)})" for peer in peers))


def with_intervals(name, env, steps=50_000_000):
    """The batch methods against the fused TD loop, with a budget of episodes and with one of as many steps."""
    threshold, tables = peer_tables(env)
    sampled = vhat.sample(env, episodes=50_000, seed=0)
    length, cut = sampled.steps / len(sampled), sampled.lengths[~sampled.ended].sum() / sampled.steps
    run = partial(vhat.evaluate, env, gamma=GAMMA, seed=0)
    budgets = {"episodes": round(steps / length)}, {"steps": steps}
    jobs = [partial(run, method=method, **budget) for method in (vhat.MC(), vhat.Auto()) for budget in budgets]
    fused = partial(fused_td, threshold, *tables, env.spec.max_episode_steps, steps)
    peer, mc, mc_by_steps, auto, auto_by_steps = seconds(fused, *jobs, repeats=3)
    speeds = (f"{figure(steps / time / 1e6)} ({ratio(peer / time)})" for time in (mc, auto))
    row(name, f"{length:.0f}", f"{cut:.1%}", *speeds, ratio(max(mc_by_steps / mc, auto_by_steps / auto)))


def blackjack():
    episodes = 20_000_000
    exact = vhat.evaluate("blackjack", method=vhat.DP())[20, 10, 0]
    assert abs(dealt_mc(episodes)[(20 * 11 + 10) * 2] - exact) < 0.005
    ours, peer = seconds(
        lambda: vhat.evaluate("blackjack", method=vhat.MC(), episodes=episodes, seed=0),
        lambda: dealt_mc(episodes),
        repeats=3,
    )
    header("Blackjack, first-visit MC", "vhat, with intervals", "Numba loop, values only")
    row(
        "M episodes/s",
        figure(episodes / ours / 1e6),
        f"{figure(episodes / peer / 1e6)} ({ratio(peer / ours)})",
    )


def live(name):
    env, steps = gym.Wrapper(gym.make(name)), 30_000
    ours, bare = seconds(
        lambda: vhat.evaluate(env, method=vhat.TD(ALPHA), gamma=GAMMA, steps=steps, seed=0),
        lambda: gymnasium_loop(env, steps, learn=False),
        repeats=9,
    )
    row(name, figure(steps / ours / 1e3), figure(steps / bare / 1e3), f"{ours / bare - 1:+.1%}")


def memory():
    header("A billion steps", "seconds", "peak MB")
    for source, method in (("FrozenLake8x8-v1", "TD()"), ("blackjack", "MC()"), ("gridworld", "TD()")):
        call = f"import vhat; vhat.evaluate({source!r}, method=vhat.{method}, gamma=0.9, seed=0, steps=%d)"
        alone(call % 10**6)
        row(f"{source}, `{method}`", *map(figure, alone(call % 10**9)))


if __name__ == "__main__":
    worlds = {
        "short lake": short_lake(limit=100_000),
        "short lake, cut at 100": short_lake(limit=100),
        "FrozenLake 8×8": gym.make("FrozenLake8x8-v1"),
        "Taxi": gym.make("Taxi-v4"),
        "128×128 lake": large_lake(),
    }
    header("TD(0), M steps/s", "vhat", "fused Numba loop", "JAX `lax.scan`", "Gymnasium loop")
    for name, env in worlds.items():
        td(name, env)
    header(
        "M steps/s", "steps an episode", "steps in cut episodes", "`MC()`", "`Auto()`", "time with `steps` ÷ `episodes`"
    )
    for name, env in worlds.items():
        with_intervals(name, env)
    blackjack()
    header("Live stepping, k steps/s", "vhat, learning", "bare `env.step` loop", "extra time")
    live("FrozenLake-v1")
    live("Taxi-v4")
    memory()
