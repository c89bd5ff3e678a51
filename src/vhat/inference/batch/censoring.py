"""Cut episodes whose history matters.

Completing a return from the state where its episode stopped assumes that the state says all. Where it does
not, the episodes that are still open are not typical ones, and no data show what they have yet to earn.
"""

import math
from functools import partial

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.inference.batch.averages import Averages
from vhat.inference.batch.waits import Waits
from vhat.inference.fit import Fit
from vhat.inference.passes import Residuals, summarised
from vhat.inference.visits import Layout, Rule, Visits
from vhat.results.estimate import MarkovTest
from vhat.runtime.kernels import Floats
from vhat.targets.returns import lambda_returns

_BEYOND_DOUBT = 1e-5
"""The widening does not shrink with more data, so a false alarm costs much."""


def allowing_for_cuts(experience: Experience, mc: Averages, values: Floats, test: MarkovTest | None) -> Fit:
    """The fit, with wider intervals if the data show that completing episodes from their states is not safe."""
    counts, question, cells = mc.counts, mc.counts.question, mc.layout.asked
    waits = summarised(experience, mc.layout, partial(Waits, mc.layout.states))[0][0] if experience.time_unit else None
    if min(test.p_value if test else 1, waits.memoryless_p_value() if waits else 1) >= _BEYOND_DOUBT:
        return mc.fit().moved_to(values[cells])

    share = max(0.5, counts.cut / counts.episodes)  # Where most are cut, the completions rest mostly on each other.
    sides = [partial(_slack, share * np.abs(mc.values), mc.layout, question, side) for side in (-1, 1)]
    (below, above), _ = summarised(experience, mc.layout, *(partial(Residuals, side, mc.values) for side in sides))
    fit = mc.fit().wider(below.moments.means()[cells], above.moments.means()[cells]).moved_to(values[cells])
    fit = fit.noting(
        "Since the past matters, cut episodes need not go on like others in their state. The intervals allow the "
        f"rest of each to be {share:.0%} off its estimate, and to add as much again as it has earned so far."
    )
    if waits and question.needs_an_end and counts.starts:
        start = waits.mean_duration(fit.start, question.level)
        fit.values[-1], fit.low[-1], fit.high[-1] = start.value, start.low, start.high
    return fit


def _slack(doubts: Floats, layout: Layout, question: Question, side: int, chunk: Episodes) -> list[Visits]:
    """How far each return may be off on one side: by the doubt where it was cut, and by as much again as it earned.

    That is what remains of a duration with a Pareto tail of index 2, the heaviest at the edge of having a variance.
    """
    earned = lambda_returns(layout.steps(chunk, question), np.zeros(layout.size), 1.0)[chunk.offsets[:-1]]
    slack = np.where(chunk.ended, 0, doubts[chunk.stops] + np.maximum(side * earned, 0))
    to_cut = chunk.offsets[1:][chunk.numbers] - np.arange(chunk.steps)
    targets = slack[chunk.numbers] * question.gamma**to_cut * (to_cut < (question.horizon or math.inf))
    return layout.visits(chunk, targets, Rule(lam=1.0))
