"""Put the log back to an earlier point, forecast from there, and compare with what happened."""

import math
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.question import LONGEST_HORIZON, Question
from vhat.data.timing import STEPS, Timing, converted
from vhat.inference.forecast.forest import Asked, predicted
from vhat.inference.forecast.futures import Futures, whole_weights
from vhat.inference.forecast.moments import ENTERS, LEFT, SAME_TIME, WAITS, Moments, divided
from vhat.inference.possible import ENOUGH_EPISODES, RewardKind
from vhat.results.forecast import Backtest
from vhat.runtime.kernels import Flags, Floats, Integers
from vhat.targets.timeline import beginnings

_MOST_STEPS = 1_000_000
_LEAST_CASES = 10
_MOST_OF_THE_SPAN = 1 / 3
"""How far back to go at most. The earlier log must be longer than the time that its forecasts look ahead."""


class _Earlier(NamedTuple):
    """Each episode's age at the earlier point, the date of that point, and how far it is possible to see from there."""

    ages: Floats
    date: str | None
    reach: float


def backtest_of(log: Episodes, asked: Asked) -> Backtest | None:
    """None if too few episodes were open earlier. Cases that were lost since count by Kaplan–Meier weights."""
    rng, clock = np.random.default_rng(0), asked.clock(log)
    if log.steps > _MOST_STEPS:
        log = log.taken(np.flatnonzero(rng.random(len(log)) < max(_MOST_STEPS / log.steps, 1000 / len(log))))
    if log.ended.all():
        return None
    begins, lengths = beginnings(log, clock)
    back = _by_date(log, lengths, clock.horizon) or _at_random(log, lengths, rng)
    ages = back.ages + SAME_TIME * lengths.max() * clock.is_real  # A row at that very time is known.
    is_open = (ages >= 0) & (ages < lengths)
    if is_open.sum() < _LEAST_CASES:
        return None

    earlier, whole, steps = _put_back(log, begins, back.ages, ages, is_open)
    if back.reach < clock.horizon:
        asked = replace(asked, question=_looking_ahead(asked.question, back.reach, log))
    cases = earlier.taken(np.flatnonzero(is_open[ages >= 0]))
    found, futures = predicted(earlier, cases, asked), Futures.of(whole, steps, asked.clock(log))
    is_scored = futures.is_whole & ~np.isnan(found.values)
    if is_scored.sum() < _LEAST_CASES:
        return None
    weights = whole_weights(futures.pooled())[0, futures.last_bins()]

    def mean(amounts: Floats | Flags, among: Flags = is_scored) -> float:
        return float(np.average(amounts[among], weights=weights[among])) if among.any() else math.nan

    actual, question = futures.earned, asked.question
    # A quantile at the most that is possible cannot fail, and so would only flatter the others.
    most = RewardKind.of(log).bounds(question, ENOUGH_EPISODES)[1] * (1 - SAME_TIME)
    return Backtest(
        as_of=back.date,
        episodes=len(cases),
        horizon=question.timing.horizon if question.timing else question.horizon,
        time_unit=log.time_unit or STEPS,
        error=math.sqrt(mean((found.values - actual) ** 2)),
        naive_error=math.sqrt(mean((found.average - actual) ** 2)),
        bias=mean(found.values - actual),
        held={
            level: mean(actual <= each + SAME_TIME * np.abs(each), is_scored & (each < most))
            for level, each in zip(asked.levels, found.quantiles, strict=True)
        },
        unit=log.reward_unit,
    )


def _by_date(log: Episodes, lengths: Floats, horizon: float) -> _Earlier | None:
    if log.start_days is None or log.time_unit is None:
        return None
    day, first = converted(1, "days", log.time_unit), log.start_days.min()
    starts = (log.start_days - first) * day
    span = float((starts + lengths)[~log.ended].max())
    most = _MOST_OF_THE_SPAN * span
    reach = min(horizon, most if most < day else most // day * day)
    date = datetime(1970, 1, 1) + timedelta(seconds=round((first + (span - reach) / day) * 86_400))
    written = date.isoformat(" ", "minutes").removesuffix(" 00:00")
    return _Earlier(span - reach - starts, written, reach) if reach > 0 else None


def _at_random(log: Episodes, lengths: Floats, rng: np.random.Generator) -> _Earlier:
    """With no dates, half of the episodes are cut at ages that open ones have."""
    ages = np.where(rng.random(len(log)) < 0.5, rng.choice(lengths[~log.ended], len(log)), np.inf)
    if (ages < lengths).sum() < _LEAST_CASES:  # As when all are followed equally long.
        shorter = rng.random(len(log)) * lengths[~log.ended].max()
        ages = np.where(np.isinf(ages), np.inf, shorter if log.time_unit else np.maximum(shorter // 1, 1))
    is_open = ages < lengths
    return _Earlier(ages, None, _well_followed((lengths - ages)[is_open], ~log.ended[is_open]))


def _well_followed(followed: Floats, is_cut: Flags) -> float:
    """The lag by which half would have been cut, had none ended: the median of the reverse Kaplan–Meier curve."""
    order = np.lexsort((is_cut, followed))
    uncut = (1 - is_cut[order] / np.arange(len(order), 0, -1)).cumprod()
    return float(followed[order][uncut <= 0.5].min(initial=math.inf))


def _looking_ahead(question: Question, reach: float, log: Episodes) -> Question:
    if log.time_unit is None:
        return replace(question, horizon=min(int(reach), LONGEST_HORIZON))
    return replace(question, timing=replace(question.timing or Timing(log.time_unit), horizon=reach))


def _put_back(
    log: Episodes, begins: Floats, ages: Floats, known_until: Floats, is_open: Flags
) -> tuple[Episodes, Episodes, Integers]:
    """The log as it was, and the whole log with the steps at which the episodes that were open then go on."""
    episodes, is_timed = np.flatnonzero(is_open), log.time_unit is not None
    has_begun = begins <= (known_until if is_timed else ages - 1)[log.numbers]
    steps = (log.offsets[:-1] + np.add.reduceat(has_begun, log.offsets[:-1], dtype=np.int64) - 1)[episodes]
    waits = np.maximum(ages[episodes] - begins[steps], 0)
    states, stages = log.state_codes[steps].astype(np.int64), np.full(len(steps), WAITS if is_timed else ENTERS)
    whole, firsts = divided(log, Moments(steps, waits, states, stages, episodes))

    lengths = whole.lengths * (known_until >= 0)
    lengths[episodes] = firsts - whole.offsets[episodes]
    earlier, is_cut = whole.shortened(lengths), is_open[lengths > 0]
    if is_timed:
        earlier = replace(earlier, waiting=is_cut if earlier.waiting is None else is_cut | earlier.waiting)
    elif (Moments.at_ends(log).stages[~log.ended] == LEFT).mean() > 0.5:  # Then the next state must stay unknown.
        final = np.where(is_cut, earlier.state_codes[earlier.offsets[1:] - 1], earlier.final)
        earlier = replace(earlier, final=final, went_on=is_cut if earlier.went_on is None else is_cut | earlier.went_on)
    return earlier, whole, firsts
