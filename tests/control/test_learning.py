import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TransformAction, TransformObservation
from hypothesis import given
from hypothesis import strategies as st

import vhat
from tests.truth import as_log, book, random_episodes, random_model, seeds
from vhat import DP, Decay, DoubleQLearning, ExpectedSarsa, InputError, MCControl, QLearning, QSigma, Sarsa, TreeBackup

METHODS = [
    QLearning(0.5, 0.2),
    DoubleQLearning(0.5, 0.3),
    ExpectedSarsa(0.5, 0.2),
    Sarsa(0.1, 0.2),
    Sarsa(0.1, 0.2, n=3),
    Sarsa(0.1, 0.2, lam=0.5),
    TreeBackup(3, 0.5, 0.2),
    QSigma(3, 0.5, 0.1, 0.2),
    MCControl(0.02, 0.3),
    MCControl(epsilon=0.5, off_policy=True),
]


def lake():
    return gym.make("FrozenLake-v1", desc=["SFF", "HHF", "FFG"], is_slippery=False, reward_schedule=(1, -1, 0))


def shifted():
    env = TransformObservation(lake(), lambda state: state + 7, gym.spaces.Discrete(9, start=7))
    return TransformAction(env, lambda action: action + 2, gym.spaces.Discrete(4, start=-2))


@pytest.mark.parametrize("method", METHODS, ids=str)
@pytest.mark.parametrize(
    "make", [lake, shifted, lambda: SyncVectorEnv([shifted] * 3)], ids=["compiled", "live", "vector"]
)
def test_every_method_finds_the_way_on_every_kind_of_simulator(method, make):
    solution = vhat.optimize(make(), method=method, gamma=0.9, episodes=400, seed=0)
    first, lowest = solution.estimate.states[0], solution.estimate.actions[0]
    assert [solution.policy(first + state) - lowest for state in (0, 1, 2, 5)] == [2, 2, 1, 1]
    assert (len(solution.returns), solution.returns.max()) == (400, pytest.approx(0.9**3))


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_resets_and_cuts_leave_no_mark_on_the_values(mode):
    env = SyncVectorEnv([shifted] * 3, autoreset_mode=mode)
    found = vhat.optimize(env, method=QLearning(1, 1), gamma=0.9, steps=9000, max_steps=7, seed=0).estimate
    exact = vhat.optimize(lake(), method=DP(), gamma=0.9).estimate
    assert (found.values[:6], found.step_count) == (pytest.approx(exact.values[:6]), 9000)


@pytest.mark.parametrize(
    "method",
    [QLearning(Decay(power=0.7), 1), DoubleQLearning(Decay(power=0.7), 1), TreeBackup(2, Decay(power=0.7), 1)],
    ids=str,
)
@pytest.mark.parametrize("logged", [False, True])
def test_off_policy_methods_converge_to_the_optimal_values(method, logged):
    model = random_model(0)[0]
    budget = {"steps": 1_000_000, "max_steps": 3, "seed": 0}
    found = (
        vhat.optimize(vhat.sample(model, **budget), method=method, gamma=0.8)
        if logged
        else vhat.optimize(model, method=method, gamma=0.8, **budget)
    )
    assert found.estimate.values == pytest.approx(
        vhat.optimize(model, method=DP(), gamma=0.8).estimate.values, abs=0.04
    )


@pytest.mark.parametrize(("method", "value"), [(Sarsa, 1), (QLearning, 5), (ExpectedSarsa, 4.6)])
def test_one_update_by_hand(method, value):
    log = {"episode": [1, 1, 2], "state": ["A", "B", "C"], "action": [0, 0, 1], "reward": [0, 0, 0]}
    solution = vhat.optimize(log, method=method(alpha=0.5, epsilon=0.2, init={"B": [2, 10]}))
    assert solution.estimate["A", 0] == pytest.approx(value)


def test_ties_share_the_greedy_probability():
    bandit = vhat.Model.from_outcomes(
        {"A": {a: [vhat.Outcome(1, reward=r)] for a, r in enumerate([1, 0, 1])}}, start="A"
    )
    visits = vhat.optimize(bandit, method=QLearning(1, 0.3, [[1, 0, 1]]), episodes=400_000, seed=0).estimate.visits
    assert visits[0] / 400_000 == pytest.approx([0.45, 0.10, 0.45], abs=0.003)


@given(seeds, st.integers(1, 5))
def test_q_sigma_is_sarsa_at_one_and_tree_backup_at_zero(seed, n):
    for sigma, other in ((1, Sarsa(n=n)), (0, TreeBackup(n))):
        own, others = (
            vhat.optimize(random_model(seed)[0], method=m, episodes=30, seed=seed) for m in (QSigma(n, sigma), other)
        )
        assert own.estimate.values == pytest.approx(others.estimate.values, nan_ok=True)


@given(seeds, st.integers(1, 4), st.sampled_from([0, 0.3, 1]))
def test_q_sigma_is_the_sum_of_errors_of_de_asis(seed, n, sigma):
    episodes, q = random_episodes(seed), np.random.default_rng(seed).normal(size=(4, 2))
    method = QSigma(n, sigma, 0.3, init=q.copy())
    for states, actions, rewards, _ in episodes:
        for t in range(len(states)):
            error, weight = 0, 1
            for k in range(t, min(t + n, len(states))):
                more = k + 1 < len(states)
                following = (
                    sigma * q[states[k + 1], actions[k + 1]] + (1 - sigma) * q[states[k + 1]].max() if more else 0
                )
                error += weight * (rewards[k] + 0.9 * following - q[states[k], actions[k]])
                weight *= more and 0.9 * (sigma + (1 - sigma) * (q[states[k + 1]].argmax() == actions[k + 1]))
            q[states[t], actions[t]] += 0.3 * error
    found = vhat.optimize(as_log(episodes), method=method, gamma=0.9).estimate
    assert found.values[found.visits > 0] == pytest.approx(q[found.visits > 0])


@pytest.mark.parametrize(
    ("control", "prediction"),
    [
        (Sarsa(), vhat.TD()),
        (Sarsa(n=3), vhat.NStepTD(3)),
        (Sarsa(lam=0.7), vhat.TDLambda(0.7)),
        (MCControl(), vhat.MC()),
    ],
    ids=str,
)
@given(seed=seeds)
def test_on_a_log_on_policy_control_is_prediction_of_action_values(control, prediction, seed):
    log = as_log(random_episodes(seed))
    expected = vhat.evaluate(log, method=prediction, gamma=0.9, of="actions").values
    assert vhat.optimize(log, method=control, gamma=0.9).estimate.values == pytest.approx(expected, nan_ok=True)


@given(seeds)
def test_one_step_tree_backup_and_greedy_expected_sarsa_are_q_learning(seed):
    log = as_log(random_episodes(seed, cut=0.3))
    expected, *others = (
        vhat.optimize(log, method=m).estimate.values for m in (QLearning(), TreeBackup(1), ExpectedSarsa(epsilon=0))
    )
    assert others == [pytest.approx(expected, nan_ok=True)] * 2


@pytest.mark.parametrize("method", [MCControl(exploring_starts=True), MCControl(epsilon=1, off_policy=True)], ids=str)
def test_mc_control_finds_the_best_blackjack_policy_near_ties_aside(method):
    policy = vhat.optimize("blackjack", method=method, episodes=20_000_000, seed=0).policy
    assert [
        hand
        for *hand, action, stick, hit in book("blackjack_optimal").rows()
        if abs(stick - hit) > 0.03 and policy(hand) != action
    ] == []


def test_sarsa_finds_fifteen_steps_in_the_wind():
    solution = vhat.optimize("windy-gridworld", method=Sarsa(0.1, Decay(0.2, scale=500)), episodes=20_000, seed=0)
    assert (solution.gap, vhat.evaluate("windy-gridworld", solution.policy, method=DP()).start.value) == pytest.approx(
        (0, -15)
    )


def test_q_learning_walks_the_cliffs_edge_while_sarsa_keeps_away():
    bold, careful = (
        vhat.optimize("CliffWalking-v1", method=m(0.1, 0.1), episodes=3000, seed=0) for m in (QLearning, Sarsa)
    )
    assert (bold.gap, careful.gap in (2, 4)) == (0, True)
    assert bold.returns[1000:].mean() == pytest.approx(-51.8, abs=6)
    assert careful.returns[1000:].mean() > -27


@pytest.mark.parametrize(
    ("method", "column"), [(QLearning(), "q_learning_left"), (DoubleQLearning(), "double_q_left")], ids=str
)
def test_the_maximization_bias_curves(method, column):
    model, curve = vhat.problems.maximization_bias(), book("maximization_bias")
    left = np.mean(
        [vhat.optimize(model, method=method, episodes=300, seed=seed).returns != 0 for seed in range(2500)], axis=0
    )
    assert left[curve["episode"] - 1] == pytest.approx(curve[column].to_numpy(), abs=0.04)


@pytest.mark.parametrize("mask", ["info", gym.make("Taxi-v4").unwrapped.action_mask])
def test_a_masked_action_is_never_taken(mask):
    visits = vhat.optimize("Taxi-v4", method=QLearning(epsilon=0.5), mask=mask, steps=5000, seed=0).estimate.visits
    allowed = np.array(
        [gym.make("Taxi-v4").unwrapped.action_mask(0), *map(gym.make("Taxi-v4").unwrapped.action_mask, range(1, 500))]
    )
    assert (visits.sum(), visits[allowed == 0].sum()) == (5000, 0)


def test_a_policy_from_the_shell_can_be_evaluated_there(shell):
    assert shell("vhat optimize cliff-walking --method q-learning:alpha=0.5 --seed 0 --out policy.csv").status == 0
    assert "start: -13.00" in shell("vhat evaluate cliff-walking --policy policy.csv --method dp").out


def test_a_solution_pickles_and_repeats():
    first, second = (vhat.optimize("Taxi-v4", method=Sarsa(), steps=600_001, seed=1) for _ in range(2))
    assert pickle.loads(pickle.dumps(first)).table().equals(second.table())


@pytest.mark.parametrize(
    ("source", "arguments", "words"),
    [
        ("Taxi-v4", {"method": vhat.TD()}, "control method"),
        ("Taxi-v4", {"method": QLearning(), "horizon": 5}, "horizon"),
        ("Taxi-v4", {"method": QLearning(), "mask": np.ones(3)}, "shape"),
        ("Taxi-v4", {"method": DP(), "mask": np.zeros((500, 6))}, "no action"),
        ("gridworld", {"method": QLearning(), "gamma": 1}, "gamma"),
        (shifted(), {"method": MCControl(exploring_starts=True)}, "model"),
        ({"episode": [1], "state": ["A"], "reward": [1]}, {"method": QLearning()}, "action"),
    ],
)
def test_bad_input_is_named(source, arguments, words):
    with pytest.raises(InputError, match=words):
        vhat.optimize(source, **arguments)


def test_off_policy_mc_control_does_not_flatter_its_policy():
    method = MCControl(off_policy=True)
    solutions = [vhat.optimize("FrozenLake-v1", method=method, episodes=30_000, seed=seed) for seed in range(8)]
    earned, expected = np.mean([(each.value.value, each.estimate.start.value) for each in solutions], axis=0)
    assert earned > 0.5
    assert expected == pytest.approx(earned, abs=0.15)
