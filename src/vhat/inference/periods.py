"""Are episodes that began on nearby days alike? If so, runs of days are the units: the method of batch means.

The runs are *periods*, which hold about equal numbers of episodes. The test compares the variance between periods
with the variance between episodes. Both are of influences, so it does not matter that late episodes are still open.
"""

from collections import Counter

import numpy as np

from vhat.runtime.kernels import Codes, Floats, frozen, kernel

MOST_PERIODS = 15
"""Fewer would cost degrees of freedom. More would be shorter, and so more like their neighbours."""
_LEAST_PERIODS = 7
"""With fewer, Student's t is so large that a false alarm would double the intervals."""
_LEAST_EPISODES = 50
"""In the log, and in a cell that is tested. With fewer, a period is little more than an episode."""
_MOST_TESTED = 50
"""Only the most visited states are tested, since each further one makes the test stricter for all."""
_ALARM_AT_START, _ALARM_IN_STATES = 0.04, 0.01
"""The chances of a false alarm, which add up to the usual 5%. The states share theirs equally."""


def edges_of(episodes_by_day: Counter[float]) -> Floats | None:
    """The first day of each period after the first, or None if there are too few periods."""
    if episodes_by_day.total() < _LEAST_EPISODES:
        return None
    days, counts = np.array(sorted(episodes_by_day.items())).T
    middles = (counts.cumsum() - counts / 2) / counts.sum()
    edges = days[1:][np.diff((middles * MOST_PERIODS).astype(int)) > 0]
    return edges if len(edges) + 1 >= _LEAST_PERIODS else None


def periods_of(days: Floats, edges: Floats) -> Codes:
    """The period in which each day lies."""
    found = np.zeros(len(days), np.uint32)
    _count_edges(days, edges, found)
    return frozen(found, np.uint32)


def differ(ratios: Floats, freedom: Floats, visits: Floats) -> bool:
    """Whether the variance between periods is beyond chance, given its `ratios` to that between episodes.

    The arrays have an item for each state, and a last one for the start.
    """
    from scipy.special import chdtrc

    is_testable = (visits >= _LEAST_EPISODES) & np.isfinite(ratios) & (freedom >= 1)
    states = np.flatnonzero(is_testable[:-1])
    states = states[np.argsort(-visits[states], kind="stable")[:_MOST_TESTED]]
    tested = np.append(states, -1)
    alarms = np.append(np.full(len(states), _ALARM_IN_STATES / max(len(states), 1)), _ALARM_AT_START)
    return bool((is_testable[tested] & (chdtrc(freedom[tested], freedom[tested] * ratios[tested]) < alarms)).any())


@kernel
def _count_edges(days: Floats, edges: Floats, found: Codes) -> None:
    # Days in no order would mispredict every branch of a binary search.
    for i in range(len(days)):
        passed = 0
        for edge in edges:
            passed += days[i] >= edge
        found[i] = passed
