"""The start's interval if the states are Markov, beside one that does not assume so."""

import numpy as np

from vhat.inference.batch.averages import Averages
from vhat.inference.fit import Fit
from vhat.inference.intervals import Noise
from vhat.results.intervals import Interval


def if_markov(markov: Averages, mc: Averages) -> Interval | None:
    """From each group's influence on the Markov values. Monte Carlo's returns show how far off one episode can be."""
    if markov.influence is None or not mc.counts.starts:
        return None
    start, counts = [mc.layout.start], mc.counts
    squares, returns = markov.influence[start] ** 2, mc.spread.returns[start]
    errors = np.array([side[start[0]] for side in mc.spread.deviations]) * mc.spread.varies[start[0]]
    noise = Noise.of_groups(squares.sum(axis=1), squares.max(axis=1), squares.shape[1], returns, errors, counts)
    return Fit.with_noise(counts, markov.values[start], returns, noise).within_the_possible().start
