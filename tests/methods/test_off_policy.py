import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vhat
from benchmarks.off_policy_study import SETTINGS, study
from tests.truth import as_log, gammas, random_episodes, random_model, seeds
from vhat import DP, MC, TD, Auto, BatchTD, Decay, DoublyRobust, ImportanceSampling, InputError, NStepTD

TARGET = np.array([[0.9, 0.1], [0.3, 0.7], [1, 0], [0.5, 0.5]])
BEHAVIOR = np.array([[0.5, 0.5], [0.6, 0.4], [0.7, 0.3], [0.2, 0.8]])
FORMS = [
    ImportanceSampling(weighted, **form)
    for weighted in (True, False)
    for form in ({}, {"per_decision": True}, {"discounting_aware": True})
]
BATCH = [*FORMS, DoublyRobust(), BatchTD(), Auto()]
quantities = st.sampled_from(["states", "actions"])


def by_the_book(method, tails, gamma):
    """Eqs. 5.5, 5.6, 5.9, 5.10 and 5.15, from the (ratios, rewards) that follow each first visit."""
    longest = max(len(rewards) for _, rewards in tails)
    lengths = np.array([len(rewards) for _, rewards in tails])[:, None]
    weights = np.array([np.pad(np.cumprod(ratios), (0, longest - len(ratios)), "edge") for ratios, _ in tails])
    rewards = np.array([np.pad(rewards, (0, longest - len(rewards))) for _, rewards in tails])
    k = np.arange(longest)
    if method.per_decision:
        totals = weights.sum(axis=0) if method.weighted else np.full(longest, len(tails))
        return (gamma**k * (weights * rewards).sum(axis=0) / totals).sum() if totals.all() else None
    if method.discounting_aware:
        weights, returns = (
            weights * gamma**k * np.where(k + 1 < lengths, 1 - gamma, k + 1 == lengths),
            rewards.cumsum(axis=1),
        )
    else:
        weights, returns = weights[:, -1], rewards @ gamma**k
    total = weights.sum() if method.weighted else len(tails)
    return (weights * returns).sum() / total if total else None


@pytest.mark.parametrize("method", FORMS, ids=str)
@given(seeds, gammas, quantities)
def test_importance_sampling_is_the_books_formula(method, seed, gamma, of):
    episodes, tails = random_episodes(seed), {}
    for states, actions, rewards, _ in episodes:
        ratios, cells = (
            (TARGET / BEHAVIOR)[states, actions],
            list(zip(states, actions, strict=True)) if of == "actions" else states,
        )
        tails.setdefault("start", []).append((ratios, rewards))
        for cell in set(cells):
            t = cells.index(cell)
            tails.setdefault(cell, []).append(([1 if of == "actions" else ratios[t], *ratios[t + 1 :]], rewards[t:]))
    found = vhat.evaluate(as_log(episodes), TARGET, behavior=BEHAVIOR, method=method, gamma=gamma, of=of)
    for cell, some in tails.items():
        if (expected := by_the_book(method, some, gamma)) is not None:
            assert (found.start.value if cell == "start" else found[cell]) == pytest.approx(expected)


@pytest.mark.parametrize("method", FORMS, ids=str)
@given(seeds, gammas, quantities, st.sampled_from([0, 0.4]))
def test_with_no_change_of_policy_importance_sampling_is_mc(method, seed, gamma, of, cut):
    log = as_log(random_episodes(seed, cut))
    found = vhat.evaluate(log, BEHAVIOR, behavior=BEHAVIOR, method=method, gamma=gamma, of=of)
    assert found.values == pytest.approx(vhat.evaluate(log, method=MC(), gamma=gamma, of=of).values, nan_ok=True)


@given(seeds, gammas, st.sampled_from([TD(0.3), NStepTD(3, None)]))
def test_with_no_change_of_policy_off_policy_td_is_td(seed, gamma, method):
    log = as_log(random_episodes(seed, cut=0.4))
    found = vhat.evaluate(log, BEHAVIOR, behavior=BEHAVIOR, method=method, gamma=gamma)
    assert found.values == pytest.approx(vhat.evaluate(log, method=method, gamma=gamma).values)


@given(seeds, gammas)
def test_n_step_td_uses_the_return_with_control_variates(seed, gamma):
    episodes, v = random_episodes(seed, cut=0.4), np.ones(4)
    for states, actions, rewards, final in episodes:
        for t, s in enumerate(states):
            h = min(t + 3, len(states))
            last = states[h] if h < len(states) else final
            target = 0 if last is None else v[last]
            for k in reversed(range(t, h)):  # Eq. 7.13.
                ratio = (TARGET / BEHAVIOR)[states[k], actions[k]]
                target = ratio * (rewards[k] + gamma * target) + (1 - ratio) * v[states[k]]
            v[s] += 0.1 * (target - v[s])
    found = vhat.evaluate(as_log(episodes), TARGET, behavior=BEHAVIOR, method=NStepTD(3, 0.1, 1), gamma=gamma)
    assert found.values == pytest.approx(v)


@pytest.mark.parametrize("method", [*BATCH, TD(Decay(power=0.75)), NStepTD(2, Decay(power=0.75))], ids=str)
@pytest.mark.parametrize(("of", "max_steps"), [("states", None), ("actions", None), ("states", 3), ("actions", 3)])
def test_methods_converge_to_the_targets_exact_values(method, of, max_steps):
    model, target = random_model(1)
    exact = vhat.evaluate(model, target, method=DP(), gamma=0.9, of=of)
    sampling = {"behavior": (target + 0.5) / 2, "episodes": 150_000, "max_steps": max_steps, "seed": 0}
    found = vhat.evaluate(model, target, method=method, gamma=0.9, of=of, **sampling)
    assert found.values == pytest.approx(exact.values, abs=0.07)
    assert found.start.value == pytest.approx(exact.start.value, abs=0.04)


@pytest.mark.parametrize("method", BATCH, ids=str)
def test_intervals_cover_and_are_no_wider_than_they_need_be(method):
    model, target = random_model(2)
    exact, behavior = vhat.evaluate(model, target, method=DP(), gamma=0.8).values[:-1], (target + 0.5) / 2
    logs = (vhat.sample(model, behavior, episodes=2000, seed=seed) for seed in range(80))
    found = [vhat.evaluate(log, target, behavior=behavior, method=method, gamma=0.8) for log in logs]
    values, low, high = (np.array([getattr(each, name)[:-1] for each in found]) for name in ("values", "low", "high"))
    assert np.mean((low <= exact) & (exact <= high)) >= 0.9
    assert np.median(high - low) < 1.7 * 2 * 1.96 * values.std(axis=0).mean()


@pytest.mark.parametrize("setting", SETTINGS[2:4] + SETTINGS[6:], ids=lambda setting: setting.name)
def test_the_default_is_calibrated(setting):
    found = study(setting, episodes=300, repeats=50)
    assert found.covers >= 0.88
    assert setting.name.startswith("hidden") or found.rmse["Auto"] <= 1.35 * min(found.rmse.values())


def test_where_the_weights_fail_only_the_markov_interval_is_narrow():
    estimate = SETTINGS[1].estimate(SETTINGS[1].log(200, seed=0), Auto())
    assert estimate.start.high - estimate.start.low > 10 * (estimate.if_markov.high - estimate.if_markov.low)
    assert estimate.if_markov.low < SETTINGS[1].truth < estimate.if_markov.high
    assert "If the states are Markov" in str(estimate)


@pytest.mark.parametrize("method", [ImportanceSampling(False), ImportanceSampling(), DoublyRobust(), Auto()], ids=str)
def test_example_5_4_off_policy_blackjack(method):
    estimate = vhat.evaluate(
        "blackjack", behavior="uniform", start=(13, 2, 1), method=method, episodes=2_000_000, seed=0
    )
    error = np.sqrt(10.156213 / 2_000_000)  # That of the ordinary estimate; the behaviour's value is 11 of these away.
    assert estimate.start.value == pytest.approx(-0.277204192, abs=4 * error)
    if method == ImportanceSampling(False):
        assert estimate.start.high - estimate.start.value == pytest.approx(1.96 * error, rel=0.05)


def test_example_5_5_the_weighted_estimate_is_exactly_one():
    estimate = vhat.evaluate("infinite-variance", behavior="uniform", method=ImportanceSampling(), episodes=200, seed=0)
    assert estimate["s"] == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("method", [ImportanceSampling(), ImportanceSampling(discounting_aware=True)], ids=str)
def test_weights_beyond_floating_point_still_give_the_weighted_mean(method):
    rows = {"episode": [1] * 1100 + [2] * 1101, "reward": [0] * 2200 + [3]}
    log = vhat.read(rows | {"state": ["A"] * 2201, "action": ["a"] * 2201, "propensity": [0.5] * 2201})
    estimate = vhat.evaluate(log, {"A": "a"}, method=method)
    assert (estimate["A"], estimate.start.value, estimate.support.effective_sample_size) == pytest.approx((2, 2, 1.8))
    with pytest.raises(InputError, match="weighted=True"):
        vhat.evaluate(log, {"A": "a"}, method=ImportanceSampling(weighted=False))


@pytest.mark.parametrize("method", BATCH, ids=str)
@pytest.mark.parametrize("known", [{}, {"propensity": np.ones(1000)}], ids=["counted", "logged"])
def test_an_action_that_was_never_taken_leaves_the_value_undetermined(method, known):
    columns = {"episode": np.arange(1000) // 2, "state": ["A", "B"] * 500, "action": ["left"] * 1000}
    log = vhat.read(columns | {"reward": np.random.default_rng(0).normal(size=1000)} | known)
    estimate = vhat.evaluate(log, {"A": "left", "B": {"left": 0.9, "right": 0.1}}, method=method)
    assert (estimate.start.low, estimate.start.high, estimate.support.unsupported) == (
        -np.inf,
        np.inf,
        pytest.approx(0.05),
    )
    assert ("estimated from how often" in " ".join(estimate.notes)) == (not known)


def test_a_difference_is_paired():
    model, old = random_model(3)
    new, behavior = 0.9 * old + 0.1 * np.eye(2)[0], np.full((6, 2), 0.5)
    truth = np.subtract(*(vhat.evaluate(model, each, method=DP(), gamma=0.8).start.value for each in (new, old)))
    for method in (Auto(), ImportanceSampling(), BatchTD()):
        logs = (vhat.sample(model, episodes=4000, seed=seed) for seed in range(40))
        found = [vhat.difference(log, new, old, behavior=behavior, method=method, gamma=0.8) for log in logs]
        assert np.mean([each.low <= truth <= each.high for each in found]) >= 0.87
        assert (
            np.median([(each.high - each.low) / (each.policy.start.high - each.policy.start.low) for each in found])
            < 0.8
        )


def test_the_default_baseline_is_the_logs_own_policy():
    log = vhat.sample("random-walk", episodes=5000, seed=0)
    found = vhat.difference(log, dict.fromkeys("ABCDE", {"left": 0.4, "right": 0.6}))  # noqa: RUF024
    assert found.baseline.start.value == pytest.approx(log.rewards.sum() / 5000, abs=0.005)
    assert found.low < (1 - (2 / 3) ** 3) / (1 - (2 / 3) ** 6) - 0.5 < found.high
    assert "is better than" in str(found)


COIN = np.random.default_rng(0)
ROWS = {"episode": [1, 1, 2, 2], "state": ["A", "B", "A", "C"], "action": ["l", "l", "r", "l"], "reward": [1, 2, 3, 4]}


def test_a_state_that_the_target_never_reaches_needs_no_entry():
    estimate = vhat.evaluate(ROWS, {"A": "l", "B": "l"})
    assert (estimate["A"], np.isnan(estimate["C"])) == (3, True)
    assert vhat.evaluate(ROWS, lambda state: "r" if state == "A" else "l")["A"] == 7


@pytest.mark.parametrize(
    ("changes", "arguments", "words"),
    [
        ({"propensity": [0.5, 0, 1, 1]}, {}, r"row 1: the propensity '0.0' .* \(0, 1\]"),
        ({"propensity": [0.5, 1.2, 1, 1]}, {}, "'1.2'"),
        ({"action": None}, {}, "needs the log's actions"),
        ({}, {"policy": {"A": "r", "B": "l"}}, "no entry for the state 'C'"),
        ({}, {"behavior": dict.fromkeys("ABC", "l")}, "'r' in the state 'A'"),
        ({}, {"policy": lambda state: COIN.choice(["l", "r"])}, "random"),
        ({}, {"method": MC()}, "ImportanceSampling"),
    ],
)
def test_bad_input_is_named(changes, arguments, words):
    columns = {name: values for name, values in (ROWS | changes).items() if values}
    with pytest.raises(InputError, match=words):
        vhat.evaluate(columns, **({"policy": dict.fromkeys("ABC", "l")} | arguments))


def test_the_open_bandit_arithmetic(shared):
    columns = {"state": "position", "action": "item_id", "reward": "click", "propensity": "propensity_score"}
    log = vhat.read(shared / "open_bandit/bts_all.csv", **columns, terminated="true")
    uniform = pl.DataFrame(
        {"position": np.repeat([1, 2, 3], 80), "action": np.tile(np.arange(80), 3), "probability": 1 / 80}
    )
    ordinary, weighted = (vhat.evaluate(log, uniform, method=ImportanceSampling(each)) for each in (False, True))
    assert (ordinary.start.value, weighted.start.value) == pytest.approx((0.00235964, 0.00233371), abs=1e-8)
    assert (weighted.support.effective_sample_size, weighted.support.largest_weight) == pytest.approx(
        (340.378, 277.8), rel=1e-4
    )
    assert (
        1.96 * 0.00087 <= ordinary.start.value - ordinary.start.low < ordinary.start.high - ordinary.start.value < 0.005
    )
