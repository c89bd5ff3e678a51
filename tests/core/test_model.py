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
