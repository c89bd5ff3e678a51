"""Are the states Markov? If so, MC and batch TD estimate the same values, and differ only by chance."""

import math

import numpy as np

from vhat.inference.batch.averages import Averages
from vhat.results.diagnostics import MarkovTest
from vhat.runtime.kernels import Floats
from vhat.runtime.threads import one_blas_thread

LEAST_EPISODES = 10
"""A state is tested if at least this many episodes, or clusters of them, saw it."""
_MOST_STATES = 1000
"""Only the most visited are tested: over more, the slightest error in a variance would add up to a verdict."""
_DOUBT_IN_TEST, _DOUBT_IN_WEIGHT = 1.25, 0.25
"""Extra episodes, as `compare` explains. A false verdict costs more than a slightly wrong weight."""


def compare(mc: Averages, td: Averages) -> tuple[MarkovTest | None, Floats | float]:
    """The test, and how far each cell's value should move from TD's toward MC's."""
    if mc.influence is None or td.influence is None or mc.moments is None or mc.units < LEAST_EPISODES:
        return None, 0.0
    answer, seen = mc.layout.answer, (mc.moments.shared or mc.moments).units
    gap, noise = mc.values - td.values, mc.influence - td.influence
    groups = noise.shape[1]
    variance = np.einsum("cg,cg->c", noise, noise) * groups / (groups - 1)
    # Below this, a difference is rounding or the solver's tolerance.
    negligible = 1e-4 * mc.spread.own + mc.counts.rounding(mc.values) ** 2 + 1e-300
    testable = (seen >= LEAST_EPISODES) & (np.maximum(variance, gap**2) > negligible)
    cells = answer.start + np.flatnonzero(testable[answer])
    if not len(cells):
        return None, 0.0
    cells = cells[np.argsort(-seen[cells], kind="stable")[:_MOST_STATES]]

    # Returns that have missed a rare event lie to one side of TD's value and also look calm. So the variance
    # allows for a few more episodes at the extreme on TD's side.
    pull = np.where(gap > 0, *mc.spread.light_pulls)

    def squared_z(extra_episodes: float) -> Floats:
        return testable * gap**2 / np.maximum(variance + extra_episodes * pull**2, negligible)

    chance = _SumOfSquares(noise[cells] / np.sqrt(np.maximum(variance, negligible)[cells, None]))
    doubted = squared_z(_DOUBT_IN_TEST)
    squares = doubted[cells]
    p_value = chance.tail(float((squares / (1 + squares / groups)).sum()))
    worst = cells[np.argsort(-squares, kind="stable")[:5]]

    # James–Stein shrinkage: the share of the squared differences that is beyond what chance often gives.
    by_chance, by_chance_alone = chance.mean + chance.deviation, 8 + 2 * math.log(len(cells))
    weight = float(1 - by_chance / max(squared_z(_DOUBT_IN_WEIGHT)[cells].sum(), by_chance))
    weights = np.maximum(weight, 1 - by_chance_alone / np.maximum(doubted, by_chance_alone))
    return MarkovTest(p_value, weight, tuple(map(mc.label, worst)), len(cells)), weights


class _SumOfSquares:
    """How a sum of squared z-scores varies by chance, given each score's part from each group.

    The scores are correlated, so the sum is no χ². With random signs on the groups it is a quadratic form in
    those signs, and a χ² that shares its first three cumulants gives the tail (Pearson's approximation).
    """

    def __init__(self, parts: Floats) -> None:
        with one_blas_thread():
            form = parts.T @ parts
            np.fill_diagonal(form, 0)
            squared = form @ form
        self.mean = len(parts)
        variance = max(2 * float((form**2).sum()), 2 * self.mean)
        third = max(8 * float((squared * form).sum()), 2 * variance**2 / self.mean)
        self.deviation, self._freedom = math.sqrt(variance), 8 * variance**3 / third**2

    def tail(self, total: float) -> float:
        """The chance of at least this sum."""
        from scipy.special import chdtrc

        z = (total - self.mean) / self.deviation
        return float(chdtrc(self._freedom, max(self._freedom + z * math.sqrt(2 * self._freedom), 0)))
