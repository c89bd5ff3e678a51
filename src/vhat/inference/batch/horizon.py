"""Batch values with a limited number of steps left.

Batch TD sweeps the fitted chain once for each step. MC averages windows of rewards, and completes a window
that a cut interrupts with the chain's value for the steps that remain.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.errors import InputError
from vhat.inference.batch.averages import Fit, groups_for
from vhat.inference.batch.equations import Equations
from vhat.inference.batch.links import of_copies
from vhat.inference.batch.visits import EQUAL, Layout, Rule, Visits
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.intervals import Coupling
from vhat.inference.passes import Addition, Residuals, summarised
from vhat.inference.sums import Sums
from vhat.numerics.sparse_sum import Entries, SparseSum
from vhat.runtime.kernels import Floats, Integers
from vhat.targets.returns import lambda_returns, window_sums

_MOST_VALUES = 100_000_000
_ONE_STEP = Rule(lam=0.0)


def fit_horizon(experience: Experience, census: EpisodeCounts, equations: Sequence[Equations], units: int) -> list[Fit]:
    """Fit each of the equations' rules for the horizon of the question."""
    layout, rules = equations[0].layout, [each.rule for each in equations]
    if any(0 < rule.lam < 1 for rule in rules):
        raise InputError("With a horizon, BatchTD takes lam = 0 or lam = 1. Use one of those.")
    groups = min(groups_for(units, layout.size), 61)
    chain = _Chain(experience, census, layout, groups) if census.cut or _ONE_STEP in rules else None
    return [
        chain.fit(units)
        if chain and rule == _ONE_STEP
        else _fit_windows(experience, census, layout, rule, chain if census.cut else None, units, groups)
        for rule in rules
    ]


class _Transitions:
    """The counts of one-step transitions, in a row for each cell and group of units."""

    def __init__(self, layout: Layout, gamma: float, groups: int) -> None:
        self.layout, self.gamma, self.groups = layout, gamma, groups
        self.sums, self.links = Sums(layout.size * groups), SparseSum(layout.size * groups, layout.size)

    def read(self, chunk: Episodes) -> Addition:
        layout = self.layout
        found = layout.visits(chunk, chunk.rewards.copy(), _ONE_STEP)
        leads = [(visits, chunk.going_on(), self.gamma) for visits in found]
        leads += [(c.at(np.zeros(layout.states)), c.sources, 1.0) for c in layout.copies(chunk, _ONE_STEP)]

        def add(first_unit: int) -> None:
            for visits, sources, discount in leads:
                group = (first_unit + visits.units.astype(np.int64)) % self.groups
                rows = (visits.base + visits.cells.astype(np.int64)) * self.groups + group
                self.sums.add(visits._replace(base=0, cells=rows.astype(np.uint32)), first_unit)
                self.links.add(Entries.at(rows[sources >= 0], sources[sources >= 0], discount))

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        rows = np.roll(np.arange(self.layout.size * self.groups).reshape(-1, self.groups), first_unit, axis=1).ravel()
        self.sums.merge(later.sums, rows)
        self.links.merge(later.links, rows)


class _Chain:
    """The chain that the counts fit, and each group's share in it."""

    def __init__(self, experience: Experience, census: EpisodeCounts, layout: Layout, groups: int) -> None:
        from scipy import sparse

        self.experience, self.census, self.layout, self.groups = experience, census, layout, groups
        self.gamma, self.horizon = census.question.gamma, census.question.horizon or 0
        size = layout.size
        (counts,), _ = summarised(experience, layout, partial(_Transitions, layout, self.gamma, groups))
        weights, totals = counts.sums.weight.reshape(size, groups), counts.sums.total.reshape(size, groups)
        self.weight = weights.sum(axis=1)
        divisor = np.maximum(self.weight, 1e-300)
        self._shares, self._rewards = weights / divisor[:, None], totals / divisor[:, None]
        self._by_group = counts.links.matrix(divisor.repeat(groups))
        self._matrix = sparse.kron(sparse.eye_array(size), np.ones((1, groups)), format="csr") @ self._by_group

    def sweeps(self) -> Iterator[tuple[Floats, Floats, Floats]]:
        """The values with 0, 1, 2, … steps left, each with its direct and its whole influence."""
        layout = self.layout
        values = np.zeros(layout.size)
        direct = influence = np.zeros((layout.size, self.groups))
        copied = slice(layout.states, layout.start + 1)  # These cells take no step of their own.
        copied_by_group = self._by_group[copied.start * self.groups : copied.stop * self.groups]
        copied_matrix = self._matrix[copied]
        while True:
            yield values, direct, influence
            parts = self._rewards + (self._by_group @ values).reshape(-1, self.groups)
            parts[copied] = (copied_by_group @ parts.sum(axis=1)).reshape(-1, self.groups)
            values = parts.sum(axis=1)
            direct = parts - self._shares * values[:, None]
            influence = direct + self._matrix @ influence
            influence[copied] = direct[copied] + copied_matrix @ influence

    def fit(self, units: int) -> Fit:
        layout = self.layout
        (before, _, _), (values, direct, influence) = islice(self.sweeps(), self.horizon - 1, self.horizon + 1)
        find = partial(_one_step_visits, before, values, layout, self.gamma)
        (found,), _ = summarised(self.experience, layout, partial(Residuals, find, values))
        coupling = Coupling.of(direct, influence)
        return Fit(layout, self.census, units, values, self.weight, found.moments, influence, coupling)


def _one_step_visits(before: Floats, values: Floats, layout: Layout, gamma: float, chunk: Episodes) -> list[Visits]:
    found = layout.visits(chunk, lambda_returns(chunk, before, gamma, 0.0), _ONE_STEP)
    return found + [each.at(values) for each in layout.copies(chunk, _ONE_STEP)]


@dataclass(frozen=True, eq=False)
class _Windows:
    """The next `horizon` rewards. `completions[h * layout.start + cell]` is a cell's value with h steps left."""

    layout: Layout
    rule: Rule
    gamma: float
    horizon: int
    completions: Floats

    def _completing(self, chunk: Episodes) -> tuple[Integers, Floats]:
        """For each step, its place in `completions` and the discount on that; both 0 where none is needed."""
        taken = chunk.offsets[1:].repeat(chunk.lengths) - np.arange(chunk.steps)
        needed = (~chunk.ended).repeat(chunk.lengths) & (taken < self.horizon)
        places = (self.horizon - taken) * self.layout.start + chunk.stops.repeat(chunk.lengths)
        return places * needed, self.gamma ** np.arange(self.horizon + 1.0)[taken * needed] * needed

    def visits(self, chunk: Episodes) -> list[Visits]:
        targets = window_sums(chunk, self.horizon, self.gamma)
        if not chunk.ended.all():
            places, discounts = self._completing(chunk)
            targets += discounts * self.completions[places]
        return self.layout.visits(chunk, targets, self.rule)

    def visits_under(self, values: Floats, chunk: Episodes) -> list[Visits]:
        return self.visits(chunk) + [each.at(values) for each in self.layout.copies(chunk, self.rule)]

    def uses(self, chunk: Episodes, found: list[Visits]) -> Iterator[Entries]:
        """Links from each completion to the cells that use it."""
        places, discounts = self._completing(chunk)
        for visits in found:
            steps = chunk.start_steps if visits.base == self.layout.start else slice(None)
            weights = discounts[steps] * (1 if visits.weights is EQUAL else visits.weights)
            used = weights > 0
            yield Entries.at(places[steps][used], visits.cells[used] + np.uint32(visits.base), weights[used])


class _WindowSums:
    """Each cell's `sums` of windows, the other cells that it has `copied`, and its `uses` of completions."""

    def __init__(self, windows: _Windows) -> None:
        self.windows, size = windows, windows.layout.size
        self.sums, self.copied, self.uses = Sums(size), SparseSum(size, size), SparseSum(len(windows.completions), size)

    def read(self, chunk: Episodes) -> Addition:
        windows = self.windows
        found, copies = windows.visits(chunk), windows.layout.copies(chunk, windows.rule)
        uses = [] if chunk.ended.all() else list(windows.uses(chunk, found))

        def add(first_unit: int) -> None:
            for visits in found + [each.at(np.zeros(windows.layout.states)) for each in copies]:
                self.sums.add(visits, first_unit)
            for each in copies:
                self.copied.add(of_copies(each))
            for entries in uses:
                self.uses.add(entries)

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        self.sums.merge(later.sums)
        self.copied.merge(later.copied)
        self.uses.merge(later.uses)


def _fit_windows(
    experience: Experience,
    census: EpisodeCounts,
    layout: Layout,
    rule: Rule,
    chain: _Chain | None,
    units: int,
    groups: int,
) -> Fit:
    """Monte Carlo averages of windows, which the chain completes if any episode was cut."""
    horizon, completions = census.question.horizon or 0, np.zeros(1)
    if chain:
        if horizon * layout.start > _MOST_VALUES:
            raise InputError(
                f"Completing cut episodes needs a value for each state and each number of steps left, which "
                f"exceeds the limit of {_MOST_VALUES:,}. Use a shorter horizon, or BatchTD."
            )
        completions = np.concatenate([each[: layout.start].copy() for each, _, _ in islice(chain.sweeps(), horizon)])
    windows = _Windows(layout, rule, census.question.gamma, horizon, completions)
    (first,), _ = summarised(experience, layout, partial(_WindowSums, windows))
    weight, copying = first.sums.weight, first.copied.matrix(first.sums.weight)
    values = first.sums.means() + copying @ first.sums.means()

    find = partial(windows.visits_under, values)
    (second,), _ = summarised(experience, layout, partial(Residuals, find, values, groups))
    influence = direct = second.by_group.per_visit(weight)
    if chain:
        used = first.uses.matrix()
        for left, (_, _, of_chain) in enumerate(islice(chain.sweeps(), horizon)):
            users = used[left * layout.start : (left + 1) * layout.start].T
            influence = influence + users @ of_chain[: layout.start] / np.maximum(weight, 1e-300)[:, None]
        influence += copying @ influence
    return Fit(layout, census, units, values, weight, second.moments, influence, Coupling.of(direct, influence))
