from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vhat
from benchmarks.control import costly_grid, random_mdp, slippery_grid
from tests.truth import book, seeds
from vhat import DP, BatchTD, InputError, Model, Outcome

SOLVERS = [DP(solver=name) for name in ("auto", "value-iteration", "policy-iteration")]
OPTIMA = {
    "FrozenLake-v1": (0.542026, 0.068891, 0.823529),
    "FrozenLake8x8-v1": (0.414640, 0.006411, 1),
    "CliffWalking-v1": (-12.247898, -7.458134, -13),
    "CliffWalkingSlippery-v1": (-46.352672, -9.936417, -64.709176),
    "Taxi-v4": (6.327464, -1.263323, 7.93),
}


def earned(source, solution, **question):
    return vhat.evaluate(source, solution.policy, method=DP(), **question).start.value


@pytest.mark.parametrize("method", SOLVERS, ids=str)
@pytest.mark.parametrize("name", OPTIMA)
def test_the_policy_earns_the_known_optimum(name, method):
    for gamma, optimum in zip((0.99, 0.9, 1), OPTIMA[name], strict=True):
        solution = vhat.optimize(name, method=method, gamma=gamma)
        assert (solution.estimate.start.value, earned(name, solution, gamma=gamma)) == pytest.approx(
            [optimum] * 2, abs=1e-6
        )


def test_with_a_horizon_the_policy_depends_on_the_time_left(tmp_path):
    timed, lasting = (
        vhat.optimize("FrozenLake-v1", method=DP(), **each) for each in ({"horizon": 100}, {"gamma": 0.99})
    )
    assert [earned("FrozenLake-v1", each, horizon=100) for each in (timed, lasting)] == pytest.approx(
        [0.744190, 0.740165], abs=1e-6
    )
    assert timed.policy.table().columns == ["state", "steps_left", "action"]
    assert timed.policy(9, steps_left=100) in range(4)
    timed.policy.write(tmp_path / "policy.csv")
    start = vhat.evaluate("FrozenLake-v1", tmp_path / "policy.csv", episodes=100_000, seed=0).start
    assert start.value == pytest.approx(0.744190, abs=0.006)


@pytest.mark.parametrize(
    ("rules", "optimum"), [({}, -0.043113), ({"sab": False}, -0.046556), ({"sab": False, "natural": True}, -0.025729)]
)
def test_gymnasium_blackjack_has_its_known_optimum(rules, optimum):
    env = gym.make("Blackjack-v1", **rules)
    assert earned(env, vhat.optimize(env, method=DP())) == pytest.approx(optimum, abs=1e-6)


def test_blackjack_has_the_books_policy():
    solution = vhat.optimize("blackjack", method=DP())
    for *hand, action, stick, hit in book("blackjack_optimal").rows():
        assert (solution.policy(hand), solution.estimate[hand]) == (
            action,
            pytest.approx({"stick": stick, "hit": hit}, abs=1e-8),
        )


def test_the_gambler_has_two_best_stakes_at_51():
    q = vhat.optimize("gambler", method=DP()).estimate
    assert np.nanmax(q.values[[25, 50, 75]], axis=1) == pytest.approx([0.16, 0.4, 0.64])
    assert [stake for stake, value in q[51].items() if value > np.nanmax(q.values[51]) - 1e-9] == [1, 49]


def test_the_grids_have_the_books_optima():
    assert vhat.optimize("gridworld", method=DP()).estimate.values.max(axis=1) == pytest.approx(
        book("gridworld_5x5")["optimal_exact"].to_numpy()
    )
    for model, optimum in (
        ("windy-gridworld", -15),
        (vhat.problems.windy_gridworld(kings_moves=True), -7),
        ("cliff-walking", -13),
    ):
        assert earned(model, vhat.optimize(model, method=DP())) == pytest.approx(optimum)


@given(seeds, st.sampled_from([0.9, 1.0]), st.sampled_from(SOLVERS))
def test_no_policy_beats_the_plan_even_among_loops_and_ties(seed, gamma, method):
    rng = np.random.default_rng(seed)

    def outcomes():
        following = rng.choice([None, 0, 1, 2, 3], rng.integers(1, 3))
        return [Outcome(1 / len(following), to, rng.choice([0, 0, 0, -1, 2 * (to is None)])) for to in following]

    model = Model.from_outcomes({s: {a: outcomes() for a in range(2)} for s in range(4)}, start=0)
    values = []
    for policy in product(range(2), repeat=4):
        try:
            values.append(vhat.evaluate(model, policy, method=DP(), gamma=gamma).start.value)
        except InputError:
            continue
    if values:
        assert earned(model, vhat.optimize(model, method=method, gamma=gamma), gamma=gamma) == pytest.approx(
            max(values), abs=1e-7
        )
    else:
        with pytest.raises(InputError, match="no policy"):
            vhat.optimize(model, method=method, gamma=gamma)


@pytest.mark.parametrize("arrays", [random_mdp(3000), slippery_grid(60)], ids=["random", "grid"])
def test_on_a_large_model_the_error_is_within_its_bound(arrays):
    model = Model.from_arrays(*arrays)
    exact = vhat.optimize(model, method=DP(solver="value-iteration", tolerance=1e-12), gamma=0.99).estimate
    for tolerance in (1e-2, 1e-8):
        found = vhat.optimize(model, method=DP(tolerance=tolerance), gamma=0.99).estimate
        assert np.abs(found.values - exact.values).max() <= (found.high - found.values).max() + 1e-10 <= 1.1 * tolerance


def shuffled(transitions, rewards):
    order = np.random.default_rng(0).permutation(len(rewards))
    return [matrix[order][:, order] for matrix in transitions], rewards[order]


LARGE = {
    "random costs": lambda: Model.from_arrays(*costly_grid(36, actions=8)),
    "a far goal": lambda: Model.from_arrays(*shuffled(*slippery_grid(36))),
    "no chance": lambda: Model.from_arrays(*random_mdp(1200, 3, 1)),
    "rare ends": lambda: Model.from_arrays(*random_mdp(1200), terminal=[5, 700]),
    "one action": lambda: Model.from_arrays(*costly_grid(36, actions=1)),
}


@pytest.mark.parametrize("gamma", [0, 0.5, 0.99, 0.99999])
@pytest.mark.parametrize("name", LARGE)
def test_rough_solves_keep_the_bound_and_give_a_policy_that_earns_the_optimum(name, gamma):
    model = LARGE[name]()
    exact = vhat.optimize(model, method=DP(solver="policy-iteration"), gamma=gamma).estimate
    solution = vhat.optimize(model, method=DP(tolerance=1e-4), gamma=gamma)
    bound = np.nanmax(solution.estimate.high - solution.estimate.values)
    rounding = np.nanmax(exact.high - exact.values) + 1e-12
    assert np.nanmax(np.abs(solution.estimate.values - exact.values)) <= bound + rounding
    assert bound <= max(1.01e-4, rounding)
    assert earned(model, solution, gamma=gamma) == pytest.approx(exact.start.value, abs=2 * bound + rounding)


def test_rewards_that_can_be_gained_for_ever_are_an_error():
    loop = Model.from_outcomes({"A": {"stay": [Outcome(1, "A", 1)], "leave": [Outcome(1)]}}, start="A")
    with pytest.raises(InputError, match=r"'A' a policy can gain"):
        vhat.optimize(loop, method=DP())


def test_a_mask_takes_actions_away():
    solution = vhat.optimize("cliff-walking", method=DP(), mask=lambda cell: [True, True, True, cell[0] != 2])
    assert solution.estimate.start.value == -15


def test_planning_on_a_log_keeps_to_the_actions_that_it_took(file):
    rows = "{0}a,A,left,-1\n{0}a,B,right,-9\n{0}b,A,right,-5\n{0}c,B,up,-2\n"
    log = file("episode,state,action,reward\n" + rows.format(1) + rows.format(2))
    solution = vhat.optimize(log, method=BatchTD())
    assert (solution.policy("A"), solution.policy("B"), solution.estimate["A", "left"]) == ("left", "up", -3)


def test_planning_on_a_random_walk_through_taxi_finds_the_optimum():
    solution = vhat.optimize(vhat.sample("Taxi-v4", episodes=3000, seed=0), method=BatchTD(), gamma=0.99)
    assert earned("Taxi-v4", solution, gamma=0.99) == pytest.approx(6.327464)


def test_tied_actions_in_states_that_look_alike_do_not_close_a_loop():
    """Going on is as good as anything in each state, but going on in both earns 0, not 1."""
    outcomes = {
        "a": {"on": [vhat.Outcome(1, "b")], "out": [vhat.Outcome(1)]},
        "b": {"on": [vhat.Outcome(1, "a")], "out": [vhat.Outcome(1, reward=1)]},
    }
    with pytest.raises(vhat.InputError, match="depends on what is hidden"):
        vhat.optimize(vhat.Model.from_outcomes(outcomes, start="a", observe=lambda state: "any"), method=vhat.DP())
