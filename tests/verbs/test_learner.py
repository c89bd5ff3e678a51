import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vhat
from tests.truth import as_log, as_rows, random_episodes, seeds
from vhat import MC, TD, Auto, BatchTD, InputError, Learner, NStepTD, TDLambda

METHODS = [
    TD(0.3, {2: 5}),
    NStepTD(3, None, 1),
    TDLambda(0.8, 0.3, init=[1, 2, 3, 4]),
    MC("every", 0.3, 2),
    MC(),
    BatchTD(0.5),
    Auto(),
]


def assert_same(found, expected):
    assert found.states == expected.states
    for name in ("values", "low", "high", "visits", "episode_count", "step_count"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-12)
    assert found.start.value == pytest.approx(expected.start.value)


@pytest.mark.parametrize("method", METHODS, ids=str)
@given(seed=seeds, of=st.sampled_from(["states", "actions"]), peeks=st.sampled_from([0, 0.3, 1]))
def test_a_learner_gives_the_numbers_of_evaluate_however_often_it_is_read(method, seed, of, peeks):
    episodes, rng = random_episodes(seed, cut=0.4, episodes=6)[::-1], np.random.default_rng(seed)
    episodes.append(([0, 1, 0, 2, 1], [0, 1, 1, 0, 1], [1, 2, 3, 4, 5], 3))
    rows = as_rows(episodes)
    learner = Learner(method, gamma=0.9, actions=2 if of == "actions" else None)
    for row, following in zip(rows, [*rows[1:], rows[-1]], strict=True):
        cut = row["episode"] != following["episode"] or (row is following and isinstance(method, MC))
        learner.update(row["state"], row["reward"], row["next_state"], row["terminated"], cut, action=row["action"])
        if rng.random() < peeks and row["episode"] >= (2 if isinstance(method, MC) else 0):
            try:
                learner.estimate()
            except InputError:
                assert not getattr(method, "stepwise", False)  # No return can be completed yet.
    assert_same(learner.estimate(), vhat.evaluate(as_log(episodes), method=method, gamma=0.9, of=of))


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_batches_of_episodes_add_up_even_across_a_pickle(method):
    episodes, learner = random_episodes(0, cut=0.4)[::-1], Learner(method, gamma=0.9)
    for some in (episodes[:1], episodes[1:5], episodes[5:]):
        learner.update(as_log(some))
        learner = pickle.loads(pickle.dumps(learner))
    assert_same(learner.estimate(), vhat.evaluate(as_log(episodes), method=method, gamma=0.9))


@pytest.mark.parametrize("method", [TD(), NStepTD(5), TDLambda(0.9), Auto()], ids=str)
def test_one_long_run_is_one_episode(method):
    log, learner = vhat.sample("gridworld", steps=80_000, seed=0), Learner(method, gamma=0.9)
    for s, reward, to in zip(log.state_codes, log.rewards, log.next_codes(), strict=True):
        learner.update(log.states[s], reward, log.states[to], False, False)
    assert_same(learner.estimate(), vhat.evaluate(log, method=method, gamma=0.9))


def test_a_reset_without_a_flag_is_a_cut():
    learner = Learner(TD(alpha=1, init=7))
    learner.update("A", 1, "B")
    learner.update("C", 2, None, True)
    assert (learner.estimate()["A"], learner.estimate().episode_count) == (8, 2)


@pytest.mark.parametrize("transition", [("A", np.nan, "B"), ("A", None, "B"), ("A", 1, None), ("A", 1, (1, 2))])
def test_a_faulty_transition_is_refused_and_changes_nothing(transition):
    learner = Learner(TD(alpha=1))
    learner.update("A", 3, None, True)
    with pytest.raises(InputError):
        learner.update(*transition)
    assert learner.estimate()["A"] == 3


@pytest.mark.parametrize("horizon", [None, 9])
def test_mc_waits_for_the_end_of_the_episode(horizon):
    learner = Learner(MC(alpha=1, init={"office": 30, "car": 35, "exit": 15}), horizon=horizon)
    learner.update("office", 5, "car")
    assert learner.estimate()["office"] == 30
    learner.update("car", 15, "exit")
    learner.update("exit", 23, None, True)
    assert learner.estimate()["office"] == 43
    learner.update("office", 1, "lift")
    learner.update("lift", 1, "car")
    assert (learner.estimate()["office"], learner.estimate()["lift"]) == (43, 0)


def test_a_plain_average_waits_until_the_episode_is_cut():
    learner = Learner(MC())
    learner.update("A", 1, "B")
    assert np.isnan(learner.estimate()["A"])
    learner.update("B", 2, None, True)
    learner.update("A", 5, "B")
    assert learner.estimate()["A"] == 3
    learner.update("B", 0, None, True)
    assert learner.estimate()["A"] == 4


def test_a_learner_takes_control_methods():
    learner = Learner(vhat.QLearning(alpha=1), actions=2)
    learner.update("B", 3, None, True, action=1)
    learner.update("A", 0, "B", action=0)
    assert learner.estimate()["A", 0] == 3


def test_sarsa_waits_for_the_next_action():
    waiting, told = (
        Learner(vhat.Sarsa(alpha=1, init={"B": {"up": 2, "down": 7}}), actions=["up", "down"]) for _ in "ab"
    )
    waiting.update("A", 1, "B", action="up")
    told.update("A", 1, "B", action="up", next_action="up")
    assert (waiting.estimate()["A", "up"], told.estimate()["A", "up"]) == (0, 3)
    waiting.update("B", 0, None, True, action="up")
    assert waiting.estimate()["A", "up"] == 3


@pytest.mark.parametrize(
    "method", [vhat.MCControl(alpha=1), vhat.Sarsa(alpha=1, n=500), vhat.Sarsa(alpha=1, lam=1)], ids=str
)
def test_a_long_episode_over_new_states_gives_its_returns_even_across_a_pickle(method):
    learner = Learner(method, actions=1)
    for state in range(300):
        learner.update(state, 1, state + 1, state == 299, action=0)
        learner = pickle.loads(pickle.dumps(learner)) if state == 100 else learner
    assert learner.estimate().values[:, 0] == pytest.approx(np.arange(300, -1, -1))


def test_actions_are_epsilon_greedy():
    learner = Learner(vhat.QLearning(alpha=1, epsilon=0.3), actions=["a", "b", "c"], seed=0)
    learner.update("S", 1, None, True, action="b")
    assert np.mean([learner.act("S") == "b" for _ in range(4000)]) == pytest.approx(0.8, abs=0.03)
