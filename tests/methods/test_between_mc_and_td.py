import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vhat
from tests.truth import as_log, book, gammas, lambda_return, n_step_return, random_episodes, random_model, seeds
from vhat import MC, TD, BatchTD, Decay, NStepTD, TDLambda

lambdas = st.sampled_from([0.0, 0.4, 0.9, 1.0])
alphas = st.sampled_from([0.3, None, Decay(0.5, 0.6)])
quantities = st.sampled_from(["states", "actions"])


def values(episodes, method, gamma, of="states"):
    return vhat.evaluate(as_log(episodes), method=method, gamma=gamma, of=of).values


@given(seeds, gammas, st.integers(1, 10))
def test_n_step_td_is_the_books_loop(seed, gamma, n):
    episodes, expected = random_episodes(seed, cut=0.4), np.ones(4)
    for episode in episodes:
        for t, s in enumerate(episode[0]):
            expected[s] += 0.3 * (n_step_return(episode, t, n, expected, gamma) - expected[s])
    assert values(episodes, NStepTD(n, 0.3, 1), gamma) == pytest.approx(expected)


@given(seeds, gammas, alphas, quantities)
def test_one_step_and_lambda_zero_are_td_zero(seed, gamma, alpha, of):
    episodes = random_episodes(seed, cut=0.4)
    expected = values(episodes, TD(alpha, 1), gamma, of)
    for method in (
        NStepTD(1, alpha, 1),
        *(TDLambda(0, alpha, kind, 1) for kind in ("true-online", "accumulating", "replacing")),
    ):
        assert values(episodes, method, gamma, of) == pytest.approx(expected, nan_ok=True)


@given(seeds, gammas, alphas)
def test_n_step_td_longer_than_any_episode_equals_constant_alpha_mc(seed, gamma, alpha):
    episodes = random_episodes(seed)
    assert values(episodes, NStepTD(10**9, alpha), gamma) == pytest.approx(values(episodes, MC("every", alpha), gamma))


@given(seeds, gammas, lambdas)
def test_true_online_td_equals_the_online_lambda_return_algorithm(seed, gamma, lam):
    episodes, expected = random_episodes(seed, cut=0.4), np.ones(4)
    for states, _, rewards, final in episodes:
        following, history = [*states[1:], final], [expected]  # The weights at the end of each horizon (section 12.4).
        for horizon in range(1, len(states) + 1):
            expected = history[0].copy()
            for t in range(horizon):
                target = 0
                for k in reversed(range(t, horizon)):
                    bootstrap = 0 if following[k] is None else history[k][following[k]]
                    target = rewards[k] + gamma * (
                        bootstrap if k == horizon - 1 else (1 - lam) * bootstrap + lam * target
                    )
                expected[states[t]] += 0.3 * (target - expected[states[t]])
            history.append(expected)
    assert values(episodes, TDLambda(lam, 0.3, init=1), gamma) == pytest.approx(expected)


@given(seeds, gammas, lambdas, st.sampled_from(["accumulating", "replacing"]))
def test_live_traces_give_what_traces_over_the_whole_table_do(seed, gamma, lam, kind):
    episodes, expected = random_episodes(seed, cut=0.4), np.zeros(4)
    for episode in episodes:
        z = np.zeros(4)
        for t, s in enumerate(episode[0]):
            z *= gamma * lam
            z[s] = 1 + z[s] * (kind == "accumulating")
            expected += 0.1 * (n_step_return(episode, t, 1, expected, gamma) - expected[s]) * z
    assert values(episodes, TDLambda(lam, 0.1, kind), gamma) == pytest.approx(expected)


def test_dropping_faded_traces_changes_nothing_that_shows():
    log = vhat.sample("gridworld", steps=3000, seed=0)
    expected, z = np.zeros(25), np.zeros(25)
    for s, reward, to in zip(log.state_codes, log.rewards, log.next_codes(), strict=True):
        z = 0.25 * z + (np.arange(25) == s)
        expected += 0.1 * (reward + 0.5 * expected[to] - expected[s]) * z
    found = vhat.evaluate(log, method=TDLambda(0.5, 0.1, "accumulating"), gamma=0.5)
    assert found.values == pytest.approx(expected, abs=1e-11)


@given(seeds, gammas, lambdas)
def test_batch_td_values_are_the_average_of_their_own_lambda_returns(seed, gamma, lam):
    episodes = random_episodes(seed, cut=0.4)
    found = values(episodes, BatchTD(lam), gamma)
    targets = [(s, lambda_return(e, t, lam, found, gamma)) for e in episodes for t, s in enumerate(e[0])]
    assert found == pytest.approx([np.mean([g for s, g in targets if s == state]) for state in range(4)])


@given(seeds, gammas, quantities)
def test_batch_td_at_lambda_one_is_every_visit_mc(seed, gamma, of):
    episodes = random_episodes(seed, cut=0.4)
    expected = values(episodes, MC("every"), gamma, of)
    for lam in (1, 1 - 1e-10):
        assert values(episodes, BatchTD(lam), gamma, of) == pytest.approx(expected, abs=1e-7, nan_ok=True)


@pytest.mark.parametrize(
    "method", [NStepTD(3, Decay(power=0.8)), TDLambda(0.7, Decay(power=0.8)), BatchTD(0.7)], ids=str
)
@pytest.mark.parametrize("of", ["states", "actions"])
def test_methods_converge_to_the_exact_values(method, of):
    model, policy = random_model(1)
    exact = vhat.evaluate(model, policy, method=vhat.DP(), gamma=0.9, of=of).values
    found = vhat.evaluate(model, policy, method=method, gamma=0.9, of=of, episodes=300_000, max_steps=4, seed=0)
    assert found.values == pytest.approx(exact, abs=0.06)


def test_n_step_td_has_the_books_error_on_the_19_state_walk():
    walk, method = vhat.problems.random_walk(19), NStepTD(4, 0.4)
    runs = [vhat.sample(walk, episodes=10, seed=seed) for seed in range(60)]
    found = [np.nan_to_num(vhat.evaluate(log[:k], method=method).values) for log in runs for k in range(1, 11)]
    error = np.sqrt(((np.array(found) - np.arange(-9, 10) / 10) ** 2).mean(axis=1)).mean()
    assert error == pytest.approx(book("walk_19_nstep_rms").filter(n=4, alpha=0.4)["mean_rms"].item(), abs=0.03)


def test_runaway_traces_are_an_error():
    with pytest.raises(vhat.InputError, match="smaller alpha"):
        vhat.evaluate("gridworld", method=TDLambda(1, 1, "accumulating"), gamma=0.999, steps=100_000, seed=0)


def test_a_million_states_need_no_dense_matrix():
    size = 1_000_000
    log = vhat.read(
        {"episode": np.arange(2 * size) // 4, "state": np.arange(2 * size) % size, "reward": np.ones(2 * size)}
    )
    np.testing.assert_allclose(vhat.evaluate(log).values, [4, 3, 2, 1] * (size // 4))


@pytest.mark.parametrize(("method", "column"), [(BatchTD(), "batch_td"), (MC(), "first_visit")])
def test_the_baseball_season_gives_the_reference_values(shared, method, column):
    columns = {"episode": ["game_id", "inning", "batting_side"], "state": ["bases", "outs"], "reward": "runs"}
    estimate = vhat.evaluate(vhat.read(shared / "baseball/plays_2015.csv.gz", **columns), method=method)
    reference = pl.read_csv(shared / "baseball/reference_values.csv", schema_overrides={"bases": pl.String})
    for bases, outs, value in reference.filter(case="2015_all_rows").select("bases", "outs", column).rows():
        assert estimate[bases, outs] == pytest.approx(value, abs=1e-9)
