"""Semi-gradient control."""

import pickle
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest

import vhat
from tests.control.test_own_simulators import WALK
from vhat import Aggregate, Decay, Fourier, InputError, QLearning, Sarsa, Simulation, Tiles
from vhat.errors import Diverged

METHODS = [
    Sarsa(0.25, init=2),
    Sarsa(Decay(power=0.6)),
    Sarsa(0.25, lam=0.8),
    Sarsa(0.25, lam=0.8, traces="replacing"),
    QLearning(0.25, 0.3),
    vhat.ExpectedSarsa(0.25, 0.3),
]


def assert_same_lessons(one, other):
    np.testing.assert_allclose(one.returns, other.returns)
    states = list(one.estimate.state_labels)
    tried = np.isfinite(one.estimate.values) & (one.estimate.visits > 0)
    np.testing.assert_allclose(one.estimate.values[tried], other.estimate.predict(states)[tried], atol=1e-9)


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_a_feature_for_each_state_learns_what_a_table_does(method):
    arguments = {"method": method, "gamma": 0.9, "steps": 4000, "seed": 1}
    table = vhat.optimize(WALK, **arguments)
    assert_same_lessons(table, vhat.optimize(WALK, features=Aggregate(6, low=0, high=6), **arguments))
    table = vhat.optimize("FrozenLake-v1", **arguments)
    assert_same_lessons(table, vhat.optimize("FrozenLake-v1", features=Aggregate(16), **arguments))


@pytest.mark.parametrize("features", [np.eye(16), Aggregate(16), lambda state: np.eye(16)[state]])
def test_so_it_does_on_a_live_environment(features):
    def lake():
        return gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda reward: reward - 0.25)

    arguments = {"method": Sarsa(0.25, lam=0.5), "steps": 2000, "seed": 1}
    assert_same_lessons(vhat.optimize(lake, **arguments), vhat.optimize(lake, features=features, **arguments))


def drift(state, action, rng):
    x, y = state[0] + 0.2 * action * rng.random(), rng.random()
    return (x, y), y * action - 0.5, x > 1


def drift_in_python(state, action, rng):
    return drift(state, int(Fraction(action)), rng)


def corner(rng):
    return 0.0, 0.5


BOUNDS = {"low": 0, "high": [1.2, 1]}


@pytest.mark.parametrize(
    "features", [Tiles(3, 4, **BOUNDS), Tiles(4, 2000, **BOUNDS), Fourier(3, **BOUNDS), lambda x: (1.0, x[0], x[1])]
)
def test_compiled_features_are_those_that_predict_uses(features):
    """With α = 1, a single update from weights of 0 leaves the reward times the first state's features."""
    once = Simulation(lambda rng: (0.37, 0.81), lambda state, action, rng: (state, 1.0, True))
    function = vhat.optimize(once, method=Sarsa(1), features=features, episodes=1, seed=0).estimate.function
    expected = function.encoder([(0.37, 0.81)])
    np.testing.assert_allclose(function.weights.T, getattr(expected, "toarray", expected.copy)(), atol=1e-12)


def test_a_simulation_or_features_that_do_not_compile_teach_the_very_same():
    def features(x):
        return np.array([1, x[0], x[1] * x[0]])

    def in_python(x):
        return features(x) * float(Fraction(1))

    fast, *slow = (
        vhat.optimize(Simulation(corner, step, 2), method=Sarsa(0.05, lam=0.5), features=f, steps=2000, seed=0)
        for step, f in ((drift, features), (drift_in_python, features), (drift, in_python))
    )
    assert not any("as Python" in note for note in fast.estimate.notes)
    for each in slow:
        np.testing.assert_allclose(each.estimate.function.weights, fast.estimate.function.weights)
        assert any("as Python" in note for note in each.estimate.notes)


@pytest.mark.parametrize(
    ("method", "features"),
    [(Sarsa(0.3, 0, lam=0.9), Tiles()), (QLearning(0.3, 0), Tiles()), (Sarsa(0.05, 0, lam=0.9), Fourier())],
    ids=str,
)
def test_mountain_car_is_solved_in_the_real_environment(method, features):
    solution = vhat.optimize("MountainCar-v0", method=method, features=features, episodes=2000, seed=0)
    policy = pickle.loads(pickle.dumps(solution.policy))
    drives = vhat.sample(gym.Wrapper(gym.make("MountainCar-v0")), policy, episodes=10, seed=1)
    assert drives.ended.all()  # A random policy almost never arrives within the limit of 200 steps.
    assert drives.lengths.mean() < 170
    assert (
        policy.function(drives.observations).tolist()
        == solution.estimate.predict(drives.observations).argmax(axis=1).tolist()
    )


def test_cart_pole_is_balanced():
    tiles = Tiles(8, 4, low=[-2.4, -3, -0.21, -3], high=[2.4, 3, 0.21, 3])
    solution = vhat.optimize(
        "CartPole-v1", method=Sarsa(0.1, 0.05, lam=0.8, init=100), features=tiles, gamma=0.99, episodes=2000, seed=0
    )
    assert vhat.sample("CartPole-v1", solution.policy, episodes=20, seed=0).lengths.mean() > 300


def test_copies_of_a_vector_environment_keep_their_own_features():
    cars = gym.make_vec("MountainCar-v0", 3, vectorization_mode="sync")
    solution = vhat.optimize(cars, method=Sarsa(0.3, 0, lam=0.9), features=Tiles(), episodes=150, seed=0)
    assert solution.returns[-30:].mean() > -160


@pytest.mark.parametrize("features", [Tiles(), Fourier(4), np.random.default_rng(0).normal(size=(16, 20))])
def test_init_is_every_first_value(features):
    estimate = vhat.optimize("FrozenLake-v1", method=Sarsa(1e-12, init=5), features=features, steps=1).estimate
    np.testing.assert_allclose(estimate.values[:5], 5, atol=1e-6)


def test_on_a_model_the_policy_keeps_to_the_available_actions():
    mask = np.ones((48, 4))
    mask[24:35, 1] = 0  # No way along the cliff's edge.
    solution = vhat.optimize("CliffWalking-v1", method=QLearning(0.5), features=np.eye(48), mask=mask, seed=0)
    assert (solution.value.value, solution.gap) == pytest.approx((-15, 0))


def test_divergence_is_an_error():
    with pytest.raises(Diverged, match="smaller alpha"):
        vhat.optimize("MountainCar-v0", method=Sarsa(1), features=lambda x: (30.0, x[0]), steps=10**9, seed=0)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"method": Sarsa(n=3)}, "lam in place of n"),
        ({"method": vhat.DP()}, "QLearning"),
        ({"method": Sarsa(init={0: 1})}, "one number"),
        ({"features": Tiles()}, "finite low and high"),
        ({"features": np.eye(3)}, "cannot be listed"),
        ({"features": lambda x: np.ones(1 + (x[0] > 0.5))}, "as many for every state"),
        ({"features": lambda x: np.inf if x[0] > 0.5 else 1.0}, "not finite"),
        ({"mask": lambda x: [1, 1]}, "needs a model"),
        ({"horizon": 5}, "horizon"),
    ],
)
def test_bad_input_is_named(arguments, words):
    with pytest.raises(InputError, match=words):
        vhat.optimize(Simulation(corner, drift, 2), **{"method": Sarsa(), "features": Tiles(**BOUNDS)} | arguments)
