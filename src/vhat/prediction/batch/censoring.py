"""Cut episodes whose history matters.

Completing a return from the state where its episode stopped assumes that the state says all. Where it does
not, the episodes that are still open are not typical ones, and no data show what they have yet to earn.
"""

import math
from collections.abc import Callable

import numpy as np

from vhat.core.episodes import Episodes
from vhat.core.estimate import Interval, MarkovTest
from vhat.core.experience import Experience
from vhat.core.kernels import Floats
from vhat.core.targets import lambda_returns
from vhat.prediction.batch.equations import Commit, committing, read_through
from vhat.prediction.batch.result import Fit
from vhat.prediction.batch.sums import Sums
from vhat.prediction.batch.visits import Rule
from vhat.prediction.census import Census

_BEYOND_DOUBT = 1e-5
"""The widening does not shrink with more data, so a false alarm costs much."""


def note(census: Census) -> str:
    return (
        "Since the past matters, cut episodes need not go on like others in their state. The intervals allow the "
        f"rest of each to be {_share(census):.0%} off its estimate, and to add as much again as it has earned so far."
    )


def _share(census: Census) -> float:
    """Where most episodes are cut, the completions rest mostly on each other."""
    return max(0.5, census.cut / census.episodes)


def is_in_doubt(experience: Experience, test: MarkovTest | None) -> bool:
    """Whether the data show that completing cut episodes from their states is not safe."""
    if isinstance(experience, Episodes) and experience.timed and _waits_have_memory(experience):
        return True
    return test is not None and test.p_value < _BEYOND_DOUBT


def allowances(experience: Experience, mc: Fit) -> tuple[Floats, Floats]:
    """How much lower and higher each cell's value may be, on the terms of `note`.

    As much again is what remains of a duration with a Pareto tail of index 2, the heaviest at the edge of
    having a variance.
    """
    layout, question, rule = mc.layout, mc.census.question, Rule(lam=1.0)
    below, above, zeros = Sums(layout.size), Sums(layout.size), np.zeros(layout.size)

    share = _share(mc.census)

    def reader(sums: Sums, side: int) -> Callable[[Episodes], Commit]:
        def read(chunk: Episodes) -> Commit:
            earned = lambda_returns(chunk, zeros, question.gamma, 1.0)[chunk.offsets[:-1]]
            slack = np.where(chunk.ended, 0, share * np.abs(mc.values[chunk.final]) + np.maximum(side * earned, 0))
            to_cut = chunk.offsets[1:][chunk.numbers] - np.arange(chunk.steps)
            targets = slack[chunk.numbers] * question.gamma**to_cut * (to_cut < (question.horizon or math.inf))
            return committing(layout.visits(chunk, targets, rule), [sums])

        return read

    read_through(experience, layout, [reader(below, -1), reader(above, 1)])
    return below.means(), above.means()


def mean_duration(log: Episodes, completed: Interval, level: float) -> Interval:
    """Improve the start of a timed log with the Kaplan–Meier curve, which assumes nothing about states.

    The curve reaches as far as the longest episode. Its area is a floor, and only the share that outlasts it
    is completed.
    """
    from scipy.special import ndtri

    durations = np.add.reduceat(log.rewards, log.offsets[:-1])
    order = np.lexsort((~log.ended, durations))
    at_risk, ended = np.arange(len(log), 0, -1), log.ended[order]
    survival = np.cumprod(1 - ended / at_risk)
    areas = np.diff(durations[order], prepend=0) * np.append(1, survival[:-1])
    ahead = areas.sum() - areas.cumsum()
    greenwood = (ended * ahead**2 / (at_risk * np.maximum(at_risk - 1, 1))).sum()
    remaining = (completed.value - durations.mean()) / np.mean(~log.ended)
    value = float(areas.sum() + survival[-1] * max(remaining, 0))
    floor = float(areas.sum() - ndtri((1 + level) / 2) * math.sqrt(greenwood))
    if log.ended.mean() < 0.5:  # The curve then rests on the earliest episodes, which need not be like the rest.
        floor = completed.low
    return Interval(value, min(max(completed.low, floor), value), max(completed.high, value))


def _waits_have_memory(log: Episodes) -> bool:
    """A score test that the time already spent in a state says nothing about the time that is left."""
    from scipy.special import ndtr

    over = np.ones(log.steps)
    over[log.offsets[1:][~log.ended] - 1] = log.final[~log.ended] != log.state_codes[log.offsets[1:][~log.ended] - 1]
    exits, exposure = (np.bincount(log.state_codes, weights) for weights in (over, log.rewards))
    hazard = log.rewards * (exits / np.maximum(exposure, 1e-300))[log.state_codes]
    # For exponential waits, the score's variance is a sum that the data give without higher moments' noise.
    score, variance = (over * hazard - hazard**2 / 2).sum(), (hazard**3).sum() / 3
    variance -= (np.bincount(log.state_codes, hazard**2 / 2) ** 2 / np.maximum(exits, 1)).sum()
    return bool(exits.sum() >= 30 and 2 * ndtr(-abs(score) / math.sqrt(max(variance, 1e-300))) < _BEYOND_DOUBT)
