"""`rank` and `difference` by the reward per step."""

import pytest

import vhat

# A working machine earns 1. Care costs 0.05, and halves the chance of a breakdown.
MACHINE = vhat.Model.from_arrays(
    [[[0.8, 0.2], [0.4, 0.6]], [[0.9, 0.1], [0.4, 0.6]]], [[1.0, 0.95], [0.0, 0.0]], start=0
)
CARE, NEGLECT = [1, 0], [0, 0]
GAP = 0.95 * 0.8 - 2 / 3


def test_the_exact_difference_is_that_of_the_stationary_rewards():
    assert vhat.difference(MACHINE, CARE, NEGLECT, average=True, method=vhat.DP()).value == pytest.approx(GAP)


def test_the_interval_of_a_difference_covers_it():
    found = [vhat.difference(MACHINE, CARE, NEGLECT, average=True, steps=5000, seed=seed) for seed in range(60)]
    assert sum(each.low < GAP < each.high for each in found) >= 54
    assert "reward per step" in found[0].page().lead[0]


def test_a_table_and_a_function_are_ranked_though_their_runs_differ_in_length():
    ranking = vhat.rank(MACHINE, {"neglect": NEGLECT, "care": lambda state: 1 - state}, average=True, seed=0)
    assert ranking.may_be_best == ["care"]
    assert ranking["care"].value - ranking["neglect"].value == pytest.approx(GAP, abs=0.02)


def test_a_few_runs_cannot_rank_policies_whose_reward_depends_on_where_they_settle():
    fork = {
        "start": {"gamble": [vhat.Outcome(0.5, "rich"), vhat.Outcome(0.5, "poor")], "save": [vhat.Outcome(1, "fair")]},
        **{state: {"save": [vhat.Outcome(1, state, pay)]} for state, pay in (("rich", 3), ("poor", 0), ("fair", 1))},
    }
    save = dict.fromkeys(fork, "save")
    model, policies = vhat.Model.from_outcomes(fork, start="start"), {"save": save, "bet": save | {"start": "gamble"}}
    assert len(vhat.rank(model, policies, average=True, episodes=1, seed=0).may_be_best) == 2
    assert vhat.rank(model, policies, average=True, seed=0).may_be_best == ["bet"]


def test_a_discount_or_a_log_is_refused():
    with pytest.raises(vhat.InputError, match="takes no gamma"):
        vhat.difference(MACHINE, CARE, average=True, gamma=0.9)
    with pytest.raises(vhat.InputError, match="another policy"):
        vhat.rank(vhat.sample(MACHINE, steps=100, seed=0), {"care": CARE}, average=True)
