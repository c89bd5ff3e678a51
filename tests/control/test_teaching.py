"""What a course on control asks for: sweeps, traces, schedules, and defaults that find good policies."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import vhat
from vhat.control.tracing import traced
from vhat.problems import maze


def test_k_sweeps_look_k_steps_ahead():
    swept = vhat.optimize("FrozenLake-v1", method=vhat.DP(sweeps=12))
    ahead = vhat.optimize("FrozenLake-v1", method=vhat.DP(), horizon=12)
    assert np.allclose(swept.estimate.values, ahead.estimate.values)
    assert swept.value.value == pytest.approx(
        vhat.evaluate("FrozenLake-v1", swept.policy, method=vhat.DP()).start.value
    )
    assert swept.gap == pytest.approx(14 / 17 - swept.value.value)


def test_sweeps_that_have_settled_break_ties_toward_the_goal():
    world = maze(step_reward=0, rewards={"G": 1})
    assert vhat.optimize(world, method=vhat.DP(sweeps=50)).value.value == pytest.approx(1)


def test_policy_iteration_improves_until_it_is_optimal():
    found = [vhat.optimize("FrozenLake-v1", method=vhat.DP(k, solver="policy-iteration")) for k in (1, 2, 20)]
    assert found[0].gap > 0.01 and found[1].gap <= found[0].gap and found[2].gap < 1e-9
    own = vhat.evaluate("FrozenLake-v1", found[0].policy, method=vhat.DP(), of="actions")
    assert np.allclose(found[0].estimate.values, own.values)


def test_a_maze_pays_for_steps_and_for_letters():
    assert vhat.optimize(maze("S.#\n..G"), method=vhat.DP()).value.value == -3
    assert vhat.optimize("maze", method=vhat.DP()).value.value == pytest.approx(-14)
    assert vhat.optimize(maze("HS..G", rewards={"H": -9}), method=vhat.DP()).value.value == -3
    assert vhat.optimize(maze("SG", slip=0.2), method=vhat.DP()).value.value == pytest.approx(-1 / 0.8)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"layout": "..G"}, "no start"),
        ({"layout": "S./G"}, "Row 2"),
        ({"layout": "S?G"}, "'\\?'"),
        ({"rewards": {"X": 1}}, "'X'"),
        ({"step_reward": np.nan}, "finite"),
    ],
)
def test_a_faulty_maze_is_refused(settings, cause):
    with pytest.raises(vhat.InputError, match=cause):
        maze(**settings)


class _Opaque(gym.Env):
    """The lake, with no model to read."""

    def __init__(self):
        lake = gym.make("FrozenLake-v1")
        self.observation_space, self.action_space = lake.observation_space, lake.action_space
        self.reset, self.step = lake.reset, lake.step


def test_default_q_learning_crosses_the_lake():
    assert np.mean([vhat.optimize("FrozenLake-v1", method=vhat.QLearning(), seed=s).gap for s in range(10)]) < 0.1


def test_loops_are_left_with_no_model_too():
    policy = vhat.optimize(_Opaque(), method=vhat.QLearning(), episodes=5000, seed=0).policy
    assert vhat.evaluate("FrozenLake-v1", policy, method=vhat.DP()).start.value > 0.5


def test_a_free_loop_is_kept_where_every_end_costs():
    world = maze("S.H", step_reward=0, rewards={"H": -1})
    assert vhat.optimize(world, method=vhat.QLearning(), episodes=300, seed=0).value.value == 0


def test_default_off_policy_mc_control_finds_the_corners():
    assert vhat.optimize("small-gridworld", method=vhat.MCControl(off_policy=True), seed=0).gap < 0.1


@pytest.mark.parametrize(
    "method",
    [vhat.QLearning(0.5, init=1), vhat.Sarsa(lam=0.8), vhat.QSigma(), vhat.DoubleQLearning(), vhat.MCControl()],
    ids=str,
)
def test_a_trace_replays_to_what_optimize_learns(method):
    solve = partial(vhat.optimize, "small-gridworld", episodes=30, seed=1)
    run, plain = traced(method, solve), solve(method=method)
    tried, made = plain.estimate.visits > 0, run.updates
    assert np.allclose(run.at(30).values[tried], plain.estimate.values[tried])
    assert np.array_equal(-run.episodes.lengths, plain.returns)
    assert "action" in run.table().columns and (made.step <= made.after).all()
    if not getattr(method, "lam", 0):
        assert np.allclose(made.new, made.old + made.step_size * (made.target - made.old))
        assert np.array_equal(made.cell, run.episodes.pair_codes()[run.episodes.offsets[made.episode] + made.step])


def test_a_trace_of_a_log_matches_a_hand_calculation():
    log = {"episode": [1, 1, 2, 2], "state": list("ABAB"), "action": list("xyxy"), "reward": [0, 4, 0, 4]}
    table = traced(vhat.QLearning(0.5), partial(vhat.optimize, log)).table()
    assert table["target"].to_list() == [0, 4, 2, 4] and table["new"].to_list() == [0, 2, 1, 3]


def test_a_trace_of_a_live_environment_has_its_labels():
    run = traced(vhat.QLearning(init=1), partial(vhat.optimize, _Opaque(), episodes=20, seed=0))
    tried = run.estimate.visits > 0
    assert np.allclose(run.at(20).values[tried], run.estimate.values[tried])


def test_a_trace_of_value_iteration_has_each_sweep():
    solve = partial(vhat.optimize, "small-gridworld")
    run = traced(vhat.DP(sweeps=3), solve)
    for k in range(4):
        assert np.array_equal(run.at(k).values, solve(method=vhat.DP(sweeps=k)).estimate.values, equal_nan=True)


def test_epsilon_decays_by_the_visits_to_each_state():
    choice = {"good": [(1, None, 1)], "bad": [(1, None, 0)]}
    world = vhat.Model.from_outcomes({"common": choice, "rare": choice}, start={"common": 0.95, "rare": 0.05})
    method = vhat.QLearning(None, vhat.Decay(scale=1000, by="state"), init=[[1, 0], [1, 0]])
    for good, bad in vhat.optimize(world, method=method, episodes=40_000, seed=0).estimate.visits:
        assert bad == pytest.approx((1000 / (1000 + np.arange(good + bad))).sum() / 2, rel=0.1)
    with pytest.raises(vhat.InputError, match="for epsilon"):
        vhat.Sarsa(alpha=vhat.Decay(by="state"))


def test_compare_scores_action_values_against_the_best():
    method = vhat.QLearning(alpha=1, epsilon=1)
    found = vhat.compare(maze("S.G"), [method], of="actions", episodes=200, runs=3, at=[1, 2], seed=0)
    shorter = vhat.compare(maze("S.G"), [method], of="actions", episodes=2, runs=3, seed=0)
    curve = found.curves()["mean"]
    assert curve[0] > 0 and curve[1] == pytest.approx(shorter.curves()["mean"][-1]) and curve[2] < 1e-9
    assert found.table()["value"][0] == pytest.approx(-2)


def test_compare_shows_what_the_policies_earn():
    table = vhat.compare("cliff-walking", [vhat.Sarsa(0.5), vhat.QLearning(0.5)], episodes=500, runs=5, seed=0).table()
    assert table["value"][0] < table["value"][1] == pytest.approx(-13) and table["return"][0] > table["return"][1]
