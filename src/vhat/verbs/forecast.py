"""The verb `forecast`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.large_log import LargeLog
from vhat.data.question import Question
from vhat.data.timing import STEPS
from vhat.errors import InputError, fraction, plural
from vhat.inference.forecast.backtest import backtest_of
from vhat.inference.forecast.forest import Asked, Predictions, predicted
from vhat.inference.forecast.large import material_of
from vhat.inference.possible import RewardKind
from vhat.output import printing
from vhat.results.forecast import Forecast
from vhat.results.source import LogTerms
from vhat.runtime.recording import recorded
from vhat.targets.timeline import Clock
from vhat.verbs.questions import question_of
from vhat.verbs.sources import as_log, is_log, refuse_measurements

MOST_QUANTILES = MOST_COLUMNS = 100
QUANTILES = (0.5, 0.9)
_MUCH_UNSEEN = 0.2


@recorded
def forecast(
    log: Any,
    *,
    horizon: int | str | None = None,
    discount: str | None = None,
    using: str | Sequence[str] = (),
    quantiles: float | Sequence[float] = QUANTILES,
) -> Forecast:
    """What each open episode has still to come, from the log's `as_of` on.

    An episode is compared with others that were once in its state, had waited as long, and were about as old.
    The same forecast is also made from an earlier point in the log, and scored in the result's `backtest`.

    Args:
        log: what `read` gives, or anything that it takes with no column named.
        horizon: how far ahead to look: a time such as `"14 days"`, or a number of steps. By default, to the end.
        discount: a rate such as `"10%/year"` or `"1%/step"`.
        using: more columns to go by, of numbers or text. Each counts as it stood on the latest row at the time.
        quantiles: levels between 0 and 1. Each gets a column, such as `p90`.
    """
    levels, names = _levels(quantiles), _names(using)
    if not is_log(log):
        raise InputError("forecast needs a log with open episodes, and this source is a simulator. Use evaluate.")
    log = as_log(log, with_waits=True)
    return _forecast(log, question_of(log, None, horizon, discount, "states", 0.95), levels, names, tests=True)


def forecast_for(log: Episodes | LargeLog, question: Question) -> Forecast:
    """A forecast with no backtest, for the report on an estimate. It has no rows if no episode is open."""
    if question.average:
        raise InputError("A forecast is a sum of rewards, and not a long-run average. Give a horizon.")
    return _forecast(log, replace(question, of="states"), QUANTILES, [], tests=False)


def _forecast(
    log: Episodes | LargeLog, question: Question, levels: Sequence[float], names: list[str], tests: bool
) -> Forecast:
    notes = list(log.notes)
    is_real = Clock.of(question, (log if isinstance(log, Episodes) else log.stream()).time_unit).is_real
    history, cases, ids, columns, new = material_of(log, is_real, names)
    if tests and not history.marks_ends:
        raise InputError(
            "Nothing in this log says which episodes are open. Mark the ends with terminal or terminated; "
            'terminated="false" says that all are still running.'
        )
    if len(cases):
        refuse_measurements(history.states, history.steps)
        if question.needs_an_end and not history.ended.any():
            raise InputError(
                'No episode of this log ends, so what is still to come has no limit. Give a horizon, as in "30 days".'
            )

    asked = Asked(question, levels, columns)
    found = predicted(history, cases, asked)
    backtest = backtest_of(history, asked) if tests and len(cases) else None
    notes = _notes(found) + notes
    if new:
        notes.append(f"The forecasts include {plural(new, 'open episode')} of one row, with no step to learn from yet.")
    if tests and len(cases) and backtest is None:
        notes.insert(0, "There is no backtest, since too few episodes were open earlier and followed from there.")
    states = [column.gather(cases.final) for column in history.states.columns]
    used = [each.labels.gather(each.codes[found.known.rows]) for each in columns]
    kind = RewardKind.of(history)
    taken = {column.name for column in (*ids, *states)}
    return Forecast(
        labels=printing.side_by_side([*ids, *states, *(each for each in used if each.name not in taken)], []),
        waited=found.known.waited if is_real else found.known.in_state,
        age=found.known.age,
        values=found.values,
        quantiles=dict(zip(levels, found.quantiles, strict=True)),
        unit=history.reward_unit,
        time_unit=history.time_unit or STEPS,
        reach=_reach(question),
        is_time=history.accrued is not None and kind.are_time and not asked.clock(history).rate,
        backtest=backtest,
        terms=LogTerms(tuple(column.name for column in ids), history.time_unit),
        is_chance=kind.pays_one_at_most and question.gamma == 1 and not asked.clock(history).rate,
        notes=tuple(notes),
    )


def _levels(quantiles: Any) -> list[float]:
    given = list(quantiles) if isinstance(quantiles, Iterable) and not isinstance(quantiles, str) else [quantiles]
    if len(given) > MOST_QUANTILES:
        raise InputError(f"There are {len(given):,} quantiles, above the limit of {MOST_QUANTILES}. Ask for fewer.")
    return sorted({fraction("Each of the quantiles", level, zero=False, one=False) for level in given})


def _names(using: Any) -> list[str]:
    given = list(using) if isinstance(using, Iterable) and not isinstance(using, str) else [using]
    if not all(isinstance(name, str) for name in given):
        raise InputError(f'using takes names of columns, as in using=["priority"], not {using!r}.')
    if len(given) > MOST_COLUMNS:
        raise InputError(f"using has {len(given):,} columns, above the limit of {MOST_COLUMNS}. Name fewer.")
    return list(dict.fromkeys(given))


def _reach(question: Question) -> str:
    if question.timing:
        return question.timing.words
    words = f"over the next {plural(question.horizon, 'step')}" if question.horizon else "from now on"
    return words if question.gamma == 1 else f"{words}, with each step counting {question.gamma:.4g} of the last"


def _notes(found: Predictions) -> list[str]:
    is_unknown, notes = np.isnan(found.values), []
    if count := int(is_unknown.sum()):
        notes.append(f"No forecast for {plural(count, 'episode')}, in states from which the log follows no other.")
    if count := int((found.unseen > _MUCH_UNSEEN).sum()):
        notes.append(
            f"For {plural(count, 'episode')}, over {_MUCH_UNSEEN:.0%} of like cases were still open when the log "
            "stopped. Their values are rough: they assume that those go on as the oldest episodes did. A shorter "
            "horizon needs no such guess."
        )
    if count := int((np.isnan(found.quantiles).any(axis=0) & ~is_unknown).sum()):
        notes.append(f"A quantile is missing for {plural(count, 'episode')}: it lies beyond what the log has seen.")
    return notes
