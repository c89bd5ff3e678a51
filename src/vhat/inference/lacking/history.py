"""What an episode's own past could add to its state."""

import numpy as np

from vhat.data.episodes import Episodes
from vhat.runtime.kernels import Floats
from vhat.targets.timeline import Clock, beginnings


def ages_and_lengths(log: Episodes) -> tuple[Floats, Floats]:
    """When each step began and how long each episode lasted: on the log's clock, or else in steps."""
    return beginnings(log, Clock(log.time_unit is not None, np.inf, 0.0))


def histories(log: Episodes) -> dict[str, Floats]:
    """Each step's previous state, age and wait, with NaN for what the log does not show."""
    firsts, ages = log.offsets[:-1], ages_and_lengths(log)[0]
    previous = np.roll(log.state_codes, 1).astype(float)
    previous[firsts] = np.nan
    entries = np.maximum.accumulate(np.arange(log.steps) * (previous != log.state_codes))
    waits = ages - ages[entries]
    if log.began is not None:
        previous[log.start_steps] = -1
        is_late = ~log.began[log.numbers]
        waits[is_late & (entries == firsts[log.numbers])] = np.nan
        ages = np.where(is_late, np.nan, ages)
    return {"previous state": previous, "age": ages, "wait": waits}
