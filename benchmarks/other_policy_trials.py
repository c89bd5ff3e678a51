"""Questions about other policies, as people ask them. A trial draws a log, and gives the truth and an interval."""

import math
from functools import cache

import numpy as np

import vhat


def messages(rng, days, users=1000):
    """Each day a coin decides on a message. It earns 1, less 0.15 for each earlier one, which the state hides."""
    sent = rng.random((users, days)) < 0.5
    reward = rng.normal(sent * (1 - 0.15 * (sent.cumsum(axis=1) - sent)))
    rows = {
        "episode": np.arange(users).repeat(days),
        "state": np.tile(np.arange(days), users),
        "action": np.where(sent, "send", "hold").ravel(),
        "reward": reward.ravel(),
        "propensity": np.full(sent.size, 0.5),
    }
    return vhat.read(rows), dict.fromkeys(range(days), "send")


def earned(days, share=1.0):
    """What sending on this share of the days earns."""
    return share * days - 0.15 * share**2 * days * (days - 1) / 2


def hidden_fatigue_over_five_days(rng):
    return earned(5), vhat.evaluate(*messages(rng, 5)).start


def hidden_fatigue_over_ten_days(rng):
    return earned(10), vhat.evaluate(*messages(rng, 10)).start


def a_worse_policy_with_hidden_fatigue(rng):
    return earned(14) - earned(14, 0.5), vhat.difference(*messages(rng, 14))


def rollout(rng, share_at, count=5000):
    """The new arm B gains 0.02. Its share changes over 100 days, while conversion rises for both arms."""
    time = np.sort(rng.random(count))
    is_new = rng.random(count) < share_at(time)
    return {
        "episode": np.arange(count),
        "date": np.datetime64("2026-01-01") + (100 * time).astype("timedelta64[D]"),
        "state": rng.integers(4, size=count),
        "action": np.where(is_new, "B", "A"),
        "reward": 1.0 * (rng.random(count) < 0.14 + 0.12 * time + 0.02 * is_new),
    }


def gain_of_the_new_arm(rows):
    log = vhat.read(rows, order="date", terminated="true")
    return vhat.difference(log, *(dict.fromkeys(range(4), arm) for arm in "BA"))


def a_rollout_that_jumps(rng):
    return 0.02, gain_of_the_new_arm(rollout(rng, lambda time: np.where(time < 0.5, 0.2, 0.8)))


def a_rollout_that_ramps_up(rng):
    return 0.02, gain_of_the_new_arm(rollout(rng, lambda time: 0.1 + 0.8 * time))


@cache
def ward(states=400, actions=12):
    """Markov, and too large for its log. A patient often stays in a state, and leaves well (1) or not (0)."""
    rng = np.random.default_rng(3)
    moves, well = np.zeros((actions, states + 2, states + 2)), rng.uniform(0.7, 0.95, (actions, states))
    for action, state in np.ndindex(actions, states):
        np.add.at(moves[action, state], rng.integers(states, size=6), 0.1)
        moves[action, state, [state, states, states + 1]] += (
            0.3,
            0.1 * well[action, state],
            0.1 * (1 - well[action, state]),
        )
    moves[:, states:, states:] = np.eye(2)
    rewards = moves[:, :, states].T * (np.arange(states + 2) < states)[:, None]
    model = vhat.Model.from_arrays(moves, rewards, terminal=[states, states + 1])
    policy = np.append(rng.integers(actions, size=states), [0, 0])
    return moves.cumsum(axis=2), policy, vhat.evaluate(model, policy, method=vhat.DP()).start.value


def ward_log(rng, patients):
    cumulative = ward()[0]
    episode, state, rows = np.arange(patients), rng.integers(400, size=patients), []
    while len(state):
        action = rng.integers(12, size=len(state))
        after = (cumulative[action, state] < rng.random((len(state), 1)) * cumulative[action, state, -1:]).sum(axis=1)
        rows.append((episode, state, action, 1.0 * (after == 400), after >= 400, np.full(len(state), 1 / 12)))
        episode, state = episode[after < 400], after[after < 400]
    names = "episode", "state", "action", "reward", "terminated", "propensity"
    return vhat.read(dict(zip(names, map(np.concatenate, zip(*rows, strict=True)), strict=True)))


def a_thin_log_of_a_large_problem(rng):
    _, policy, truth = ward()
    return truth, vhat.evaluate(ward_log(rng, 800), policy).start


def open_customers_who_differ(rng, count=4000):
    """Half stay 4 months, and half leave after 1. A gift adds 1 to that month's 1. Most are seen for under 4 months."""
    lifetimes, seen = rng.choice([1, 4], count), rng.integers(1, 6, count)
    episode = np.arange(count).repeat(np.minimum(lifetimes, seen))
    month = np.arange(len(episode)) - episode.searchsorted(episode) + 1
    gift = rng.integers(2, size=len(episode))
    rows = {"episode": episode, "state": np.zeros(len(episode), int), "action": gift, "reward": 1.0 + gift}
    log = vhat.read(rows | {"terminated": month == lifetimes[episode], "propensity": np.full(len(episode), 0.5)})
    return 2.5 * 1.75, vhat.evaluate(log, {0: {0: 0.25, 1: 0.75}}).start


WIDEST = {
    hidden_fatigue_over_five_days: 1.3,
    hidden_fatigue_over_ten_days: math.inf,
    a_worse_policy_with_hidden_fatigue: math.inf,
    a_rollout_that_jumps: 0.08,
    a_rollout_that_ramps_up: 0.09,
    a_thin_log_of_a_large_problem: 1,
    open_customers_who_differ: 0.8,
}
"""Each trial, and the greatest median width that it may have."""
