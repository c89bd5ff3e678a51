import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from scipy import sparse

import vhat
from tests.truth import as_log, book, gammas, random_episodes, random_model, seeds
from vhat import DP, MC, TD, TDC, Aggregate, BatchTD, EmphaticTD, Fitted, Fourier, InputError, NStepTD, TDLambda, Tiles

TRACED = [TDLambda(0.7, None, kind) for kind in ("true-online", "accumulating", "replacing")]
BAIRD = {"behavior": np.tile([6 / 7, 1 / 7], (7, 1)), "features": "own", "steps": 20_000, "seed": 0}
BAIRD_WEIGHTS = [1, 1, 1, 1, 1, 1, 10, 1]


@pytest.mark.parametrize(
    "method",
    [
        MC(),
        MC("every"),
        MC("path"),
        MC(alpha=0.3),
        MC(burn_in=1),
        TD(0.3, 1),
        NStepTD(3, None),
        *TRACED,
        BatchTD(),
        BatchTD(0.6),
    ],
    ids=str,
)
@given(seed=seeds, gamma=gammas)
def test_one_hot_features_give_the_tables_values(method, seed, gamma):
    episodes = random_episodes(seed, cut=0.3)
    log = as_log(episodes[:1] + episodes)
    table = vhat.evaluate(log, method=method, gamma=gamma)
    for features in (np.eye(4), sparse.eye_array(4), lambda state: np.arange(4) == state, Aggregate(4)):
        found = vhat.evaluate(log, method=method, gamma=gamma, features=features)
        assert [*found.values, found.start.value] == pytest.approx([*table.values, table.start.value], abs=1e-7)


@pytest.mark.parametrize(
    ("method", "column"),
    [(MC("every"), "mc_fixed_point"), (BatchTD(), "td_fixed_point"), (DP(), "td_fixed_point")],
    ids=str,
)
def test_the_long_walk_has_the_books_fixed_points(method, column):
    found = vhat.evaluate("long-walk", method=method, features=Aggregate(10), episodes=100_000, seed=0)
    assert found.weights == pytest.approx(
        book("walk_1000_groups")[column].to_numpy(), abs=1e-7 if method == DP() else 0.015
    )
    assert found.predict([100, 101]).tolist() == found.weights[:2].tolist()


def test_the_long_walk_has_the_exact_values():
    assert vhat.evaluate("long-walk", method=DP()).values == pytest.approx(
        book("walk_1000")["value"].to_numpy(), abs=1e-8
    )


@pytest.mark.parametrize(
    "method", [DP(), BatchTD(), BatchTD(0.5), MC(), TDLambda(0.5, 0.002), TDC(0.005), EmphaticTD(0.001)], ids=str
)
def test_boyans_chain_is_fitted_exactly(method):
    found = vhat.evaluate("boyan", method=method, features="own", episodes=50_000, seed=0)
    assert found.weights == pytest.approx([-24, -16, -8, 0], abs=1e-6 if method == DP() else 0.4)


@pytest.mark.parametrize("method", [MC(), BatchTD(), BatchTD(0.5)], ids=str)
def test_intervals_cover_where_the_features_can_fit(method):
    found = [
        vhat.evaluate("boyan", method=method, features="own", episodes=300, max_steps=7, seed=seed)
        for seed in range(100)
    ]
    truth = -2.0 * np.arange(13)
    assert 0.91 < np.mean([((each.low <= truth) & (truth <= each.high))[1:] for each in found]) < 0.99
    assert np.mean([each.start.low <= -24 <= each.start.high for each in found]) > 0.88


def test_bairds_expected_updates_diverge_as_computed():
    for sweep, *weights in book("baird_expected_updates").rows():
        found = vhat.evaluate("baird", method=DP(sweep, 0.01, BAIRD_WEIGHTS), features="own")
        assert found.weights == pytest.approx(weights, abs=1e-6)


def test_on_bairds_problem_td_diverges_and_tdc_does_not():
    with pytest.raises(InputError, match=r"diverged.*TDC"):
        vhat.evaluate("baird", method=TD(0.01, BAIRD_WEIGHTS), **BAIRD)
    assert np.abs(vhat.evaluate("baird", method=TDC(init=BAIRD_WEIGHTS), **BAIRD).values).max() < 3
    assert vhat.evaluate("baird", method=BatchTD(), **BAIRD).values == pytest.approx(0)


class Means:
    """The mean target of each distinct input."""

    def fit(self, inputs, targets):
        keys, codes = np.unique(self.key(inputs), return_inverse=True)
        self.means = dict(zip(keys, np.bincount(codes, targets) / np.bincount(codes), strict=True))

    def predict(self, inputs):
        return np.array([self.means.get(key, 0) for key in self.key(inputs)])

    def key(self, inputs):
        return inputs @ 10.0 ** np.arange(inputs.shape[1])


@pytest.mark.parametrize("method", [BatchTD(), TDC(0.003), EmphaticTD(0.0002), Fitted(Means())], ids=str)
def test_off_policy_methods_converge_with_one_hot_features(method):
    model, target = random_model(1)
    features = None if isinstance(method, Fitted) else np.eye(6)
    found = vhat.evaluate(
        model,
        target,
        behavior="uniform",
        method=method,
        features=features,
        gamma=0.8,
        episodes=40_000,
        max_steps=5,
        seed=0,
    )
    assert found.values == pytest.approx(vhat.evaluate(model, target, method=DP(), gamma=0.8).values, abs=0.1)


def test_many_sparse_features_stay_sparse():
    size = 200_000
    log = vhat.read(
        {"episode": np.arange(2 * size) // 4, "state": np.arange(2 * size) % size, "reward": np.ones(2 * size)}
    )
    assert vhat.evaluate(log, method=BatchTD(), features=sparse.eye_array(size)).values[:4] == pytest.approx(
        [4, 3, 2, 1]
    )


def pumping(observation):
    return 2 if observation[1] >= 0 else 0


@pytest.fixture(scope="module")
def drives():
    return [vhat.sample("MountainCar-v0", pumping, episodes=count, seed=seed) for seed, count in enumerate((300, 40))]


@pytest.mark.parametrize(
    ("method", "features"),
    [
        (MC(), Tiles(16, 16)),
        (BatchTD(), Tiles()),
        (TDLambda(0.9, 0.3), Tiles()),
        (BatchTD(0.9), Fourier(7)),
        (Fitted(), None),
    ],
    ids=str,
)
def test_mountain_car_values_are_within_five_percent_of_fresh_rollouts(drives, method, features):
    log, fresh = drives
    estimate = pickle.loads(pickle.dumps(vhat.evaluate(log, method=method, features=features)))
    returns = np.arange(fresh.steps) - fresh.offsets[1:].repeat(fresh.lengths)
    assert np.abs(estimate.predict(fresh.observations) - returns).mean() < 0.05 * -returns.mean()
    assert estimate.start.value == pytest.approx(-fresh.lengths.mean(), rel=0.05)


def test_a_log_of_numbers_can_be_fitted_from_the_shell(drives, shell):
    drives[1].write("drives.csv")
    for flags in ("--method fitted", "--features tiles:tilings=4"):
        start = json.loads(shell(f"vhat evaluate drives.csv {flags} --format json").out)["start"]["value"]
        assert start == pytest.approx(-drives[1].lengths.mean(), rel=0.05)


def test_continuous_actions_are_recorded_too():
    log = vhat.sample("Pendulum-v1", episodes=2, seed=0)
    assert (log.observations.shape, log.table()["action.action_0"].abs().max() <= 2) == ((400, 3), True)


def test_semi_gradient_sarsa_solves_mountain_car():
    solution = vhat.optimize("MountainCar-v0", method=vhat.Sarsa(0.5, 0), features=Tiles(), episodes=300, seed=0)
    drives = vhat.sample("MountainCar-v0", solution.policy, episodes=20, seed=1)
    assert (drives.ended.all(), drives.lengths.mean() < 150) == (True, True)


@pytest.mark.parametrize(
    ("source", "arguments", "words"),
    [
        ("boyan", {"features": np.eye(3)}, "13 states"),
        ("boyan", {"features": np.full((13, 2), np.nan)}, "not finite"),
        ("boyan", {"features": "own", "method": TD(init=[1, 2])}, "4 finite weights"),
        ("boyan", {"features": 50 * np.ones((13, 1)), "method": TD(1)}, "smaller alpha"),
        ("random-walk", {"features": Tiles()}, "need numbers"),
        ("random-walk", {"features": "own"}, "own"),
    ],
)
def test_bad_input_is_named(source, arguments, words):
    with pytest.raises(InputError, match=words):
        vhat.evaluate(source, episodes=100, **arguments)


def test_a_measurement_that_is_mostly_zero_keeps_its_own_range():
    dose = np.repeat([0, 0.004, 0.006, 0.01], [1500, 100, 100, 100])
    log = {"episode": np.arange(1800), "dose": dose, "id": np.arange(1800), "reward": 1.0 * (dose > 0.005)}
    found = vhat.evaluate(vhat.read(log, state=["dose", "id"]), method=MC(), features=Aggregate(2))
    assert found.predict([(0.004, 1550), (0.01, 1750)]) == pytest.approx([0, 1], abs=1e-6)
