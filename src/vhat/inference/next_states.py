"""Where a cut episode went, if the log does not show it and its last state was seen nowhere else.

It is taken to have gone where the nearest like step did: nearest-neighbour imputation (Chen and Shao 2000).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.measurements import are_continuous_actions, rarely_repeats
from vhat.data.shards import held
from vhat.errors import InputError
from vhat.inference.task import Task, changed_tasks
from vhat.runtime.kernels import Flags, Floats, Integers

_MOST_DONORS, _LEAST_DONORS = 20_000, 200
_MOST_WORK = 1e9
"""With many parts to a state, a search compares each part of each cut with each donor's."""


def with_next_states(tasks: Sequence[Task]) -> Sequence[Task]:
    """Tasks that share their episodes, with a next state for those that `Onward.settle` left where they were."""
    log = held(tasks[0].experience)
    if log is None or tasks[0].chosen_actions is not None or (filled := _filled(log)) is log:
        return tasks
    return changed_tasks(tasks, lambda _: filled)


def _filled(log: Episodes) -> Episodes:
    if log.ended.all() or not rarely_repeats(log.states, log.steps):
        return log
    lasts = log.offsets[1:] - 1
    is_lost = ~log.ended & (log.stops == log.state_codes[lasts])
    if log.waiting is not None:
        is_lost &= ~log.waiting
    if not is_lost.any() or (points := _points(log)) is None:
        return log
    following = log.going_on()
    is_known = (following >= 0) & (following < len(log.states))
    is_known[lasts[is_lost]] = False
    actions = np.zeros(log.steps, np.uint32) if log.action_codes is None else log.action_codes
    if log.actions and are_continuous_actions(log.actions, log.steps):
        actions = np.zeros_like(actions)
    final = log.final.copy()
    for action in np.unique(actions[lasts[is_lost]]):
        lost, may_give = is_lost & (actions[lasts] == action), is_known & (actions == action)
        if may_give.any():
            final[lost] = following[_nearest(log, points, lasts[lost], may_give)]
    return replace(log, final=final)


def _points(log: Episodes) -> Floats | None:
    """The states, with each part in units of its spread. None if they are not numbers."""
    try:
        points = log.states.numbers
    except InputError:
        return None
    spread = points.std(axis=0)
    return points / np.where(spread > 0, spread, 1)


def _nearest(log: Episodes, points: Floats, steps: Integers, may_give: Flags) -> Integers:
    """For each of some steps, the one among those that `may_give` whose state is nearest."""
    from scipy.spatial import KDTree

    own = points[log.state_codes[steps]]
    most = int(np.clip(_MOST_WORK / own.size, _LEAST_DONORS, _MOST_DONORS))
    donors = np.random.default_rng(0).permutation(np.flatnonzero(may_give))[:most]
    distances, found = KDTree(points[log.state_codes[donors]]).query(own)
    # Where states change slowly, the step before is the nearest, though it may not have been drawn.
    before = np.maximum(steps - 1, 0)
    is_nearer = may_give[before] & (np.linalg.norm(points[log.state_codes[before]] - own, axis=1) < distances)
    return np.where(is_nearer, before, donors[found])
