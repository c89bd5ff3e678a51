import numpy as np
import pytest
from scipy import sparse

import vhat
from vhat import DP, InputError, Model, Outcome


def looping(row):
    return Model.from_arrays(np.array([[row] * 3]), np.ones((3, 1)))


@pytest.mark.parametrize("row", [[0.7, 0.2, 0.1], np.full(3, 1 / 3, np.float32)])
def test_rows_that_sum_to_one_up_to_rounding_are_made_exact(row):
    assert vhat.evaluate(looping(row), method=DP(), gamma=0.999).values == pytest.approx(1000, rel=1e-11)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ([0.45, 0.9, 0.45], "row 0 .* sum to 1.8"),
        ([1.5, -0.5, 0], "-0.5"),
        ([0, 0, 0], "Row 0"),
        ([np.nan] * 3, "nan"),
    ],
)
def test_a_row_that_is_no_distribution_is_named(row, words):
    with pytest.raises(InputError, match=words):
        looping(row)


@pytest.mark.parametrize(
    ("transitions", "rewards", "options", "words"),
    [
        (np.eye(2), np.ones((2, 1)), {}, "matrix per action"),
        ([np.eye(2)], np.ones((1, 2)), {}, "rewards of shape"),
        ([np.eye(2)], [[1], [np.inf]], {}, "finite"),
        ([np.eye(2)], np.ones((2, 2, 2)), {}, r"\(1, 2, 2\) for each move"),
        ([np.eye(2)], [[1], [-np.inf]], {}, "no action is available in the state 1"),
        ([np.eye(2)], [[1], [np.nan]], {}, "finite"),
        ([np.eye(2)], 1, {}, "rewards of shape"),
        ([np.eye(2)], [], {}, "rewards of shape"),
        ([np.eye(2)], [[1], [1, 2]], {}, "equal length"),
        ([np.eye(2), np.eye(3)], np.ones(2), {}, "matrix per action"),
        (np.ones((2, 3, 4)), np.ones(2), {}, "matrix per action"),
        (np.ones((1, 0, 0)), [], {}, "matrix per action"),
        (sparse.coo_array(np.eye(2)), np.ones(2), {}, "matrix per action"),
        ([np.eye(2)], [["a"], [1]], {}, "numbers"),
        (None, np.ones((2, 1)), {}, "matrix per action"),
        ([np.eye(2)], np.ones((2, 1)), {"terminal": [2]}, "unknown state 2"),
        ([np.eye(2)], np.ones((2, 1)), {"terminal": [0], "start": 0}, "terminal state 0"),
        ([np.eye(2)], np.ones((2, 1)), {"start": [0.5, 0.6]}, "sum to 1.1"),
    ],
)
def test_arrays_that_describe_no_model_are_refused(transitions, rewards, options, words):
    with pytest.raises(InputError, match=words):
        Model.from_arrays(transitions, rewards, **options)


def test_a_long_sparse_chain_stays_sparse():
    size = 100_000  # As a dense matrix this would take 80 GB.
    model = Model.from_arrays([sparse.eye_array(size, k=1)], np.ones((size, 1)), start=0, terminal=[size - 1])
    assert vhat.evaluate(model, method=DP(), gamma=0.9)[0] == pytest.approx(10)
    assert vhat.evaluate(model, method=DP())[0] == pytest.approx(size - 1)
    assert vhat.evaluate(model, method=vhat.MC(), gamma=0.9, episodes=2)[0] == pytest.approx(10)


def test_hidden_states_count_by_their_visits():
    outcomes = {"rich": {"go": [Outcome(1, reward=10)]}, "poor": {"go": [Outcome(1, reward=2)]}}
    model = Model.from_outcomes(outcomes, start={"rich": 0.25, "poor": 0.75}, observe=lambda state: "someone")
    assert vhat.evaluate(model, method=DP())["someone"] == pytest.approx(4)
    assert vhat.evaluate(model, method=vhat.MC(), seed=0)["someone"] == pytest.approx(4, abs=0.15)


@pytest.mark.parametrize("policy", [None, lambda state: "go"])
def test_reward_noise_is_normal_with_the_given_deviation(policy):
    model = Model.from_outcomes({"A": {"go": [Outcome(1, reward=3, noise=2)]}}, start="A")
    rewards = vhat.sample(model, policy, episodes=40_000, seed=0).rewards
    assert (rewards.mean(), rewards.std()) == pytest.approx((3, 2), abs=0.04)
    assert np.mean(rewards > 3 + 2 * 1.96) == pytest.approx(0.025, abs=0.004)


# Action 0 stays, and earns 1, 2 or 0. Action 1 moves on to the next of three states, and earns 1; state 1 lacks it.
STAY, MOVE = np.eye(3), np.roll(np.eye(3), 1, axis=1)
GAPPED = MOVE * [[1], [0], [1]]
PAY = np.array([[1, 1], [2, 0], [0, 1.0]])
FORBIDDING = np.where([[0, 0], [0, 1], [0, 0]], -np.inf, PAY)
BY_MOVE = np.array([STAY * [[1], [2], [0]], MOVE])
FORMS = {
    "a row of zeros": ([STAY, GAPPED], PAY),
    "minus infinity": ([STAY, MOVE], FORBIDDING),
    "minus infinity beside a row that is no distribution": ([STAY, GAPPED + np.array([[0], [9], [0]])], FORBIDDING),
    "a reward for each move": ([STAY, GAPPED], BY_MOVE),
    "nested lists": ([STAY.tolist(), GAPPED.tolist()], BY_MOVE.tolist()),
    "minus infinity for moves that cannot happen": ([STAY, GAPPED], np.where([STAY, GAPPED], BY_MOVE, -np.inf)),
    "sparse lists": ([sparse.csr_matrix(STAY), sparse.coo_array(GAPPED)], list(map(sparse.csr_matrix, BY_MOVE))),
    "object arrays": tuple(np.array(list(map(sparse.csr_matrix, each))) for each in ([STAY, GAPPED], BY_MOVE)),
    "sparse with three axes": (sparse.coo_array(np.array([STAY, GAPPED])), sparse.coo_array(BY_MOVE)),
    "state first": (np.stack([STAY, MOVE], axis=1), FORBIDDING),
    "state first, by move": (np.stack([STAY, GAPPED], axis=1), BY_MOVE.swapaxes(0, 1)),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_forms_that_other_solvers_take_give_one_model(form):
    q = vhat.optimize(Model.from_arrays(*FORMS[form]), method=DP(), gamma=0.5).estimate.values
    assert q == pytest.approx(np.array([[2.5, 3], [4, np.nan], [1.25, 2.5]]), nan_ok=True)


def test_a_reward_for_each_state_is_paid_whatever_the_action():
    model = Model.from_arrays([STAY, MOVE], [0, 0, 3])
    assert vhat.optimize(model, method=DP(), gamma=0.5).estimate.values.max(axis=1) == pytest.approx([1.5, 3, 6])


def test_with_as_many_actions_as_states_the_first_axis_is_the_action():
    to_first, to_second = [[1, 0], [1, 0]], [[0, 1], [0, 1]]
    model = Model.from_arrays([to_first, to_second], [0, 1])
    assert vhat.evaluate(model, [1, 1], method=DP(), gamma=0.5).values == pytest.approx([1, 2])


def test_sampled_rewards_are_those_of_the_moves_and_not_their_mean():
    model = Model.from_arrays([[[0, 0.5, 0.5]] * 3], [[[0, 10, -2]] * 3], start=0, terminal=[1, 2])
    steps = vhat.sample(model, episodes=50, seed=0).table()
    assert set(steps["next_state", "reward"].rows()) == {(1, 10), (2, -2)}


def test_the_uniform_policy_takes_only_available_actions():
    model = Model.from_arrays([STAY, MOVE], FORBIDDING)
    steps = vhat.sample(model, episodes=50, max_steps=5, seed=0).table()
    assert set(steps["state", "action"].rows()) == {(0, 0), (0, 1), (1, 0), (2, 0), (2, 1)}
    assert vhat.evaluate(model, method=DP(), gamma=0.5).values == pytest.approx([8 / 3, 4, 14 / 9])


def test_a_learner_never_takes_an_action_that_is_not_available():
    model = Model.from_arrays([STAY, GAPPED], -np.ones(3))
    found = vhat.optimize(model, method=vhat.QLearning(), gamma=0.5, episodes=50, max_steps=5, seed=0)
    assert (found.policy(1), found.estimate.visits[1, 1]) == (0, 0)


def test_a_policy_that_takes_an_unavailable_action_is_refused():
    with pytest.raises(InputError, match=r"action 2 in the state 1, where it is not available"):
        vhat.evaluate(Model.from_arrays([STAY, MOVE, GAPPED], np.ones(3)), [2, 2, 2], method=DP(), gamma=0.5)
