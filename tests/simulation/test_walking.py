"""Lanes and rounds change nothing: each episode is the one that it would be if it were drawn alone."""

import numpy as np
import pytest

from vhat import problems
from vhat.data.chain import Chain
from vhat.simulation.lanes import Sampler


def sampler(limit):
    return Sampler(Chain(problems.random_walk(), None), key=7, limit=limit, with_actions=True)


@pytest.mark.parametrize("count", [2, 7, 8, 9, 150])
def test_episodes_do_not_depend_on_their_lanes(count):
    together = sampler(10_000).draw(5, count)
    assert all(together[i : i + 1] == sampler(10_000).draw(5 + i, 1) for i in range(count))


@pytest.mark.parametrize("count", [3, 200, 40_000])
@pytest.mark.parametrize("limit", [1, 2, 3, 5, 16, 17])
def test_a_time_limit_only_shortens_episodes(limit, count):
    whole, cut = sampler(10_000).draw(0, count), sampler(limit).draw(0, count)
    assert cut == whole.shortened(np.minimum(whole.lengths, limit))
