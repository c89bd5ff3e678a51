"""From the user's `gamma`, `horizon` and `discount` to a `Question`, in steps or on a log's clock."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from vhat.data.episodes import Episodes
from vhat.data.large_log import LargeLog
from vhat.data.question import Question
from vhat.data.timing import STEPS, Timing, converted, length_of, rate_of
from vhat.errors import InputError, choice, fraction

_MOST_QUANTILES = 100


def question_of(
    log: Episodes | LargeLog | None,
    gamma: float | None,
    horizon: Any,
    discount: Any,
    of: Any,
    level: float,
    average: bool = False,
) -> Question:
    """The question that these arguments ask. `log` is None for a simulator, which has no clock."""
    if choice("of", of, ("states", "actions", "endings")) == "endings":
        return _of_endings(log, gamma, horizon, discount, level, average)
    if average:
        plain = question_of(None, gamma, None, None, of, level)
        # Any horizon or discount, in steps or in time, gets the same refusal.
        return replace(plain, horizon=None if horizon is None and discount is None else 1, average=average)
    if discount is not None and gamma is not None:
        raise InputError("gamma and discount both say how much less later rewards count. Give one of them.")
    length, length_unit = length_of(horizon) if isinstance(horizon, str) else (horizon, None)
    rate, rate_unit = (0.0, None) if discount is None else rate_of(discount)
    is_timed = bool({length_unit, rate_unit} - {None, STEPS})
    per_step = math.exp(-rate) if rate_unit == STEPS else 1.0 if gamma is None else gamma
    steps: Any = None if length_unit not in (None, STEPS) else length
    if length_unit == STEPS and length == int(length):
        steps = int(length)
    question = Question(per_step, steps, of, level)
    if not is_timed and question.needs_an_end:
        return question

    some = _some_of(log)
    if some is not None and some.accrued is not None:
        _refuse_bare_numbers(question, some, length_unit is None, rate_unit is None)
    if not is_timed:
        return question
    unit = _clock_of(some)
    if not question.needs_an_end:
        raise InputError(
            "One of the horizon and the discount counts time, and the other counts steps. "
            'Give both in time, as in horizon="12 months", discount="10%/year".'
        )
    words, span = [], None
    if length_unit:
        words.append(f"over the next {length:,g} {length_unit.removesuffix('s') if length == 1 else length_unit}")
        span = converted(length, length_unit, unit)
    if rate_unit:
        words.append(f"discounted at {str(discount).strip()}")
        rate /= converted(1, rate_unit, unit)
    return Question(of=of, level=level, timing=Timing(unit, span, rate, ", ".join(words)) if span or rate else None)


def with_quantiles(question: Question, quantiles: Any) -> Question:
    """The question with the user's `quantiles`, which may be one share, several, or None."""
    if quantiles is None:
        return question
    listed = quantiles if isinstance(quantiles, Iterable) and not isinstance(quantiles, str) else [quantiles]
    shares = tuple(sorted({fraction("A quantile", each, zero=False, one=False) for each in listed}))
    if len(shares) > _MOST_QUANTILES:
        raise InputError(f"{len(shares):,} quantiles are above the limit of {_MOST_QUANTILES}. Ask for fewer.")
    if shares and question.average:
        raise InputError("A task that never ends has no return to take quantiles of. Leave out quantiles, or average.")
    if shares and question.is_chance:
        raise InputError("An ending happens or does not, so it has a chance and no quantiles. Leave out one of them.")
    return replace(question, quantiles=shares)


def _of_endings(
    log: Episodes | LargeLog | None, gamma: float | None, horizon: Any, discount: Any, level: float, average: bool
) -> Question:
    if average or discount is not None or gamma not in (None, 1):
        raise InputError(
            "The chance of an ending takes no gamma, discount or average. To count only early endings, give a horizon."
        )
    return replace(question_of(log, None, horizon, None, "states", level), is_chance=True)


def _some_of(log: Episodes | LargeLog | None) -> Episodes | None:
    """Enough episodes to show what kind of clock and rewards the log has."""
    if log is None or isinstance(log, Episodes):
        return log
    stream = log.stream()
    return next(filter(None, (part() for part in stream.parts())), None) if stream.time_unit else None


def _refuse_bare_numbers(question: Question, log: Episodes, is_bare_horizon: bool, is_bare_gamma: bool) -> None:
    """Where rewards come with time, a bare number might count time or rows."""
    if question.horizon and is_bare_horizon:
        raise InputError(
            f"This log's rewards come with time, so horizon={question.horizon} could count time or rows. "
            f'Write "{question.horizon} {log.time_unit}" or "{question.horizon} steps".'
        )
    if question.gamma < 1 and is_bare_gamma:
        per_step = f"{100 * (1 / question.gamma - 1):.6g}%/step" if question.gamma else "10%/step"
        raise InputError(
            "This log's rewards come with time, but gamma would count rows, however long each lasted. "
            f'Give a rate such as discount="10%/year", or discount="{per_step}" to count rows.'
        )


def _clock_of(log: Episodes | None) -> str:
    """The unit of the clock that a question in time needs."""
    if log is None or log.time_unit is None:
        raise InputError(
            "A horizon or a discount in time needs a log with a clock, and this source has none. Count steps, or read "
            "a log with dates in order, with numbers in order and their time_unit, or with duration."
        )
    if not log.marks_ends:
        raise InputError(
            "Nothing in this log says whether an episode is over after its last row, and an answer in time depends on "
            'it. Mark the ends with terminal or terminated; terminated="false" says that all are still running, '
            'and truncated="false" that all are over.'
        )
    return log.time_unit
