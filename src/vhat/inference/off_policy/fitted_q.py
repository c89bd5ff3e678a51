"""Fitted Q evaluation: the values of the model that counting fits, with intervals by episode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.onward import with_onward
from vhat.data.question import Question
from vhat.inference.batch.chain import GroupedChain
from vhat.inference.fit import Fit
from vhat.inference.intervals import Coupling, Noise, Spread
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.passes import Addition, Residuals, groups_for, summarised
from vhat.inference.sums import Moments
from vhat.inference.visits import ONE_STEP, Copies, Layout, Visits
from vhat.numerics.policy_tables import mixing
from vhat.numerics.sweeps import last
from vhat.runtime.kernels import Codes, Floats, kernel
from vhat.runtime.threads import together
from vhat.targets.steps import Steps

_WORTH_THREADS = 1 << 16


def fitted_q(model: FittedModel) -> Fit:
    """The intervals cover chance alone. `allowing_for_gaps` adds what the log never showed."""
    return fitted_qs([model])[0]


def fitted_qs(models: Sequence[FittedModel]) -> list[Fit]:
    """The same for several target policies on one log, in one pass."""
    policies = models[0].policies
    layout = Layout.of(policies.experience, policies.question).for_runs(policies.counts)
    units = summarised(policies.experience, layout)[1] if layout.block else policies.logged.units
    groups, finders = groups_for(units, layout.size), [_Targets.of(model, layout) for model in models]
    (found,), _ = summarised(policies.experience, layout, partial(_AllResiduals, finders, groups))
    return [_fit(*each, units) for each in zip(models, finders, found.by_target, strict=True)]


def _fit(model: FittedModel, find: "_Targets", residuals: Residuals, units: int) -> Fit:
    policies, question, layout, values = model.policies, model.question, find.layout, find.values
    moments, visited, groups = residuals.moments, np.flatnonzero(model.visits), residuals.by_group.groups
    # Where all is deterministic, the other actions show how different an outcome could be.
    moments.least[visited] = np.minimum(moments.least[visited], model.action_values[visited].min(axis=1))
    moments.most[visited] = np.maximum(moments.most[visited], model.action_values[visited].max(axis=1))

    direct, extra = residuals.by_group.per_visit(moments.weight), _unmet_outcomes(model, moments, groups)
    influence = _swept(model, layout, extra) if question.horizon else _propagated(model, layout, direct, extra)
    noise = Noise.of_table(
        Spread(values, moments, policies.counts, units), Coupling.of(direct, influence), policies.counts
    )
    fit = Fit.with_noise(
        policies.counts, values, moments.weight, noise, layout.asked, influence=influence[layout.start]
    )
    return replace(fit, values=fitted_values(model))


def fitted_values(model: FittedModel) -> Floats:
    """The values alone. One that is nothing but a guess is NaN."""
    untaken = model.counts.taken == 0
    guessed = np.where(model.blank, 1, (model.policies.target * untaken).sum(axis=1))
    is_a_guess = model.by_cell(guessed, untaken.astype(float)) >= 1 - 1e-12
    return np.where(is_a_guess, np.nan, model.by_cell(model.values, model.action_values))


@dataclass(frozen=True, eq=False)
class _Targets:
    """Gives each step's one-step target under a fitted model.

    For the value of its state, a step is weighted by its action's share under the target policy. Its target has the
    action's advantage taken off, so that it errs only by how far it lies from that action's value.
    """

    layout: Layout
    question: Question
    values: Floats
    next_values: Floats
    shares: Floats
    advantages: Floats

    @classmethod
    def of(cls, model: FittedModel, layout: Layout) -> Self:
        onward, start = model.logged.experience.onward, (model.logged.start_shares * model.values).sum()
        values = np.concatenate([with_onward(onward, model.values), [start], model.action_values.ravel()])
        shares = model.mix * model.visits[:, None] / np.maximum(model.counts.taken, 1)
        advantages = model.action_values - model.values[:, None]
        next_values = np.append(with_onward(onward, model.next_values), 0)
        return cls(layout, model.question, values[: layout.size], next_values, shares.ravel(), advantages.ravel())

    def visits(self, chunk: Episodes, steps: Steps, plain: list[Visits], copies: list[Copies]) -> list[Visits]:
        """`plain` has the chunk's visits to states and pairs, without their targets."""
        of_steps, of_states, weights = np.empty((3, chunk.steps))
        _find_targets(
            steps, chunk.pair_codes(), self.next_values, self.advantages, self.shares, of_steps, of_states, weights
        )
        own, *of_pairs = plain
        found = [
            own._replace(targets=of_states, weights=weights),
            *(each._replace(targets=of_steps) for each in of_pairs),
        ]
        return found + [each.at(self.values) for each in copies]


class _AllResiduals:
    """The `Residuals` of each target policy. They share the work on a chunk that does not depend on the policy."""

    def __init__(self, finders: Sequence[_Targets], groups: int) -> None:
        self._finders = finders
        self.by_target = [Residuals(None, find.values, groups) for find in finders]

    def read(self, chunk: Episodes) -> Addition:
        layout, question = self._finders[0].layout, self._finders[0].question
        shared = (
            layout.steps(chunk, question),
            layout.visits(chunk, chunk.rewards, ONE_STEP),
            layout.copies(chunk, ONE_STEP),
        )
        found = [find.visits(chunk, *shared) for find in self._finders]

        def add(first_unit: int) -> None:
            together(
                [partial(own.add, visits, first_unit) for own, visits in zip(self.by_target, found, strict=True)],
                chunk.steps > _WORTH_THREADS,
            )

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        for own, theirs in zip(self.by_target, later.by_target, strict=True):
            own.merge(theirs, first_unit)


@kernel
def _find_targets(
    steps: Steps,
    pairs: Codes,
    next_values: Floats,
    advantages: Floats,
    shares: Floats,
    of_steps: Floats,
    of_states: Floats,
    weights: Floats,
) -> None:
    for t in range(len(pairs)):
        of_steps[t] = steps.rewards[t] + steps.discounts * next_values[steps.next_cells[t]]
        of_states[t], weights[t] = of_steps[t] - advantages[pairs[t]], shares[pairs[t]]


def _unmet_outcomes(model: FittedModel, moments: Moments, groups: int) -> Floats:
    """The influence of one more outcome for each action, since a few outcomes that agree do not show that all would.

    It is spread over the groups with random signs, from a fixed seed.
    """
    size = len(model.values)
    ranges = np.maximum(moments.most[:size] - moments.least[:size], 0)
    ranges = np.maximum(ranges, np.median(ranges[ranges > 0]) if ranges.any() else 0)
    deviations = ranges / 2 * np.sqrt(((model.mix / np.maximum(model.counts.taken, 1)) ** 2).sum(axis=1))
    return deviations[:, None] * np.random.default_rng(0).choice([-1.0, 1.0], (size, groups)) / np.sqrt(groups)


def _propagated(model: FittedModel, layout: Layout, direct: Floats, extra: Floats) -> Floats:
    """Each cell's influence, from its own and from those of the states that it leads to."""
    size, counts, influence = layout.states, model.counts, direct.copy()
    influence[:size] = model.solver.solve(direct[:size] + extra, 3e-3)
    influence[layout.start] += (model.logged.start_shares[:, None] * influence[:size]).sum(axis=0)
    if layout.width:
        onward = counts.onward @ influence[:size] / np.maximum(counts.taken, 1).reshape(-1, 1)
        influence[layout.start + 1 :] += model.question.gamma * onward
    return influence


def _swept(model: FittedModel, layout: Layout, extra: Floats) -> Floats:
    """Each cell's influence within a horizon."""
    with_pairs = replace(layout, width=model.mix.shape[1])
    chain = GroupedChain(model.policies.experience, with_pairs, model.question, extra.shape[1])
    return last(chain.sweeps(model.question.horizon or 0, mixing(model.mix), extra)).influence[: layout.size]
