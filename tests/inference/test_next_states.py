"""A cut episode with no final observation goes on as the nearest like step did."""

import numpy as np
import pytest

import vhat

GAMMA, GOES_ON = 0.9, 0.9


def drifting(factors, seed=0):
    """Episodes that earn x, are cut after 3 steps, and multiply x by the factor of a random action."""
    rng = np.random.default_rng(seed)
    action = rng.integers(len(factors), size=(3000, 3))
    x = np.tile(rng.normal(1, 1, (3000, 1)), 3)
    for t in (1, 2):
        x[:, t] = np.array(factors)[action[:, t - 1]] * x[:, t - 1] + rng.normal(0, 0.3, 3000)
    ends = rng.random((3000, 3)) > GOES_ON
    seen = ends.cumsum(axis=1) - ends == 0
    rows = {"episode": np.nonzero(seen)[0], "state": x[seen], "reward": x[seen], "terminated": ends[seen]}
    return vhat.read(rows | {"action": action[seen], "propensity": np.full(seen.sum(), 1 / len(factors))})


def line(state):
    return [1, np.ravel(state)[0]]


@pytest.mark.parametrize("method", [vhat.Auto(), vhat.BatchTD()], ids=str)
@pytest.mark.parametrize("factor", [-0.9, 0, 0.8])
def test_values_are_right_whether_states_jump_or_creep(factor, method):
    start = vhat.evaluate(drifting([factor]), method=method, features=line, gamma=GAMMA).start
    assert start.value == pytest.approx(1 / (1 - GAMMA * GOES_ON * factor), rel=0.1)


def test_another_policy_goes_by_steps_with_the_same_action():
    found = vhat.evaluate(drifting([0.8, -0.8]), lambda state: 1, method=vhat.BatchTD(), features=line, gamma=GAMMA)
    assert found.start.value == pytest.approx(1 / (1 + GAMMA * GOES_ON * 0.8), rel=0.1)
