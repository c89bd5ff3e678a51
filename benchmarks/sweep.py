"""Many settings in one pass. vhat's times include sampling and scoring, while JAX gets its stream ready-made."""

import os
import random

# Without this, XLA runs a loop over so wide a row step by step from its runtime, several times slower.
os.environ["XLA_FLAGS"] = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000"

import jax
import jax.numpy as jnp
import numpy as np

import vhat
from benchmarks.measure import figure, header, ratio, row, seconds
from vhat.studies.figures import figure_7_2

ALPHAS = np.linspace(0.001, 0.2, 64)
RUNS, EPISODES, LOOPED_RUNS, GAMMA = 20, 5000, 3, 1.0
SETTINGS = [(2**power, alpha) for power in range(10) for alpha in (0.05, *(tenths / 10 for tenths in range(1, 11)))]


@jax.jit
def mapped_td(states, rewards, following):
    """State 19 stands for the end."""

    def learn(alpha):
        def step(carry, transition):
            values, value, last = carry
            s, reward, to = transition
            values = values.at[last].set(value)  # Writing before reading lets XLA update in place.
            return (values, values[s] + alpha * (reward + values[to] - values[s]), s), None

        return jax.lax.scan(step, (jnp.zeros(20), jnp.float32(0), 0), (states, rewards, following))[0][0]

    return jax.vmap(learn, out_axes=1)(jnp.array(ALPHAS))


def looped_error(n, alpha, walks):
    values, total = [0.0] * 19, 0
    for path, reward in walks:
        for t, s in enumerate(path):
            values[s] += alpha * ((values[path[t + n]] if t + n < len(path) else reward) - values[s])
        total += (sum((value - (s - 9) / 10) ** 2 for s, value in enumerate(values)) / 19) ** 0.5
    return total / len(walks)


def walk():
    path = [9]
    while 0 <= (to := path[-1] + random.choice((-1, 1))) < 19:
        path.append(to)
    return path, 1 if to > 0 else -1


def by_the_box(n, alpha):
    """The book's pseudocode for one run at one setting, as a student would first write it."""
    values, truth, total = np.zeros(21), np.arange(-9, 10) / 10, 0
    for _ in range(10):
        states, rewards, end, t = [10], [0], float("inf"), 0
        while (tau := t - n + 1) < end:
            if t < end:
                states.append(states[t] + random.choice((-1, 1)))
                rewards.append({0: -1, 20: 1}.get(states[-1], 0))
                end = t + 1 if rewards[-1] else end
            if 0 <= tau < end:
                target = sum(GAMMA ** (i - tau - 1) * rewards[i] for i in range(tau + 1, min(tau + n, end) + 1))
                target += GAMMA**n * values[states[tau + n]] if tau + n < end else 0
                values[states[tau]] += alpha * (target - values[states[tau]])
            t += 1
        total += np.sqrt(np.mean((values[1:20] - truth) ** 2))
    return total / 10


def plain_figure():
    return [by_the_box(n, alpha) for _ in range(LOOPED_RUNS) for n, alpha in SETTINGS]


def looped_figure():
    """It shares the walks among the settings, and uses that γ = 1 and that only the last step pays."""
    for _ in range(LOOPED_RUNS):
        walks = [walk() for _ in range(10)]
        for n, alpha in SETTINGS:
            looped_error(n, alpha, walks)


if __name__ == "__main__":
    random.seed(0)
    world, methods = vhat.problems.random_walk(19), [vhat.TD(alpha) for alpha in ALPHAS.tolist()]
    log = vhat.sample(world, episodes=RUNS * EPISODES, seed=0)
    following = np.roll(log.state_codes, -1).astype("i4")
    following[log.offsets[1:] - 1] = 19
    stream = jnp.array(log.state_codes, "i4"), jnp.array(log.rewards), jnp.array(following)
    ours, theirs = seconds(
        lambda: vhat.compare(world, methods, episodes=EPISODES, runs=RUNS, seed=0),
        lambda: mapped_td(*stream).block_until_ready(),
        repeats=3,
    )
    header("sweep", "vhat, ms", "peer", "peer, ms", "vhat is")
    name = f"64 step sizes, {log.steps / 1e6:.0f} M steps"
    row(name, figure(1000 * ours), "JAX `vmap`", figure(1000 * theirs), ratio(theirs / ours))
    ours, *peers = seconds(figure_7_2.numbers, plain_figure, looped_figure, repeats=2)
    for peer, theirs in zip(
        ("the book's pseudocode in Python", "a Python loop fitted to this problem"), peers, strict=True
    ):
        theirs *= 100 / LOOPED_RUNS
        row("Figure 7.2, 100 runs", figure(1000 * ours), peer, figure(1000 * theirs), ratio(theirs / ours))
