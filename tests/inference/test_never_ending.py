"""The reward per step, the start of one long run, and features that no end anchors."""

import numpy as np
import pytest

import vhat
from vhat import DP, MC, TD, Auto, BatchTD, InputError


def queue(start=0):
    """Serving fast costs 2, and each waiting job 1."""
    moves = np.zeros((2, 21, 21))
    for action, rate in enumerate((0.3, 0.6)):
        for jobs in range(21):
            moves[action, jobs, min(jobs + 1, 20)] += 0.4
            moves[action, jobs, max(jobs - 1, 0)] += rate
            moves[action, jobs, jobs] += 0.6 - rate
    return vhat.Model.from_arrays(moves, -np.arange(21)[:, None] - 2.0 * np.arange(2), start=start)


POLICY = (np.arange(21) >= 2).astype(int)


def covers(interval, truth):
    return interval.low <= truth <= interval.high


def test_dp_solves_a_periodic_class_an_absorbing_state_and_a_transient_one():
    moves = [[0, 0.5, 0, 0.5], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
    model = vhat.Model.from_arrays([moves], [0.0, 2, 0, 5], start=0)
    exact = vhat.evaluate(model, method=DP(), average=True)
    assert [exact.start.value, *exact.values] == pytest.approx([3, -2.75, 0.5, -0.5, 0])
    assert vhat.evaluate(model, average=True, seed=0).start.value == pytest.approx(3, abs=0.25)


@pytest.mark.parametrize("source", ["one run", "cut runs", "log"])
def test_intervals_cover_the_reward_per_step_and_the_differential_values(source):
    model, sampling = queue(), {"steps": 30_000, "max_steps": 30 if source == "cut runs" else None}
    exact = vhat.evaluate(model, POLICY, method=DP(), average=True)
    found = [
        vhat.evaluate(vhat.sample(model, POLICY, **sampling, seed=seed), average=True)
        if source == "log"
        else vhat.evaluate(model, POLICY, average=True, **sampling, seed=seed)
        for seed in range(40)
    ]
    assert sum(covers(each.start, exact.start.value) for each in found) >= 34
    assert sum(each.low[1] <= exact[1] <= each.high[1] for each in found) >= 33
    assert source == "cut runs" or np.median([each.start.high - each.start.low for each in found]) < 1


@pytest.mark.parametrize("method", [MC(), BatchTD(), TD(0.01)], ids=str)
def test_other_methods_find_the_reward_per_step(method):
    exact = vhat.evaluate(queue(), POLICY, method=DP(), average=True).start.value
    assert vhat.evaluate(queue(), POLICY, method=method, average=True, seed=0).start.value == pytest.approx(exact, 0.03)


def test_the_best_policy_on_average_earns_what_the_most_patient_one_does():
    patient = vhat.optimize(queue(), method=DP(), gamma=1 - 1e-6).value.value * 1e-6
    assert vhat.optimize(queue(), method=DP(), average=True).value.value == pytest.approx(patient, 1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {"gamma": 0.9},
        {"horizon": 3},
        {"behavior": "uniform"},
        {"features": np.eye(21)},
        {"method": vhat.DoublyRobust()},
    ],
    ids=list,
)
def test_what_has_no_average_is_refused(settings):
    with pytest.raises(InputError, match="average=True"):
        vhat.evaluate(queue(), POLICY, average=True, **settings)


@pytest.mark.parametrize("method", [Auto(), DP()], ids=str)
def test_episodes_that_end_have_no_average(method):
    with pytest.raises(InputError, match="never ends"):
        vhat.evaluate("random-walk", method=method, average=True)


@pytest.mark.parametrize("method", [Auto(), MC(), BatchTD()], ids=str)
def test_one_long_run_knows_its_start(method):
    model = queue({0: 0.5, 3: 0.5})
    exact = vhat.evaluate(model, POLICY, method=DP(), gamma=0.9).start.value
    found = [vhat.evaluate(model, POLICY, method=method, gamma=0.9, steps=50_000, seed=s).start for s in range(30)]
    assert sum(covers(each, exact) for each in found) >= 25
    assert max(each.high - each.low for each in found) < 5


@pytest.mark.parametrize("method", [Auto(), BatchTD(), vhat.Fitted()], ids=str)
def test_features_with_no_end_ask_for_a_horizon(method):
    log = vhat.sample("MountainCar-v0", episodes=3, seed=0)
    with pytest.raises(InputError, match="horizon=200"):
        vhat.evaluate(log, method=method, features=vhat.Tiles())


@pytest.mark.parametrize("sampling", [{"steps": 10**7}, {"episodes": 40, "max_steps": 100_000}], ids=list)
def test_many_long_runs_know_their_start_too(sampling):
    exact = vhat.evaluate(queue(), POLICY, method=DP(), gamma=0.99).start.value
    start = vhat.evaluate(queue(), POLICY, gamma=0.99, seed=0, **sampling).start
    assert abs(start.value - exact) < start.high - start.low < 10


def test_a_run_that_is_cut_in_a_new_state_keeps_its_values():
    states = [0, 1] * 200 + [2, 2]
    log = vhat.read({"episode": [1] * 402, "state": states, "reward": states}, terminated="false")
    estimate = vhat.evaluate(log, average=True)
    assert (estimate.start.value, estimate[0], estimate[1]) == pytest.approx((0.5, -0.25, 0.25))
