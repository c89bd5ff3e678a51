"""Right answers that owe nothing to vhat, and random inputs to try."""

from dataclasses import astuple
from pathlib import Path

import numpy as np
import polars as pl
from hypothesis import strategies as st

import vhat

DATA = Path(__file__).parent / "known_values"

seeds = st.integers(0, 2**32)
gammas = st.sampled_from([0.0, 0.5, 0.9, 1.0])


def book(name):
    return pl.read_csv(DATA / f"{name}.csv")


def random_arrays(seed, states=5, actions=2):
    """Transitions, rewards and a policy, where the last state is terminal and every other can reach it."""
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(states + 1), (actions, states + 1))
    return transitions, rng.normal(size=(states + 1, actions)), rng.dirichlet(np.full(actions, 3), states + 1)


def random_model(seed, states=5, actions=2):
    transitions, rewards, policy = random_arrays(seed, states, actions)
    return vhat.Model.from_arrays(transitions, rewards, terminal=[states]), policy


def solved(transitions, rewards, policy, gamma):
    """The Bellman equation's solution for `random_arrays`."""
    chain = np.einsum("sa,ast->st", policy, transitions)[:-1, :-1]
    return np.append(np.linalg.solve(np.eye(len(chain)) - gamma * chain, (policy * rewards).sum(axis=1)[:-1]), 0)


def random_episodes(seed, cut=0.0, states=4, episodes=12):
    """Each is (states, actions, rewards, the state it was cut in or None). The first visits all, and ends."""
    rng = np.random.default_rng(seed)
    paths = [list(range(states))] + [rng.integers(states, size=rng.integers(1, 9)).tolist() for _ in range(episodes)]
    finals = [None] + [int(rng.integers(states)) if rng.random() < cut else None for _ in range(episodes)]
    return [
        (path, rng.integers(2, size=len(path)).tolist(), rng.normal(size=len(path)).round(2).tolist(), final)
        for path, final in zip(paths, finals, strict=True)
    ]


def as_rows(episodes):
    return [
        {"episode": e, "state": s, "action": a, "reward": r, "next_state": to, "terminated": to is None}
        for e, (states, actions, rewards, final) in enumerate(episodes)
        for s, a, r, to in zip(states, actions, rewards, [*states[1:], final], strict=True)
    ]


def as_log(episodes):
    return vhat.read(pl.DataFrame(as_rows(episodes), infer_schema_length=None))


def n_step_return(episode, t, n, values, gamma):
    """Sutton & Barto, eq. 7.1."""
    states, _, rewards, final = episode
    seen = rewards[t : t + n]
    last = states[t + n] if t + n < len(states) else final
    return sum(gamma**k * r for k, r in enumerate(seen)) + (0 if last is None else gamma ** len(seen) * values[last])


def lambda_return(episode, t, lam, values, gamma):
    """Sutton & Barto, eq. 12.3."""
    left = len(episode[0]) - t
    shorter = sum((1 - lam) * lam ** (n - 1) * n_step_return(episode, t, n, values, gamma) for n in range(1, left))
    return shorter + lam ** (left - 1) * n_step_return(episode, t, left, values, gamma)


def same_estimates(found, expected):
    """Up to the rounding of sums that were taken in another order, and when a step size's noise was sampled."""
    notes = [[note for note in each.notes if "constant step size" not in note] for each in (found, expected)]
    assert (found.states, notes[0], found.step_count) == (expected.states, notes[1], expected.step_count)
    for name in ("values", "low", "high", "visits"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(astuple(found.start), astuple(expected.start), rtol=1e-7, atol=1e-9)
