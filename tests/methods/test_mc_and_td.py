import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vhat
from tests.truth import as_log, gammas, n_step_return, random_episodes, random_model, seeds
from vhat import DP, MC, TD, BatchTD, Decay, InputError

visits = st.sampled_from(["first", "every", "path"])


def counted_returns(episode, visit, values, gamma):
    """The (state, return) pairs that an episode contributes, in time order."""
    states = episode[0]
    pairs = [(s, n_step_return(episode, t, len(states), values, gamma)) for t, s in enumerate(states)]
    if visit == "path":
        return [(s, np.mean([g for other, g in pairs if other == s])) for s in set(states)]
    return [(s, g) for t, (s, g) in enumerate(pairs) if visit == "every" or s not in states[:t]]


@given(seeds, gammas, visits)
def test_mc_values_are_the_average_of_the_returns_that_they_complete(seed, gamma, visit):
    episodes = random_episodes(seed, cut=0.4)
    estimate = vhat.evaluate(as_log(episodes), method=MC(visit), gamma=gamma)
    pairs = [pair for episode in episodes for pair in counted_returns(episode, visit, estimate, gamma)]
    for state in range(4):
        returns = [g for s, g in pairs if s == state]
        assert (estimate[state], estimate.visits[state]) == pytest.approx((np.mean(returns), len(returns)))
    assert estimate.start.value == pytest.approx(np.mean([n_step_return(e, 0, 99, estimate, gamma) for e in episodes]))


@given(seeds, gammas, visits)
def test_constant_alpha_mc_applies_the_visits_in_time_order(seed, gamma, visit):
    episodes, values = random_episodes(seed, cut=0.4), np.ones(4)
    for episode in episodes:
        for s, target in counted_returns(episode, visit, values, gamma):
            values[s] += 0.3 * (target - values[s])
    assert vhat.evaluate(as_log(episodes), method=MC(visit, 0.3, init=1), gamma=gamma).values == pytest.approx(values)


@given(seeds, visits)
def test_mc_with_the_step_size_one_over_n_is_the_plain_average(seed, visit):
    log = as_log(random_episodes(seed))
    stepped, plain = (vhat.evaluate(log, method=MC(visit, alpha)).values for alpha in (Decay(), None))
    assert stepped == pytest.approx(plain)


@pytest.mark.parametrize(
    ("alpha", "size"),
    [
        (0.3, lambda n: 0.3),
        (None, lambda n: 1 / n),
        (Decay(0.5, 0.7, 2, 0.2), lambda n: max(0.5 / ((n + 1) / 2) ** 0.7, 0.2)),
    ],
)
@given(seeds, gammas)
def test_td_is_the_books_loop(alpha, size, seed, gamma):
    episodes, values, counts = random_episodes(seed, cut=0.4), np.arange(4.0), np.zeros(4)
    for episode in episodes:
        for t, s in enumerate(episode[0]):
            counts[s] += 1
            values[s] += size(counts[s]) * (n_step_return(episode, t, 1, values, gamma) - values[s])
    assert vhat.evaluate(as_log(episodes), method=TD(alpha, range(4)), gamma=gamma).values == pytest.approx(values)


@pytest.mark.parametrize(
    "method", [MC(), MC("every"), MC(alpha=Decay(power=0.8)), TD(Decay(power=0.7)), BatchTD()], ids=str
)
@pytest.mark.parametrize("of", ["states", "actions"])
@pytest.mark.parametrize("max_steps", [None, 2])
def test_methods_converge_to_the_exact_values_even_when_most_episodes_are_cut(method, of, max_steps):
    model, policy = random_model(1)
    exact = vhat.evaluate(model, policy, method=DP(), gamma=0.9, of=of)
    found = vhat.evaluate(model, policy, method=method, gamma=0.9, of=of, episodes=400_000, max_steps=max_steps, seed=0)
    assert found.values == pytest.approx(exact.values, abs=0.06)
    assert found.start.value == pytest.approx(exact.start.value, abs=0.03)


@pytest.mark.parametrize("method", [MC(), MC("every"), BatchTD()], ids=str)
@pytest.mark.parametrize("of", ["states", "actions"])
@pytest.mark.parametrize("max_steps", [None, 2])
def test_methods_converge_to_the_values_for_a_horizon(method, of, max_steps):
    model, policy = random_model(2)
    exact = vhat.evaluate(model, policy, method=DP(), horizon=4, of=of)
    found = vhat.evaluate(model, policy, method=method, horizon=4, of=of, episodes=200_000, max_steps=max_steps, seed=0)
    assert found.values == pytest.approx(exact.values, abs=0.04)
    assert found.start.value == pytest.approx(exact.start.value, abs=0.02)


def test_path_averaging_does_not_converge_to_v():
    # With N visits the returns are N, …, 1, so a path's average tends to (E[N] + 1) / 2.
    model = vhat.Model.from_arrays([[[0.9, 0.1], [0, 1]]], [[1], [0]], terminal=[1])
    found = [
        vhat.evaluate(model, method=MC(visit), episodes=100_000, seed=0)[0] for visit in ("first", "every", "path")
    ]
    assert found == pytest.approx([10, 10, 5.5], abs=0.2)


def test_first_visit_q_counts_each_pair_once():
    log = vhat.read({"episode": [1, 1], "state": ["A", "A"], "action": [0, 1], "reward": [1, 2]})
    assert vhat.evaluate(log, method=MC(), of="actions")["A"] == {0: 3, 1: 2}


def test_burn_in_skips_episodes_across_chunks():
    episodes = vhat.sample("random-walk", episodes=100_000, seed=0)
    skipped = vhat.evaluate("random-walk", method=MC(burn_in=70_001), episodes=100_000, seed=0)
    assert skipped.values == pytest.approx(vhat.evaluate(episodes[70_001:], method=MC()).values)
    assert skipped.values == pytest.approx(vhat.evaluate(episodes[1:], method=MC(burn_in=70_000)).values)
    with pytest.raises(InputError, match="no episode"):
        vhat.evaluate(episodes[:5], method=MC(burn_in=5))


@pytest.mark.parametrize("method", [MC(), MC("every"), BatchTD()], ids=str)
def test_an_episode_cut_in_an_unknown_state_is_cut_earlier(method, file):
    log = file("episode,state,reward,next_state,terminated\n1,B,10,end,1\n2,A,1,B,0\n2,B,100,C,0\n2,C,100,D,0\n")
    estimate = vhat.evaluate(log, method=method)
    assert (estimate["A"], estimate["B"], estimate["end"]) == (11, 10, 0)
    assert np.isnan([estimate["C"], estimate["D"]]).all()
    assert "left out 2 steps" in estimate.notes[-1]


def test_mc_does_not_take_a_state_seen_only_in_cut_episodes_for_a_loop(file):
    log = file("episode,state,reward,next_state,terminated\n1,Y,5,end,1\n2,X,0,Y,0\n2,Y,0,X,0\n")
    assert vhat.evaluate(log, method=MC())["X"] == 5


def test_a_cut_with_no_next_state_leads_where_the_other_steps_led(file):
    log = file("episode,state,reward,terminated\n1,A,0,0\n1,B,10,1\n2,A,0,0\n2,C,20,1\n3,A,3,0\n")
    assert vhat.evaluate(log, method=MC())["A"] == pytest.approx((10 + 20 + 3 + 15) / 3)
    assert vhat.evaluate(log, method=BatchTD(), horizon=2)["A"] == pytest.approx(16)
    assert vhat.evaluate(log, method=MC(), horizon=2)["A"] == pytest.approx(16)
    assert vhat.evaluate(log, method=TD(alpha=1))["A"] == pytest.approx(3 + 15)


def test_td_with_plain_averages_says_that_it_may_be_far_off():
    def warns(method):
        return any("far off" in note for note in vhat.evaluate("random-walk", method=method, episodes=50, seed=0).notes)

    assert warns(vhat.TD(alpha=None))
    assert not any(map(warns, [vhat.TD(), vhat.TD(vhat.Decay(power=0.7)), vhat.MC(vhat.Decay())]))
