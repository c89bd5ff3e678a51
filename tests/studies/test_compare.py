from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vhat
from tests.truth import random_model

WALK = np.arange(1, 6) / 6


def test_mc_has_its_closed_form_variance_and_no_bias():
    (row,) = vhat.compare("random-walk", [vhat.MC()], episodes=200, runs=300, at=[200], seed=0).table().to_dicts()
    reached = np.array([3 / 5, 3 / 4, 1, 3 / 4, 3 / 5])
    assert row["variance"] == pytest.approx(np.mean(WALK * (1 - WALK) / (200 * reached)), rel=0.2)
    assert row["bias"] < 0.01
    assert row["rmse"] ** 2 == pytest.approx(row["bias"] ** 2 + row["variance"])
    assert row["low"] < row["rmse"] < row["high"]


@pytest.mark.parametrize("max_steps", [None, 3])
@pytest.mark.parametrize("n", [1, 2, 5])
def test_a_shared_pass_equals_a_method_on_its_own(n, max_steps):
    """A step size that is a schedule cannot share a pass."""
    methods = [vhat.NStepTD(n, 0.3, init=1), vhat.NStepTD(n, 0.1), vhat.NStepTD(n, vhat.Decay(0.3, floor=0.3), init=1)]
    source, _ = random_model(0)
    shared, _, alone = vhat.compare(
        source, methods, gamma=0.9, episodes=20, max_steps=max_steps, runs=3, seed=0
    ).records
    assert shared.curve == pytest.approx(alone.curve)


@pytest.mark.parametrize("max_steps", [None, 3])
def test_runs_side_by_side_equal_runs_one_at_a_time(monkeypatch, max_steps):
    methods = [vhat.TDLambda(0.7, init=1), vhat.MC(alpha=0.2), vhat.TD(None), vhat.MC(), vhat.BatchTD(0.3)]
    settings = {"gamma": 0.9, "episodes": 20, "max_steps": max_steps, "runs": 3, "seed": 0}
    together = vhat.compare(random_model(0)[0], methods, **settings)
    monkeypatch.setattr("vhat.studies.runs._MOST_STACKED_STATES", 0)
    for one, other in zip(together.records, vhat.compare(random_model(0)[0], methods, **settings).records, strict=True):
        assert (one.curve, one.figures) == (pytest.approx(other.curve), pytest.approx(other.figures))


def test_given_values_are_scored_against_exact_ones():
    given = {
        "array": WALK + 0.1,
        "function": lambda state: "ABCDE".index(state) / 6,
        "true": dict(zip("ABCDE", WALK, strict=True)),
    }
    table = vhat.compare("random-walk", given, seed=0).table()
    assert table["rmse"].to_list() == pytest.approx([0.1, 1 / 6, 0], abs=1e-7)
    assert table["rank"].to_list() == [2, 3, 1]


def test_dp_can_stand_among_the_methods():
    table = vhat.compare("random-walk", [vhat.DP(), vhat.DP(sweeps=0, init=0.5)], runs=2).table()
    assert table["rmse"].to_list() == pytest.approx([0, np.std(WALK)], abs=1e-7)


def test_the_noise_of_held_out_returns_is_taken_out():
    """True values would always show an error if it were left in. Without it, they show none more often than not."""
    given = {str(shift): dict(zip("ABCDE", WALK + shift, strict=True)) for shift in (0, 0.3)}
    logs = (vhat.sample("random-walk", episodes=1000, seed=seed) for seed in range(200))
    true, off = np.array([vhat.compare(log, given, runs=2, seed=0).table()["rmse"] for log in logs]).T
    assert 0.5 < np.mean(true == 0) < 0.8
    assert off.mean() == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(
    ("source", "methods", "settings", "words"),
    [
        ("random-walk", [], {}, "must be a list"),
        ("cliff-walking", [vhat.TD(), vhat.Sarsa()], {}, "only with each other"),
        ("CartPole-v1", [vhat.TD()], {}, "features"),
        ("random-walk", [vhat.TD()], {"runs": 0}, "runs"),
        ("random-walk", [vhat.TD()], {"at": [1000]}, "at"),
    ],
)
def test_bad_input(source, methods, settings, words):
    with pytest.raises(vhat.InputError, match=words):
        vhat.compare(source, methods, **settings)


def test_a_range_in_the_shell_is_a_sweep(shell):
    done = shell("vhat compare random-walk --method td:alpha=0.05..0.2/4 --method mc --runs 5 --seed 0 --format csv")
    assert [line.split(",")[0] for line in done.out.splitlines()[1:]] == [
        str(method) for method in (*map(vhat.TD, (0.05, 0.1, 0.15, 0.2)), vhat.MC())
    ]


def compared(executor=None):
    methods = [vhat.TD(), vhat.BatchTD()]
    return vhat.compare("random-walk", methods, runs=200, at=[10], seed=0, executor=executor).table()


def test_an_executor_changes_nothing():
    with ThreadPoolExecutor(3) as executor:
        assert compared(executor).equals(compared())
