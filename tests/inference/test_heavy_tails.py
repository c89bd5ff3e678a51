"""Intervals allow for a return beyond the largest one seen, where the tail is heavy and only there."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vhat
from benchmarks import dependence_trials as trials
from benchmarks.dependence_trials import ALWAYS_OFFER, chain, lone_steps, offers
from vhat.data import episodes, shards
from vhat.inference import tails
from vhat.inference.sums import Moments
from vhat.inference.visits import EQUAL, Visits


def margins(interval):
    return np.array([interval.value - interval.low, interval.high - interval.value])


def widening(log, monkeypatch, **settings):
    """The start's margins, over those that make no allowance for a tail."""
    allowing = margins(vhat.evaluate(log, **settings).start)
    with monkeypatch.context() as patched:
        patched.setattr(tails, "_HEAVIEST", 0.0)
        return allowing / margins(vhat.evaluate(log, **settings).start)


@pytest.mark.parametrize("trial", trials.HEAVY, ids=lambda trial: trial.__name__)
def test_intervals_cover_the_truth(trial):
    runs = [trial(np.random.default_rng(seed)) for seed in range(150)]
    assert np.mean([found.low <= truth <= found.high for truth, found in runs]) >= 0.9


def test_the_stretch_is_an_upper_bound_on_the_pareto_index():
    rng = np.random.default_rng(0)
    below, above = np.log([tails.stretches_of(rng.pareto(2, 20_000)) for _ in range(300)]).T
    assert not below.any()
    assert np.mean(above >= 1 / 2) == pytest.approx(0.95, abs=0.04)


def test_each_episode_gives_a_cell_one_extreme_at_most():
    rng = np.random.default_rng(0)
    targets, moments = rng.normal(size=(200, 6)), Moments(1)
    moments.add(
        Visits(0, np.zeros(1200, np.uint32), targets.ravel(), EQUAL, np.arange(200, dtype=np.uint32).repeat(6)), 0
    )
    expected = [np.sort((side * targets).max(axis=1))[::-1][: tails.DEPTH] for side in (-1, 1)]
    np.testing.assert_array_equal(moments.extremes.table[0, :, : tails.DEPTH], expected)


@pytest.mark.parametrize("outcomes", [[1], [1, 5, 500], [-200, 1, 2, 3]])
def test_a_few_fixed_outcomes_are_no_tail(outcomes, monkeypatch):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        rewards = rng.choice(outcomes, 1000) * (rng.random(1000) < 0.01)
        np.testing.assert_array_equal(widening(lone_steps(rewards), monkeypatch), 1)


@pytest.mark.parametrize("size", [20, 60, 500])
@pytest.mark.parametrize("shape", ["normal", "exponential", "uniform"])
def test_light_tails_cost_under_five_percent(shape, size, monkeypatch):
    logs = (lone_steps(getattr(np.random.default_rng(seed), shape)(size=size)) for seed in range(30))
    assert np.mean([widening(log, monkeypatch) for log in logs]) < 1.05


@pytest.mark.parametrize("share", [0.007, 0.02, 0.05])
def test_rare_returns_with_a_light_tail_cost_under_five_percent(share, monkeypatch):
    rngs = map(np.random.default_rng, range(30))
    logs = (lone_steps(rng.exponential(size=2000) * (rng.random(2000) < share)) for rng in rngs)
    assert np.mean([widening(log, monkeypatch) for log in logs]) < 1.05


def test_a_heavy_tail_widens_mostly_its_own_side(monkeypatch):
    below, above = widening(lone_steps(-np.random.default_rng(0).lognormal(0, 2, 500)), monkeypatch)
    assert below > 1.4
    assert above < 1.1


def test_features_other_policies_and_large_tables_allow_for_the_tail(monkeypatch):
    rng = np.random.default_rng(0)
    rewards = rng.lognormal(0, 2.5, (3000, 3))
    many_states = vhat.read({"state": np.arange(9000) % 3000, "reward": rewards.ravel()}, terminated="true")
    assert widening(many_states, monkeypatch)[1] > 1.1
    assert widening(chain(rewards), monkeypatch, features=np.vander(np.arange(3.0), 2))[1] > 1.1
    assert widening(offers(rng, rewards[:, 0]), monkeypatch, policy=ALWAYS_OFFER)[1] > 1.1


def test_shards_find_the_same_tail(monkeypatch):
    log = chain(np.random.default_rng(0).lognormal(0, 2, (1000, 3)))
    whole = vhat.evaluate(log)
    monkeypatch.setattr(episodes, "CHUNK_STEPS", 100)
    monkeypatch.setattr(shards, "CHUNK_STEPS", 100)
    with ThreadPoolExecutor(2) as executor:
        np.testing.assert_allclose(vhat.evaluate(log, executor=executor).high, whole.high)


def test_precision_does_not_stop_before_a_rare_loss():
    outcomes = [vhat.Outcome(0.999, reward=1, noise=1), vhat.Outcome(0.001, reward=-500)]
    model = vhat.Model.from_outcomes({"s": {"go": outcomes}}, start="s")
    starts = [vhat.evaluate(model, precision=0.4, seed=seed).start for seed in range(40)]
    assert np.mean([start.low <= 0.499 <= start.high for start in starts]) >= 0.85
