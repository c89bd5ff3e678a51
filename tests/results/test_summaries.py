"""What a summary shows, and what it leaves to the table and the attributes."""

import re

import gymnasium as gym
import numpy as np
import pytest

import vhat
from vhat.results.comparison import Comparison, Record
from vhat.results.intervals import Interval


def deals(**roles):
    random, rows = np.random.default_rng(0), []
    for deal in range(300):
        stages = ["Lead", "Offer", random.choice(["Won", "Lost"])] if random.random() < 0.6 else ["Lead", "Lost"]
        team = random.choice(["east", "west"])
        rows += [(deal, str(stage), day, random.choice(["call", "mail"]), team) for day, stage in enumerate(stages)]
    columns = dict(zip(("deal_id", "stage", "day", "action", "team"), map(list, zip(*rows, strict=True)), strict=True))
    roles = roles or {"outcome": "stage = 'Won'"}
    return vhat.read(columns, episode="deal_id", state="stage", order="day", terminal=["Won", "Lost"], **roles)


@pytest.mark.parametrize("settings", [{}, {"by": "team"}, {"of": "endings"}, {"of": "actions"}], ids=str)
def test_terminal_states_stay_in_the_table_but_are_not_printed(settings):
    result = vhat.evaluate(deals(), **settings)
    assert set(result.page().table["stage"]) == {"Lead", "Offer"}
    assert set(result.table()["stage"]) == {"Lead", "Offer", "Won", "Lost"}
    assert not re.search(r"\b(MC|TD|γ|episodes?)\b", " ".join([*result.page().lead, *result.page().method]))


def test_an_outcome_that_is_a_condition_names_the_chance():
    estimate = vhat.evaluate(deals())
    assert estimate.summary()[0].startswith("""A new deal's chance of "stage = 'Won'" is""")
    assert estimate["Won"] == 0


@pytest.mark.parametrize(
    "verb",
    [
        vhat.diagnose,
        lambda log: vhat.optimize(log, method=vhat.BatchTD()),
        lambda log: vhat.optimize(log, method=vhat.QLearning(), seed=0),
        lambda log: vhat.rank(log, {"today": None, "calls": {"Lead": "call", "Offer": "call"}}),
        lambda log: vhat.difference(log, {"Lead": "call", "Offer": "call"}),
    ],
)
def test_every_verb_calls_episodes_what_the_log_does(verb):
    text = str(verb(deals()))
    assert "deal" in text
    assert "episode" not in text


def test_optimizing_elapsed_time_says_that_it_seeks_the_most():
    assert "seeks the most days" in " ".join(vhat.optimize(deals(elapsed="days"), method=vhat.BatchTD()).page().lead)


def test_a_solution_prints_no_action_for_a_terminal_cell():
    maze = vhat.problems.maze("S.H/.#G")
    solution = vhat.optimize(maze, method=vhat.QLearning(), episodes=50, seed=0)
    assert solution.page().table.select("row", "col").rows() == [(0, 0), (0, 1), (1, 0)]
    lake = vhat.optimize("FrozenLake-v1", method=vhat.DP(), gamma=0.9)
    assert set(range(16)) - set(lake.page().table["state"]) == {5, 7, 11, 12, 15}
    assert lake.table().height == 16


def test_a_state_that_is_worth_nothing_but_is_no_end_keeps_its_action():
    solution = vhat.optimize(vhat.problems.maze("S.G", step_reward=0), method=vhat.DP(), gamma=0.9)
    assert solution.page().table.height == 2


def test_methods_that_differ_only_by_rounding_share_a_rank():
    errors = {"a": 0.1 + 0.2, "b": 0.3, "c": 0.3001, "d": np.inf}
    records = [Record(name, np.arange(1), np.zeros((2, 1)), {"rmse": rmse}) for name, rmse in errors.items()]
    comparison = Comparison(records, "error", "exact DP")
    assert comparison.table()["rank"].to_list() == [1, 1, 3, 4]
    assert comparison.page().lead[0].startswith("a and b tied")


@pytest.mark.parametrize(("low", "shown"), [(0.3, "0.3"), (-0.04, "-0.04"), (0, "0"), (3.2, "3")])
def test_an_end_of_a_difference_is_not_rounded_to_zero(low, shown):
    words = vhat.evaluate(deals(elapsed="days")).wording
    assert words.gap(Interval(25, low, 49)) == f"25 days (95% interval {shown} to 49)"


def test_the_error_of_arithmetic_is_no_interval():
    best = vhat.optimize(vhat.problems.maze("S.G"), method=vhat.DP())
    assert best.estimate.summary()[0] == "Expected return from the start: -2.000."


@pytest.mark.parametrize(("gamma", "opening"), [(0.9, "Expected return from the start"), (0.99, "Mean return of an")])
def test_a_time_limit_leads_only_where_the_discount_leaves_it_some_weight(gamma, opening):
    estimate = vhat.evaluate("Taxi-v4", gamma=gamma, episodes=300, seed=0)
    assert estimate.summary()[0].startswith(opening)
    assert estimate.measured.horizon == 200


def test_a_sampled_log_has_values_and_not_chances():
    estimate = vhat.evaluate(vhat.sample("random-walk", episodes=500, seed=0))
    assert "chance" not in estimate.summary()[0]
    assert estimate.verdict in estimate.page().method


def test_sample_says_that_it_takes_no_snapshots():
    env = gym.make("CartPole-v1")
    saved = vhat.snapshot(env, env.reset(seed=0)[0])
    with pytest.raises(vhat.InputError, match="snapshots"):
        vhat.sample(env, start=[saved])


def test_a_plot_of_a_policy_that_is_not_greedy_shows_the_value_of_its_own_action():
    rows = {"state": ["a"] * 5, "action": ["safe"] * 4 + ["lucky"], "reward": [1, 2, 1, 2, 3]}
    solution = vhat.optimize(vhat.read(rows, terminated="true"), method=vhat.BatchTD())
    axes = vhat.plot(solution).axes[0]
    assert "safe" in axes.get_yticklabels()[0].get_text()
    assert "the policy's action" in axes.get_xlabel()
