"""The first visits that importance weights apply to, and the sums that a pass keeps of them."""

from typing import NamedTuple, Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.inference.off_policy.policies import Policies
from vhat.inference.sums import Moments
from vhat.inference.visits import Layout, Visits, first_visits
from vhat.runtime.kernels import Codes, Floats, Integers, frozen, kernel

_LEAST_SAMPLE = 5
"""With uneven weights that are worth fewer episodes than this, the spread of their returns means nothing."""
_BEYOND_CHANCE = 2.5
"""In standard errors."""


class FirstVisits(NamedTuple):
    """The first visits of a chunk to the cells of the question, or its episodes' visits to the start.

    For an action value, the first action is given, so its ratio does not count: `from_own` is then False.
    """

    steps: Integers
    cells: Codes
    from_own: bool
    is_start: bool


class VisitFinder(NamedTuple):
    """Finds the visits that a question needs. It is small enough to be sent to another machine."""

    layout: Layout
    cells: int
    of_states: bool
    is_start_only: bool
    groups: int
    with_tails: bool

    @classmethod
    def of(cls, policies: Policies) -> Self:
        logged, of_states = policies.logged, policies.question.of == "states"
        is_start_only = policies.is_start_only or logged.is_continuous
        return cls(logged.layout, policies.cells, of_states, is_start_only, policies.groups, logged.rewards.are_heavy)

    def __call__(self, chunk: Episodes) -> list[FirstVisits]:
        starts = frozen(chunk.start_steps, np.int64)
        found = [FirstVisits(starts, frozen(np.full(len(starts), self.cells), np.uint32), True, True)]
        if not self.is_start_only:
            cells = chunk.state_codes if self.of_states else chunk.pair_codes()
            steps = frozen(first_visits(cells, chunk.numbers, self.cells), np.int64)
            found.append(FirstVisits(steps, frozen(cells.take(steps), np.uint32), self.of_states, False))
        return found

    def averaged(self, chunk: Episodes, visits: FirstVisits, targets: Floats, weights: Floats) -> Visits:
        """The visits with their targets, and with the units that they lie in."""
        return Visits(0, visits.cells, targets, weights, *self.layout.units_at(chunk, visits.steps), visits.is_start)


class WeightedSums:
    """What a pass keeps of each cell's targets and importance weights. The last cell is the start.

    Attributes:
        moments: of every cell's targets, or None if only the start is wanted.
        of_start: of the start's alone, so that its interval does not depend on what else was asked.
        log_scales: for each cell, the log of the number that its weights were divided by.
    """

    def __init__(self, finder: VisitFinder, log_scales: Floats | float = 0.0) -> None:
        self.moments = None if finder.is_start_only else Moments(finder.cells + 1, finder.with_tails)
        self.of_start, self.log_scales = Moments(1, finder.with_tails), log_scales
        self._weights, self._by_group = np.zeros((finder.cells + 1, 3)), np.zeros((2, finder.groups))

    def add(self, visits: Visits, importance: Floats, first_unit: int) -> None:
        _add_weights(self._weights, visits.cells, importance)
        if self.moments:
            self.moments.add(_at_base(visits) if visits.is_start else visits, first_unit)
        if visits.is_start:
            self.of_start.add(_at_base(visits)._replace(base=0), first_unit)
            groups, weights = self._by_group.shape[1], visits.weights if len(visits.weights) else None
            group = (visits.units + first_unit % groups) % groups
            self._by_group[0] += np.bincount(group, weights, groups)
            self._by_group[1] += np.bincount(group, visits.targets * (1 if weights is None else weights), groups)

    def merge(self, later: Self, first_unit: int) -> None:
        self._weights += later._weights
        self._by_group += np.roll(later._by_group, first_unit, axis=1)
        self.of_start.merge(later.of_start)
        if self.moments and later.moments:
            self.moments.merge(later.moments)

    @property
    def start_influence(self) -> Floats:
        """Each group's part in the start's error."""
        weights, totals = self._by_group
        return (totals - weights * self.of_start.means()[0]) / max(weights.sum(), 1e-300)

    @property
    def visits(self) -> Floats:
        return self._weights[:, 0]

    @property
    def sample_size(self) -> Floats:
        """Kish's effective number of visits to each cell."""
        return self._weights[:, 1] ** 2 / np.maximum(self._weights[:, 2], 1e-300)

    def shortfall(self) -> Floats:
        """The share of the target's episodes that the weights show, beyond chance, to be absent from the log.

        With plenty of data, the weights would average 1.
        """
        size, visits = self.sample_size, np.maximum(self.visits, 1)
        with np.errstate(over="ignore", divide="ignore"):
            mean_weight = np.exp(np.log(self._weights[:, 1] / visits) + self.log_scales)
        relative_error = np.sqrt(np.maximum(1 / np.maximum(size, 1) - 1 / visits, 0))
        found = np.maximum(1 - np.minimum(mean_weight, 1) * (1 + _BEYOND_CHANCE * relative_error), 0)
        return np.where((size < _LEAST_SAMPLE) & (size < self.visits / 2), 1, found)


def _at_base(starts: Visits) -> Visits:
    """The start's visits, renumbered as cell 0 with the start's cell as their base. `Moments` takes them so."""
    base = int(starts.cells[0]) if len(starts.cells) else 0
    return starts._replace(base=base, cells=frozen(np.zeros(len(starts.cells)), np.uint32))


@kernel
def _add_weights(sums: Floats, cells: Codes, weights: Floats) -> None:
    for i in range(len(cells)):
        sums[cells[i], 0] += 1
        sums[cells[i], 1] += weights[i]
        sums[cells[i], 2] += weights[i] ** 2
