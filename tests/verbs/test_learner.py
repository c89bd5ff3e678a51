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
        cut = row["episode"] != following["episode"]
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
