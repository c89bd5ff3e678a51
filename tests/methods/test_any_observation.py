"""Other policies on continuous states and actions, against closed forms."""

import gymnasium as gym
import numpy as np
import pytest

import vhat

GAIN = 0.7 * 1.5 / np.sqrt(np.pi)
POLICY = vhat.Policy.from_function(lambda x: 0.1 + 0.7 * np.eye(3)[x.argmax(axis=1)], probabilities=True, batched=True)
METHODS = [vhat.ImportanceSampling(), vhat.DoublyRobust(), vhat.Auto()]


def points_log(episodes, length, is_cut=False):
    """Each action earns 1 and its own part of the state. The behaviour is uniform."""
    rng, steps = np.random.default_rng(1), episodes * length
    points, action = rng.normal(size=(steps, 3)), rng.integers(3, size=steps)
    rows = {"episode": np.arange(steps) // length, "state": points, "action": action}
    rows |= {"reward": 1 + rng.normal(points[np.arange(steps), action]), "propensity": np.full(steps, 1 / 3)}
    if is_cut:
        rows |= {"next_state": np.roll(points, -1, axis=0), "terminated": np.zeros(steps, bool)}
    return vhat.read(rows)


def is_near(found, truth, widest):
    """Within about four standard errors, so that no seed is lucky."""
    return abs(found.value - truth) < found.high - found.low < widest


@pytest.mark.parametrize("method", METHODS, ids=str)
@pytest.mark.parametrize(
    ("length", "is_cut", "asked", "steps"),
    [
        (1, False, {}, 1),
        (3, False, {}, 3),
        (3, False, {"gamma": 0.5}, 1.75),
        (3, False, {"of": "actions"}, 3),
        (3, True, {"horizon": 2}, 2),
        (3, True, {"gamma": 0.3}, 1 / 0.7),
    ],
)
def test_continuous_states_need_no_features(method, length, is_cut, asked, steps):
    start = vhat.evaluate(points_log(1500, length, is_cut), POLICY, method=method, **asked).start
    assert is_near(start, steps * (1 + GAIN), 1)


def test_any_regressor_serves_the_doubly_robust_estimate():
    method = vhat.DoublyRobust(pytest.importorskip("sklearn.linear_model").Ridge())
    assert is_near(vhat.evaluate(points_log(1500, 3), POLICY, method=method).start, 3 * (1 + GAIN), 1)


def test_a_better_policy_is_told_from_the_behaviour():
    assert is_near(vhat.difference(points_log(1500, 3), POLICY), 3 * GAIN, 1)


def test_action_values_extend_to_new_states():
    estimate = vhat.evaluate(points_log(3000, 1), POLICY, of="actions")
    np.testing.assert_allclose(estimate.predict(np.array([[1.0, 0, -1]])), [[2, 1, 0]], atol=0.25)


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_text_may_stand_beside_numbers(method):
    rng = np.random.default_rng(0)
    age, channel, action = rng.normal(size=1500), rng.choice(["web", "app"], 1500), rng.choice(["A", "B"], 1500)
    rows = {"age": age, "channel": channel, "action": action, "propensity": np.full(1500, 0.5)}
    rows["reward"] = rng.normal((action == "A") * (age + (channel == "web")))
    log = vhat.read(rows, state=["age", "channel"], terminated="true")
    start = vhat.evaluate(log, lambda state: "A" if state["channel"] == "web" else "B", method=method).start
    assert is_near(start, 0.5, 0.5)


@pytest.mark.parametrize("method", [vhat.Auto(), vhat.BatchTD()], ids=str)
def test_the_start_allows_for_what_features_cannot_express(method):
    estimate = vhat.evaluate(points_log(3000, 1), POLICY, method=method, features=lambda x: np.ones((len(x), 1)))
    assert is_near(estimate.start, 1 + GAIN, 0.3)


def test_a_batched_policy_is_asked_once_for_each_row():
    sizes = []

    def largest(points):
        sizes.append(len(points))
        return points.argmax(axis=1)

    vhat.evaluate(points_log(500, 3), vhat.Policy.from_function(largest, batched=True))
    assert sizes == [1500]


def test_a_batched_policy_that_draws_its_actions_is_judged_without_bias():
    rng = np.random.default_rng(5)

    def drawn(points):
        return np.where(rng.random(len(points)) < 0.7, points.argmax(axis=1), rng.integers(3, size=len(points)))

    start = vhat.evaluate(points_log(4000, 1), vhat.Policy.from_function(drawn, batched=True)).start
    assert is_near(start, 1 + GAIN, 0.3)


def test_a_policy_that_outlasts_the_behaviour_is_ranked_above_it():
    def balancing(gain):
        def chances(states):
            right = 1 / (1 + np.exp(-gain * (5 * states[:, 2] + states[:, 3])))
            return np.column_stack([1 - right, right])

        return vhat.Policy.from_function(chances, probabilities=True, batched=True)

    rng, cart, rows = np.random.default_rng(0), gym.make("CartPole-v1"), []
    for episode in range(100):
        state, has_fallen = cart.reset(seed=episode)[0], False
        while not has_fallen:
            chances = balancing(0.5).function(state[None])[0]
            action = int(rng.random() < chances[1])
            rows.append((episode, state, action, 1.0, chances[action]))
            state, _, has_fallen, _, _ = cart.step(action)
    columns = map(np.array, zip(*rows, strict=True))
    log = vhat.read(dict(zip(["episode", "state", "action", "reward", "propensity"], columns, strict=True)))
    ranking = vhat.rank(log, {gain: balancing(gain) for gain in (0, 0.5, 2)})
    assert list(ranking.starts) == [2, 0.5, 0]
    assert 2 in ranking.may_be_best


def doses():
    action = np.random.default_rng(0).normal(size=3000)
    return vhat.read(
        {"state": np.zeros(3000, int), "action": action, "reward": -((action - 1) ** 2)}, terminated="true"
    )


@pytest.mark.parametrize("policy", [{0: 1.0}, lambda state: 1.0], ids=["dict", "function"])
def test_trees_take_actions_as_numbers_and_say_how_far_they_lie(policy):
    pytest.importorskip("sklearn")
    estimate = vhat.evaluate(doses(), policy, method=vhat.Fitted())
    assert estimate.start.value == pytest.approx(0, abs=0.1)
    assert estimate.support.distance == pytest.approx(1, abs=0.1)


def test_lone_transitions_with_vector_actions_give_the_closed_form():
    method = vhat.Fitted(pytest.importorskip("sklearn.linear_model").LinearRegression())
    rng = np.random.default_rng(0)
    state, action = rng.normal(size=500), rng.normal(size=(500, 2))
    rows = {"episode": np.arange(500), "state": state, "action": action, "reward": state}
    log = vhat.read(rows | {"next_state": state / 2 + action.sum(axis=1)}, terminated="false")
    start = vhat.evaluate(log, lambda state: (0.25, 0.75), method=method, gamma=0.8).start
    assert start.value == pytest.approx((state.mean() + 0.8 / 0.2) / (1 - 0.8 / 2), rel=0.02)


@pytest.mark.parametrize("method", [*METHODS, vhat.TD()], ids=str)
def test_other_methods_refuse_continuous_actions(method):
    with pytest.raises(vhat.InputError, match=r"cannot take continuous actions.*Use Fitted"):
        vhat.evaluate(doses(), {0: 1.0}, method=method)
