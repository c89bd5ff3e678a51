import numpy as np
import pytest
from scipy import stats

import vhat
from benchmarks.calibration import study, tried
from benchmarks.open_trials import WIDEST
from benchmarks.settings import SETTINGS, corridor
from tests.truth import random_model
from vhat import DP, MC, TD, Auto, BatchTD, InputError


@pytest.mark.parametrize("setting", SETTINGS, ids=lambda setting: setting.name)
def test_the_default_is_calibrated(setting):
    # The full study holds these to 93%, 1.1, 1.35 and 7%. With 120 repeats, chance needs more room.
    found = study(setting, size=300, repeats=120)
    for group in filter(None, (found.rare, found.rest)):
        assert group.covers >= 0.91
        assert group.plain_covers < 0.94 or group.width <= 1.15
    assert found.start_covers >= 0.89
    assert found.mse_auto <= 1.35 * min(found.mse_mc, found.mse_td)
    if setting.markov:
        assert (found.rejects <= 0.1, found.td_covers >= 0.91) == (True, True)
    if "strong" in setting.name:
        assert found.rejects >= 0.9


@pytest.mark.parametrize("trial", WIDEST, ids=lambda trial: trial.__name__)
def test_the_default_holds_on_logs_with_open_episodes(trial):
    covers, width, _ = tried(trial, repeats=50)  # At a true 95%, under 43 would cover once in 300 runs.
    assert (covers >= 0.86, width <= WIDEST[trial]) == (True, True), (covers, width)


@pytest.mark.parametrize("method", [MC(), BatchTD(), Auto()], ids=str)
@pytest.mark.parametrize("question", [{"of": "actions"}, {"horizon": 5}, {"gamma": 0.8, "level": 0.8}], ids=str)
def test_intervals_on_cut_episodes_cover_at_their_level(method, question):
    model, policy = random_model(4)
    exact, covered = vhat.evaluate(model, policy, method=DP(), **question), []
    for seed in range(100):
        found = vhat.evaluate(model, policy, method=method, episodes=1500, max_steps=3, seed=seed, **question)
        covered.append([*((found.low <= exact.values) & (exact.values <= found.high))[:-1].ravel()])
    assert np.mean(covered) == pytest.approx(
        question.get("level", 0.95), abs=0.045 if "level" not in question else 0.07
    )


@pytest.mark.parametrize("offset", [0, 1e9])
def test_many_independent_returns_get_the_t_interval(offset):
    rewards = np.random.default_rng(0).normal(size=5000)
    log = vhat.read({"episode": range(5000), "state": ["A"] * 5000, "reward": rewards + offset})
    low, high = stats.t.interval(0.9, 4999, 0, stats.sem(rewards))
    start = vhat.evaluate(log, method=MC(), level=0.9).start
    assert start.high - start.low == pytest.approx(high - low, rel=0.01)


def test_repeating_a_state_within_episodes_does_not_narrow_its_interval():
    rewards = np.zeros((1000, 20))
    rewards[:, -1] = np.random.default_rng(0).normal(size=1000)
    log = vhat.read({"episode": np.arange(20_000) // 20, "state": ["A"] * 20_000, "reward": rewards.ravel()})
    first, every = (vhat.evaluate(log, method=MC(visit)) for visit in ("first", "every"))
    assert every.high - every.low == pytest.approx(first.high - first.low)


@pytest.mark.parametrize("method", [MC(), BatchTD(), Auto()], ids=str)
def test_data_with_no_spread_never_earn_a_zero_width(method):
    log = vhat.read({"episode": range(50), "state": ["A"] * 50, "reward": [0.1] * 50})
    start = vhat.evaluate(log, method=method).start
    assert (start.low, start.high) == (-np.inf, np.inf)
    start = vhat.evaluate("FrozenLake-v1", np.zeros(16, int), method=method, episodes=1000, seed=0).start
    assert (start.value, start.low, start.high) == (0, 0, pytest.approx(3 / 1000, rel=0.1))  # The rule of three.


def test_a_step_size_leaves_no_honest_interval():
    estimate = vhat.evaluate("random-walk", method=TD(), episodes=50)
    assert np.isnan([*estimate.low, *estimate.high, estimate.start.low]).all()


def test_blocks_give_first_visit_mc_an_interval_on_one_long_run():
    exact = vhat.evaluate("gridworld", method=DP()).values
    runs = [vhat.evaluate("gridworld", method=MC(), steps=500_000, seed=seed) for seed in range(30)]
    assert {found.episode_count for found in runs} == {1}
    assert max((found.high - found.low).max() for found in runs) < 0.8
    assert np.mean([(found.low < exact) & (exact < found.high) for found in runs]) > 0.92


def test_auto_names_the_state_whose_history_matters():
    rng = np.random.default_rng(0)
    paths = [[("A", 0), ("hall", 1)] if coin else [("B", 0), ("hall", 0)] for coin in rng.random(400) < 0.5]
    paths += [[("C", 0), ("D", reward)] for reward in rng.normal(size=400)] + [[("D", r)] for r in rng.normal(size=99)]
    episode, state, reward = zip(*[(e, *step) for e, path in enumerate(paths) for step in path], strict=True)
    estimate = vhat.evaluate(vhat.read({"episode": episode, "state": state, "reward": reward}))
    assert (estimate["A"], estimate["B"]) == pytest.approx((1, 0), abs=0.02)
    assert (estimate.markov.p_value < 1e-6, set(estimate.markov.states[:2])) == (True, {"A", "B"})
    assert "leaned on MC" in str(estimate).replace("\n", " ")


def test_auto_tests_only_where_the_model_does_not_settle_the_matter():
    known = vhat.evaluate("random-walk", seed=0)
    assert (known.markov, known.values.tolist()) == (
        None,
        vhat.evaluate("random-walk", method=BatchTD(), seed=0).values.tolist(),
    )
    assert vhat.evaluate(corridor(3), seed=0).markov.p_value < 1e-6


def test_a_policy_with_a_memory_breaks_the_markov_property():
    side = []
    stubborn = vhat.Policy.from_function(lambda state: side[-1], reset=lambda: side.append(len(side) % 2))
    assert vhat.evaluate("random-walk", stubborn, episodes=500).values == pytest.approx([0, 0, 0.5, 1, 1], abs=0.02)
    zigzag = vhat.sample("random-walk", stubborn, episodes=500, start={"B": 0.5, "D": 0.5}, seed=0)
    assert vhat.evaluate(zigzag).markov.p_value < 1e-6


@pytest.mark.parametrize("policy", [None, lambda hand: int(hand[0] < 20)])
def test_precision_samples_about_as_much_as_the_width_needs(policy):
    estimate = vhat.evaluate("blackjack", policy, precision=0.03, seed=0)
    assert 0.02 < estimate.start.high - estimate.start.low <= 0.03


def test_precision_stops_at_a_cap_and_refuses_the_impossible():
    capped = vhat.evaluate("blackjack", precision=1e-6, episodes=5000, seed=0)
    assert (capped.episode_count, "ran out" in capped.notes[-1]) == (5000, True)
    with pytest.raises(InputError, match="would take"):
        vhat.evaluate("blackjack", precision=1e-6, seed=0)
    with pytest.raises(InputError, match="gives none"):
        vhat.evaluate("blackjack", precision=0.1, method=TD())
