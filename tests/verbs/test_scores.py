"""Every environment has a score, and policies are compared on the same luck."""

import pickle

import gymnasium as gym
import numpy as np
import pytest

import vhat


def balance(cart):
    return int(cart[2] * 10 + cart[3] * 2 + cart[0] * 0.3 + cart[1] * 0.8 > 0)


class Coins(gym.Env):
    """Each step pays a normal draw plus the action. It truncates itself after `length` steps, or never."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, length=lambda rng: np.inf, noise=1.0):
        self.length, self.noise, self.steps = length, noise, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.length(self.np_random)
        return 0, {}

    def step(self, action):
        self.left, self.steps = self.left - 1, self.steps + 1
        return 0, action + self.noise * self.np_random.normal(), False, self.left == 0, {}


class Pictures(Coins):
    observation_space = gym.spaces.Box(0, 255, (20, 20, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.picture(), {}

    def step(self, action):
        return self.picture(), *super().step(action)[1:]

    def picture(self):
        return self.np_random.integers(256, size=(20, 20, 3), dtype=np.uint8)


def test_cartpole_has_a_score_with_no_features():
    estimate = vhat.evaluate("CartPole-v1", balance, episodes=20, seed=0)
    assert (estimate.measured.value, estimate.measured.horizon, estimate.measured.high) == (500, 500, 500)
    assert 400 < estimate.measured.low < 500
    assert (estimate.start.high, estimate.summary()[0][:25]) == (np.inf, "Mean return of an episode")


@pytest.mark.parametrize("name", ["Taxi-v4", "Pendulum-v1", "Acrobot-v1", "CartPole-v1"])
@pytest.mark.parametrize("gamma", [1, 0.9])
def test_the_score_is_the_mean_return_of_the_sampled_episodes(name, gamma):
    settings = {"episodes": 400 if name == "Taxi-v4" else 5, "seed": 0}
    log = vhat.sample(name, **settings)
    ages = np.arange(log.steps) - log.offsets[:-1].repeat(log.lengths)
    estimate = vhat.evaluate(name, gamma=gamma, **settings)
    assert estimate.measured.value == pytest.approx((log.rewards * gamma**ages).sum() / len(log))
    assert pickle.loads(pickle.dumps(estimate)).measured == estimate.measured


def test_the_summary_of_random_taxi_leads_with_the_usual_score():
    estimate = vhat.evaluate("Taxi-v4", episodes=5000, seed=0)
    exact = vhat.evaluate("Taxi-v4", method=vhat.DP(), horizon=200).start.value
    assert abs(estimate.measured.value - exact) < estimate.measured.high - estimate.measured.low < 10
    assert "time limit of 200 steps: -7" in estimate.summary()[0]


def test_an_environment_that_truncates_itself_has_the_mean_of_what_episodes_earned():
    estimate = vhat.evaluate(Coins(lambda rng: rng.choice([2, 10]), noise=0), {0: 1}, episodes=2000, seed=0)
    assert estimate.measured.value == pytest.approx(6, abs=0.3)
    assert estimate.summary()[0].startswith("Mean return")


def test_a_discount_bounds_what_lies_beyond_the_limit():
    start = vhat.evaluate("CartPole-v1", balance, gamma=0.999, episodes=20, seed=0).start
    assert (start.value, start.high) == pytest.approx((1000, 1000))


def test_an_episode_that_a_budget_of_steps_cut_has_no_score():
    assert vhat.evaluate("CartPole-v1", balance, steps=1200, seed=0).measured.value == 500


def test_a_horizon_stops_an_environment_that_never_ends():
    env = Coins(noise=0)
    assert vhat.evaluate(env, {0: 1}, episodes=500, horizon=10).start.value == 10
    assert env.steps <= 1000 + 500 * 10


@pytest.mark.parametrize("settings", [{}, {"features": lambda picture: [1.0], "gamma": 0.5}])
def test_summaries_stay_short_when_states_are_images(settings):
    estimate = vhat.evaluate(Pictures(lambda rng: 3), episodes=10, seed=0, **settings)
    assert len(str(estimate)) < 5000


def test_a_score_alone_can_be_plotted_and_reported(tmp_path):
    vhat.report(vhat.evaluate("Pendulum-v1", episodes=5, seed=0), tmp_path / "page.html")
    assert "Mean return of an episode" in (tmp_path / "page.html").read_text("utf-8")


def test_two_policies_on_a_model_are_played():
    lake = "FrozenLake8x8-v1"
    policies = [vhat.optimize(lake, method=vhat.DP(), gamma=gamma).policy for gamma in (0.99, 0.9)]
    exact, gain = (
        vhat.difference(lake, *policies, gamma=0.99, **each) for each in ({"method": vhat.DP()}, {"seed": 0})
    )
    assert exact.value - 0.02 < gain.low < exact.value < gain.high < exact.value + 0.02


def test_common_random_numbers_cancel_the_luck():
    env = Coins(lambda rng: 5, noise=100)
    gain = vhat.difference(env, {0: 1}, {0: 0}, episodes=300)
    assert (gain.value, gain.by_scores) == (pytest.approx(5), True)
    assert gain.high - gain.low < 0.3 * (gain.policy.measured.high - gain.policy.measured.low)


def test_policies_whose_episodes_differ_in_length_still_share_their_beginnings():
    class Stop(Coins):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.prize = 100 * self.np_random.normal()
            return 0, {}

        def step(self, action):
            return 0, self.prize * action + 0 * self.np_random.random(), bool(action), False, {}

    gain = vhat.difference(Stop, {0: 1}, {0: {0: 0.5, 1: 0.5}}, episodes=100, method=vhat.MC(), seed=0)
    assert gain.value == pytest.approx(0, abs=1e-9)


def test_rank_plays_each_policy_on_cartpole():
    policies = {"random": "uniform", "good": balance, "naive": lambda cart: int(cart[2] > 0)}
    ranking = vhat.rank("CartPole-v1", policies, episodes=30, seed=0)
    assert (list(ranking.starts), ranking.may_be_best, ranking["good"].value) == (
        ["good", "naive", "random"],
        ["good"],
        500,
    )
    assert vhat.difference("CartPole-v1", balance, policies["naive"], episodes=20, seed=0).low > 400


@pytest.mark.parametrize("method", [vhat.Auto(), vhat.TD()], ids=str)
def test_workers_change_nothing_but_the_time(method):
    def make():
        return gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda reward: 2 * reward)

    alone, shared = (vhat.evaluate(make, method=method, episodes=300, seed=0, workers=each) for each in (None, 2))
    assert shared.values == pytest.approx(alone.values, nan_ok=True)


@pytest.mark.parametrize("source", ["random-walk", "CartPole-v1", "Taxi-v4"])
def test_a_policy_does_not_differ_from_itself(source):
    gain = vhat.difference(source, "uniform", "uniform", gamma=0.9, episodes=2000)
    assert gain.value == 0
    assert gain.high - gain.low < 0.4 * (gain.policy.start.high - gain.policy.start.low)


def test_equal_scores_do_not_rule_out_a_rare_loss():
    gamble = vhat.Simulation(
        lambda rng: 0.5, lambda state, action, rng: (state, 1 - 100.0 * (rng.random() < 0.004), True), actions=1
    )
    starts = [vhat.evaluate(gamble, episodes=300, seed=seed).start for seed in range(60)]
    assert np.mean([each.low <= 0.6 <= each.high for each in starts]) >= 0.9
