"""Logs whose episodes are not independent, or whose returns have heavy tails.

Each of the `TRIALS` draws a log from a random generator, and returns the truth and the default's interval.
The calibration study runs them.
"""

from dataclasses import replace

import numpy as np

import vhat
from vhat.results.intervals import Interval

FIRST_DAY = 20_000


def lone_steps(rewards, **known):
    """Episodes of one step each. `known` may have their `clusters` or `start_days`."""
    rows = {"state": np.zeros(len(rewards), int), "reward": 1.0 * rewards}
    return replace(vhat.read(rows, terminated="true"), **known)


def chain(rewards, **known):
    """Episodes that each pass through the states 0, 1, 2, …, with a row of `rewards`."""
    episode, state = np.indices(rewards.shape).reshape(2, -1)
    return replace(vhat.read({"episode": episode, "state": state, "reward": rewards.ravel()}), **known)


def offers(rng, gains, **known):
    """Two steps, each with a coin toss between two actions. Action 1 earns the episode's gain more than action 0."""
    episode, state = np.indices((len(gains), 2)).reshape(2, -1)
    action = rng.integers(2, size=len(state))
    rows = {"episode": episode, "state": state, "action": action, "propensity": np.full(len(state), 0.5)}
    return replace(vhat.read(rows | {"reward": action * gains[episode] + rng.normal(size=len(state))}), **known)


ALWAYS_OFFER = {0: 1, 1: 1}


def of_state(estimate, state):
    k = list(estimate.states).index(state)
    return Interval(estimate.values[k], estimate.low[k], estimate.high[k])


def _stores(rng, sizes):
    store = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    return 0, vhat.evaluate(
        lone_steps(rng.normal(size=len(sizes))[store] + rng.normal(size=len(store)), clusters=store)
    ).start


def four_clusters(rng):
    return _stores(rng, [200] * 4)


def one_cluster_holds_half(rng):
    return _stores(rng, [600] + [20] * 30)


def clusters_of_very_unequal_sizes(rng):
    return _stores(rng, np.ceil(5 * rng.lognormal(0, 1.5, 60)).astype(int))


def a_few_users_always_buy(rng):
    user = np.arange(60).repeat(20)
    return 0.05, vhat.evaluate(lone_steps((rng.random(60) < 0.05)[user], clusters=user)).start


def _users_in_a_chain(rng):
    user = rng.integers(25, size=600)
    return chain(0.5 * rng.normal(size=25)[user, None] + rng.normal(size=(600, 4)), clusters=user)


def clusters_across_states(rng):
    return 0, of_state(vhat.evaluate(_users_in_a_chain(rng)), 1)


def clusters_with_batch_td(rng):
    return 0, vhat.evaluate(_users_in_a_chain(rng), method=vhat.BatchTD()).start


def clusters_within_a_horizon(rng):
    return 0, of_state(vhat.evaluate(_users_in_a_chain(rng), horizon=2), 1)


def clusters_with_features(rng):
    return 0, of_state(vhat.evaluate(_users_in_a_chain(rng), features=np.vander(np.arange(4.0), 2)), 1)


def _users_with_offers(rng):
    user = rng.integers(25, size=800)
    return offers(rng, rng.normal(1, 1, 25)[user], clusters=user)


def clusters_and_another_policy(rng):
    return 2, vhat.evaluate(_users_with_offers(rng), ALWAYS_OFFER).start


def clusters_and_a_difference(rng):
    return 1, vhat.difference(_users_with_offers(rng), ALWAYS_OFFER)


def _days(rng, effects):
    day = rng.integers(len(effects), size=3000)
    return 0, vhat.evaluate(lone_steps(effects[day] + rng.normal(size=3000), start_days=FIRST_DAY + day)).start


def days_that_do_not_matter(rng):
    return _days(rng, np.zeros(60))


def days_that_barely_matter(rng):
    return _days(rng, rng.normal(0, 0.1, 60))


def days_that_matter(rng):
    return _days(rng, rng.normal(0, 0.4, 60))


def a_weekly_rhythm(rng):
    return _days(rng, 0.5 * np.sin(np.arange(56) * 2 * np.pi / 7) + rng.normal(0, 0.2, 56))


def spells_of_good_days(rng):
    return _days(rng, np.convolve(rng.normal(0, 0.2, 184), np.ones(5), "valid"))


def a_steady_drift(rng):
    return _days(rng, np.linspace(-0.3, 0.3, 60))


def days_that_matter_in_one_state(rng):
    day = rng.integers(45, size=2000)
    rewards = rng.normal(size=(2000, 2)) + rng.normal(0, 0.5, 45)[day, None] * [-1, 1]
    return 0, of_state(vhat.evaluate(chain(rewards, start_days=FIRST_DAY + day)), 1)


def days_and_a_difference(rng):
    day = rng.integers(45, size=1500)
    return 1, vhat.difference(offers(rng, rng.normal(1, 1, 45)[day], start_days=FIRST_DAY + day), ALWAYS_OFFER)


def pareto_returns(rng):
    return 3, vhat.evaluate(lone_steps(1 + rng.pareto(1.5, 1000))).start


def log_normal_returns(rng):
    return 1, vhat.evaluate(lone_steps(rng.lognormal(-2, 2, 300))).start


def heavy_losses(rng):
    losses = rng.lognormal(-2, 2, 3000) * (rng.random(3000) < 0.1) * 10
    return 1, vhat.evaluate(lone_steps(rng.normal(2, 0.3, 3000) - losses)).start


def a_heavy_tail_after_one_state(rng):
    rewards = np.column_stack([rng.normal(size=(1000, 2)), rng.lognormal(-2, 2, 1000)])
    return 1, of_state(vhat.evaluate(chain(rewards)), 2)


DEPENDENT = [
    four_clusters,
    one_cluster_holds_half,
    clusters_of_very_unequal_sizes,
    a_few_users_always_buy,
    clusters_across_states,
    clusters_with_batch_td,
    clusters_within_a_horizon,
    clusters_with_features,
    clusters_and_another_policy,
    clusters_and_a_difference,
    days_that_do_not_matter,
    days_that_barely_matter,
    days_that_matter,
    a_weekly_rhythm,
    spells_of_good_days,
    a_steady_drift,
    days_that_matter_in_one_state,
    days_and_a_difference,
]
HEAVY = [pareto_returns, log_normal_returns, heavy_losses, a_heavy_tail_after_one_state]
TRIALS = DEPENDENT + HEAVY
