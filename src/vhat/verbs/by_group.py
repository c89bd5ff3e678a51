"""`evaluate` for each group of a log's episodes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from vhat.data.episodes import Episodes
from vhat.errors import InputError
from vhat.results.estimate import Estimate, Interval
from vhat.results.estimates import Estimates, split


def by_group(log: Episodes, by: str | Sequence[str], estimate_from: Callable[[Episodes], Estimate]) -> Estimates:
    """A group that cannot be estimated, such as one with only open episodes, gets NaN and a note that says why."""
    groups, parts = split(log, by)
    found: list[Estimate | InputError] = []
    for part in parts:
        try:
            found.append(estimate_from(part))
        except InputError as error:
            found.append(error)
    some = next((each for each in found if isinstance(each, Estimate)), None)
    if some is None:
        raise InputError(found[0])

    def unknown(error: InputError) -> Estimate:
        none = np.full(some.values.shape, np.nan)
        blank = replace(
            some, values=none, low=none, high=none, visits=np.zeros_like(some.visits), start=Interval(np.nan)
        )
        return replace(blank, episode_count=0, step_count=0, markov=None, verdict=None, notes=(str(error),))

    return Estimates(groups, [unknown(each) if isinstance(each, InputError) else each for each in found], log.notes)
