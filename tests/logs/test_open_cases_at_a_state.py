"""An open case whose last row only shows where it waits may still end with its next move."""

import numpy as np
import pytest

import vhat


def funnel(**reward):
    """A lead becomes a trial or is lost, and a trial pays or is lost, all with even chances and the same waits."""
    random, rows = np.random.default_rng(0), []
    for deal in range(6000):
        path = [["Lead", "Lost"], ["Lead", "Lost"], ["Lead", "Trial", "Lost"], ["Lead", "Trial", "Paid"]][deal % 4]
        days = random.uniform(0, 80) + np.append(0, random.exponential(9, len(path) - 1).cumsum())
        rows += [(deal, stage, day) for stage, day in zip(path, days, strict=True) if day < 80]
    columns = dict(zip(("episode", "state", "day"), map(list, zip(*rows, strict=True)), strict=True))
    return vhat.read(columns, order="day", time_unit="days", terminal=["Paid", "Lost"], **reward)


@pytest.mark.parametrize(
    ("reward", "truth"), [({"outcome": "state = 'Paid'"}, 0.25), ({"reward": "state IN ('Lead', 'Trial')"}, 1.5)]
)
def test_markov_states_with_open_cases_pass_the_test_and_get_their_true_value(reward, truth):
    log = funnel(**reward)
    estimate = vhat.evaluate(log)
    assert estimate.markov.p_value > 0.01
    assert estimate.if_markov.low < truth < estimate.if_markov.high
    assert estimate.if_markov.value == pytest.approx(vhat.evaluate(log, method=vhat.BatchTD()).start.value)
