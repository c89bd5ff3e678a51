"""The verb `diagnose`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np

from vhat.data.episode_arrays import selected
from vhat.data.episodes import Episodes
from vhat.data.measurements import rarely_repeats
from vhat.data.question import Question
from vhat.data.timing import priced
from vhat.errors import InputError, plural
from vhat.inference import units
from vhat.inference.lacking.gains import FOLDS, Baseline, Gain
from vhat.inference.lacking.history import histories
from vhat.inference.lacking.leaks import Leaks
from vhat.inference.lacking.levels import Levels, renumbered
from vhat.inference.lacking.outcomes import Outcomes
from vhat.logs.episodes.origin import LogOrigin
from vhat.logs.episodes.other_columns import OtherColumns
from vhat.results.diagnosis import Candidate, Diagnosis, Kind
from vhat.results.source import LogTerms
from vhat.runtime.kernels import Integers
from vhat.runtime.recording import recorded
from vhat.verbs.questions import question_of
from vhat.verbs.sources import as_log, is_log

_ENOUGH_STEPS, _ENOUGH_UNITS = 250_000, 2000
"""A larger log is judged by a random sample of its units, which has at least this many of both."""
_FEWEST_UNITS = 2 * FOLDS
_FEW_RUNS, _REACHES_IN_A_BLOCK = 30, 20
_MOST_NUMBERS_IN_A_STATE = 12
_UNITS_FOR_A_LABEL = 20


@recorded
def diagnose(
    log: Any,
    *,
    gamma: float | None = None,
    horizon: int | str | None = None,
    discount: str | None = None,
    level: float = 0.95,
) -> Diagnosis:
    """What the state lacks: which other column of a log, or the previous state, the age or the wait, helps most.

    Each candidate is added to the state on its own. Its gain is the share of the squared error in predicting returns
    that it removes on held-out episodes. Columns that tell the future are left out or flagged.

    Args:
        log: `Episodes`, or anything that `read` takes with no column named.
        gamma, horizon, discount: how far ahead rewards count, as for `evaluate`.
        level: the confidence of the intervals.
    """
    if not is_log(log):
        raise InputError("diagnose needs a log, and this source is a simulator. Draw episodes with sample first.")
    source = as_log(log, with_waits=True)
    question = question_of(source, gamma, horizon, discount, "states", level)
    source = source if question.needs_an_end or question.timing else source.by_steps()
    whole = source if isinstance(source, Episodes) else source.load()
    some = _sample(whole)
    if rarely_repeats(whole.states, whole.steps):
        raise InputError("Nearly every row has a state of its own, so nothing can be added. Name a coarser state.")

    outcomes = Outcomes.of(priced(question.timing, replace(some.bare(), first=0, went_on=None)), question)
    baseline = Baseline(some.state_codes, _units(some, outcomes.question), outcomes)
    columns = OtherColumns([], [], [], {})
    if isinstance(some.origin, LogOrigin):
        columns = OtherColumns.of(some.origin, selected(some.rows, np.arange(some.steps)))
    found = [*_of_columns(some, columns, baseline, level), *_of_history(some, columns, baseline, level)]

    # Bonferroni's correction, so that among many useless candidates none is likely to be advised.
    strict = 1 - (1 - level) / max(len(found), 1)
    candidates = [replace(each, helps=gain.bounds(strict)[0] > 0) for each, gain in found]
    return Diagnosis(
        candidates=sorted(candidates, key=lambda each: -each.gain),
        state=[part.name for part in columns.state],
        level=level,
        basis=_basis(outcomes.question, some),
        left_out=columns.left_out,
        notes=(*_notes(whole, some, baseline, outcomes.question != question), *whole.notes),
        noun=LogTerms.of(whole).noun,
    )


def _sample(log: Episodes) -> Episodes:
    of_episodes = units.of_episodes(log)
    share = max(_ENOUGH_STEPS / max(log.steps, 1), _ENOUGH_UNITS / max(units.count(log), 1))
    if share > 0.5:
        return log
    is_drawn = np.random.default_rng(0).random(units.count(log)) < share
    return log.taken(np.flatnonzero(is_drawn[of_episodes]))


def _units(log: Episodes, question: Question) -> Integers:
    """Each step's episode or cluster. A few long runs are divided into blocks that are far longer than a return."""
    found = units.of_steps(log).astype(np.int64)
    reach = question.reach
    if units.count(log) < _FEW_RUNS and log.clusters is None and np.isfinite(reach):
        ages = np.arange(log.steps) - log.offsets[found]
        found = renumbered(found * log.steps + ages // int(_REACHES_IN_A_BLOCK * reach))[0]
    if (count := int(found.max(initial=-1)) + 1) < _FEWEST_UNITS:
        raise InputError(
            f"diagnose holds out whole episodes or clusters, so it needs at least {_FEWEST_UNITS}, and this log has "
            f"{count}. Gather more or, if they are long runs, give gamma or a horizon in steps."
        )
    return found


def _of_columns(
    log: Episodes, columns: OtherColumns, baseline: Baseline, level: float
) -> Iterator[tuple[Candidate, Gain]]:
    """Those that tell the future go to `columns.left_out` instead."""
    leaks = Leaks(log)
    for cells, column in zip(columns.cells, columns.contents, strict=True):
        levels = Levels.of(column.numbers, is_ordered=column.kind != "text")
        gain = baseline.gain(levels)
        proof = "the next state tells the future" if leaks.shows_next(cells, columns.state) else None
        if gain.effects and (proof := proof or leaks.proof(column, levels)):
            columns.left_out[column.name] = proof
            continue
        most = max(gain.units / _UNITS_FOR_A_LABEL, 2) if column.kind == "text" else _MOST_NUMBERS_IN_A_STATE
        low, high = gain.bounds(level)
        doubt = leaks.doubt(column, levels, gain.share) if low > 0 else None
        own = Candidate(column.name, column.kind, gain.share, low, high)
        yield replace(own, values=levels.values, needs_groups=levels.values > most, doubt=doubt), gain


def _of_history(
    log: Episodes, columns: OtherColumns, baseline: Baseline, level: float
) -> Iterator[tuple[Candidate, Gain]]:
    if log.steps == len(log):
        return
    taken = {column.name for column in columns.contents} | set(columns.left_out)
    for kind, numbers in histories(log).items():
        levels = Levels.of(numbers, is_ordered=kind != "previous state")
        gain, name = baseline.gain(levels), f"{kind} (from the history)" if kind in taken else kind
        yield Candidate(name, cast(Kind, kind), gain.share, *gain.bounds(level), values=levels.values), gain


def _basis(question: Question, log: Episodes) -> str:
    ahead = "" if question.needs_an_end else f" ({question.words})"
    return (
        f"A gain is the share of the squared error in predicting what follows a row{ahead} that a candidate removes, "
        f"on held-out episodes among {len(log):,}. Add only what is known as a row's state begins."
    )


def _notes(whole: Episodes, some: Episodes, baseline: Baseline, is_shortened: bool) -> Iterator[str]:
    if baseline.is_exact:
        yield "The state already predicts every return exactly."
    if some is not whole:
        yield f"The gains come from a random sample of the log's {plural(len(whole), 'episode')}."
    if is_shortened:
        yield "Too few open episodes were followed for longer, so the gains look only as far ahead as is stated."
    if not isinstance(whole.origin, LogOrigin):
        yield "These episodes were not read from a log, so they have no other columns to try."
    elif whole.origin.settings and "next_state" in whole.origin.settings.roles:
        yield "A column that joins the state needs its counterpart in next_state too."
