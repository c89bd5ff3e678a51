"""Batch values with a limited number of steps left.

Batch TD sweeps the fitted chain once for each step. MC averages windows of rewards, and completes a window
that a cut interrupts with the chain's value for the steps that remain.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from vhat.core.episodes import Episodes
from vhat.core.errors import InputError
from vhat.core.experience import Experience
from vhat.core.kernels import Floats, Integers
from vhat.core.sparse_sum import Entries, SparseSum
from vhat.core.targets import lambda_returns, window_sums
from vhat.prediction.batch.equations import Commit, Equations, committing, read_through
from vhat.prediction.batch.intervals import Coupling
from vhat.prediction.batch.links import of_copies
from vhat.prediction.batch.result import Fit, groups_for
from vhat.prediction.batch.sums import GroupResiduals, Moments, Sums
from vhat.prediction.batch.visits import EQUAL, Layout, Rule, Visits
from vhat.prediction.census import Census

_MOST_VALUES = 100_000_000
_ONE_STEP = Rule(lam=0.0)


def fit_horizon(experience: Experience, census: Census, equations: Sequence[Equations], units: int) -> list[Fit]:
    """Fit each of the equations' rules for the horizon of the question."""
    layout, rules = equations[0].layout, [each.rule for each in equations]
    if any(0 < rule.lam < 1 for rule in rules):
        raise InputError("With a horizon, BatchTD takes lam = 0 or lam = 1. Use one of those.")
    groups = min(groups_for(units, layout.size), 61)
    chain = _Chain(experience, census, layout, groups) if census.cut or _ONE_STEP in rules else None
    return [
        chain.fit(units)
        if chain and rule == _ONE_STEP
        else _Windows(experience, census, layout, rule, chain).fit(units, groups)
        for rule in rules
    ]


class _Chain:
    """The counts of one-step transitions, for each group of units apart."""

    def __init__(self, experience: Experience, census: Census, layout: Layout, groups: int) -> None:
        from scipy import sparse

        self.experience, self.census, self.layout, self.groups = experience, census, layout, groups
        self.gamma, self.horizon = census.question.gamma, census.question.horizon or 0
        size = layout.size
        self._sums, self._links = Sums(size * groups), SparseSum(size * groups, size)
        read_through(experience, layout, [self._read])
        weights, totals = self._sums.weight.reshape(size, groups), self._sums.total.reshape(size, groups)
        self.weight = weights.sum(axis=1)
        divisor = np.maximum(self.weight, 1e-300)
        self._shares, self._rewards = weights / divisor[:, None], totals / divisor[:, None]
        self._by_group = self._links.matrix(divisor.repeat(groups))
        self._matrix = sparse.kron(sparse.eye_array(size), np.ones((1, groups)), format="csr") @ self._by_group

    def _read(self, chunk: Episodes) -> Commit:
        layout = self.layout
        found = layout.visits(chunk, chunk.rewards.copy(), _ONE_STEP)
        leads = [(visits, chunk.going_on(), self.gamma) for visits in found]
        leads += [(c.at(np.zeros(layout.states)), c.sources, 1.0) for c in layout.copies(chunk, _ONE_STEP)]

        def commit(first_unit: int) -> None:
            for visits, sources, discount in leads:
                group = (first_unit + visits.units.astype(np.int64)) % self.groups
                rows = (visits.base + visits.cells.astype(np.int64)) * self.groups + group
                self._sums.add(visits._replace(base=0, cells=rows.astype(np.uint32)), first_unit)
                self._links.add(Entries.at(rows[sources >= 0], sources[sources >= 0], discount))

        return commit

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
        layout, moments = self.layout, Moments(self.layout.size)
        (before, _, _), (values, direct, influence) = islice(self.sweeps(), self.horizon - 1, self.horizon + 1)

        def read(chunk: Episodes) -> Commit:
            found = layout.visits(chunk, lambda_returns(chunk, before, self.gamma, 0.0), _ONE_STEP)
            return committing(found + [each.at(values) for each in layout.copies(chunk, _ONE_STEP)], [moments])

        read_through(self.experience, layout, [read])
        return Fit(layout, self.census, units, values, self.weight, moments, influence, Coupling.of(direct, influence))


class _Windows:
    """Monte Carlo averages of the next `horizon` rewards."""

    def __init__(
        self, experience: Experience, census: Census, layout: Layout, rule: Rule, chain: _Chain | None
    ) -> None:
        self.experience, self.census, self.layout, self.rule = experience, census, layout, rule
        self.gamma, self.horizon = census.question.gamma, census.question.horizon or 0
        self.chain = chain if census.cut else None
        self.completions = np.zeros(1)
        """The chain's value of a cell with h steps left, at ``h * layout.start + cell``."""
        if self.chain:
            if self.horizon * layout.start > _MOST_VALUES:
                raise InputError(
                    f"Completing cut episodes needs a value for each state and each number of steps left, which "
                    f"exceeds the limit of {_MOST_VALUES:,}. Use a shorter horizon, or BatchTD."
                )
            sweeps = islice(self.chain.sweeps(), self.horizon)
            self.completions = np.concatenate([values[: layout.start].copy() for values, _, _ in sweeps])

    def _completing(self, chunk: Episodes) -> tuple[Integers, Floats]:
        """For each step, its place in `completions` and the discount on that; both 0 where none is needed."""
        taken = chunk.offsets[1:].repeat(chunk.lengths) - np.arange(chunk.steps)
        needed = (~chunk.ended).repeat(chunk.lengths) & (taken < self.horizon)
        places = (self.horizon - taken) * self.layout.start + chunk.final.repeat(chunk.lengths)
        return places * needed, self.gamma ** np.arange(self.horizon + 1.0)[taken * needed] * needed

    def _visits(self, chunk: Episodes) -> list[Visits]:
        targets = window_sums(chunk, self.horizon, self.gamma)
        if not chunk.ended.all():
            places, discounts = self._completing(chunk)
            targets += discounts * self.completions[places]
        return self.layout.visits(chunk, targets, self.rule)

    def _entries(self, chunk: Episodes, found: list[Visits]) -> Iterator[Entries]:
        """Links from each completion to the cells that use it."""
        places, discounts = self._completing(chunk)
        for visits in found:
            steps = chunk.offsets[:-1] if visits.base == self.layout.start else slice(None)
            weights = discounts[steps] * (1 if visits.weights is EQUAL else visits.weights)
            used = weights > 0
            yield Entries.at(places[steps][used], visits.cells[used] + np.uint32(visits.base), weights[used])

    def fit(self, units: int, groups: int) -> Fit:
        layout = self.layout
        sums, copied = Sums(layout.size), SparseSum(layout.size, layout.size)
        uses = SparseSum(len(self.completions), layout.size)

        def read(chunk: Episodes) -> Commit:
            found, copies = self._visits(chunk), layout.copies(chunk, self.rule)
            entries = list(self._entries(chunk, found)) if self.chain else []
            first = committing(found, [sums], entries, uses)
            second = committing([c.at(np.zeros(layout.states)) for c in copies], [sums], map(of_copies, copies), copied)
            return lambda unit: first(unit) or second(unit)

        read_through(self.experience, layout, [read])
        copying = copied.matrix(sums.weight)
        values = sums.means() + copying @ sums.means()
        moments, residuals = Moments(layout.size), GroupResiduals(values, groups)

        def reread(chunk: Episodes) -> Commit:
            copies = [each.at(values) for each in layout.copies(chunk, self.rule)]
            return committing(self._visits(chunk) + copies, [moments, residuals])

        read_through(self.experience, layout, [reread])
        divisor = np.maximum(sums.weight, 1e-300)[:, None]
        influence = direct = residuals.sums.T / divisor
        if self.chain:
            used = uses.matrix()
            for left, (_, _, of_chain) in enumerate(islice(self.chain.sweeps(), self.horizon)):
                users = used[left * layout.start : (left + 1) * layout.start].T
                influence = influence + users @ of_chain[: layout.start] / divisor
            influence += copying @ influence
        return Fit(layout, self.census, units, values, sums.weight, moments, influence, Coupling.of(direct, influence))
