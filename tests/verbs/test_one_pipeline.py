"""An answer does not depend on which route its question takes."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product

import gymnasium as gym
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor, StackingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import vhat
from vhat import DP, MC, TD, TDC, Auto, BatchTD, Decay, DoublyRobust, Fitted, ImportanceSampling, InputError
from vhat.logs.large import pieces, streaming
from vhat.methods.method import Use

SLOW = Decay(power=0.8, scale=3)
METHODS = [
    Auto(),
    MC(),
    MC(alpha=SLOW),
    BatchTD(),
    BatchTD(0.5),
    BatchTD(1),
    TD(SLOW),
    vhat.NStepTD(2, SLOW),
    vhat.TDLambda(0.5, SLOW),
    TDC(SLOW),
    vhat.EmphaticTD(Decay(0.5, 0.8, 3)),
    ImportanceSampling(),
    ImportanceSampling(per_decision=True),
    DoublyRobust(),
    Fitted(DecisionTreeRegressor()),
    DP(),
]
GAMMA, HORIZON, MOST_STEPS, EPISODES = 0.7, 3, 4, 8000

# States 0 and 1 are twins, as are 2 and 3. So the two `FEATURES` can express every value, and yet are no table.
TARGET = np.array([[0.8, 0.2], [0.8, 0.2], [0.3, 0.7], [0.3, 0.7]])
FEATURES = np.array([[1, 0.5], [1, 0.5], [0, 1], [0, 1]])


def twins():
    def outcomes(state, action):
        side, reward = (state // 2 + action) % 2, [[1, 0], [-1, 2]][state // 2][action]
        return [*(vhat.Outcome(0.425, 2 * side + twin, reward) for twin in (0, 1)), vhat.Outcome(0.15, None, reward)]

    every = {state: {action: outcomes(state, action) for action in (0, 1)} for state in range(4)}
    return vhat.Model.from_outcomes(every, start={0: 0.4, 1: 0.3, 2: 0.2, 3: 0.1})


def truth(horizon, of):
    """By the Bellman equation, for the two sides."""
    v, rewards = np.zeros(2), np.array([[1, 0], [-1, 2]])
    for _ in range(horizon or 200):
        q = rewards + GAMMA * 0.85 * np.array([v, v[::-1]])
        v = (q * TARGET[::2]).sum(axis=1)
    return (q if of == "actions" else v).repeat(2, axis=0), 0.7 * v[0] + 0.3 * v[1]


class Twins(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(np.searchsorted([0.4, 0.7, 0.9], self.np_random.random()))
        return self.state, {}

    def step(self, action):
        reward, luck = [[1, 0], [-1, 2]][self.state // 2][action], self.np_random.random()
        self.state = 2 * ((self.state // 2 + action) % 2) + (luck < 0.575)
        return self.state, reward, luck < 0.15, False, {}


@cache
def rows(off_policy):
    log = vhat.sample(twins(), None if off_policy else TARGET, episodes=2 * EPISODES, max_steps=MOST_STEPS, seed=1)
    return log.table().with_columns(half=pl.col("episode") % 2)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    found = {off_policy: tmp_path_factory.mktemp("log") for off_policy in (False, True)}
    for off_policy, folder in found.items():
        rows(off_policy).write_parquet(folder / "log.parquet")
    return found


@pytest.mark.parametrize("source", ["model", "environment", "log", "large log"])
@pytest.mark.parametrize("method", METHODS, ids=str)
def test_every_combination_is_right_or_is_refused_for_its_declared_reason(method, source, folders, monkeypatch):
    is_log = source.endswith("log")
    if source == "large log":
        monkeypatch.setattr(streaming, "MOST_ROWS_LOADED", 0)
        monkeypatch.setattr(pieces, "PIECE_ROWS", 30_000)
    logs = {off: vhat.read(folders[off] if source == "large log" else rows(off)) for off in (False, True) if is_log}
    choices = [False, True], [None, HORIZON], [None, FEATURES], ["states", "actions"], [None, "half"][: 1 + is_log]
    combinations = list(product(*choices, [False, True]))
    # Stepping is slow, and differs from the model only in how the episodes come about.
    for off_policy, horizon, features, of, by, shared in combinations[:: 7 if source == "environment" else 1]:
        settings = {"method": method, "gamma": GAMMA, "horizon": horizon, "features": features, "of": of, "by": by}
        settings |= {"behavior": "uniform" if off_policy else None}
        if not is_log:
            settings |= {"episodes": EPISODES, "max_steps": MOST_STEPS, "seed": 2}
        uses = {Use.LOG: is_log, Use.OTHER_POLICY: off_policy, Use.HORIZON: horizon}
        uses |= {Use.FEATURES: features is not None, Use.EXECUTOR: shared and not by}
        reasons = [reason for use, reason in method.refusals.items() if uses.get(use)]
        reasons = reasons or ["needs a model"] * (method == DP() and source == "environment")

        with ThreadPoolExecutor(2) as executor:
            given = logs[off_policy] if is_log else twins() if source == "model" else Twins
            policy = None if is_log and not off_policy else TARGET
            try:
                found = vhat.evaluate(given, policy, **settings, executor=executor if shared else None)
            except InputError as error:
                found = error
        if reasons:
            assert any(reason in str(found) for reason in reasons), settings
            continue
        assert not isinstance(found, InputError), (found, settings)
        values, start = truth(horizon, of)
        for estimate in found.values() if by else [found]:
            assert estimate.values == pytest.approx(values, abs=0.2), settings
            assert estimate.start.value == pytest.approx(start, abs=0.15), settings
            assert estimate.predict([0, 1, 2, 3]) == pytest.approx(estimate.values), settings
            assert (estimate.support is not None) == off_policy
            if method.is_batch:  # Well within five standard errors, of a sensible size.
                widths = estimate.high - estimate.low
                assert (np.abs(estimate.values - values) < 1.3 * widths + 1e-9).all(), settings
                assert widths.max() < 0.7, settings


@pytest.mark.parametrize(
    "settings",
    [
        {"method": BatchTD(), "features": FEATURES, "horizon": HORIZON},
        {"method": MC(), "features": FEATURES, "horizon": HORIZON},
        {"method": BatchTD(), "features": FEATURES, "of": "actions"},
        {"method": BatchTD(0.5), "features": FEATURES, "behavior": "uniform"},
        {"method": BatchTD(), "horizon": HORIZON, "behavior": "uniform"},
        {"method": DoublyRobust(), "horizon": HORIZON, "behavior": "uniform"},
        {"method": ImportanceSampling(), "horizon": HORIZON, "behavior": "uniform"},
    ],
    ids=lambda settings: " ".join(str(each) if name == "method" else name for name, each in settings.items()),
)
def test_intervals_cover_on_every_route(settings):
    values, start = truth(settings.get("horizon"), settings.get("of"))
    sampling = {"gamma": GAMMA, "episodes": 500, "max_steps": 2}
    found = [vhat.evaluate(twins(), TARGET, **settings, **sampling, seed=seed) for seed in range(100)]
    assert np.mean([(each.low <= values) & (values <= each.high) for each in found]) > 0.9
    assert np.mean([each.start.low <= start <= each.start.high for each in found]) > 0.88
    width, spread = (
        np.median([each.start.high - each.start.low for each in found]),
        np.std([each.start.value for each in found]),
    )
    assert width < 1.6 * 2 * 1.96 * spread


@pytest.mark.parametrize("features", [np.eye(4), FEATURES[:, :1] + 0], ids=["one-hot", "coarse"])
def test_features_do_not_hide_an_action_that_was_never_taken(features):
    rng = np.random.default_rng(0)
    state = rng.integers(4, size=4000)
    action = np.where(state < 2, 0, rng.integers(2, size=4000))
    log = vhat.read({"state": state, "action": action, "reward": rng.normal(1 + 9 * action, 0.1)}, terminated="true")
    estimate = vhat.evaluate(log, np.array([[0.1, 0.9]] * 4), features=features)
    assert (estimate.support.unsupported, estimate.start.high) == (pytest.approx(0.45, abs=0.02), np.inf)


def test_ratios_that_fall_short_show_an_action_that_continuous_states_never_took():
    rng = np.random.default_rng(0)
    state = rng.random(4000)
    action = np.where(state < 0.5, 0, rng.integers(2, size=4000))
    columns = {"state": state, "action": action, "reward": 1.0 + action, "propensity": np.where(state < 0.5, 1, 0.5)}
    estimate = vhat.evaluate(vhat.read(columns, terminated="true"), lambda state: 1, features=vhat.Fourier(2))
    assert estimate.support.unsupported > 0.4


@pytest.mark.parametrize(
    "features", [np.eye(16), 3 * sparse.eye_array(16), np.tri(16)], ids=["one-hot", "sparse", "mixed"]
)
@pytest.mark.parametrize("method", [BatchTD(), MC(), Auto()], ids=str)
def test_features_that_can_express_any_values_give_the_tables_intervals(method, features):
    log = vhat.sample("FrozenLake-v1", episodes=300, seed=0)
    table, linear = (vhat.evaluate(log, method=method, gamma=0.95, features=each) for each in (None, features))
    seen = table.visits > 0
    assert (linear.low[seen], linear.high[seen]) == (pytest.approx(table.low[seen]), pytest.approx(table.high[seen]))
    assert (features @ linear.weights)[seen] == pytest.approx(table.values[seen], abs=1e-9)


@pytest.mark.parametrize(
    "settings",
    [{"method": BatchTD()}, {"method": MC()}, {"policy": "uniform"}, {"features": np.eye(5)[:, :4]}],
    ids=str,
)
def test_a_horizon_far_beyond_every_episode_changes_nothing(settings):
    log = vhat.sample("random-walk", episodes=200, seed=0)
    near, far = (vhat.evaluate(log, **settings, horizon=horizon) for horizon in (None, 100_000))
    assert far.values == pytest.approx(near.values, abs=2e-3)


def test_predict_takes_one_state_or_many_and_gives_nan_for_an_unseen_one():
    table = vhat.evaluate("boyan", episodes=50, seed=0)
    assert (table.predict(3), table.predict(np.int64(3))) == (table[3], table[3])
    assert table.predict([3, 99]) == pytest.approx([table[3], np.nan], nan_ok=True)
    linear = vhat.evaluate("boyan", features="own", episodes=50, seed=0)
    assert linear.predict([3, 99]) == pytest.approx([linear[3], np.nan], nan_ok=True)
    hands = vhat.evaluate("blackjack", method=DP(), of="actions")
    assert hands.predict((20, 10, 0)).tolist() == list(hands[20, 10, 0].values())


@pytest.mark.parametrize("form", [pl.DataFrame, pd.DataFrame, dict, lambda columns: pl.DataFrame(columns).to_dicts()])
def test_predict_goes_by_column_names(form):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"a": rng.random(500), "b": rng.random(500)}).with_columns(reward=10.0 * (pl.col("a") > 0.5))
    log = vhat.read(rows, state=["a", "b"], terminated="true")
    estimate = vhat.evaluate(log, method=Fitted(DecisionTreeRegressor()))
    assert estimate.predict(form({"other": [7.0], "b": [0.1], "a": [0.9]})).tolist() == [10]
    with pytest.raises(InputError, match="needs the columns 'a', 'b'"):
        estimate.predict(form({"b": [0.1], "c": [0.9]}))


@pytest.mark.parametrize(
    "regressor",
    [
        RandomForestRegressor(5, warm_start=True).fit([[0], [1]], [-100, -100]),
        StackingRegressor([("tree", DecisionTreeRegressor())], LinearRegression()),
    ],
    ids=["already trained", "a stack"],
)
def test_a_regressor_starts_afresh_and_may_be_made_of_others(regressor):
    log = vhat.read({"state": np.random.default_rng(0).random(200), "reward": np.full(200, 6.0)}, terminated="true")
    assert vhat.evaluate(log, method=Fitted(regressor)).values == pytest.approx(6)


def test_trees_take_tiles():
    log = vhat.sample("CartPole-v1", episodes=30, seed=0)
    found = vhat.evaluate(log, method=Fitted(), features=vhat.Tiles(2, 3))
    assert found.start.value == pytest.approx(log.lengths.mean())
    assert np.isfinite(found.predict(log.observations[:5] + 0.01)).all()


def test_a_log_with_a_clock_gives_the_same_once_saved_or_given_to_a_learner(tmp_path):
    rng = np.random.default_rng(0)
    opened = rng.uniform(0, 100, 3000)
    at = np.append(opened, opened + rng.lognormal(2.5, 1.3, 3000))
    events = pl.DataFrame(
        {"episode": np.tile(np.arange(3000), 2), "state": np.repeat(["open", "closed"], 3000), "at": at}
    )
    log = vhat.read(events.filter(pl.col("at") < 100), order="at", elapsed="hours", terminal="closed", as_of=100)
    log.write(tmp_path / "log.parquet")
    learner = vhat.Learner()
    learner.update(log)
    assert vhat.evaluate(log).start == vhat.evaluate(tmp_path / "log.parquet").start == learner.estimate().start
    with pytest.raises(InputError, match="hours and steps"):
        learner.update("open", 1, terminated=True)


@pytest.mark.parametrize(
    ("source", "settings", "word"),
    [
        ("log", {"seed": 1}, "seed"),
        ("log", {"method": MC(init=3)}, "init"),
        ("log", {"method": TD(), "level": 0.5}, "level"),
        ("model", {"method": DP(), "episodes": 5, "seed": 0}, "episodes and seed"),
        ("model", {"method": DP(tolerance=0.1)}, "tolerance"),
    ],
)
def test_an_argument_that_has_no_effect_gets_a_note(source, settings, word):
    found = vhat.evaluate(rows(False)[:50] if source == "log" else twins(), gamma=GAMMA, **settings)
    assert any(word in note and "not use" in note for note in found.notes)


def test_a_behaviour_with_no_other_policy_is_refused():
    with pytest.raises(InputError, match="behavior"):
        vhat.evaluate(rows(False)[:50], behavior="no-such-file.csv")


@pytest.mark.parametrize(
    "settings", [{}, {"horizon": 2}, {"features": lambda state: [state == 0, state < 2, 1]}], ids=list
)
def test_a_large_offset_in_the_rewards_changes_nothing_else(settings):
    rng = np.random.default_rng(0)
    door = rng.integers(2, size=4000)
    columns = {"episode": np.arange(8000) // 2, "state": np.c_[door, np.full(4000, 2)].ravel()}
    reward = np.c_[np.zeros(4000), rng.normal(door, 0.1)].ravel()
    plain, far = (vhat.evaluate(columns | {"reward": reward + offset}, **settings) for offset in (0, 1e9))
    assert far.values - [2e9, 2e9, 1e9] == pytest.approx(plain.values, abs=1e-3)
    assert far.high - far.low == pytest.approx(plain.high - plain.low, rel=0.05)


def test_what_goes_by_the_order_of_the_states_holds_for_groups_that_lack_some():
    columns = {"state": [0, 1, 1, 2], "action": [0, 1, 0, 1], "reward": [1, 2, 4, 8], "group": list("aabb")}
    log = vhat.read(columns, terminated="true")
    started = vhat.evaluate(log, method=TD(0.5, init=[10, 20, 30]), by="group")
    assert (started["b"].states, started["b"].values.tolist(), np.isnan(started["b"][0])) == ([1, 2], [12, 19], True)
    assert vhat.evaluate(log, [0, 0, 1], method=BatchTD(), by="group")["b"].values.tolist() == [4, 8]
    assert vhat.evaluate(log, features=np.array([[1.0], [2], [4]]), by="group")["b"].weights == pytest.approx([2])
