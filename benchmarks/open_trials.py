"""Logs that were exported while many episodes were open. A trial draws one, and gives the truth and an interval."""

import math
from functools import cache

import numpy as np

import vhat


def customers(lifetimes, seen, tenures=1, pay=lambda episode, month: 1.0 + 0 * month):
    """A row for each month. The state is the tenure, up to `tenures`."""
    lengths = np.minimum(lifetimes, seen)
    episode = np.arange(len(lengths)).repeat(lengths)
    month = np.arange(len(episode)) - episode.searchsorted(episode) + 1
    rows = {"episode": episode, "state": np.minimum(month, tenures), "reward": pay(episode, month)}
    return vhat.read(rows | {"terminated": month == lifetimes[episode]})


def mixed_lifetimes(rng, count, a, b):
    """Each customer has a monthly churn of their own, from Beta(a, b)."""
    return rng.geometric(np.maximum(rng.beta(a, b, count), 1e-9))


def months_within(months, a, b):
    t = np.arange(months - 1)
    return 1 + np.cumprod((b + t) / (a + b + t)).sum()


def log_normal(sigma):
    return lambda rng, count: rng.lognormal(-sigma * sigma / 2, sigma, count)


def weibull(shape):
    return lambda rng, count: rng.weibull(shape, count) / math.gamma(1 + 1 / shape)


HEAVY, SKEWED, MEMORYLESS, REGULAR = log_normal(2), log_normal(1), weibull(1), weibull(2)
STATES, MEAN_WAITS, HOURS = np.array(["New", "Work", "Wait", "Closed"]), np.array([10.0, 30, 60]), 550 / 7


def ticket_rows(rng, count, waits, arrivals, export):
    """New leads to Work, which leads to Wait (30%) and back, or to Closed. A ticket takes `HOURS` on average."""
    ticket, state, at, rows = np.arange(count), np.zeros(count, int), rng.uniform(0, arrivals, count), []
    while len(ticket):
        rows.append((ticket, state, at))
        ticket, state, at = (each[state < 3] for each in (ticket, state, at))
        at = at + MEAN_WAITS[state] * waits(rng, len(state))
        state = np.where(state == 1, np.where(rng.random(len(state)) < 0.3, 2, 3), 1)
        ticket, state, at = (each[at <= export] for each in (ticket, state, at))
    return [np.concatenate(column) for column in zip(*rows, strict=True)]


def tickets(rng, count, waits, export, **more):
    ticket, state, at = ticket_rows(rng, count, waits, export, export)
    rows = {"episode": ticket, "state": STATES[state], "at": at}
    return vhat.read(rows, order="at", elapsed="hours", terminal="Closed", as_of=export, **more)


@cache
def hours_left(waits, state):
    """From each visit to a state, among a million tickets that are followed to their ends."""
    ticket, states, at = ticket_rows(np.random.default_rng(99), 1_000_000, waits, 1, np.inf)
    closed = np.bincount(ticket, at * (states == 3))
    return (closed[ticket] - at)[states == STATES.tolist().index(state)]


def interval_of(estimate, state):
    k = estimate.states.index(state)
    return vhat.Interval(estimate.values[k], estimate.low[k], estimate.high[k])


def lifetime_from_three_months(rng):
    return 9, vhat.evaluate(customers(mixed_lifetimes(rng, 2000, 2, 8), np.full(2000, 3))).start


def lifetime_with_tenure_in_the_state(rng):
    return 9, vhat.evaluate(customers(mixed_lifetimes(rng, 2000, 2, 8), rng.integers(1, 13, 2000), tenures=6)).start


def constant_churn_if_markov(rng):
    return 9, vhat.evaluate(customers(rng.geometric(1 / 9, 2000), rng.integers(1, 13, 2000))).if_markov


def twelve_months_of_twelve_seen(rng):
    log = customers(mixed_lifetimes(rng, 2000, 0.7, 1.2), rng.integers(1, 13, 2000))
    return months_within(12, 0.7, 1.2), vhat.evaluate(log, horizon=12).start


def three_years_of_one_seen(rng):
    log = customers(mixed_lifetimes(rng, 2000, 0.7, 3.8), rng.integers(1, 13, 2000))
    return months_within(36, 0.7, 3.8), vhat.evaluate(log, horizon=36).start


def a_loyal_segment_that_pays_more(rng):
    is_loyal = rng.random(1500) < 0.2
    lifetimes, fees = rng.geometric(np.where(is_loyal, 0.02, 0.4)), np.where(is_loyal, 30.0, 10.0)
    log = customers(lifetimes, rng.integers(1, 25, 1500), pay=lambda episode, month: fees[episode])
    return 0.2 * 30 * (1 - 0.98**18) / 0.02 + 0.8 * 10 * (1 - 0.6**18) / 0.4, vhat.evaluate(log, horizon=18).start


def half_leave_after_the_first_month(rng):
    lifetimes = np.where(rng.random(2000) < 0.5, 1, 1 + rng.geometric(0.1, 2000))
    log = customers(lifetimes, rng.integers(1, 61, 2000))
    return 1 + 0.5 * 0.95 / (1 - 0.95 * 0.9), vhat.evaluate(log, gamma=0.95).start


def forty_customers(rng):
    log = customers(mixed_lifetimes(rng, 40, 1, 3), rng.integers(1, 13, 40))
    return months_within(6, 1, 3), vhat.evaluate(log, horizon=6).start


def heavy_tailed_tickets(rng):
    return HOURS, vhat.evaluate(tickets(rng, 2000, HEAVY, 200)).start


def a_state_of_heavy_tailed_tickets(rng):
    return HOURS + 50, interval_of(vhat.evaluate(tickets(rng, 2000, HEAVY, 200)), "Wait")


def the_first_hundred_hours(rng):
    log = tickets(rng, 2000, HEAVY, 200)
    return np.minimum(hours_left(HEAVY, "New"), 100).mean(), vhat.evaluate(log, horizon="100 hours").start


def a_hundred_hours_from_a_later_state(rng):
    estimate = vhat.evaluate(tickets(rng, 2000, HEAVY, 200), horizon="100 hours")
    return np.minimum(hours_left(HEAVY, "Wait"), 100).mean(), interval_of(estimate, "Wait")


def tickets_that_began_before_the_log(rng):
    log = tickets(rng, 2000, SKEWED, 400, where="at >= 150")
    return np.minimum(hours_left(SKEWED, "New"), 100).mean(), vhat.evaluate(log, horizon="100 hours").start


def discounted_hours(rng):
    rate = math.log(1.5) / 24
    truth = (1 - np.exp(-rate * hours_left(SKEWED, "New"))).mean() / rate
    return truth, vhat.evaluate(tickets(rng, 2000, SKEWED, 600), discount="50%/day").start


def a_log_that_outlasts_its_tickets(rng):
    return HOURS, vhat.evaluate(tickets(rng, 2000, REGULAR, 600)).start


def a_small_log_that_outlasts_its_tickets(rng):
    return HOURS, vhat.evaluate(tickets(rng, 300, MEMORYLESS, 600)).start


def wins_take_longer_than_losses(rng):
    won, opened = rng.random(5000) < 0.5, rng.uniform(0, 365, 5000)
    closed = opened + rng.gamma(4, np.where(won, 30, 5))
    rows = {"episode": np.tile(np.arange(5000), 2), "day": np.append(opened, closed), "won": np.append(0 * won, won)}
    rows["state"] = np.append(["open"] * 5000, np.where(won, "won", "lost"))
    rows = {name: column[rows["day"] < 365] for name, column in rows.items()}
    log = vhat.read(rows, order="day", time_unit="days", terminal=["won", "lost"], outcome="won")
    return 0.5, vhat.evaluate(log).start


def purchases_at_each_customers_own_pace(rng):
    joined, pace = rng.uniform(0, 365, 1000), rng.gamma(0.5, 2 / 60, 1000)
    repeats = np.arange(1000).repeat(rng.poisson(pace * (365 - joined)))
    days = np.append(joined, rng.uniform(joined[repeats], 365))
    rows = {"episode": np.append(np.arange(1000), repeats), "day": days, "reward": rng.gamma(2, 10, len(days))}
    log = vhat.read(rows, order="day", time_unit="days", terminated="false", as_of=365)
    return 20 * (1 + 180 / 60), vhat.evaluate(log, horizon="180 days").start


WIDEST = {
    lifetime_from_three_months: math.inf,
    lifetime_with_tenure_in_the_state: math.inf,
    constant_churn_if_markov: 1.5,
    twelve_months_of_twelve_seen: 0.5,
    three_years_of_one_seen: 14,
    a_loyal_segment_that_pays_more: 30,
    half_leave_after_the_first_month: 0.5,
    forty_customers: 2,
    heavy_tailed_tickets: math.inf,
    a_state_of_heavy_tailed_tickets: math.inf,
    the_first_hundred_hours: 4.2,
    a_hundred_hours_from_a_later_state: 9.5,
    tickets_that_began_before_the_log: 4.5,
    discounted_hours: 4,
    a_log_that_outlasts_its_tickets: 12,
    a_small_log_that_outlasts_its_tickets: 33,
    wins_take_longer_than_losses: 0.06,
    purchases_at_each_customers_own_pace: 20,
}
"""Each trial, and the median width beyond which its interval would be of little use."""
