"""Random logs, models and settings give a sound answer or an `InputError`, and never a crash."""

import dataclasses
import inspect
import itertools
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings

import vhat
from tests.truth import seeds
from vhat import InputError, Outcome

PREDICTORS = [
    vhat.Auto(),
    vhat.MC(),
    vhat.MC("path"),
    vhat.MC(alpha=0.5),
    vhat.TD(),
    vhat.NStepTD(3),
    vhat.TDLambda(0.5),
]
PREDICTORS += [vhat.BatchTD(), vhat.BatchTD(0.5), vhat.DP(), vhat.DP(2), vhat.DoublyRobust(), vhat.TDC()]
PREDICTORS += [
    vhat.ImportanceSampling(weighted, per_decision) for weighted in (True, False) for per_decision in (True, False)
]
OPTIMIZERS = [vhat.DP(), vhat.BatchTD(), vhat.QLearning(), vhat.DoubleQLearning(), vhat.ExpectedSarsa(), vhat.QSigma()]
OPTIMIZERS += [
    vhat.Sarsa(lam=0.5),
    vhat.MCControl(),
    vhat.MCControl(off_policy=True),
    vhat.MCControl(exploring_starts=True),
]


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_log(rng):
    rows, states = pick(rng, 1, 2, 5, 30, 200), pick(rng, 1, 2, 6)
    columns = {
        "state": rng.integers(states, size=rows),
        pick(rng, "action", "action", "action", "unused"): rng.integers(pick(rng, 1, 2), size=rows),
        "reward": pick(rng, np.zeros(rows), np.ones(rows), rng.normal(size=rows)),
    }
    optional = {
        "episode": rng.integers(1 + rows // pick(rng, 1, 3, 300), size=rows),
        "next_state": rng.integers(states + 1, size=rows),
        "terminated": rng.random(rows) < pick(rng, 0, 0.3),
        "truncated": rng.random(rows) < 0.2,
        "propensity": rng.uniform(0.01, 1, rows),
    }
    columns |= {name: column for name, column in optional.items() if rng.random() < 0.5}
    timing = pick(rng, {}, {}, {"order": "at", "elapsed": "hours"}, {"outcome": "at"})
    return vhat.read(columns | {"at": rng.integers(9, size=rows)}, terminal=pick(rng, None, None, [0]), **timing)


def random_model(rng):
    states = range(pick(rng, 1, 2, 6))

    def outcomes():
        count = pick(rng, 1, 2)
        return [
            Outcome(1 / count, pick(rng, None, *states), pick(rng, 0, 0, 1, -1), noise=pick(rng, 0, 0, 1))
            for _ in range(count)
        ]

    lists = {s: {a: outcomes() for a in pick(rng, [0, 1], [0, 1], [1], [1] * (not s))} for s in states}
    return vhat.Model.from_outcomes(lists, start=0, observe=pick(rng, None, None, lambda state: state // 2))


def random_policy(rng):
    return pick(
        rng, None, None, dict.fromkeys(range(7), 1), {s: {0: 0.3, 1: 0.7} for s in range(pick(rng, 2, 7))}, lambda s: 1
    )


def random_job(rng):
    question = {"gamma": pick(rng, 0, 0.9, 1), "horizon": pick(rng, None, None, None, 3)}
    if rng.random() < 0.5:
        return random_log(rng), question
    budget = pick(rng, {"episodes": 1}, {"episodes": 40}, {"steps": 300})
    return random_model(rng), question | budget | {"max_steps": pick(rng, 2, 50), "seed": 0}


@settings(max_examples=int(os.environ.get("VHAT_EXAMPLES", "1500")))
@given(seeds)
def test_evaluate(seed):
    rng = np.random.default_rng(seed)
    with suppress(InputError):
        source, arguments = random_job(rng)
        arguments |= {"behavior": pick(rng, None, None, "uniform"), "of": pick(rng, "states", "states", "actions")}
        features = pick(rng, *[None] * 4, vhat.Tiles(2, 2), vhat.Fourier(1))
        found = vhat.evaluate(source, random_policy(rng), method=pick(rng, *PREDICTORS), features=features, **arguments)
        assert not np.isinf(found.values).any()
        assert not ((found.low > found.values) | (found.values > found.high)).any()
        assert not found.start.low > found.start.value
        assert not found.start.value > found.start.high
        assert found.support or not np.isnan([found.start.value, *found.values[found.visits > 0]]).any()
        assert str(found)
        if isinstance(source, vhat.Episodes):
            assert len(found.steps(source)) == source.steps


@settings(max_examples=int(os.environ.get("VHAT_EXAMPLES", "500")))
@given(seeds)
def test_optimize_and_difference(seed):
    rng = np.random.default_rng(seed)
    with suppress(InputError):
        source, arguments = random_job(rng)
        if rng.random() < 0.7:
            solution = vhat.optimize(source, method=pick(rng, *OPTIMIZERS), **arguments)
            assert (np.isfinite(solution.estimate.start.value), bool(str(solution))) == (True, True)
        else:
            del arguments["horizon"]
            found = vhat.difference(source, random_policy(rng), random_policy(rng), **arguments)
            assert (found.low > found.high, bool(str(found))) == (False, True)


def start_of(seed):
    return vhat.evaluate("Blackjack-v1", episodes=300_000, seed=seed).start


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_calls_from_several_threads_and_after_a_fork_give_the_same_answers():
    expected = [start_of(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(start_of, range(3))) == expected
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(start_of, range(3)).get(60) == expected


@settings(max_examples=int(os.environ.get("VHAT_EXAMPLES", "200")))
@given(seeds)
def test_compare(seed):
    rng = np.random.default_rng(seed)
    with suppress(InputError):
        source, arguments = random_job(rng)
        del arguments["horizon"]
        among = pick(rng, PREDICTORS[:11], PREDICTORS, OPTIMIZERS[2:])
        extras = pick(
            rng, {}, {}, {"policy": random_policy(rng)}, {"behavior": "uniform"}, {"features": vhat.Tiles(2, 2)}
        )
        found = vhat.compare(source, [pick(rng, *among) for _ in range(2)], runs=pick(rng, 1, 3), **arguments | extras)
        table = found.table()
        assert (table.height, bool(str(found)), found.curves().height > 0) == (2, True, True)
        assert "return" in table.columns or not table["rmse"].is_nan().any()


@settings(max_examples=int(os.environ.get("VHAT_EXAMPLES", "300")))
@given(seeds)
def test_a_sample_reads_back_and_evaluates_as_its_simulator_does(seed):
    rng = np.random.default_rng(seed)
    with suppress(InputError):
        model, policy = random_model(rng), random_policy(rng)
        size = pick(rng, {"episodes": 30}, {"steps": 100}) | {"max_steps": pick(rng, 2, 50), "seed": 0}
        log, question = vhat.sample(model, policy, **size), {"method": pick(rng, *PREDICTORS[1:9]), "gamma": 0.9}
        direct, logged = (
            vhat.evaluate(model, policy, **size | question),
            vhat.evaluate(vhat.read(log.table()), **question),
        )
        seen = [state for state, visits in zip(direct.states, direct.visits, strict=True) if visits]
        assert [logged[state] for state in seen] == pytest.approx([direct[state] for state in seen])


@settings(max_examples=int(os.environ.get("VHAT_EXAMPLES", "200")))
@given(seeds)
def test_the_best_policy_earns_what_planning_says_and_no_other_earns_more(seed):
    rng = np.random.default_rng(seed)
    with suppress(InputError):
        model, gamma = random_model(rng), pick(rng, 0, 0.9, 1)
        best = vhat.optimize(model, method=vhat.DP(), gamma=gamma)
        promised = best.estimate.start.value
        assert vhat.evaluate(model, best.policy, method=vhat.DP(), gamma=gamma).start.value == pytest.approx(
            promised, abs=1e-6
        )
        assert vhat.evaluate(model, method=vhat.DP(), gamma=gamma).start.value < promised + 1e-6


ODD = [
    -1,
    0,
    1.5,
    10**30,
    float("nan"),
    float("inf"),
    True,
    "",
    "3",
    [],
    [1, "a"],
    {},
    {"a": None},
    np.zeros((2, 2)),
    object(),
    len,
]


@pytest.mark.parametrize("verb", [vhat.read, vhat.sample, vhat.evaluate, vhat.difference, vhat.optimize, vhat.compare])
def test_an_odd_value_for_any_argument_is_taken_or_refused(verb):
    log = {"episode": [1, 1, 2], "state": [0, 1, 0], "action": [0, 0, 0], "reward": [1, 2, 3], "at": [1, 2, 3]}
    usual = {"source": "random-walk", "episodes": 3, "max_steps": 20} | {
        "difference": {"policy": "uniform"},
        "optimize": {"method": vhat.QLearning()},
        "compare": {"methods": [vhat.TD()], "runs": 2},
    }.get(verb.__name__, {})
    usual = {"source": log, "order": "at"} if verb is vhat.read else usual
    crashes = []
    for name, value in itertools.product(inspect.signature(verb).parameters, ODD):
        try:
            str(verb(**usual | {name: value}))
        except Exception as error:
            if not isinstance(error, InputError) and value is not len:  # A function's own errors are its own.
                crashes.append((name, value, error))
    assert not crashes, "\n".join(map(repr, crashes))


@pytest.mark.parametrize("method", [*PREDICTORS, *OPTIMIZERS, vhat.Tiles(), vhat.Decay(), vhat.Fitted()], ids=str)
def test_an_odd_value_for_any_setting_is_taken_or_refused(method):
    crashes = []
    for field, value in itertools.product(dataclasses.fields(method), ODD):
        try:
            odd, verb = dataclasses.replace(method, **{field.name: value}), vhat.evaluate
            if isinstance(odd, vhat.Tiles | vhat.Decay):
                arguments = {"features": odd} if isinstance(odd, vhat.Tiles) else {"method": vhat.TD(odd)}
            else:
                arguments, verb = {"method": odd}, vhat.optimize if hasattr(odd, "epsilon") else verb
            str(verb("boyan", episodes=5, seed=0, **arguments))
        except Exception as error:
            if not isinstance(error, InputError):
                crashes.append((field.name, value, error))
    assert not crashes, "\n".join(map(repr, crashes))
