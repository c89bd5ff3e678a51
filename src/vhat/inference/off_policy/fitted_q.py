"""`BatchTD` with a target policy: the fitted model's values, with intervals by episode."""

from dataclasses import replace
from functools import partial

import numpy as np

from vhat.data.episodes import Episodes
from vhat.inference.batch.averages import groups_for
from vhat.inference.batch.visits import Layout, Rule, Visits
from vhat.inference.intervals import Coupling, Spread, intervals
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.policies import Study
from vhat.inference.off_policy.weights import Weighted
from vhat.inference.passes import Residuals, summarised
from vhat.inference.sums import Moments
from vhat.numerics.arrays import gathered
from vhat.off_policy.answer import Answer
from vhat.runtime.kernels import Floats
from vhat.targets.returns import lambda_returns

_ONE_STEP = Rule(lam=0.0)


def fitted_q(fitted: FittedModel) -> Answer:
    """The intervals cover chance alone: `Answer.widened` adds what the log never showed."""
    study, counts = fitted.study, fitted.counts
    log, gamma, size = study.log, study.question.gamma, len(fitted.values)
    layout = Layout(size, size, len(study.actions) if study.question.of == "actions" else 0).for_runs(study.census)
    start = (study.start_shares * fitted.values).sum()
    values = np.concatenate([fitted.values, [start], fitted.action_values.ravel()])[: layout.size]

    # To its state, a step counts with its action's share, and errs only by how it differs from that action's value.
    visits = counts.taken.sum(axis=1)
    shares = (fitted.mix * visits[:, None] / np.maximum(counts.taken, 1)).ravel()
    advantages = (fitted.action_values - fitted.values[:, None]).ravel()
    groups, at_stops = groups_for(layout.unit_count(log), layout.size), log.with_onward(fitted.values)

    def find(chunk: Episodes) -> list[Visits]:
        targets, pairs = lambda_returns(chunk, at_stops, gamma, 0.0), chunk.pair_codes()
        own, *of_pairs = layout.visits(chunk, targets, _ONE_STEP)
        own = Visits(0, own.cells, targets - gathered(advantages, pairs), gathered(shares, pairs), own.units)
        starts = [each.at(values) for each in layout.copies(chunk, _ONE_STEP)]
        return [own, *of_pairs, *starts]

    (residuals,), units = summarised(log, layout, partial(Residuals, find, values, groups))
    moments = residuals.moments
    # Where all is deterministic, the other actions show how different an outcome could be.
    moments.least[:size] = np.minimum(
        moments.least[:size], np.where(visits > 0, fitted.action_values.min(axis=1), np.inf)
    )
    moments.most[:size] = np.maximum(
        moments.most[:size], np.where(visits > 0, fitted.action_values.max(axis=1), -np.inf)
    )
    direct = residuals.by_group.per_visit(moments.weight)
    influence = _propagated(fitted, direct, _unmet_outcomes(fitted, moments, groups))
    coupling = Coupling.of(direct, influence)
    spread = Spread(values, moments, study.census, units)
    low, high = intervals(values, spread, coupling, study.census)

    cells = np.append(np.arange(layout.size)[layout.answer], layout.start)
    unknown = fitted.by_cell(1.0 * (fitted.missing >= 1 - 1e-12), counts.taken == 0) >= 1 - 1e-12
    found = np.where(unknown, np.nan, values[cells])
    return Answer(
        found, low[cells], high[cells], spread.variance(coupling)[cells], moments.weight[cells], influence[size]
    )


def _unmet_outcomes(fitted: FittedModel, moments: Moments, groups: int) -> Floats:
    """Influence of one more outcome for each action, since a few that agree do not show that all would.

    It is spread over the groups with random signs, which are always the same ones.
    """
    size = len(fitted.values)
    ranges = np.maximum(moments.most[:size] - moments.least[:size], 0)
    ranges = np.maximum(ranges, np.median(ranges[ranges > 0]) if ranges.any() else 0)
    deviations = ranges / 2 * np.sqrt(((fitted.mix / np.maximum(fitted.counts.taken, 1)) ** 2).sum(axis=1))
    return deviations[:, None] * np.random.default_rng(0).choice([-1.0, 1.0], (size, groups)) / np.sqrt(groups)


def _propagated(fitted: FittedModel, direct: Floats, extra: Floats) -> Floats:
    """Each cell's influence, from its own and from those of the states that it leads to."""
    size, counts, influence = len(fitted.values), fitted.counts, direct.copy()
    influence[:size] = fitted.solver.solve(direct[:size] + extra, 3e-3)
    influence[size] += (fitted.study.start_shares[:, None] * influence[:size]).sum(axis=0)
    if len(direct) > size + 1:
        onward = counts.onward @ influence[:size] / np.maximum(counts.taken, 1).reshape(-1, 1)
        influence[size + 1 :] += fitted.study.question.gamma * onward
    return influence


def with_cut_doubt(answer: Answer, fitted: FittedModel, unseen: Floats) -> Answer:
    """Widen a reweighted answer for what the log lacks, and for the part of it that the fitted model supplies.

    That part is the completion of cut episodes, which is as uncertain as the model is where they stopped.
    """
    study = fitted.study
    if not study.census.cut:
        return answer.widened(fitted, unseen)
    model = fitted
    if study.question.of == "actions":
        model = FittedModel(replace(study, question=replace(study.question, of="states")), study.counts)

    def carried(by_state: Floats) -> Floats:
        at_stops = study.log.with_onward(by_state)
        return Weighted(study, lambda chunk: at_cuts(chunk, at_stops, study), "whole", weighted=True).moments.means()

    doubt = carried(2 * np.sqrt(fitted_q(model).variance[:-1]))
    low, high = (np.hypot(end - answer.values, doubt) for end in (answer.low, answer.high))
    unseen = np.maximum(unseen, carried(model.exposure(model.missing)))
    return replace(answer, low=answer.values - low, high=answer.values + high).widened(fitted, unseen)


def at_cuts(chunk: Episodes, values: Floats, study: Study) -> Floats:
    """For each step, the discounted value of where it leads if its episode is cut there, and else 0."""
    found = np.zeros(chunk.steps)
    found[chunk.offsets[1:] - 1] = np.where(chunk.ended, 0, study.question.gamma * values[chunk.stops])
    return found
