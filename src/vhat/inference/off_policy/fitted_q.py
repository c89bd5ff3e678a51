"""Fitted Q evaluation: the values of the model that counting fits, with intervals by episode."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.inference.batch.chain import GroupedChain
from vhat.inference.fit import Fit
from vhat.inference.intervals import Coupling, Noise, Spread
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.pair_counts import mixing
from vhat.inference.passes import Residuals, groups_for, summarised
from vhat.inference.sums import Moments
from vhat.inference.visits import ONE_STEP, Layout, Visits
from vhat.numerics.arrays import gathered
from vhat.numerics.sweeps import last
from vhat.runtime.kernels import Floats
from vhat.targets.returns import lambda_returns


def fitted_q(model: FittedModel) -> Fit:
    """The intervals cover chance alone. `allowing_for_gaps` adds what the log never showed."""
    policies, question, taken = model.policies, model.question, model.counts.taken
    log = policies.log
    layout = Layout.of(policies.experience, question).for_runs(policies.counts)
    start = (policies.start_shares * model.values).sum()
    values = np.concatenate([log.with_onward(model.values), [start], model.action_values.ravel()])[: layout.size]

    shares = model.mix * model.visits[:, None] / np.maximum(taken, 1)
    advantages = model.action_values - model.values[:, None]
    find = _Targets(layout, question, values, log.with_onward(model.next_values), shares.ravel(), advantages.ravel())
    groups = groups_for(layout.unit_count(log), layout.size)
    (residuals,), units = summarised(policies.experience, layout, partial(Residuals, find, values, groups))
    moments, visited = residuals.moments, np.flatnonzero(model.visits)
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
    only_guessed = model.by_cell((model.missing >= 1 - 1e-12).astype(float), (taken == 0).astype(float)) >= 1 - 1e-12
    return replace(fit, values=np.where(only_guessed, np.nan, fit.values))


@dataclass(frozen=True, eq=False)
class _Targets:
    """To its state, a step counts with its action's share, and errs only by how it differs from that action's value."""

    layout: Layout
    question: Question
    values: Floats
    next_values: Floats
    shares: Floats
    advantages: Floats

    def __call__(self, chunk: Episodes) -> list[Visits]:
        layout, pairs = self.layout, chunk.pair_codes()
        targets = lambda_returns(layout.steps(chunk, self.question), self.next_values, 0.0)
        own, *of_pairs = layout.visits(chunk, targets, ONE_STEP)
        own = own._replace(targets=targets - gathered(self.advantages, pairs), weights=gathered(self.shares, pairs))
        return [own, *of_pairs, *(each.at(self.values) for each in layout.copies(chunk, ONE_STEP))]


def _unmet_outcomes(model: FittedModel, moments: Moments, groups: int) -> Floats:
    """Influence of one more outcome for each action, since a few that agree do not show that all would.

    It is spread over the groups with random signs, which are always the same ones.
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
    influence[layout.start] += (model.policies.start_shares[:, None] * influence[:size]).sum(axis=0)
    if layout.width:
        onward = counts.onward @ influence[:size] / np.maximum(counts.taken, 1).reshape(-1, 1)
        influence[layout.start + 1 :] += model.question.gamma * onward
    return influence


def _swept(model: FittedModel, layout: Layout, extra: Floats) -> Floats:
    """The same within a horizon."""
    with_pairs = replace(layout, width=model.mix.shape[1])
    chain = GroupedChain(model.policies.experience, with_pairs, model.question, extra.shape[1])
    return last(chain.sweeps(model.question.horizon or 0, mixing(model.mix), extra)).influence[: layout.size]
