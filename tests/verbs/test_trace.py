import json
import subprocess
import sys
from itertools import product

import numpy as np
import polars as pl
import pytest

import vhat
from tests.truth import as_log, random_episodes
from vhat import DP, MC, TD, TDC, Custom, Decay, EmphaticTD, InputError, NStepTD, TDLambda

WALK = {"episode": [1] * 5, "state": list("CDCDE"), "reward": [0, 0, 0, 0, 1]}
METHODS = [
    TD(0.3, 0.5),
    TD(Decay(power=0.7)),
    MC(0.2, init=1),
    MC("path", 0.2, burn_in=2),
    NStepTD(3, 0.2),
    TDLambda(0.8, 0.2, "accumulating"),
    TDLambda(0.8, 0.2, "replacing"),
    TDLambda(0.8, 0.2, init=1),
]


def my_td(values, episode, gamma):
    for state, _, reward, next_state, terminated in episode:
        values[state] += 0.1 * (reward + (0 if terminated else gamma * values[next_state]) - values[state])


def test_a_trace_shows_the_updates_as_they_were_made():
    table = vhat.trace(WALK, TD(alpha=0.1, init=0.5)).table()
    assert table.columns == ["episode", "step", "state", "old", "target", "error", "new"]
    assert table["error"].to_list() == pytest.approx([0, 0, 0, 0, 0.5])
    assert table.row(-1) == (1, 4, "E", 0.5, 1, 0.5, pytest.approx(0.55))


@pytest.mark.parametrize(("method", "after"), [(TD(), [0, 1, 2, 3, 4]), (NStepTD(3), [2, 3, 4, 4, 4]), (MC(), [4] * 3)])
def test_an_update_is_made_once_its_target_is_known(method, after):
    assert vhat.trace(WALK, method).updates.after.tolist() == after


@pytest.mark.parametrize(
    ("method", "of"), [*product(METHODS, ["states", "actions"]), (Custom(my_td, 1), "states")], ids=str
)
def test_the_values_along_the_way_are_those_of_evaluate(method, of):
    log = as_log(random_episodes(1, cut=0.4, episodes=12))
    run = vhat.trace(log, method, gamma=0.9, of=of)
    for n in (4, 12):
        expected = vhat.evaluate(log[:n], method=method, gamma=0.9, of=of)
        seen = expected.visits > 0
        assert run.at(n).values[seen] == pytest.approx(expected.values[seen])
    values, updates = run.initial.ravel().copy(), run.updates
    for cell, old, new in zip(updates.cell, updates.old, updates.new, strict=True):
        assert values[cell] == old
        values[cell] = new
    if not isinstance(method, Custom) and getattr(method, "traces", "") != "true-online":
        assert updates.new == pytest.approx(updates.old + updates.step_size * (updates.target - updates.old))


@pytest.mark.parametrize(
    ("source", "method", "settings"),
    [
        ("random-walk", TD(0.1, 0.5), {}),
        ("random-walk", MC(), {}),
        ("blackjack", MC(0.1), {}),
        ("gridworld", MC(0.1), {"horizon": 5, "max_steps": 30}),
        ("blackjack", NStepTD(2), {"behavior": "uniform"}),
        ("random-walk", TDC(), {}),
        ("random-walk", EmphaticTD(), {}),
        ("random-walk", TDLambda(0.5), {"features": np.vander(np.linspace(0, 1, 5), 2)}),
    ],
)
def test_the_same_seed_gives_the_same_run_as_evaluate(source, method, settings):
    run = vhat.trace(source, method, episodes=100, seed=0, **settings)
    expected = vhat.evaluate(source, method=method, episodes=100, seed=0, **settings)
    seen = expected.visits > 0
    assert run.at(100).values[seen] == pytest.approx(expected.values[seen])
    assert run.at(100).start.value == pytest.approx(expected.start.value)
    assert run.at(0).values[seen] == pytest.approx(method.init)
    assert run.at(100).values.flat[run.updates.cell[-1]] == pytest.approx(run.updates.new[-1])


@pytest.mark.parametrize("of", ["states", "actions"])
def test_each_sweep_is_that_of_dp(of):
    run = vhat.trace("small-gridworld", DP(sweeps=3, alpha=0.5, init=1), of=of)
    for n in range(4):
        expected = vhat.evaluate("small-gridworld", method=DP(sweeps=n, alpha=0.5, init=1), of=of)
        np.testing.assert_allclose(run.at(n).values, expected.values)
        assert run.at(n).start.value == pytest.approx(expected.start.value)
    assert run.table().filter(episode=0, state=5)["target"][0] == 0


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: vhat.trace("random-walk", vhat.BatchTD()), "no updates"),
        (lambda: vhat.trace("random-walk", DP()), "sweeps"),
        (lambda: vhat.trace("random-walk", TD(), episodes=10**9), "limited"),
        (lambda: vhat.trace(WALK, TD()).at(2), "1"),
        (lambda: MC(0.1, alpha=0.2), "two step sizes"),
    ],
)
def test_what_cannot_be_traced_is_refused(call, words):
    with pytest.raises(InputError, match=words):
        call()


def test_a_control_method_is_traced_as_optimize_runs_it():
    run = vhat.trace("small-gridworld", vhat.QLearning(0.5), seed=0)
    expected = vhat.optimize("small-gridworld", method=vhat.QLearning(0.5), episodes=100, seed=0).estimate
    assert "action" in run.table().columns
    assert run.at(100).values[expected.visits > 0] == pytest.approx(expected.values[expected.visits > 0])
    planned = vhat.trace("small-gridworld", DP(sweeps=2), control=True).at(2)
    assert (planned.values[3].max(), planned.start.value) == (-2, pytest.approx(-24 / 14))


def test_a_step_size_comes_first_for_mc_too():
    assert MC(0.1) == MC(alpha=0.1)
    assert MC(Decay(), "every") == MC("every", Decay())
    assert MC("every") == MC(visit="every")


def test_an_own_rule_runs_beside_the_built_in_ones():
    errors = vhat.compare("random-walk", [Custom(my_td), TD(alpha=0.1)], episodes=50, runs=5, seed=0).table()["rmse"]
    assert errors[0] == pytest.approx(errors[1])
    own, built_in = (vhat.trace("blackjack", method, seed=0).table() for method in (Custom(my_td), TD()))
    assert own["step"].equals(built_in["step"])
    assert own["new"].to_numpy() == pytest.approx(built_in["new"].to_numpy())


def test_an_own_rule_gets_the_actions_and_may_value_them():
    def count(values, episode, gamma):
        for state, action, *_ in reversed(episode):
            values[state, action] += 1

    found = vhat.evaluate("blackjack", method=Custom(count), of="actions", episodes=50, seed=0)
    assert np.array_equal(np.nan_to_num(found.values), found.visits)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (3, "takes a function"),
        (lambda values, episode: None, "three arguments"),
        (lambda values, episode, gamma: {"A": 1}, "returned"),
        (lambda values, episode, gamma: values["Z"], "has only"),
        (lambda values, episode, gamma: values.update({"C": "high"}), "one number"),
        (lambda values, episode, gamma: values.update({"C": np.nan}), "division"),
    ],
)
def test_a_faulty_rule_is_told_what_is_wrong(rule, words):
    with pytest.raises(InputError, match=words):
        vhat.evaluate(WALK, method=Custom(rule))


@pytest.mark.parametrize(
    ("source", "method", "settings"),
    [
        ("random-walk", TD(0.1), {"episodes": 3000}),
        ("random-walk", MC("every", 0.05), {"episodes": 3000}),
        ("gridworld", TDLambda(0.5, 0.2), {"steps": 40_000}),
    ],
)
def test_the_note_on_noise_gives_the_spread_between_runs(source, method, settings):
    runs = [vhat.evaluate(source, method=method, seed=seed, **settings) for seed in range(40)]
    spread = np.sqrt(np.average(np.var([run.values for run in runs], axis=0, ddof=1), weights=runs[0].visits))
    told = [float(note.split("±")[1].split()[0]) for run in runs for note in run.notes if "leaves noise" in note]
    assert len(told) > 30
    assert np.mean(told) == pytest.approx(spread, rel=0.2)


def test_values_that_still_move_are_not_called_noise():
    assert "drifted" in vhat.evaluate("random-walk", method=TD(0.001), episodes=1000, seed=0).notes[0]
    assert not vhat.evaluate("random-walk", method=TD(Decay(power=0.7)), episodes=1000, seed=0).notes


def test_the_command_traces_a_rule_from_a_file(tmp_path):
    (tmp_path / "homework.py").write_text("def halve(values, episode, gamma):\n    values['C'] /= 2\n")
    arguments = ["trace", "random-walk", "--method", "custom:rule=homework:halve,init=8", "--episodes", "3"]
    code = f"import os, vhat.cli.app as app; os.chdir({json.dumps(str(tmp_path))}); app.main()"
    subprocess.run([sys.executable, "-c", code, *arguments, "--out", "updates.csv"], check=True)
    assert pl.read_csv(tmp_path / "updates.csv")["new"].to_list() == [4, 2, 1]
