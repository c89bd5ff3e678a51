"""The reward per step (the *gain*) and the differential values, from runs of a task that never ends.

They are exact for the chain that counting fits. In one long run that gain is the mean reward but for the run's two
ends, whether or not the states are Markov. Intervals come from batch means (Schmeiser 1982) of the TD errors, which
the delta method carries through the chain's equations (Puterman 1994, theorem 8.2.8):

    (I − P) gain = 0,    gain + (I − P) values = rewards,    values + (I − P) second = 0.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.data.shards import edited
from vhat.inference.batch.equations import Equations, visits_under
from vhat.inference.endless.runs import as_runs, in_one_state
from vhat.inference.episode_counts import EpisodeCounts, Stops
from vhat.inference.fit import Fit
from vhat.inference.intervals import Noise
from vhat.inference.passes import Residuals, groups_for, summarised
from vhat.inference.task import Task
from vhat.inference.visits import ONE_STEP, Layout, Visits
from vhat.numerics.graph import leading_to, on_cycles
from vhat.numerics.long_run import LongRun
from vhat.runtime.kernels import Flags, Floats
from vhat.targets import cuts

_BATCHES = 20
"""Few and long batches keep their level where the past fades slowly, and more would gain little width."""
_FEW = 0.01
"""A class of states that lead to each other is taken to recur if it holds this share of all steps."""
_LEAST_STAY = 30
"""A class is also taken to recur if it holds half as many steps as an average run, and at least this many."""
_STARTING_UP = 3.0
"""Later parts of the runs differ by more than chance if they lie this many standard errors from the whole."""
_LEAST_LENGTH = 4
"""Shorter runs cannot be cut into quarters."""
_ROUNDING = 1e-10


def reward_per_step(task: Task, *, with_values: bool = True) -> Fit:
    """The start is the gain. Without values, no state is told from another."""
    runs = as_runs(task.experience)
    counts = _counted(runs, task.question)
    fit = _settled(runs, counts) if with_values else None
    if fit is None:
        alone = _without_states(runs, task.question)
        cells = len(counts.states) * len(counts.actions or [None])
        blank = Fit.without_intervals(counts, np.full(cells, np.nan), np.nan, np.zeros(cells))
        fit = blank.with_start_of(alone).noting(*alone.notes)
        if with_values:
            fit = fit.noting("The runs hardly return to their states, so those got no values.")
    elif len(counts.states) > 1:
        if counts.episodes > _BATCHES and counts.longest_cut >= _LEAST_LENGTH:
            # Short runs may never reach states that the long run spends time in, which no chain of counts can show.
            pooled = _without_states(runs, task.question).start
            fit = _covering(fit, pooled.low, pooled.high)
            if math.isinf(pooled.high):
                fit = fit.noting("The runs are too short to show where the reward per step settles.")
        if not (counts.known_markov or counts.are_markov):
            fit = fit.noting("The differential values take the states to be Markov.")
    if task.experience.time_unit:
        fit = fit.noting("The average is per step of the log, however long each step lasted.")
    return fit


def _without_states(runs: Experience, question: Question) -> Fit:
    pooled = in_one_state(runs)
    alone = _settled(pooled, _counted(pooled, replace(question, of="states")))
    assert alone is not None
    return alone


def _counted(runs: Experience, question: Question) -> EpisodeCounts:
    layout = Layout.of(runs, question)
    (stops,), _ = summarised(runs, layout, partial(Stops, layout.states))
    counts = EpisodeCounts(runs, question, stops)
    counts.require_data()
    return counts


def _settled(runs: Experience, counts: EpisodeCounts) -> Fit | None:
    """The fit, without the runs' beginnings if those differ in a way that the states do not explain."""
    whole = _fitted(runs, counts)
    if whole is None or counts.known_markov or counts.longest_cut < _LEAST_LENGTH:
        return whole
    half = _fitted(edited(runs, partial(_last_part, 2)), counts)
    if half is None:
        return whole
    if not _differ(whole, half):
        # A start-up bias that is too small to prove may still matter, and the later halves have less of it.
        return _covering(whole, half.start.low, half.start.high)
    fit = whole.with_start_of(half)
    quarter = _fitted(edited(runs, partial(_last_part, 4)), counts)
    if quarter is not None and not _differ(half, quarter):
        # A bias that fades as 1/√t leaves about this much to come, which no test on these runs could see.
        limit = half.start.value + (half.start.value - whole.start.value) / (math.sqrt(2) - 1)
        fit = _covering(fit, quarter.start.low, quarter.start.high, limit)
        return fit.noting("Runs begin unlike they go on, so the reward per step comes from their second halves.")
    return fit.with_unbounded_start().noting(
        "The reward per step was still changing when the runs were cut, so its limit is not known. "
        "The value is that of their second halves. Gather longer runs."
    )


def _covering(fit: Fit, *points: float) -> Fit:
    """The fit with the same start, whose interval stretches to contain these points."""
    for value in (*points, fit.start.value):
        fit = fit.with_start_at(value)
    return fit


def _differ(whole: Fit, half: Fit) -> bool:
    """Once runs have settled, the difference has half the variance of their later half's gain."""
    gap = abs(whole.start.value - half.start.value)
    return bool(gap > _STARTING_UP * np.sqrt(half.variance[-1] / 2) + _ROUNDING * abs(whole.start.value))


def _last_part(parts: int, chunk: Episodes) -> Episodes:
    """The last of so many equal parts of each run."""
    lengths = -(-chunk.lengths // parts)
    kept = np.arange(chunk.steps) >= np.repeat(chunk.offsets[1:] - lengths, chunk.lengths)
    return chunk.bare().select(slice(None), kept, offsets=np.append(0, lengths.cumsum()))


def _fitted(runs: Experience, counts: EpisodeCounts) -> Fit | None:
    """The fit, with runs cut before states that lead to nothing that recurs. None if that loses half the steps."""
    layout, usable = Layout.of(runs, counts.question), runs
    unusable, steps = np.zeros(layout.states, bool), 0
    while True:
        makers = partial(Stops, layout.states), partial(Equations, layout, counts.question, ONE_STEP)
        (left, equations), _ = summarised(usable, layout, *makers)
        steps = steps or left.steps
        if 2 * left.steps <= steps:
            return None
        dead_ends = _dead_ends(equations, left)
        if not (dead_ends & left.cut_in[: layout.states]).any():
            break
        unusable = unusable | dead_ends
        usable = cuts.cut_before(runs, unusable)
    fit = _solved(usable, replace(layout, block=max(left.steps // _BATCHES, 1)), equations, counts)
    stopped_in = unusable & counts.cut_in[: layout.states]
    return fit.noting(cuts.note(runs, stopped_in, steps - left.steps)) if left.steps < steps else fit


def _dead_ends(equations: Equations, stops: Stops) -> Flags:
    """The states that lead only to where a run happened to be cut."""
    from scipy.sparse.csgraph import connected_components

    size = equations.layout.states
    graph, weight = equations.matrix[:size, :size], equations.sums.weight[:size]
    _, classes = connected_components(graph, connection="strong")
    held = np.bincount(classes, weight)[classes] * on_cycles(graph)
    enough = min(_FEW * stops.steps, max(stops.steps / stops.episodes / 2, _LEAST_STAY))
    return ~leading_to(graph, held >= enough)


def _solved(runs: Experience, layout: Layout, equations: Equations, counts: EpisodeCounts) -> Fit:
    """Solve the three equations, and carry each group's residuals through them for the intervals."""
    size, weight, rewards = layout.states, equations.sums.weight, equations.sums.means()
    onward, seen = equations.matrix[:, :size], np.flatnonzero(weight[:size])
    onward = onward[:, seen]
    chain = LongRun(onward[seen])
    has_classes = chain.classes.max() > 0

    gain = onward @ chain.average(rewards[seen])
    values = rewards - gain + onward @ chain.excess(rewards[seen])
    second = np.zeros(layout.size)
    second[seen] = -chain.excess(values[seen])

    # One pass finds each group's residuals in the three equations.
    groups = groups_for(max(_BATCHES, counts.episodes), layout.size)
    paid = partial(visits_under, values, layout, counts.question, ONE_STEP)
    makers = [partial(Residuals, paid, values + gain, groups)]
    for each in (second, gain) if has_classes else (second,):
        find = partial(_unpaid_visits, each, layout, counts.question)
        makers.append(partial(Residuals, find, onward @ each[seen], groups, False))
    found, units = summarised(runs, layout, *makers)
    of_values, of_second, *of_gain = (each.by_group.per_visit(weight) for each in found)

    on_gain = onward @ chain.average(of_values[seen])
    if has_classes:
        on_gain += of_gain[0] + onward @ chain.excess(of_gain[0][seen])
    on_states = chain.excess((of_values - on_gain)[seen]) + chain.average(of_second[seen])
    influence = of_values - on_gain + onward @ on_states
    estimates, returns = values.copy(), np.maximum(weight, 1)
    estimates[layout.start], influence[layout.start] = gain[layout.start], on_gain[layout.start]
    returns[layout.start] = weight[seen].sum()

    moments, targets = found[0].moments, (values + gain)[seen]
    errors = np.array([(moments.least[seen] - targets).min(), (moments.most[seen] - targets).max()])
    errors *= np.abs(errors).max() > _ROUNDING * np.abs(targets).max()
    cells = layout.asked
    squares = influence[cells] ** 2
    noise = Noise.of_groups(squares.sum(1), squares.max(1), min(units, groups), returns[cells], errors, counts)
    if has_classes:  # One more run might settle in another class.
        reaches = gain[layout.start] - gain[seen].min(), gain[seen].max() - gain[layout.start]
        for pull, reach in zip(noise.pulls, reaches, strict=True):
            pull[-1] += reach / counts.episodes
    below, above = noise.margins(counts.question.level)
    own = estimates[cells]
    fit = Fit(counts, own, own - below, own + above, weight[cells], noise.variance, on_gain[layout.start])
    return replace(fit, freedom=np.broadcast_to(noise.freedom, own.shape))


def _unpaid_visits(values: Floats, layout: Layout, question: Question, chunk: Episodes) -> list[Visits]:
    return visits_under(values, layout, question, ONE_STEP, replace(chunk, rewards=np.zeros(chunk.steps)))
